//! A probe in which every rank solves the same case by itself, and whether each got it right.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use protocol::probe::{Core, Reading};
use protocol::solved::Solved;
use protocol::text::plural;

use crate::accept::findings::{Findings, Subject};
use crate::accept::hosts::HostId;
use crate::accept::job::Job;
use crate::accept::poll::{Answer, poll};
use crate::accept::scheduler::Scheduler;
use crate::engine::fingerprints::Fingerprints;

pub fn cores(answer: &Answer) -> impl Iterator<Item = &Core> {
    answer.readings.iter().filter_map(|reading| match reading {
        Reading::Core(core) => Some(&**core),
        _ => None,
    })
}

/// Gives the answers of the hosts that got it right, and fails the others.
pub fn solve_on(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    job: &Job,
    hosts: &[HostId],
) -> Result<BTreeMap<HostId, Answer>> {
    let mut answers = poll(scheduler, findings, job, hosts)?;
    let solved = |core: &Core| Solved {
        ranks: 1,
        case_id: job.name.clone(),
        fingerprint: Some(core.fingerprint.clone().unwrap_or("none".into())),
        ..Solved::default()
    };
    let sound = || {
        answers
            .values()
            .flat_map(cores)
            .filter(|core| core.failure.is_none())
    };
    let mut fingerprints = Fingerprints::default();
    sound().for_each(|core| fingerprints.add(&solved(core)));
    let is_settled = fingerprints.is_settled(&job.name);
    if !is_settled && sound().next().is_some() {
        let some = sound()
            .filter_map(|core| core.fingerprint.as_ref())
            .unique()
            .take(4)
            .join(", ");
        let evidence = answers.values().find_map(|answer| answer.evidence.clone());
        findings.fail(
            Subject::Cluster,
            format!(
                "the ranks disagree on the {}: fingerprints {some}",
                job.name
            ),
            evidence,
        );
    }
    for (&host, answer) in &answers {
        let objection = |core: &Core| {
            let differs = || fingerprints.objection(&solved(core)).filter(|_| is_settled);
            Some((core.cpu, core.failure.clone().or_else(differs)?))
        };
        let wrong = cores(answer).filter_map(objection).collect_vec();
        if let Some((cpu, why)) = wrong.first() {
            let ranks = plural(job.per_host, "rank");
            let reason = format!(
                "{} of {ranks} got the {} wrong; on processor {cpu}: {why}",
                wrong.len(),
                job.name
            );
            findings.fail_as_broken(Subject::Host(host), reason, answer.evidence.clone());
        }
    }
    answers.retain(|&host, _| findings.hosts.is_usable(host));
    Ok(answers)
}
