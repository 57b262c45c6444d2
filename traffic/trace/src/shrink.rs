//! Makes a failing trace as small as it can be while it still fails.

use std::collections::HashSet;

use calls::call::{Kind, Role};
use itertools::Itertools;

use crate::edit::{only_ranks, with_ranks, without_operations};
use crate::event::{Event, IN_PLACE, RECEIVED, SENT, Side};
use crate::legality;
use crate::matching::Matching;
use crate::model::{BYTE, BadTrace, Trace, WORLD};

/// A short trace is repeated up to these limits for a rank, so that a failure that strikes only
/// sometimes has as many chances as in a long one.
const MOST_ROUNDS: usize = 300;
const REPEATED_CALLS: usize = 3000;
const REPEATED_BYTES: i64 = 200 << 20;

/// A failure counts as steady, and needs no rounds, if one round shows it this often in a row.
const STEADY: usize = 5;

/// Sizes and datatypes are simplified only in a trace of at most this many operations.
const FEW_OPERATIONS: usize = 32;

/// What a replay showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// In the same way as the original.
    Fails,
    /// It passed, or failed in another way.
    DoesNotFail,
    /// No more replays are to be made.
    OutOfTime,
}

/// The smallest trace that `replay` saw fail, or `None` if it saw none. Every trace that it is given
/// is legal, and it may have fewer ranks than the original.
pub fn shrink(
    trace: &Trace,
    replay: impl FnMut(&Trace) -> Answer,
) -> Result<Option<Trace>, BadTrace> {
    let mut search = Search {
        replay,
        matching: legality::check(trace)?,
        best: trace.clone(),
        is_out_of_time: false,
    };
    if !(0..3).any(|_| search.attempt(trace.clone())) {
        return Ok(None);
    }
    search.drop_operations();
    search.drop_ranks();
    search.simplify();
    // Such as the making of a communicator that is no longer used.
    search.drop_operations();
    let once = Trace {
        rounds: 1,
        ..search.best.clone()
    };
    if search.best.rounds > 1 && (0..STEADY).all(|_| search.fails(&once)) {
        return Ok(Some(once));
    }
    Ok(Some(search.best))
}

struct Search<Replay> {
    replay: Replay,
    best: Trace,
    /// Of `best`.
    matching: Matching,
    is_out_of_time: bool,
}

impl<Replay: FnMut(&Trace) -> Answer> Search<Replay> {
    fn fails(&mut self, trace: &Trace) -> bool {
        let answer = if self.is_out_of_time {
            Answer::OutOfTime
        } else {
            (self.replay)(trace)
        };
        self.is_out_of_time = answer == Answer::OutOfTime;
        answer == Answer::Fails
    }

    /// Takes the candidate as the best if it is legal and fails.
    fn attempt(&mut self, mut candidate: Trace) -> bool {
        let Ok(matching) = legality::check(&candidate) else {
            return false;
        };
        candidate.rounds = rounds_for(&candidate);
        let fails = candidate.calls() > 0 && self.fails(&candidate);
        if fails {
            (self.best, self.matching) = (candidate, matching);
        }
        fails
    }

    /// Tries to leave out halves of `items`, then quarters, and so on down to single ones.
    /// `keeping` gives the trace with only some of them.
    fn minimise(&mut self, mut items: Vec<usize>, keeping: impl Fn(&[usize]) -> Trace) {
        let mut chunk = items.len();
        while chunk > 1 {
            chunk = chunk.min(items.len()).div_ceil(2);
            let mut start = 0;
            while start < items.len() && !self.is_out_of_time {
                let rest = [&items[..start], &items[items.len().min(start + chunk)..]].concat();
                let candidate = keeping(&rest);
                // What is left may need all that was to go.
                let is_same = (candidate.calls(), candidate.ranks())
                    == (self.best.calls(), self.best.ranks())
                    && candidate.ranks == self.best.ranks;
                match !rest.is_empty() && (is_same || self.attempt(candidate)) {
                    true => items = rest,
                    false => start += chunk,
                }
            }
        }
    }

    /// The search goes on from these, while `best` changes.
    fn snapshot(&self) -> (Trace, Matching) {
        let matching = Matching::of(&self.best).expect("it was matched before");
        (self.best.clone(), matching)
    }

    fn drop_operations(&mut self) {
        let (trace, matching) = self.snapshot();
        let operations = &matching.operations;
        // Roughly by time, so that a chunk is a stretch of the run.
        let time = |&number: &usize| {
            let parts = operations[number].parts.iter().flatten();
            parts
                .map(|at| (at.index << 30) / trace.ranks[at.rank].len())
                .max()
        };
        let numbers = (0..operations.len()).filter(|&number| !operations[number].is_closing);
        self.minimise(numbers.sorted_by_cached_key(time).collect(), |chosen| {
            let mut kept = HashSet::new();
            for &number in chosen {
                let mut needed = Some(number);
                while let Some(number) = needed.filter(|&number| kept.insert(number)) {
                    needed = operations[number].needs;
                }
            }
            without_operations(&trace, &matching, |number| {
                !kept.contains(&number) && !operations[number].is_closing
            })
        });
    }

    fn drop_ranks(&mut self) {
        let (trace, matching) = self.snapshot();
        self.minimise((0..trace.ranks.len()).rev().collect(), |chosen| {
            only_ranks(
                &trace,
                &matching,
                &chosen.iter().rev().copied().collect_vec(),
            )
        });
    }

    fn simplify(&mut self) {
        let changes: [fn(&Trace, &Event) -> Event; 3] = [on_the_world, aligned, without_hints];
        for change in changes {
            let changed = |events: &Vec<Event>| {
                events
                    .iter()
                    .map(|event| change(&self.best, event))
                    .collect()
            };
            self.attempt_if_new(self.best.ranks.iter().map(changed).collect());
        }
        if self.matching.operations.len() > FEW_OPERATIONS {
            return;
        }
        for number in 0..self.matching.operations.len() {
            let calls = self.matching.operations[number].calls(&self.best);
            if calls
                .map(|(_, event)| could_be_in_bytes(&self.best, event))
                .contains(&true)
            {
                self.change_operation(number, in_bytes);
            }
            if !self.change_operation(number, |_, event| with_counts(event, |count| count.min(1))) {
                while self.change_operation(number, |_, event| {
                    with_counts(event, |count| (count + 1) / 2)
                }) {}
            }
        }
    }

    fn attempt_if_new(&mut self, ranks: Vec<Vec<Event>>) -> bool {
        ranks != self.best.ranks && self.attempt(with_ranks(&self.best, ranks))
    }

    fn change_operation(
        &mut self,
        number: usize,
        change: impl Fn(&Trace, &Event) -> Event,
    ) -> bool {
        let mut ranks = self.best.ranks.clone();
        for (at, event) in self.matching.operations[number].calls(&self.best) {
            ranks[at.rank][at.index] = change(&self.best, event);
        }
        self.attempt_if_new(ranks)
    }
}

impl Trace {
    /// With as many rounds as give a failure that strikes only sometimes a good chance.
    pub fn repeated(self) -> Self {
        Self {
            rounds: rounds_for(&self),
            ..self
        }
    }
}

fn rounds_for(trace: &Trace) -> u32 {
    let rounds = trace.ranks.iter().map(|events| {
        let sides = events.iter().cartesian_product([SENT, RECEIVED]);
        let bytes = sides.fold(1i64, |sum, (event, side)| {
            sum.saturating_add(trace.bytes(event, &side, 0))
        });
        (REPEATED_CALLS / events.len().max(1)).min((REPEATED_BYTES / bytes) as usize)
    });
    rounds.min().unwrap_or(1).clamp(1, MOST_ROUNDS) as u32
}

/// A communicator of all ranks is replaced by `MPI_COMM_WORLD`.
fn on_the_world(trace: &Trace, event: &Event) -> Event {
    match event.get(Role::Comm) {
        Some(group) if trace.groups[group as usize] == trace.groups[WORLD] => {
            event.with(Role::Comm, [WORLD as i64])
        }
        _ => event.clone(),
    }
}

fn aligned(_: &Trace, event: &Event) -> Event {
    event.map(|role, list| match (role, list) {
        (Role::SendBuffer | Role::RecvBuffer | Role::Buffer | Role::Address, &[place])
            if place != IN_PLACE =>
        {
            vec![0]
        }
        _ => list.to_vec(),
    })
}

fn without_hints(_: &Trace, event: &Event) -> Event {
    event.with(Role::Info, [])
}

/// Whether the call only moves data in equal blocks, some of them of a derived datatype.
fn could_be_in_bytes(trace: &Trace, event: &Event) -> bool {
    let is_derived = |side: &Side| trace.datatype(event, side.datatype).name().is_none();
    let is_plain =
        !(event.call.is_uneven() || event.call.has(Role::Win) || event.call.has(Role::File));
    is_plain && [SENT, RECEIVED].iter().any(is_derived)
}

fn in_bytes(trace: &Trace, event: &Event) -> Event {
    let sides = [SENT, RECEIVED]
        .into_iter()
        .filter(|side| event.get(side.datatype).is_some());
    sides.fold(event.clone(), |changed, side| {
        changed
            .with(side.count, [trace.bytes(event, &side, 0)])
            .with(side.datatype, [BYTE])
    })
}

/// A file keeps its sizes, which its view may require.
fn with_counts(event: &Event, change: impl Fn(i64) -> i64) -> Event {
    let is_plain = !event.call.has(Role::File) && event.call.kind != Kind::OneSided;
    event.map(|role, list| match role {
        Role::SendCount | Role::RecvCount | Role::Count | Role::SendCounts | Role::RecvCounts
            if is_plain =>
        {
            list.iter().map(|&count| change(count)).collect()
        }
        _ => list.to_vec(),
    })
}
