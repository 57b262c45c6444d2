//! The solve and the traffic patterns across hosts: on all of them, at awkward counts, and as a soak.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use protocol::case::{Case, Count, Operator};
use protocol::experiment::Workload;
use protocol::traffic::{Form, Pattern, Sizes, Traffic};

use super::blame::Judge;
use super::job::Job;
use super::nodes::most_unknowns;
use super::session::{HostId, Session};
use protocol::text::plural;

/// Enough for every rank to have cells and halos; little enough for the network to matter.
const UNKNOWNS_A_RANK: u64 = 20_000;

/// Within reach of a PETSc with 32-bit indices.
const MOST_UNKNOWNS: u64 = 1_500_000_000;

/// A case is kept the same at fewer hosts, so that fingerprints compare, up to this load.
const MOST_UNKNOWNS_A_RANK: u64 = 1_000_000;

/// What one rank sends in one all-to-all, at most.
const BYTES_A_RANK: u64 = 32 << 20;

/// The heavy patterns run from eager messages to well past every eager limit. The others are many,
/// so they get two sizes on the whole machine, and a small one at the other counts.
const HEAVY_SIZES: Sizes = Sizes {
    min: 1 << 10,
    max: 128 << 10,
};
const WHOLE_SIZES: Sizes = Sizes {
    min: 32 << 10,
    max: 64 << 10,
};
const COUNT_SIZES: Sizes = Sizes {
    min: 8 << 10,
    max: 8 << 10,
};

/// The share of the remaining budget for the awkward counts.
const COUNTS_SHARE: f64 = 0.6;

/// The longest spell of one pattern in the soak.
const SPELL: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Solve,
    PetscSolve,
    Patterns,
    /// Alone, so that a host that goes down is known to have gone down in it.
    Heavy(Pattern),
}

const STEPS: [Step; 4] = [
    Step::Solve,
    Step::Heavy(Pattern::Transpose),
    Step::Patterns,
    Step::PetscSolve,
];

const SOAK: [Step; 6] = [
    Step::Heavy(Pattern::Transpose),
    Step::Solve,
    Step::Heavy(Pattern::Alltoall),
    Step::PetscSolve,
    Step::Heavy(Pattern::Flood),
    Step::Heavy(Pattern::Remap),
];

pub struct Scale {
    judge: Judge,
    /// The size of the exact solve.
    unknowns: u64,
    most_a_rank: u64,
    sizes: Sizes,
    /// How long each step last took to pass on the whole machine.
    took: BTreeMap<Step, Duration>,
    /// Steps that fail with nobody to blame, and so would only fail again.
    hopeless: BTreeSet<Step>,
}

impl Scale {
    pub fn new(session: &Session) -> Self {
        let ranks = session.usable().len() as u64 * u64::from(session.per_host);
        let most_a_rank = most_unknowns(session).clamp(UNKNOWNS_A_RANK, MOST_UNKNOWNS_A_RANK);
        Self {
            judge: Judge::default(),
            unknowns: MOST_UNKNOWNS.min(ranks * UNKNOWNS_A_RANK),
            most_a_rank,
            sizes: WHOLE_SIZES,
            took: BTreeMap::new(),
            hopeless: BTreeSet::new(),
        }
    }

    pub fn whole_machine(&mut self, session: &mut Session) -> Result<String> {
        for step in STEPS {
            self.everywhere(session, step, None)?;
        }
        let hosts = plural(session.usable().len(), "host");
        Ok(format!("both solves and the traffic patterns on {hosts}"))
    }

    pub fn awkward_counts(&mut self, session: &mut Session) -> Result<String> {
        let end = session.elapsed() + self.spare_time(session).mul_f64(COUNTS_SHARE);
        let mut needed: Duration = self.took.values().sum();
        self.sizes = COUNT_SIZES;
        let (mut done, mut left_out, mut offset) = (Vec::new(), Vec::new(), 0);
        for size in awkward_below(self::group(session, &session.usable()).len()) {
            if session.elapsed() + needed > end {
                left_out.push(size);
                continue;
            }
            let start = session.elapsed();
            for step in STEPS {
                // Each count starts where the last ended, to spread the work over the hosts.
                let mut hosts = group(session, &session.usable());
                let turn = offset % hosts.len().max(1);
                hosts.rotate_left(turn);
                hosts.truncate(size);
                hosts.sort_unstable();
                self.check(session, step, None, &hosts)?;
            }
            needed = needed.min(session.elapsed() - start);
            offset += size;
            done.push(size);
        }
        if !left_out.is_empty() {
            session.skip(format!(
                "Node counts {}: no time",
                left_out.iter().join(", ")
            ));
        }
        Ok(if done.is_empty() {
            "none".into()
        } else {
            format!("the same on {} hosts", done.iter().join(", "))
        })
    }

    pub fn soak(&mut self, session: &mut Session) -> Result<String> {
        let end = session.elapsed() + self.spare_time(session).min(session.plan.soak);
        let spell = (end.saturating_sub(session.elapsed()) / 8).min(SPELL);
        let mut runs = 0;
        for step in SOAK.into_iter().cycle() {
            let like = if matches!(step, Step::Heavy(_)) {
                Step::Heavy(Pattern::Transpose)
            } else {
                step
            };
            let needed = self.took.get(&like).copied().unwrap_or(session.launch_time) + spell;
            let is_over =
                SOAK.iter().all(|step| self.hopeless.contains(step)) || session.usable().is_empty();
            if is_over || session.elapsed() + needed > end {
                break;
            }
            runs += usize::from(!self.hopeless.contains(&step));
            self.everywhere(session, step, Some(spell))?;
        }
        if runs == 0 {
            session.skip("The soak: no time");
        }
        Ok(format!(
            "{} of the solves and the heavy patterns",
            plural(runs, "run")
        ))
    }

    /// What is left once the last look at the error counters is set aside.
    fn spare_time(&self, session: &Session) -> Duration {
        session.time_left().saturating_sub(2 * session.launch_time)
    }

    /// Runs a step until every host has been through it, in as few groups as the bad links allow.
    fn everywhere(
        &mut self,
        session: &mut Session,
        step: Step,
        spell: Option<Duration>,
    ) -> Result<()> {
        let (mut waiting, mut took) = (session.usable(), Duration::ZERO);
        while !waiting.is_empty() {
            let (hosts, start) = (group(session, &waiting), session.elapsed());
            if self.check(session, step, spell, &hosts)? {
                took += session.elapsed() - start;
                waiting.retain(|host| hosts.binary_search(host).is_err());
            }
            waiting.retain(|&host| session.is_usable(host));
        }
        if spell.is_none() && !self.hopeless.contains(&step) {
            self.took.insert(step, took);
        }
        Ok(())
    }

    /// Returns false if a host or link was blamed, so that the others have yet to pass.
    fn check(
        &mut self,
        session: &mut Session,
        step: Step,
        spell: Option<Duration>,
        hosts: &[HostId],
    ) -> Result<bool> {
        if self.hopeless.contains(&step) || hosts.is_empty() {
            return Ok(true);
        }
        let before = session.found.failures.len();
        let job = self.job(session, step, spell, hosts);
        self.judge.check(session, &job, hosts)?;
        let found = &session.found.failures[before..];
        let someone_blamed = found.iter().any(|failure| !failure.hosts.is_empty());
        if found.iter().any(|failure| failure.hosts.is_empty()) {
            self.hopeless.insert(step);
        }
        Ok(!someone_blamed)
    }

    fn job(&self, session: &Session, step: Step, spell: Option<Duration>, hosts: &[HostId]) -> Job {
        let ranks = hosts.len() as u64 * u64::from(session.per_host);
        let solve = |case| Workload::Solve(Box::new(case));
        let traffic = |patterns: &[Pattern], Sizes { min, max }| {
            let max = 1 << (BYTES_A_RANK / ranks).clamp(8, max).ilog2();
            let sharers = hosts
                .iter()
                .map(|&host| session.host(host).sharers)
                .max()
                .unwrap_or(1);
            let traffic = Traffic {
                bytes: Some(Sizes {
                    min: min.min(max),
                    max,
                }),
                forms: vec![Form::Plain],
                rounds: Some(1),
                duration: spell,
                stall_after: Some(session.stall_after()),
                memory: Some(session.plan.memory.min(0.25) / f64::from(sharers)),
                no_cliffs: true,
                ..Traffic::of(patterns)
            };
            Workload::Comm(Box::new(traffic))
        };
        let (name, workload) = match step {
            Step::Solve => {
                // Halving keeps the same few sizes coming back, each with one fingerprint.
                let sizes =
                    std::iter::successors(Some(self.unknowns), |unknowns| Some(unknowns / 2));
                let unknowns = sizes
                    .take(64)
                    .find(|&unknowns| unknowns <= ranks * self.most_a_rank)
                    .map(Count);
                (
                    "solve".into(),
                    solve(Case {
                        unknowns,
                        ..Case::default()
                    }),
                )
            }
            Step::PetscSolve => {
                let unknowns_per_rank = Some(Count(UNKNOWNS_A_RANK.min(MOST_UNKNOWNS / ranks) / 4));
                (
                    "solve with --operator petsc".into(),
                    solve(Case {
                        unknowns_per_rank,
                        operator: Some(Operator::Petsc),
                        ..Case::default()
                    }),
                )
            }
            Step::Patterns => {
                // The file pattern needs a file system that all hosts share.
                let mut patterns = Pattern::All.members();
                patterns.retain(|pattern| ![Pattern::File, Pattern::Transpose].contains(pattern));
                ("comm patterns".into(), traffic(&patterns, self.sizes))
            }
            Step::Heavy(pattern) => (format!("comm {pattern}"), traffic(&[pattern], HEAVY_SIZES)),
        };
        Job::new(name, workload, session.per_host)
    }
}

/// As many usable hosts as have no bad link between them, those in `first` before the others.
fn group(session: &Session, first: &[HostId]) -> Vec<HostId> {
    let both_ways = session.links.iter().flat_map(|&[a, b]| [(a, b), (b, a)]);
    let cut_off = both_ways.into_group_map();
    let mut group = BTreeSet::new();
    for host in first.iter().copied().chain(session.usable()) {
        if !cut_off
            .get(&host)
            .is_some_and(|others| others.iter().any(|other| group.contains(other)))
        {
            group.insert(host);
        }
    }
    group.into_iter().collect()
}

/// The counts that algorithms treat specially, most telling first: the largest prime, then one
/// past a power of two, the power itself, and the smallest.
fn awkward_below(all: usize) -> Vec<usize> {
    let is_prime = |count: &usize| (2..=count.isqrt()).all(|factor| !count.is_multiple_of(factor));
    let powers = (1..usize::BITS)
        .rev()
        .map(|power| 1 << power)
        .filter(|&power| power < all);
    let counts = (2..all)
        .rfind(is_prime)
        .into_iter()
        .chain(powers.clone().map(|power| power + 1))
        .chain(powers.take(1));
    counts
        .chain([2, 1])
        .filter(|&count| count < all)
        .unique()
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn awkward_counts_are_primes_and_the_neighbours_of_powers_of_two() {
        assert_eq!(super::awkward_below(8), [7, 5, 3, 4, 2, 1]);
        assert_eq!(super::awkward_below(500)[..4], [499, 257, 129, 65]);
        assert!(super::awkward_below(1).is_empty());
    }
}
