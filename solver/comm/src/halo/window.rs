//! The halo by one-sided puts, with post-start-complete-wait. See `transport.rs` for safety.
#![allow(unsafe_code)]

use mpi::ffi::*;
use mpi::point_to_point::send_receive;
use mpi::topology::UserGroup;
use mpi::traits::*;
use telemetry::status::call;

use super::routes::{Buffers, Route, Words};
use crate::world::{Stopwatch, World};

pub(super) struct Window {
    raw: MPI_Win,
    neighbours: UserGroup,
    /// Where each of our messages goes in the neighbour's window.
    targets: Vec<u64>,
}

impl Window {
    /// Also gives the window's memory, which lasts as long as it does.
    pub fn new(world: &World, routes: &[Route], words: usize) -> (Self, Words) {
        let communicator = world.communicator();
        let ask = |route: &Route| {
            let _call = call("MPI_Sendrecv", Some(route.link.rank));
            let peer = communicator.process_at_rank(route.peer());
            send_receive(&(route.incoming.start as u64), &peer, &peer).0
        };
        let targets = routes.iter().map(ask).collect();
        let ranks: Vec<_> = routes.iter().map(Route::peer).collect();
        let _call = call("MPI_Win_allocate", None);
        // An empty window may have no address, so it gets a spare word.
        let (bytes, mut start) = (8 * (words + 1) as MPI_Aint, std::ptr::null_mut::<u64>());
        // SAFETY: MPI sets `start` to that many bytes, and no epoch is open yet.
        let raw = unsafe {
            let (mut raw, base) = (RSMPI_WIN_NULL, (&raw mut start).cast());
            MPI_Win_allocate(bytes, 8, RSMPI_INFO_NULL, world.raw(), base, &mut raw);
            start.write_bytes(0, words);
            raw
        };
        let window = Self {
            raw,
            neighbours: communicator.group().include(&ranks),
            targets,
        };
        let memory = Words(std::ptr::slice_from_raw_parts_mut(start, words));
        (window, memory)
    }

    pub fn run(
        &self,
        buffers: &Buffers,
        routes: &[Route],
        meanwhile: impl FnOnce(),
        waiting: &Stopwatch,
    ) {
        waiting.time(|| {
            let _call = call("MPI_Win_start", None);
            // SAFETY: the epochs opened here are closed below.
            unsafe {
                MPI_Win_post(self.neighbours.as_raw(), 0, self.raw);
                MPI_Win_start(self.neighbours.as_raw(), 0, self.raw);
            }
        });
        for (route, &target) in routes.iter().zip(&self.targets) {
            let _call = call("MPI_Put", Some(route.link.rank));
            let (from, count) = buffers.outgoing.part(&route.outgoing);
            // SAFETY: the neighbour named `target` as the start of room for this message.
            unsafe {
                let (word, at) = (RSMPI_UINT64_T, target as MPI_Aint);
                MPI_Put(from, count, word, route.peer(), at, count, word, self.raw)
            };
        }
        meanwhile();
        let _call = call("MPI_Win_wait", None);
        // SAFETY: both epochs are open.
        waiting.time(|| unsafe {
            MPI_Win_complete(self.raw);
            MPI_Win_wait(self.raw);
        });
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let _call = call("MPI_Win_free", None);
        // SAFETY: the window is ours, and no epoch is open.
        unsafe { MPI_Win_free(&mut self.raw) };
    }
}
