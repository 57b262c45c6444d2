//! Gets an answer to a probe from every host, however the launches fail.

use std::collections::BTreeMap;

use anyhow::Result;
use protocol::event::Event;
use protocol::outcome::Outcome;
use protocol::probe::Reading;

use super::job::{Job, describe, evidence};
use super::session::{HostId, Session};

/// The parts that a failed group is cut into, and the most launches that run side by side.
const PARTS: usize = 8;
const SIDE_BY_SIDE: usize = 32;

/// One reading from each rank of a host.
pub struct Answer {
    pub readings: Vec<Reading>,
    pub evidence: Option<String>,
}

/// Launches on all `hosts`, then on ever smaller groups of those that did not answer. A host is
/// blamed once it has failed twice with nobody else in the launch.
pub fn cover(
    session: &mut Session,
    job: &Job,
    hosts: &[HostId],
) -> Result<BTreeMap<HostId, Answer>> {
    let mut answers = BTreeMap::new();
    let mut failed_alone = Vec::new();
    let mut groups = separate(session, hosts.to_vec());
    while !groups.is_empty() {
        let batch: Vec<_> = groups.drain(..groups.len().min(SIDE_BY_SIDE)).collect();
        let batch: Vec<_> = batch.iter().map(Vec::as_slice).collect();
        for (outcome, group) in session.launch_together(job, &batch)?.into_iter().zip(batch) {
            answers.extend(answers_in(&outcome, job, group));
            let is_missing =
                |host: &HostId| session.is_usable(*host) && !answers.contains_key(host);
            let missing: Vec<_> = group.iter().copied().filter(is_missing).collect();
            match *group {
                _ if missing.is_empty() => continue,
                [host] if failed_alone.contains(&host) => {
                    let reason = format!(
                        "fails by itself, 2 times of 2: {}",
                        describe(job, group, &outcome)
                    );
                    session.fail_and_drop(host, reason, Some(&outcome));
                }
                [host] => {
                    failed_alone.push(host);
                    groups.push(missing);
                }
                _ if session.keep_apart(&outcome) => {
                    groups.extend(separate(session, missing));
                    continue;
                }
                _ if missing.len() < group.len() => groups.push(missing),
                _ => groups.extend(
                    missing
                        .chunks(missing.len().div_ceil(PARTS))
                        .map(<[_]>::to_vec),
                ),
            }
            session.wonder_at(job, group, &outcome);
        }
        // When nothing ever starts, the launcher is at fault, and trying every host only wastes time.
        if answers.is_empty() && failed_alone.len() >= 2 * SIDE_BY_SIDE {
            for host in groups.drain(..).flatten() {
                let host = session.host_mut(host);
                (host.dropped, host.untested) = (true, true);
            }
        }
    }
    Ok(answers)
}

/// One group, and by itself one host of each pair that is kept apart.
fn separate(session: &Session, mut hosts: Vec<HostId>) -> Vec<Vec<HostId>> {
    let mut groups = Vec::new();
    while let Some([a, b]) = session.clash(&hosts) {
        let alone = if session.clashes_of(b) > session.clashes_of(a) {
            b
        } else {
            a
        };
        hosts.retain(|&host| host != alone);
        groups.push(vec![alone]);
    }
    groups.push(hosts);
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
                evidence: evidence(outcome),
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
