//! The buffers of a halo, and the choice of the MPI calls that move them.
//!
//! SAFETY, for this file and those of the methods: the buffers are allocated once, never move, and
//! hold every route. MPI touches them only inside `run`, which borrows them until every transfer is
//! complete. Each handle is made once, and freed when its owner drops.
#![allow(unsafe_code)]

use protocol::case::HaloMethod;

use super::graph::Graph;
use super::messages::{self, Requests};
use super::routes::{Buffers, Route, Words};
use super::window::Window;
use crate::world::{Stopwatch, World};

pub(super) struct Transport {
    method: Method,
    buffers: Buffers,
    _memory: [Vec<u64>; 2],
}

enum Method {
    Sendrecv,
    Requests(Requests),
    Graph(Graph),
    Window(Window),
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
        let mut buffers = Buffers {
            communicator: world.raw(),
            outgoing,
            incoming,
        };
        let method = match method {
            HaloMethod::Nonblocking => Method::Requests(Requests::fresh(routes)),
            HaloMethod::Persistent => Method::Requests(Requests::persistent(&buffers, routes)),
            HaloMethod::Datatype => Method::Requests(Requests::gathering(routes, width)),
            HaloMethod::Sendrecv => Method::Sendrecv,
            HaloMethod::Neighbor => Method::Graph(Graph::new(&buffers, routes)),
            // A lone rank has nothing to put, and some libraries refuse it a window.
            HaloMethod::Rma if world.size() == 1 => Method::Sendrecv,
            HaloMethod::Rma => {
                let (window, exposed) = Window::new(world, routes, lengths[1]);
                (buffers.incoming, memory[1]) = (exposed, Vec::new());
                Method::Window(window)
            }
        };
        Self {
            method,
            buffers,
            _memory: memory,
        }
    }

    #[inline]
    pub fn outgoing(&mut self) -> &mut [u64] {
        // SAFETY: see the top of the file.
        unsafe { &mut *self.buffers.outgoing.0 }
    }

    #[inline]
    pub fn incoming(&self) -> &[u64] {
        // SAFETY: see the top of the file.
        unsafe { &*self.buffers.incoming.0 }
    }

    /// Moves every message, doing `meanwhile` between the start and the wait where the method has both.
    pub fn run(
        &mut self,
        routes: &[Route],
        source: &[u8],
        meanwhile: impl FnOnce(),
        waiting: &Stopwatch,
    ) {
        let buffers = &self.buffers;
        match &mut self.method {
            // A rank with no neighbours still takes part in a collective.
            Method::Graph(graph) => graph.run(buffers, meanwhile, waiting),
            _ if routes.is_empty() => meanwhile(),
            Method::Window(window) => window.run(buffers, routes, meanwhile, waiting),
            Method::Sendrecv => {
                waiting.time(|| messages::send_and_receive(buffers, routes));
                meanwhile();
            }
            Method::Requests(requests) => {
                requests.start(buffers, routes, source);
                meanwhile();
                waiting.time(|| requests.wait(routes));
            }
        }
    }
}
