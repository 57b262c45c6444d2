//! The buffers of a halo, and the choice of the MPI calls that move them.
//!
//! SAFETY, for this file and those of the methods: the buffers are allocated once, never move, and
//! hold every route. MPI touches them only inside `run`, which borrows them until every transfer is
//! complete. Each handle is made once, and freed when its owner drops.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::Range;

use mpi::ffi::MPI_Comm;
use protocol::case::HaloMethod;

use super::Route;
use super::graph::Graph;
use super::messages::{self, Requests};
use super::window::Window;
use crate::world::{Stopwatch, World};

pub(super) struct Transport {
    method: Method,
    wire: Wire,
    _memory: [Vec<u64>; 2],
}

enum Method {
    Sendrecv,
    Requests(Requests),
    Graph(Graph),
    Window(Window),
}

/// What every method works on.
pub(super) struct Wire {
    pub communicator: MPI_Comm,
    pub outgoing: Words,
    pub incoming: Words,
}

/// Memory that MPI may hold pointers to.
pub(super) struct Words(pub *mut [u64]);

impl Words {
    fn of(memory: &mut Vec<u64>) -> Self {
        let start = memory.as_mut_ptr();
        Self(std::ptr::slice_from_raw_parts_mut(start, memory.len()))
    }

    pub fn at(&self, word: usize) -> *mut c_void {
        self.0.cast::<u64>().wrapping_add(word).cast()
    }

    /// The start and the count of a message.
    pub fn part(&self, words: &Range<usize>) -> (*mut c_void, c_int) {
        (self.at(words.start), int(words.len()))
    }
}

pub(super) fn int(count: usize) -> c_int {
    count.try_into().expect("an MPI count can hold the halo")
}

pub fn sending_call(method: HaloMethod) -> &'static str {
    match method {
        HaloMethod::Nonblocking | HaloMethod::Datatype => "MPI_Isend",
        HaloMethod::Persistent => "MPI_Startall",
        HaloMethod::Sendrecv => "MPI_Sendrecv",
        HaloMethod::Neighbor => "MPI_Ineighbor_alltoallv",
        HaloMethod::Rma => "MPI_Put",
    }
}

impl Transport {
    /// For values of `width` bytes.
    pub fn new(world: &World, method: HaloMethod, routes: &[Route], width: usize) -> Self {
        let lengths = routes
            .last()
            .map_or([0; 2], |last| [last.outgoing.end, last.incoming.end]);
        let mut memory = lengths.map(|words| vec![0; words]);
        let [outgoing, incoming] = memory.each_mut().map(Words::of);
        let mut wire = Wire {
            communicator: world.raw(),
            outgoing,
            incoming,
        };
        let method = match method {
            HaloMethod::Nonblocking => Method::Requests(Requests::fresh(routes)),
            HaloMethod::Persistent => Method::Requests(Requests::persistent(&wire, routes)),
            HaloMethod::Datatype => Method::Requests(Requests::gathering(routes, width)),
            HaloMethod::Sendrecv => Method::Sendrecv,
            HaloMethod::Neighbor => Method::Graph(Graph::new(&wire, routes)),
            // A lone rank has nothing to put, and some libraries refuse it a window.
            HaloMethod::Rma if world.size() == 1 => Method::Sendrecv,
            HaloMethod::Rma => {
                let (window, exposed) = Window::new(world, routes, lengths[1]);
                (wire.incoming, memory[1]) = (exposed, Vec::new());
                Method::Window(window)
            }
        };
        Self {
            method,
            wire,
            _memory: memory,
        }
    }

    #[inline]
    pub fn outgoing(&mut self) -> &mut [u64] {
        // SAFETY: see the top of the file.
        unsafe { &mut *self.wire.outgoing.0 }
    }

    #[inline]
    pub fn incoming(&self) -> &[u64] {
        // SAFETY: see the top of the file.
        unsafe { &*self.wire.incoming.0 }
    }

    /// Moves every message, doing `meanwhile` between the start and the wait where the method has both.
    pub fn run(
        &mut self,
        routes: &[Route],
        source: &[u8],
        meanwhile: impl FnOnce(),
        waiting: &Stopwatch,
    ) {
        let wire = &self.wire;
        match &mut self.method {
            // A rank with no neighbours still takes part in a collective.
            Method::Graph(graph) => graph.run(wire, meanwhile, waiting),
            _ if routes.is_empty() => meanwhile(),
            Method::Window(window) => window.run(wire, routes, meanwhile, waiting),
            Method::Sendrecv => {
                waiting.time(|| messages::send_and_receive(wire, routes));
                meanwhile();
            }
            Method::Requests(requests) => {
                requests.start(wire, routes, source);
                meanwhile();
                waiting.time(|| requests.wait(routes));
            }
        }
    }
}
