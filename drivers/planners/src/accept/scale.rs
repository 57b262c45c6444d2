//! The solve and the traffic patterns across hosts: on all of them, at awkward counts, and as a soak.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use itertools::{Itertools, chain};
use protocol::case::{Case, Count, Operator};
use protocol::experiment::Workload;
use protocol::traffic::{Form, Pattern, Sizes, Traffic};

use protocol::lists::prime_up_to;
use protocol::text::plural;

use super::blame::{Answers, Checker};
use super::burn_in::BurnIn;
use super::findings::Findings;
use super::hosts::{HostId, Hosts};
use super::job::Job;
use super::nodes::most_unknowns;
use super::scheduler::Scheduler;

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

/// The longest that one pattern runs at a time in the soak.
const LONGEST_PATTERN: Duration = Duration::from_secs(30);

/// What the measurement that ends the soak may take beyond the budget, should it need retests.
const FOR_THE_LAST_MEASUREMENT: Duration = Duration::from_secs(120);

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

/// How large the jobs are.
#[derive(Clone, Copy)]
struct Load {
    /// Of the exact solve.
    unknowns: u64,
    most_a_rank: u64,
    sizes: Sizes,
    /// How long a heavy pattern goes on, in the soak.
    duration: Option<Duration>,
}

pub struct Scale {
    answers: Answers,
    load: Load,
    /// How long each step took to pass on the whole machine.
    took: BTreeMap<Step, Duration>,
    /// Steps that fail with nobody to blame, and so would only fail again.
    abandoned: BTreeSet<Step>,
}

impl Scale {
    pub fn new(scheduler: &Scheduler, findings: &Findings) -> Self {
        let ranks = findings.hosts.usable().len() as u64 * u64::from(scheduler.per_host);
        Self {
            answers: Answers::default(),
            load: Load {
                unknowns: MOST_UNKNOWNS.min(ranks * UNKNOWNS_A_RANK),
                most_a_rank: most_unknowns(scheduler, findings)
                    .clamp(UNKNOWNS_A_RANK, MOST_UNKNOWNS_A_RANK),
                sizes: WHOLE_SIZES,
                duration: None,
            },
            took: BTreeMap::new(),
            abandoned: BTreeSet::new(),
        }
    }

    pub fn whole_machine(
        &mut self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
    ) -> Result<String> {
        for step in STEPS {
            let took = self.on_every_host(scheduler, findings, step)?;
            self.took
                .extend((!self.abandoned.contains(&step)).then_some((step, took)));
        }
        let usable = findings.hosts.usable();
        let hosts = match connected(findings, &[]).len() {
            at_once if at_once < usable.len() => format!(
                "{} hosts, {at_once} at a time to avoid the bad links",
                usable.len()
            ),
            all => plural(all, "host"),
        };
        Ok(format!("both solves and the traffic patterns on {hosts}"))
    }

    pub fn awkward_counts(
        &mut self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
    ) -> Result<String> {
        let end = scheduler.elapsed() + spare_time(scheduler).mul_f64(COUNTS_SHARE);
        let mut needed: Duration = self.took.values().sum();
        self.load.sizes = COUNT_SIZES;
        let (mut done, mut left_out, mut offset) = (Vec::new(), Vec::new(), 0);
        for size in awkward_below(connected(findings, &[]).len() as u32) {
            let start = scheduler.elapsed();
            if start + needed > end {
                left_out.push(size);
                continue;
            }
            for step in STEPS {
                // Each count starts where the last ended, to spread the work over the hosts.
                let all = connected(findings, &[]);
                let in_turn = all.iter().copied().cycle().skip(offset).take(all.len());
                self.check(
                    scheduler,
                    findings,
                    step,
                    &in_turn.take(size as usize).sorted().collect_vec(),
                )?;
            }
            needed = needed.min(scheduler.elapsed() - start);
            offset += size as usize;
            done.push(size);
        }
        if !left_out.is_empty() {
            findings.skip(format!(
                "Node counts {}: no time",
                left_out.iter().join(", ")
            ));
        }
        Ok(match done.is_empty() {
            true => "none".into(),
            false => format!("the same on {} hosts", done.iter().join(", ")),
        })
    }

    pub fn soak(&mut self, scheduler: &mut Scheduler, findings: &mut Findings) -> Result<String> {
        let mut burn_in = BurnIn::new(scheduler, findings);
        let length = spare_time(scheduler)
            .saturating_sub(burn_in.cost)
            .min(scheduler.plan.soak);
        let (end, each) = (
            scheduler.elapsed() + length,
            (length / 8).min(LONGEST_PATTERN),
        );
        self.load.duration = Some(each);
        let mut runs = 0;
        for step in SOAK.into_iter().cycle() {
            let timed = if matches!(step, Step::Heavy(_)) {
                Step::Heavy(Pattern::Transpose)
            } else {
                step
            };
            let needed = self
                .took
                .get(&timed)
                .copied()
                .unwrap_or(scheduler.launch_time)
                + each;
            let is_over = SOAK.iter().all(|step| self.abandoned.contains(step))
                || findings.hosts.usable().is_empty();
            if is_over || scheduler.elapsed() + needed > end {
                if runs == 0 && !is_over {
                    let [needed, length] =
                        [needed, length].map(|time| protocol::text::duration(time.as_secs_f64()));
                    findings.skip(format!("The soak: one run takes {needed}, and --soak or the budget left it {length}"));
                }
                break;
            }
            burn_in.measure_if_due(scheduler, findings, length)?;
            runs += usize::from(!self.abandoned.contains(&step));
            self.on_every_host(scheduler, findings, step)?;
        }
        if runs > 0 {
            scheduler.executor.allow_at_least(FOR_THE_LAST_MEASUREMENT);
            burn_in.finish(scheduler, findings)?;
        }
        let (runs, measurements) = (plural(runs, "run"), plural(burn_in.count, "measurement"));
        Ok(format!(
            "{runs} of the solves and the heavy patterns, and {measurements} of each host"
        ))
    }

    /// Runs a step until every host has been through it, in as few groups as the bad links allow.
    /// Gives the time of the launches that passed.
    fn on_every_host(
        &mut self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
        step: Step,
    ) -> Result<Duration> {
        let (mut waiting, mut took) = (findings.hosts.usable(), Duration::ZERO);
        while !waiting.is_empty() {
            let (hosts, start) = (connected(findings, &waiting), scheduler.elapsed());
            if self.check(scheduler, findings, step, &hosts)? {
                took += scheduler.elapsed() - start;
                waiting.retain(|host| hosts.binary_search(host).is_err());
            }
            waiting.retain(|&host| findings.hosts.is_usable(host));
        }
        Ok(took)
    }

    /// Returns false if a host or link was blamed, so that the others have yet to pass.
    fn check(
        &mut self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
        step: Step,
        hosts: &[HostId],
    ) -> Result<bool> {
        if self.abandoned.contains(&step) || hosts.is_empty() {
            return Ok(true);
        }
        let (before, load, spares) = (
            findings.record.failures.len(),
            self.load,
            connected(findings, hosts),
        );
        let job = |scheduler: &Scheduler, all: &Hosts, hosts: &[HostId]| {
            load.job(step, scheduler, all, hosts)
        };
        Checker {
            scheduler,
            findings,
            answers: &mut self.answers,
            job: &job,
        }
        .check(hosts, &spares)?;
        let failures = &findings.record.failures[before..];
        if failures.iter().any(|failure| failure.hosts.is_empty()) {
            self.abandoned.insert(step);
        }
        Ok(failures.iter().all(|failure| failure.hosts.is_empty()))
    }
}

/// What is left once the last look at the error counters is set aside.
fn spare_time(scheduler: &Scheduler) -> Duration {
    scheduler
        .time_left()
        .saturating_sub(2 * scheduler.launch_time)
}

impl Load {
    fn job(&self, step: Step, scheduler: &Scheduler, all: &Hosts, hosts: &[HostId]) -> Job {
        let ranks = hosts.len() as u64 * u64::from(scheduler.per_host);
        let traffic = |patterns: &[Pattern], Sizes { min, max }| {
            let max = 1 << (BYTES_A_RANK / ranks).clamp(8, max).ilog2();
            let sharers = hosts
                .iter()
                .map(|&host| all[host].sharers)
                .max()
                .unwrap_or(1);
            Workload::Comm(Box::new(Traffic {
                bytes: Some(Sizes {
                    min: min.min(max),
                    max,
                }),
                forms: vec![Form::Plain],
                rounds: Some(1),
                duration: self.duration,
                stall_after: Some(scheduler.stall_after()),
                memory: Some(scheduler.plan.memory.min(0.25) / f64::from(sharers)),
                no_cliffs: true,
                ..Traffic::of(patterns)
            }))
        };
        let mut case = Box::<Case>::default();
        let (name, workload) = match step {
            Step::Solve => {
                // Halving keeps the same few sizes coming back, each with one fingerprint.
                let mut sizes = (0..u64::BITS).map(|halvings| self.unknowns >> halvings);
                case.unknowns = sizes
                    .find(|&unknowns| unknowns <= ranks * self.most_a_rank)
                    .map(Count);
                ("solve".into(), Workload::Solve(case))
            }
            Step::PetscSolve => {
                case.unknowns_per_rank =
                    Some(Count(UNKNOWNS_A_RANK.min(MOST_UNKNOWNS / ranks) / 4));
                case.operator = Some(Operator::Petsc);
                ("solve with --operator petsc".into(), Workload::Solve(case))
            }
            Step::Patterns => {
                // The file pattern needs a file system that all hosts share.
                let mut patterns = Pattern::All.members();
                patterns.retain(|pattern| ![Pattern::File, Pattern::Transpose].contains(pattern));
                ("comm patterns".into(), traffic(&patterns, self.sizes))
            }
            Step::Heavy(pattern) => (format!("comm {pattern}"), traffic(&[pattern], HEAVY_SIZES)),
        };
        Job::new(name, workload, scheduler.per_host)
    }
}

/// As many usable hosts as have no bad link between them, those in `first` before the others.
fn connected(findings: &Findings, first: &[HostId]) -> Vec<HostId> {
    findings.connected(first.iter().copied().chain(findings.hosts.usable()))
}

/// The few awkward counts that a budget has time for, most telling first: the largest prime, one
/// past each power of two, the largest power, and the smallest counts.
fn awkward_below(all: u32) -> Vec<u32> {
    let powers = (1..u32::BITS)
        .rev()
        .map(|power| 1 << power)
        .filter(|&power| power < all);
    let past_powers = powers.clone().map(|power| power + 1);
    let counts = chain!(
        [prime_up_to(all.saturating_sub(1))],
        past_powers,
        powers.take(1),
        [2, 1]
    );
    counts.filter(|&count| count < all).unique().collect()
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
