//! Messages to ranks that do not know to expect them, at a cost that follows the messages and not the
//! number of ranks.

use std::collections::BTreeMap;

use mpi::traits::*;
use protocol::case::HaloMethod;
use protocol::event::Wrong;
use telemetry::status;

use crate::halo::{Halo, Link};
use crate::world::World;

/// Words by the rank that they go to or come from.
pub type Messages = BTreeMap<u32, Vec<u64>>;

/// Collective. A rank may send to itself.
pub fn exchange(world: &World, mut outgoing: Messages) -> Messages {
    let own = outgoing.remove(&world.rank());
    let mut lengths: BTreeMap<u32, usize> = outgoing.keys().map(|&rank| (rank, 0)).collect();
    lengths.extend(announce(world, &outgoing));
    let mut words = Vec::new();
    let links = lengths.iter().map(|(&rank, &receives)| {
        let start = words.len();
        words.extend(outgoing.remove(&rank).unwrap_or_default());
        Link {
            rank,
            sends: std::iter::once(start..words.len()).collect(),
            receives,
        }
    });
    let mut halo = Halo::new(world, HaloMethod::Nonblocking, links);
    halo.exchange(&words, || ());
    let incoming = lengths
        .keys()
        .enumerate()
        .map(|(link, &rank)| (rank, halo.received(link).to_vec()));
    incoming
        .chain(own.map(|words| (world.rank(), words)))
        .filter(|(_, words)| !words.is_empty())
        .collect()
}

/// Tells each receiver the length of its message, and learns those of the messages to this rank.
///
/// This is the nonblocking consensus: a rank enters a barrier once its synchronous sends have been
/// received, so when the barrier ends no announcement is still on its way.
fn announce(world: &World, outgoing: &Messages) -> Vec<(u32, usize)> {
    // A rank that leaves the barrier first may already announce the next exchange.
    let tag = 10 + (world.next_exchange() % 2) as i32;
    let communicator = world.communicator();
    let headers: Vec<_> = outgoing
        .values()
        .map(|words| [words.len(), !words.len()])
        .collect();
    let _call = status::call("MPI_Issend", None);
    let mut lengths = Vec::new();
    mpi::request::scope(|scope| {
        let send = |(&rank, header)| {
            communicator
                .process_at_rank(rank as i32)
                .immediate_synchronous_send_with_tag(scope, header, tag)
        };
        let mut sends: Vec<_> = outgoing.keys().zip(&headers).map(send).collect();
        let mut barrier = None;
        loop {
            while let Some(arrival) = communicator.any_process().immediate_probe_with_tag(tag) {
                let (from, mut header) = (arrival.source_rank(), [0usize; 2]);
                communicator
                    .process_at_rank(from)
                    .receive_into_with_tag(&mut header, tag);
                if header[0] != !header[1] {
                    world.stop(corrupted(from as u32, world.rank()));
                }
                lengths.push((from as u32, header[0]));
            }
            sends = sends
                .into_iter()
                .filter_map(|send| send.test().err())
                .collect();
            if sends.is_empty() {
                let entered = barrier
                    .take()
                    .unwrap_or_else(|| communicator.immediate_barrier());
                barrier = entered.test().err();
                if barrier.is_none() {
                    return;
                }
            }
            std::thread::yield_now();
        }
    });
    lengths
}

fn corrupted(from: u32, to: u32) -> Wrong {
    Wrong {
        rank: to,
        culprit: Some(from),
        peer: Some(to),
        call: Some("MPI_Issend".into()),
        what: format!(
            "a length that rank {from} sent to rank {to} failed its check{}",
            status::position()
        ),
    }
}
