//! A shift round the ring of ranks: alone, from remapped buffers, or beside busy threads.

use std::hint::black_box;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use mpi::traits::*;
use protocol::traffic::Form;
use telemetry::status;

use super::graph::exchange;
use crate::payload::Payload;
use crate::plan::{Call, Pattern, Plan, Shape, Traits};

pub struct Ring {
    traits: Traits,
    shift: fn(Call) -> Result<(), String>,
    /// Each runs until its sender is dropped.
    workers: Vec<(Sender<()>, JoinHandle<()>)>,
}

impl Ring {
    pub fn plain() -> Self {
        let forms = [Form::Unaligned, Form::Burst];
        let traits = Traits {
            streams: true,
            ..Traits::new("MPI_Sendrecv", &forms)
        };
        let shift = |call: Call| {
            let peers = [call.shape.neighbour(-1), call.shape.neighbour(1)];
            send_receive(call.world, peers, call)
        };
        Self {
            traits,
            shift,
            workers: Vec::new(),
        }
    }

    pub fn remapping() -> Self {
        let traits = Traits::new("MPI_Waitall", &[Form::Unaligned]);
        let traits = Traits {
            remaps: true,
            steady: false,
            ..traits
        };
        Self {
            traits,
            shift: exchange,
            workers: Vec::new(),
        }
    }

    /// Only the main thread calls MPI, but the library's memory hooks run on all of them.
    pub fn among_threads(threads: usize) -> Self {
        let start = |_| {
            let (alive, watched) = mpsc::channel();
            (alive, thread::spawn(|| allocate_and_compute(watched)))
        };
        let traits = Traits {
            steady: false,
            ..Traits::new("MPI_Waitall", &[Form::Burst])
        };
        Self {
            traits,
            shift: exchange,
            workers: (0..threads).map(start).collect(),
        }
    }
}

/// The one send and the one receive of a plan, to and from these ranks of `ring`.
pub fn send_receive(ring: &impl Communicator, peers: [u32; 2], call: Call) -> Result<(), String> {
    let [before, next] = peers.map(|rank| ring.process_at_rank(rank as i32));
    let _call = status::call(
        "MPI_Sendrecv",
        Some(call.plan.receives.list[0].route.source),
    );
    let mut receive = mpi::datatype::DynBufferMut::new(call.receive);
    let send = mpi::datatype::DynBuffer::new(call.send);
    mpi::point_to_point::send_receive_into(&send, &next, &mut receive, &before);
    Ok(())
}

/// Blocks of 1 KiB to 64 MiB come from the heap, from trimming it and from mappings of their own.
fn allocate_and_compute(alive: Receiver<()>) {
    for round in 0.. {
        let mut block = Vec::with_capacity(1 << (10 + round % 17));
        block.resize(block.capacity().min(1 << 16), 0);
        Payload::new(0, 0, round).fill(&mut block);
        black_box(block);
        // The pause lets the rank's own thread run even when it shares one core with these.
        if alive.recv_timeout(Duration::from_micros(200)) != Err(RecvTimeoutError::Timeout) {
            return;
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        for (alive, worker) in self.workers.drain(..) {
            drop(alive);
            worker.join().expect("a worker only allocates and writes");
        }
    }
}

impl Pattern for Ring {
    fn traits(&self) -> Traits {
        self.traits.clone()
    }

    fn plan(&self, shape: &Shape) -> Plan {
        Plan::round_all_ranks(shape)
    }

    fn call(&self, call: Call) -> Result<(), String> {
        (self.shift)(call)
    }
}
