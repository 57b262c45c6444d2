//! The halo as one neighbourhood collective. See `transport.rs` for safety.
#![allow(unsafe_code)]

use std::ffi::c_int;

use mpi::ffi::*;
use telemetry::status::call;

use super::routes::{Buffers, Route, int};
use crate::world::Stopwatch;

pub(super) struct Graph {
    communicator: MPI_Comm,
    /// The counts and offsets of the outgoing messages, and of the incoming ones.
    lists: [Vec<c_int>; 4],
}

impl Graph {
    pub fn new(buffers: &Buffers, routes: &[Route]) -> Self {
        // The spare entry gives a rank with no neighbours real arrays. A dangling pointer could
        // equal one of MPI's marks, such as `MPI_UNWEIGHTED`.
        let list = |entry: fn(&Route) -> usize| -> Vec<c_int> {
            routes.iter().map(entry).chain([0]).map(int).collect()
        };
        let (ranks, ones) = (list(|route| route.link.rank as usize), list(|_| 1));
        let (degree, ranks, ones) = (int(routes.len()), ranks.as_ptr(), ones.as_ptr());
        let (world, mut graph) = (buffers.communicator, buffers.communicator);
        let _call = call("MPI_Dist_graph_create_adjacent", None);
        // SAFETY: both arrays have at least `degree` entries.
        unsafe {
            let info = RSMPI_INFO_NULL;
            MPI_Dist_graph_create_adjacent(
                world, degree, ranks, ones, degree, ranks, ones, info, 0, &mut graph,
            )
        };
        Self {
            communicator: graph,
            lists: [
                list(|route| route.outgoing.len()),
                list(|route| route.outgoing.start),
                list(|route| route.incoming.len()),
                list(|route| route.incoming.start),
            ],
        }
    }

    pub fn run(&self, buffers: &Buffers, meanwhile: impl FnOnce(), waiting: &Stopwatch) {
        let [sent, sent_at, received, received_at] = self.lists.each_ref().map(Vec::as_ptr);
        let starting = call("MPI_Ineighbor_alltoallv", None);
        // SAFETY: the lists have an entry for each neighbour, and outlive the wait.
        let mut request = unsafe {
            let mut request = RSMPI_REQUEST_NULL;
            MPI_Ineighbor_alltoallv(
                buffers.outgoing.at(0),
                sent,
                sent_at,
                RSMPI_UINT64_T,
                buffers.incoming.at(0),
                received,
                received_at,
                RSMPI_UINT64_T,
                self.communicator,
                &mut request,
            );
            request
        };
        drop(starting);
        meanwhile();
        let _call = call("MPI_Wait", None);
        // SAFETY: the request was started above.
        waiting.time(|| unsafe { MPI_Wait(&mut request, RSMPI_STATUS_IGNORE) });
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let _call = call("MPI_Comm_free", None);
        // SAFETY: the communicator is ours, and idle.
        unsafe { MPI_Comm_free(&mut self.communicator) };
    }
}
