//! Pairs of ranks time checked messages of rising size.
//!
//! There is no barrier between rounds. Each has a deadline counted from the start, so a rank
//! that waited in vain is still in time for its next partner, and one dead pair delays the
//! others but never makes them fail.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use protocol::probe::{CONTACT_SLOTS, Exchange, PairTest, Reading, Rounds};
use telemetry::status;

use super::report::report;
use super::transfer::{Transfer, poll_until};
use crate::payload::Payload;
use crate::tcp::Connections;

/// Close together where an MTU may lie. The last gives the bandwidth.
const SIZES: [usize; 11] = [
    8,
    256,
    512,
    1 << 10,
    2 << 10,
    4 << 10,
    8 << 10,
    16 << 10,
    64 << 10,
    256 << 10,
    1 << 20,
];

/// Sizes up to this one are always sent; larger ones if they can arrive within the slot.
const ALWAYS: usize = 16 << 10;

/// The most repeats of the smallest and the largest size. Each gets a sixteenth of the slot.
const SMALL_TRIPS: usize = 100;
const LARGE_TRIPS: usize = 8;

/// The lower rank leads, with empty messages whose tag is an index of `SIZES`, or this. No fault
/// in the data can garble those.
const END: i32 = SIZES.len() as i32;

/// So that one segment sent again does not look like a lossy link.
const FEWEST_SEGMENTS: u64 = 1000;

pub fn test_pairs(rounds: &Rounds, slot: Duration, rank: u32, ranks: u32) {
    let start = Instant::now();
    let partners = (0..rounds.count())
        .filter_map(|round| Some((round as u32, rounds.partner(round, rank, ranks)?)));
    let partners: Vec<_> = partners.collect();
    let mut reachable = make_contact(
        partners.iter().map(|&(_, peer)| peer).collect(),
        start + slot * CONTACT_SLOTS,
        |peer| {
            let round = partners
                .iter()
                .find(|partner| partner.1 == peer)
                .map_or(0, |partner| partner.0);
            report(Reading::Pair(PairTest {
                rank,
                peer,
                round,
                result: Exchange::Silent,
            }));
        },
    );
    let mut spare = Vec::new();
    status::phase("pairs");
    for &(round, peer) in &partners {
        if !reachable.contains(&peer) {
            continue;
        }
        status::iteration(round.into());
        let deadline = start + slot * (CONTACT_SLOTS + round + 1);
        let mut pair = PairRun {
            rank,
            peer,
            round,
            slot,
            deadline,
            trips: 0,
            failure: Exchange::Silent,
            wrong: None,
            spare: &mut spare,
        };
        let ended = if rank < peer {
            pair.lead().map(Some)
        } else {
            pair.follow().map(|()| None)
        };
        if ended.is_none() {
            // Its unfinished messages would be taken for those of the next round.
            reachable.remove(&peer);
        }
        if let Some(result) = pair.wrong.or(ended.unwrap_or(Some(pair.failure))) {
            report(Reading::Pair(PairTest {
                rank,
                peer,
                round,
                result,
            }));
        }
    }
}

/// Contacts all partners at once, so that any number of dead ones cost one wait. Returns those that answer.
fn make_contact(
    mut peers: BTreeSet<u32>,
    deadline: Instant,
    mut silent: impl FnMut(u32),
) -> BTreeSet<u32> {
    status::phase("first contact");
    let greet = |&peer: &u32| {
        (
            peer,
            [
                Transfer::receive(Vec::new(), peer),
                Transfer::send(Vec::new(), peer, END),
            ],
        )
    };
    let mut waiting: Vec<_> = peers.iter().map(greet).collect();
    poll_until(deadline, || {
        waiting.retain_mut(|(_, transfers)| !transfers.iter_mut().all(Transfer::is_complete));
        waiting.is_empty()
    });
    for (peer, _) in waiting {
        peers.remove(&peer);
        silent(peer);
    }
    peers
}

/// The test of one pair. Its methods give `None` when the deadline passes.
struct PairRun<'a> {
    rank: u32,
    peer: u32,
    round: u32,
    slot: Duration,
    deadline: Instant,
    trips: u64,
    /// What to report if the current wait is the last.
    failure: Exchange,
    wrong: Option<Exchange>,
    /// Buffers are used again, since a fast network must first register each new one.
    spare: &'a mut Vec<Vec<u8>>,
}

impl PairRun<'_> {
    fn lead(&mut self) -> Option<Exchange> {
        let before = Connections::now();
        self.time_trip(0)?;
        let start = Instant::now();
        let small = self.repeat(0, SMALL_TRIPS)?;
        let (mut top, mut last) = (0, Duration::ZERO);
        while SIZES
            .get(top + 1)
            .is_some_and(|&next| next <= ALWAYS || start.elapsed() + 10 * last < self.slot)
        {
            top += 1;
            last = self.time_trip(top)?;
        }
        let mut large = self.repeat(top, LARGE_TRIPS)?;
        large.push(last);
        self.signal(END)?;
        let (theirs, _) =
            Transfer::receive(vec![0; size_of::<[u64; 2]>()], self.peer).finish(self.deadline)?;
        let (ours, theirs): (_, [u64; 2]) = (since(&before), bytemuck::pod_read_unaligned(&theirs));
        let [sent, lost] = [0, 1].map(|kind| ours[kind].saturating_add(theirs[kind]));
        Some(Exchange::Done {
            latency: 1e6 * one_way(&small),
            bandwidth: 1e-9 * SIZES[top] as f32 / one_way(&large),
            // Over TCP, each trip takes a segment each way.
            loss: (sent >= self.trips)
                .then(|| 100.0 * lost as f32 / sent.max(FEWEST_SEGMENTS) as f32),
        })
    }

    fn repeat(&mut self, size: usize, most: usize) -> Option<Vec<Duration>> {
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < most && start.elapsed() <= self.slot / 16 || times.is_empty() {
            times.push(self.time_trip(size)?);
        }
        Some(times)
    }

    /// There and back. Both ends fill and check outside the timed part.
    fn time_trip(&mut self, size: usize) -> Option<Duration> {
        self.signal(size as i32)?;
        self.await_signal()?;
        let (outgoing, incoming) = self.prepare(SIZES[size]);
        let start = Instant::now();
        let (sent, _) = Transfer::send(outgoing, self.peer, 0).finish(self.deadline)?;
        let (received, _) = incoming.finish(self.deadline)?;
        let time = start.elapsed();
        self.check(sent, received);
        Some(time)
    }

    fn follow(&mut self) -> Option<()> {
        let before = Connections::now();
        while let Some(&bytes) = SIZES.get(self.await_signal()? as usize) {
            let (outgoing, incoming) = self.prepare(bytes);
            self.signal(0)?;
            let (received, _) = incoming.finish(self.deadline)?;
            let (sent, _) = Transfer::send(outgoing, self.peer, 0).finish(self.deadline)?;
            self.check(sent, received);
        }
        Transfer::send(bytemuck::bytes_of(&since(&before)).into(), self.peer, 0)
            .finish(self.deadline)
            .map(drop)
    }

    fn signal(&self, tag: i32) -> Option<()> {
        Transfer::send(Vec::new(), self.peer, tag)
            .finish(self.deadline)
            .map(drop)
    }

    fn await_signal(&mut self) -> Option<i32> {
        let (_, tag) = Transfer::receive(Vec::new(), self.peer).finish(self.deadline)?;
        if self.trips == 0 {
            // Both are here now, so one slot is all that they may take.
            self.deadline = self.deadline.min(Instant::now() + self.slot);
        }
        Some(tag)
    }

    fn payload(&self, source: u32, destination: u32) -> Payload {
        Payload::new(
            source,
            destination,
            u64::from(self.round) << 16 | self.trips,
        )
    }

    /// The message to send, and the receive for the peer's.
    fn prepare(&mut self, bytes: usize) -> (Vec<u8>, Transfer) {
        self.trips += 1;
        self.failure = match self.failure {
            Exchange::Stuck {
                bytes: last,
                passed,
            } => Exchange::Stuck {
                bytes: bytes as u32,
                passed: passed.max(last),
            },
            _ => Exchange::Stuck {
                bytes: bytes as u32,
                passed: 0,
            },
        };
        let [mut outgoing, mut incoming] = [(); 2].map(|()| self.spare.pop().unwrap_or_default());
        outgoing.resize(bytes, 0);
        incoming.resize(bytes, 0);
        self.payload(self.rank, self.peer).fill(&mut outgoing);
        (outgoing, Transfer::receive(incoming, self.peer))
    }

    fn check(&mut self, sent: Vec<u8>, received: Vec<u8>) {
        if let Err(mismatch) = self.payload(self.peer, self.rank).check(&received) {
            self.wrong.get_or_insert(Exchange::Wrong {
                bytes: received.len() as u32,
                offset: mismatch.offset as u32,
            });
        }
        self.spare.extend([received, sent]);
    }
}

/// Half the best round trip, in seconds: noise only ever adds time.
fn one_way(trips: &[Duration]) -> f32 {
    trips.iter().min().map_or(0.0, Duration::as_secs_f32) / 2.0
}

/// The TCP segments sent since then, and those of them that were lost.
fn since(before: &Connections) -> [u64; 2] {
    let activity = Connections::now().since(before);
    [activity.sent, activity.lost]
}
