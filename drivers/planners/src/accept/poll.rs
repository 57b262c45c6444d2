//! Gets an answer to a probe from every host, however the launches fail.
//!
//! A probe's ranks do not depend on each other, so this needs no search: the hosts that have not
//! answered are asked again in ever smaller groups, side by side.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use protocol::event::Event;
use protocol::outcome::Outcome;
use protocol::probe::Reading;

use super::findings::{Findings, Subject};
use super::hosts::HostId;
use super::job::Job;
use super::scheduler::{Conflicts, Scheduler};
use crate::engine::significance::Significance;

/// The parts that a failed group is cut into, and the most launches that run side by side.
const PARTS: usize = 8;
const SIDE_BY_SIDE: usize = 32;

/// One reading from each rank of a host.
pub struct Answer {
    pub readings: Vec<Reading>,
    pub evidence: Option<String>,
}

/// A host that keeps failing with nobody else in the launch is blamed.
pub fn poll(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    job: &Job,
    hosts: &[HostId],
) -> Result<BTreeMap<HostId, Answer>> {
    let repeats = Significance::Low.repeats();
    let (mut answers, mut failures_alone) = (BTreeMap::new(), BTreeMap::new());
    let mut groups = separate(&scheduler.conflicts, hosts.to_vec());
    while !groups.is_empty() {
        let batch = groups.drain(..groups.len().min(SIDE_BY_SIDE)).collect_vec();
        let batch = batch.iter().map(Vec::as_slice).collect_vec();
        for (outcome, group) in scheduler
            .launch_together(findings, job, &batch)?
            .into_iter()
            .zip(batch)
        {
            answers.extend(answers_in(&outcome, job, group));
            let is_missing =
                |host: &HostId| !findings.hosts[*host].is_broken && !answers.contains_key(host);
            let missing = group.iter().copied().filter(is_missing).collect_vec();
            match *group {
                _ if missing.is_empty() => {}
                [host] => {
                    let failures = failures_alone.entry(host).or_insert(0);
                    *failures += 1;
                    if *failures < repeats {
                        groups.push(missing);
                    } else {
                        let reason = format!(
                            "fails by itself, {repeats} times of {repeats}: {}",
                            job.describe(group, &outcome)
                        );
                        findings.fail_as_broken(
                            Subject::Host(host),
                            reason,
                            outcome.evidence.folder.clone(),
                        );
                    }
                }
                _ if scheduler.conflicts.learn_from(&outcome, &findings.hosts) => {
                    groups.extend(separate(&scheduler.conflicts, missing));
                    continue;
                }
                _ if missing.len() < group.len() => groups.push(missing),
                _ => groups.extend(
                    missing
                        .chunks(missing.len().div_ceil(PARTS))
                        .map(<[_]>::to_vec),
                ),
            }
            if !outcome.passed() {
                findings.record_unexplained(job, group, &outcome);
            }
        }
        // When nothing ever starts, the launcher is at fault, and trying every host only wastes time.
        if answers.is_empty() && failures_alone.len() >= 2 * SIDE_BY_SIDE {
            let rest = groups.drain(..).flatten().collect_vec();
            rest.iter().for_each(|&host| findings.exclude(host));
            findings.leave_untested(rest, |hosts| {
                format!(
                    "{hosts}: the {} failed on every host that was tried",
                    job.name
                )
            });
        }
    }
    Ok(answers)
}

/// One group, and by itself one host of each conflict.
fn separate(conflicts: &Conflicts, mut hosts: Vec<HostId>) -> Vec<Vec<HostId>> {
    let mut groups = Vec::new();
    while let Some([a, b]) = conflicts.among(&hosts) {
        let alone = if conflicts.count_of(b) > conflicts.count_of(a) {
            b
        } else {
            a
        };
        hosts.retain(|&host| host != alone);
        groups.push(vec![alone]);
    }
    groups.extend((!hosts.is_empty()).then_some(hosts));
    groups
}

fn answers_in(outcome: &Outcome, job: &Job, group: &[HostId]) -> BTreeMap<HostId, Answer> {
    let mut answers = BTreeMap::new();
    for (rank, event) in &outcome.events {
        if let (Event::Probed(reading), Some(&host)) =
            (event, group.get((rank / job.per_host) as usize))
        {
            let new = || Answer {
                readings: Vec::new(),
                evidence: outcome.evidence.folder.clone(),
            };
            answers
                .entry(host)
                .or_insert_with(new)
                .readings
                .push(reading.clone());
        }
    }
    answers.retain(|_, answer| answer.readings.len() == job.per_host as usize);
    answers
}
