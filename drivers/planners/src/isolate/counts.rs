//! Does the failure follow the rank count?

use anyhow::Result;
use itertools::Itertools;
use protocol::experiment::Workload;
use protocol::isolation::{Factor, Reading};

use super::findings::Findings;
use super::hosts::HostVerdict;
use super::rerun::Trials;
use crate::engine::significance::Significance;
use crate::engine::trials::{ORIGINAL, TrialId};

const TOPIC: &str = "rank count";

/// Gives the nearest other count that passes on the same hosts.
pub fn ask(
    trials: &mut Trials,
    hosts: HostVerdict,
    findings: &mut Findings,
) -> Result<Option<TrialId>> {
    let failure = trials.runner.failure;
    // A trace is of one count, so only its program can say.
    if matches!(failure.experiment.workload, Workload::Replay(_)) {
        if let Some(sentence) = findings.other_count.take() {
            weigh(sentence, hosts, findings);
        }
        return Ok(None);
    }
    let ranks = failure.experiment.placement.ranks;
    // One rank sends no messages, so its passing says nothing about the count.
    let is_useful = |&count: &u32| count > 1 && count != ranks;
    let passed_in_the_sweep = failure
        .passing_counts
        .iter()
        .copied()
        .filter(is_useful)
        .take(2);
    let near = [ranks - 1, if ranks > 3 { ranks / 2 } else { ranks + 1 }, 2];
    let mut others_fail = false;
    for count in passed_in_the_sweep.chain(near).filter(is_useful).unique() {
        let id = trials.vary(ORIGINAL, TOPIC, format!("{count} ranks"), |experiment| {
            let placement = &mut experiment.placement;
            placement.hosts.truncate(placement.nodes() as usize);
            (placement.ranks, placement.per_host) = (count, None);
        });
        match trials.test(id, Significance::High)? {
            Reading::Passes => {
                weigh(sentence(trials, id), hosts, findings);
                findings.passing_neighbour = Some(id);
                return Ok(Some(id));
            }
            Reading::Fails => {
                others_fail = true;
                if count < trials[findings.smallest].experiment.placement.ranks {
                    findings.smallest = id;
                }
            }
            Reading::NotSeen | Reading::Differs => {}
        }
    }
    findings
        .irrelevant
        .extend(others_fail.then(|| TOPIC.into()));
    Ok(None)
}

/// Asks a program whose other questions go to its replay, if its sweep passed at another count.
pub fn ask_before_the_replay(trials: &mut Trials, findings: &mut Findings) -> Result<()> {
    if trials
        .runner
        .failure
        .passing_counts
        .iter()
        .any(|&count| count > 1)
    {
        let passing = ask(trials, HostVerdict::Unknown, &mut Findings::default())?;
        findings.other_count = passing.map(|id| sentence(trials, id));
    }
    Ok(())
}

fn sentence(trials: &Trials, passing: TrialId) -> String {
    let (count, tally) = (
        trials[passing].experiment.placement.ranks,
        trials.tally(passing),
    );
    format!("At {count} ranks on the same hosts it fails {tally}.")
}

/// Another count also changes which hosts do what, so it is the cause only once they are cleared.
fn weigh(sentence: String, hosts: HostVerdict, findings: &mut Findings) {
    match hosts {
        HostVerdict::Cleared => findings.follows(Factor::RankCount, sentence),
        HostVerdict::Blamed | HostVerdict::AnyFewer(_) | HostVerdict::Unknown => {
            findings.evidence(sentence)
        }
    }
}
