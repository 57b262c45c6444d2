//! Rules for what a built-in workload reports by itself.

use itertools::Itertools;
use protocol::cause::Cause;
use protocol::event::Event;
use protocol::experiment::Workload;
use protocol::outcome::{Culprit, Verdict};

use super::finding::{Finding, capitalised, host_of};
use super::finished::FinishedRun;

pub fn wrong_data(run: &FinishedRun) -> Option<Finding> {
    let finding = |text: &str| Finding::new(Verdict::Wrong, Cause::WrongData, capitalised(text));
    let failed_checks = run.events().filter_map(|event| match event {
        Event::Wrong(wrong) => Some(wrong),
        _ => None,
    });
    let Some(wrong) = failed_checks.min_by_key(|wrong| wrong.culprit.is_none()) else {
        return run
            .solves()
            .find_map(|solved| solved.failure.as_deref())
            .map(finding);
    };
    let host = |rank| host_of(run.ranks(), rank);
    let place = |rank: Option<u32>| Some(format!("rank {} is on {}", rank?, host(rank)?));
    let places = [wrong.culprit, wrong.peer]
        .into_iter()
        .filter_map(place)
        .join(", ");
    let text = match places.is_empty() || run.experiment.placement.hosts.is_empty() {
        true => wrong.what.clone(),
        false => format!("{} ({places})", wrong.what),
    };
    Some(finding(&text).blaming(Culprit {
        rank: wrong.culprit,
        host: host(wrong.culprit),
        call: wrong.call.clone(),
        peer: wrong.peer,
        peer_host: host(wrong.peer),
        ..Culprit::default()
    }))
}

/// A workload whose checks were never heard of has not passed them.
pub fn missing_result(run: &FinishedRun) -> Option<Finding> {
    let is_complete = match &run.experiment.workload {
        Workload::Program(_) => true,
        Workload::Solve(_) => run.solves().count() >= 1,
        Workload::Solves { counts, .. } => run.solves().count() >= counts.len(),
        Workload::Comm(_) => run.traffic().count() >= 1,
        Workload::Replay(_) => run.events().any(|event| *event == Event::Replayed),
        Workload::Probe(probe) if !probe.needs_mpi() => {
            run.events().any(|event| matches!(event, Event::Probed(_)))
        }
        Workload::Probe(_) => !run.state.is_starting_mpi(),
    };
    let text = "Every rank exited with status 0, but no result was reported";
    (!is_complete).then(|| Finding::new(Verdict::Crash, Cause::NoResult, text))
}

pub fn stall(run: &FinishedRun) -> Option<Finding> {
    let stall = run.timed_stall()?;
    let finding = Finding::new(Verdict::Stall, Cause::NoProgress, capitalised(&stall.what));
    Some(finding.blaming(Culprit {
        rank: stall.culprit,
        host: host_of(run.ranks(), stall.culprit),
        call: stall.call.clone(),
        ..Culprit::default()
    }))
}

/// A cliff, or whatever else traffic found that no earlier rule has heard of.
pub fn traffic(run: &FinishedRun) -> Option<Finding> {
    let parts = run
        .traffic()
        .filter_map(|part| Some((part.verdict(), part.failure()?)));
    let (verdict, failure) = parts.min_by_key(|&(verdict, _)| std::cmp::Reverse(verdict))?;
    Some(Finding::new(
        verdict,
        Cause::Measurement,
        capitalised(&failure.to_string()),
    ))
}

/// Traffic of which no part can run at this count.
pub fn no_traffic(run: &FinishedRun) -> Option<Finding> {
    let parts = run.traffic().collect_vec();
    let is_refused =
        !parts.is_empty() && parts.iter().all(|part| part.verdict() == Verdict::Refused);
    let skipped = parts.iter().find_map(|part| part.skipped.first());
    let reason = skipped
        .map(|skipped| format!(": {skipped}"))
        .unwrap_or_default();
    is_refused.then(|| {
        Finding::new(
            Verdict::Refused,
            Cause::Refused,
            format!("Nothing could run{reason}"),
        )
    })
}
