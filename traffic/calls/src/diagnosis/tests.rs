//! Diagnoses of simulated programs.

use protocol::record::{
    Action, Comm, Data, MessageBucket, Operation, RankRecord, RankState, Site, Tally, Wait,
};

use super::{Records, deadlock, defects, wait_graph};
use crate::layout::{WORLD, bucket_of, channel_key};

#[derive(Clone, Copy)]
enum Step {
    Send { to: u32, tag: i32, bytes: u64 },
    Receive { from: Option<u32>, tag: i32 },
    Barrier,
}

/// Runs programs on a library that buffers sends of up to `BUFFERED` bytes, and keeps their records.
struct Simulation {
    programs: Vec<Vec<Step>>,
    records: Vec<RankRecord>,
    next: Vec<usize>,
    /// By receiver: the sender, the tag, and whether the sender waits.
    queues: Vec<Vec<(u32, i32, bool)>>,
    /// How many ranks have entered each barrier.
    arrivals: Vec<usize>,
}

const BUFFERED: u64 = 64;

impl Simulation {
    fn new(programs: Vec<Vec<Step>>) -> Self {
        let ranks = programs.len();
        let site = |(line, call): (usize, &str)| Site {
            call: call.into(),
            source: Some(format!("a.c:{line}")),
            ..Site::default()
        };
        let record = |rank| RankRecord {
            rank,
            sites: ["MPI_Send", "MPI_Recv", "MPI_Barrier", "MPI_Finalize"]
                .into_iter()
                .enumerate()
                .map(site)
                .collect(),
            comms: vec![Comm {
                id: WORLD,
                members: ranks as u32,
                ..Comm::default()
            }],
            ..RankRecord::default()
        };
        let records = (0..ranks as u32).map(record).collect();
        Self {
            programs,
            records,
            next: vec![0; ranks],
            queues: vec![Vec::new(); ranks],
            arrivals: Vec::new(),
        }
    }

    fn bucket(&mut self, rank: usize, peer: u32, tag: i32) -> &mut MessageBucket {
        let (buckets, bucket) = (&mut self.records[rank].buckets, bucket_of(WORLD, tag));
        let place =
            buckets.binary_search_by_key(&(peer, bucket), |bucket| (bucket.peer, bucket.bucket));
        let place = place.unwrap_or_else(|place| {
            buckets.insert(
                place,
                MessageBucket {
                    peer,
                    bucket,
                    ..MessageBucket::default()
                },
            );
            place
        });
        &mut buckets[place]
    }

    fn count(tally: &mut Option<Tally>, tag: i32) -> &mut Tally {
        let tally = tally.get_or_insert_default();
        (tally.messages, tally.keys) = (
            tally.messages + 1,
            tally.keys.wrapping_add(channel_key(WORLD, tag)),
        );
        tally
    }

    fn enter(&mut self, rank: usize, step: Step) {
        let mut operation = Operation {
            comm: WORLD,
            ..Operation::default()
        };
        match step {
            Step::Send { to, tag, bytes } => {
                self.queues[to as usize].push((rank as u32, tag, bytes > BUFFERED));
                let sent = Self::count(&mut self.bucket(rank, to, tag).sent, tag);
                operation.action = Action::Send {
                    to,
                    tag,
                    number: sent.messages as u32,
                };
                operation.data = Data {
                    bytes,
                    ..Data::default()
                };
                sent.last = Some(operation.clone());
            }
            Step::Receive { from, tag } => {
                (operation.site, operation.action) = (
                    1,
                    Action::Receive {
                        from,
                        tag: Some(tag),
                    },
                )
            }
            Step::Barrier => {
                let comm = &mut self.records[rank].comms[0];
                comm.collectives += 1;
                self.arrivals
                    .resize(self.arrivals.len().max(comm.collectives as usize), 0);
                self.arrivals[comm.collectives as usize - 1] += 1;
                let action = Action::Collective {
                    number: comm.collectives,
                    root: None,
                    operator: None,
                };
                (operation.site, operation.action) = (2, action);
                comm.recent = vec![operation.clone()];
            }
        }
        let record = &mut self.records[rank];
        record.waits = vec![Wait {
            site: operation.site,
            operations: vec![0],
            has_untracked: false,
        }];
        (record.pending, record.state) = (vec![operation], RankState::Blocked);
    }

    fn complete(&mut self, rank: usize, step: Step) -> bool {
        match step {
            Step::Send { to, tag, .. } => {
                !self.queues[to as usize].contains(&(rank as u32, tag, true))
            }
            Step::Barrier => {
                self.arrivals[self.records[rank].comms[0].collectives as usize - 1]
                    == self.programs.len()
            }
            Step::Receive { from, tag } => {
                let queue = &mut self.queues[rank];
                let place = queue.iter().position(|message| {
                    from.is_none_or(|from| from == message.0) && tag == message.1
                });
                let Some((sender, ..)) = place.map(|place| queue.remove(place)) else {
                    return false;
                };
                Self::count(&mut self.bucket(rank, sender, tag).received, tag);
                true
            }
        }
    }

    /// Gives whether the rank moved.
    fn advance(&mut self, rank: usize) -> bool {
        match (
            self.programs[rank].get(self.next[rank]).copied(),
            self.records[rank].state,
        ) {
            (None, RankState::Finalizing) => return false,
            (None, _) => {
                self.records[rank].state = RankState::Finalizing;
                self.records[rank].waits = vec![Wait {
                    site: 3,
                    ..Wait::default()
                }];
            }
            (Some(step), RankState::Active) => self.enter(rank, step),
            (Some(step), _) if self.complete(rank, step) => {
                let record = &mut self.records[rank];
                (record.state, record.waits, record.pending) =
                    (RankState::Active, Vec::new(), Vec::new());
                self.next[rank] += 1;
            }
            (Some(_), _) => return false,
        }
        true
    }

    fn run(mut self) -> Self {
        while (0..self.programs.len())
            .filter(|&rank| self.advance(rank))
            .count()
            > 0
        {}
        self
    }

    fn has_finished(&self) -> bool {
        self.records
            .iter()
            .all(|record| record.state == RankState::Finalizing)
    }

    fn records(&self) -> Records<'_> {
        Records::new(self.programs.len() as u32, &self.records)
    }
}

/// Messages and barriers in one global order, which no library can deadlock.
fn safe_programs(random: &mut fastrand::Rng) -> Vec<Vec<Step>> {
    let ranks = random.u32(2..6);
    let mut programs = vec![Vec::new(); ranks as usize];
    for unique_tag in 100..random.i32(101..140) {
        let from = random.u32(..ranks);
        let to = (from + random.u32(1..ranks)) % ranks;
        let is_wildcard = random.u8(..5) == 0;
        let tag = if is_wildcard {
            unique_tag
        } else {
            random.i32(0..30)
        };
        programs[from as usize].push(Step::Send {
            to,
            tag,
            bytes: if random.bool() { 8 } else { 8000 },
        });
        programs[to as usize].push(Step::Receive {
            from: (!is_wildcard).then_some(from),
            tag,
        });
        if random.u8(..8) == 0 {
            programs
                .iter_mut()
                .for_each(|program| program.push(Step::Barrier));
        }
    }
    programs
}

#[test]
fn no_mix_of_old_and_new_records_shows_a_deadlock_in_a_safe_program() {
    for seed in 0..300 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut simulation = Simulation::new(safe_programs(random));
        let mut reported = simulation.records.clone();
        while !simulation.has_finished() {
            let rank = random.usize(..reported.len());
            simulation.advance(rank);
            if random.bool() {
                reported[rank] = simulation.records[rank].clone();
                assert_eq!(
                    deadlock(&Records::new(reported.len() as u32, &reported)),
                    None,
                    "seed {seed}"
                );
            }
        }
        assert_eq!(defects(&simulation.records()), [], "seed {seed}");
    }
}

#[test]
fn a_dropped_call_is_nearly_always_found() {
    let mut missed = 0;
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut programs = safe_programs(random);
        let longest = programs
            .iter_mut()
            .max_by_key(|program| program.len())
            .unwrap();
        longest.remove(random.usize(..longest.len()));
        let simulation = Simulation::new(programs).run();
        match simulation.has_finished() {
            true => assert_eq!(defects(&simulation.records()).len(), 1, "seed {seed}"),
            // Two tags may share a bucket, and then nothing is claimed.
            false => missed += usize::from(deadlock(&simulation.records()).is_none()),
        }
    }
    assert!(missed <= 10, "{missed}");
}

#[test]
fn a_wrong_tag_among_ten_thousand_ranks_is_told_in_a_line() {
    let last = 9999;
    let program = |rank: u32| {
        let receive = (rank < last).then_some(Step::Receive {
            from: Some(rank + 1),
            tag: if rank == last - 1 { 9 } else { 0 },
        });
        let send = rank.checked_sub(1).map(|to| Step::Send {
            to,
            tag: 0,
            bytes: 4,
        });
        receive
            .into_iter()
            .chain(send)
            .chain([Step::Barrier])
            .collect()
    };
    let simulation = Simulation::new((0..=last).map(program).collect()).run();
    let found = deadlock(&simulation.records()).unwrap();
    assert_eq!(
        found.text,
        "A deadlock. Rank 9998 waits in MPI_Recv at a.c:1 for tag 9 from rank 9999, which sent tag 0 at a.c:0. Ranks 0-9997 wait behind"
    );
    let groups = wait_graph(&simulation.records(), Some(found.rank)).groups;
    let groups: Vec<_> = groups
        .iter()
        .map(|group| (group.ranks.as_str(), &group.waits_for[..]))
        .collect();
    assert_eq!(
        groups,
        [("9998", &[1][..]), ("9999", &[0, 2]), ("0-9997", &[0, 2])]
    );
}

#[test]
fn a_ring_of_ten_thousand_sends_is_told_in_a_few_lines() {
    let ranks = 10_000;
    let program = |rank: u32| {
        let send = Step::Send {
            to: (rank + 1) % ranks,
            tag: 0,
            bytes: 6400,
        };
        vec![
            send,
            Step::Receive {
                from: Some((rank + ranks - 1) % ranks),
                tag: 0,
            },
        ]
    };
    let simulation = Simulation::new((0..ranks).map(program).collect()).run();
    let text = deadlock(&simulation.records()).unwrap().text;
    assert!(
        text.contains("Ranks 0-9999 wait for each other") && text.contains("relies on buffering"),
        "{text}"
    );
    assert!(text.len() < 320, "{text}");
}
