//! Launches rounds of pair tests, and collects their samples.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use protocol::event::Event;
use protocol::experiment::Workload;
use protocol::outcome::Outcome;
use protocol::probe::{Probe, Reading, Rounds};

use super::sample::Sample;
use crate::accept::findings::Findings;
use crate::accept::hosts::{HostId, Link, link};
use crate::accept::job::Job;
use crate::accept::scheduler::Scheduler;

/// The time for one round. A healthy round takes a small part of it, and the next starts at once.
pub const SLOT: Duration = Duration::from_secs(1);
/// Longer, so that a pair that is only slow is not called dead.
const RETEST_SLOT: Duration = Duration::from_secs(2);

/// The most pairs that a probe names, so that it fits in one command-line argument.
pub const MOST_LISTED: usize = 4000;

pub struct Launched {
    pub samples: Vec<Sample>,
    pub outcome: Outcome,
    job: Job,
    hosts: Vec<HostId>,
}

impl Launched {
    pub fn record_if_failed(&self, findings: &mut Findings) {
        if !self.outcome.passed() {
            findings.record_unexplained(&self.job, &self.hosts, &self.outcome);
        }
    }
}

/// Tests the pairs of each round side by side, on just their hosts.
pub fn retest(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    rounds: &[Vec<Link>],
) -> Result<Launched> {
    let hosts = rounds
        .iter()
        .flatten()
        .flatten()
        .copied()
        .sorted()
        .dedup()
        .collect_vec();
    let ranks = |ends: &Link| ends.map(|host| hosts.partition_point(|&other| other < host) as u32);
    let rounds = rounds.iter().map(|round| round.iter().map(ranks).collect());
    launch(
        scheduler,
        findings,
        &hosts,
        Rounds::Listed(rounds.collect()),
    )
}

pub fn launch(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    hosts: &[HostId],
    rounds: Rounds,
) -> Result<Launched> {
    let (name, slot) = match rounds {
        Rounds::Tournament { .. } => ("pairs", SLOT),
        Rounds::Listed(_) => ("suspect pairs", RETEST_SLOT),
    };
    let job = Job::new(
        name,
        Workload::Probe(Probe::Pairs {
            rounds,
            slot_seconds: slot.as_secs_f64(),
        }),
        1,
    );
    let mut outcome = scheduler.launch(findings, &job, hosts)?;
    let evidence = outcome.evidence.folder.clone().map(Rc::new);
    let mut samples = BTreeMap::new();
    for (_, event) in std::mem::take(&mut outcome.events) {
        if let Event::Probed(Reading::Pair(test)) = event
            && let (Some(&a), Some(&b)) =
                (hosts.get(test.rank as usize), hosts.get(test.peer as usize))
        {
            // Both ends may report one test.
            let sample = Sample {
                ends: link(a, b),
                result: test.result,
                evidence: evidence.clone(),
            };
            let kept = samples
                .entry((test.round, sample.ends))
                .or_insert(sample.clone());
            *kept = std::cmp::max_by_key(kept.clone(), sample, Sample::weight);
        }
    }
    Ok(Launched {
        samples: samples.into_values().collect(),
        outcome,
        job,
        hosts: hosts.into(),
    })
}
