//! Rules for a job that is not the one asked for, or that lost a host.

use itertools::Itertools;
use protocol::cause::Cause;
use protocol::event::Event;
use protocol::experiment::Workload;
use protocol::lists::compress;
use protocol::outcome::{Culprit, Verdict};
use protocol::text::{duration, plural};

use super::finding::{Finding, culprit, name_ranks};
use super::finished::FinishedRun;
use crate::state::Rank;

pub fn wrong_launch(run: &FinishedRun) -> Option<Finding> {
    let error = run.state.launch_error.clone();
    let (cause, text) = error
        .or_else(|| refusal(run))
        .or_else(|| too_few_hosts(run))?;
    Some(Finding::new(Verdict::LaunchFailed, cause, text))
}

/// Why no other run with these flags would do better.
pub fn refusal(run: &FinishedRun) -> Option<(Cause, String)> {
    let refused = run.events().find_map(|event| match event {
        Event::Refused(reason) => Some((Cause::BadInput, reason.clone())),
        _ => None,
    });
    refused.or_else(|| misordered_probe(run))
}

/// A probe's readings go to the hosts by rank number, so another order would blame other hosts.
fn misordered_probe(run: &FinishedRun) -> Option<(Cause, String)> {
    let is_probe = matches!(run.experiment.workload, Workload::Probe(_));
    let planned = is_probe.then(|| run.experiment.placement.host_of_each_rank())?;
    let mut places = planned.into_iter().zip(run.ranks()).enumerate();
    places.find_map(|(number, (planned, rank))| {
        let host = rank.host.as_ref().filter(|&host| host != planned)?;
        let text = format!(
            "The launcher put rank {number} on {host} instead of {planned}; give --hosts in the launcher's own order"
        );
        Some((Cause::WrongHosts, text))
    })
}

fn too_few_hosts(run: &FinishedRun) -> Option<(Cause, String)> {
    let hosts = run
        .ranks()
        .iter()
        .map(|rank| Some(&rank.guard.as_ref()?.0.name));
    let used = hosts.collect::<Option<Vec<_>>>()?.iter().unique().count();
    let asked = run.experiment.placement.nodes() as usize;
    let text = format!("Asked for {asked} hosts, but the launcher used {used}");
    (used < asked).then_some((Cause::WrongHosts, text))
}

pub fn lost_host(run: &FinishedRun) -> Option<Finding> {
    let ranks = run.ranks();
    let is_lost = |rank: &Rank| {
        rank.is_launched
            && rank
                .host
                .as_ref()
                .is_some_and(|host| run.lost.contains(host))
    };
    let gone = ranks
        .iter()
        .positions(is_lost)
        .map(|number| number as u32)
        .collect_vec();
    let first = *gone.first()?;
    let (hosts, gone) = (
        compress(run.lost.iter().map(String::as_str)),
        name_ranks(&gone),
    );
    let mut text =
        format!("Host {hosts} fell silent with {gone} and does not answer a launch of its own");
    if let Some(survivor) = ranks.iter().find(|rank| rank.call().is_some()) {
        text += &format!("; the job was blocked{}", survivor.position);
    }
    Some(
        Finding::new(Verdict::NodeLost, Cause::HostLost, text)
            .blaming(culprit(ranks, first as usize)),
    )
}

pub fn too_few_ranks(run: &FinishedRun) -> Option<Finding> {
    let (launched, asked) = (run.state.launched(), run.ranks().len());
    if launched == asked {
        return None;
    }
    let end = match run.exit_status() {
        Some(status) => format!("and exited with status {status}"),
        None => format!("in {}", duration(run.wall_seconds)),
    };
    let reason = match run.lost.is_empty() {
        true => run.first_words(),
        false => format!(
            "; {} does not answer",
            compress(run.lost.iter().map(String::as_str))
        ),
    };
    let text = format!(
        "The launcher started {launched} of {} {end}{reason}",
        plural(asked, "rank")
    );
    let culprit = run.lost.first().map(|host| Culprit {
        host: Some(host.clone()),
        ..Culprit::default()
    });
    Some(Finding::new(Verdict::LaunchFailed, Cause::TooFewRanks, text).blaming(culprit))
}
