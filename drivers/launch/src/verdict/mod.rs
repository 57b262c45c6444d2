//! From what was seen of a run to its verdict. A run passes only on evidence that it ended well.

mod advice;
mod crash;
mod evidence;
mod failure;
mod finding;
mod finished;
mod hang;
mod launch;
mod message;
mod recorded;
mod reported;
#[cfg(test)]
mod tests;

use protocol::cause::Cause;
use protocol::event::Event;
use protocol::experiment::Workload;
use protocol::outcome::{Outcome, Verdict};

pub use crash::may_be_terminated;
pub use evidence::stacks;
use finding::Finding;
pub use finished::FinishedRun;
pub use message::LastLines;

/// The first rule that applies decides, so causes come before their effects.
const RULES: [fn(&FinishedRun) -> Option<Finding>; 12] = [
    hang::interrupted,
    launch::wrong_launch,
    launch::lost_host,
    wrong_data,
    crash,
    launch::too_few_ranks,
    recorded::deadlock,
    recorded::likely_deadlock,
    hang::hang,
    crash::unexplained_end,
    reported::missing_result,
    slowness,
];

pub fn judge(mut run: FinishedRun) -> Outcome {
    // With no host answering and no rank started, it is the launcher that does not work.
    if run.state.launched() == 0 && run.lost.len() == run.experiment.placement.nodes() as usize {
        run.lost.clear();
    }
    let finding = RULES.iter().find_map(|rule| rule(&run));
    let mut outcome = finding.map_or(Outcome::new(Verdict::Pass, ""), Finding::into_outcome);
    add_error_of_hang(&run, &mut outcome);
    outcome.advice = advice::advise(&run, &outcome);
    outcome.seconds = run.wall_seconds;
    outcome.oversubscribed = run.is_oversubscribed();
    outcome.refused = launch::refusal(&run).map(|(_, text)| text);
    outcome.evidence = evidence::collect(&run, &outcome);
    recorded::add_to(&mut outcome, &run);
    outcome.lost_hosts = run.lost;
    outcome.events = run.state.events;
    if !matches!(run.experiment.workload, Workload::Solves { .. }) {
        outcome.events.retain(|(_, event)| match event {
            Event::Solved(solved) if outcome.solved.is_none() => {
                outcome.solved = Some((**solved).clone());
                false
            }
            _ => true,
        });
    }
    outcome
}

/// A rank that meets an error and does not abort, as Python's do, leaves the others waiting.
fn add_error_of_hang(run: &FinishedRun, outcome: &mut Outcome) {
    let is_hang = outcome.verdict == Verdict::Hang && !run.state.is_built_in;
    if let Some(message) = is_hang.then(|| run.last_lines.error()).flatten() {
        let place = message
            .source
            .as_ref()
            .map(|source| format!(" at {source}"));
        outcome.explanation += &format!(
            "; the output holds an error{}: \"{}\"",
            place.unwrap_or_default(),
            message.text
        );
        let culprit = outcome.culprit.get_or_insert_default();
        culprit.source = message.source.or(culprit.source.take());
        culprit.message = Some(message.text);
    }
}

/// A rank that dies in the middle of a message can leave wrong data behind.
fn wrong_data(run: &FinishedRun) -> Option<Finding> {
    let signal = crash::first(run.ranks()).filter(|crash| crash.signal().is_some());
    let is_effect =
        signal.is_some_and(|crash| Some(crash.moment.order) < run.state.first_failed_check_line);
    reported::wrong_data(run).filter(|_| !is_effect)
}

/// A workload that has reported a failure says so again by exit status 1.
fn crash(run: &FinishedRun) -> Option<Finding> {
    let finding = recorded::refine_abort(run, crash::crash(run)?);
    let status = finding
        .culprit
        .as_ref()
        .and_then(|culprit| culprit.exit_status);
    let has_reported = run.timed_stall().is_some() || reported::traffic(run).is_some();
    match has_reported && finding.cause == Cause::ExitStatus && status == Some(1) {
        true => slowness(run),
        false => Some(finding),
    }
}

fn slowness(run: &FinishedRun) -> Option<Finding> {
    hang::stall(run)
        .or_else(|| reported::stall(run))
        .or_else(|| reported::traffic(run))
        .or_else(|| reported::no_traffic(run))
}
