//! What the records of a user's program add to a verdict.

use calls::diagnosis::{self, Records, Standstill};
use itertools::Itertools;
use protocol::cause::{Cause, Caveat};
use protocol::diagnosis::DefectKind;
use protocol::experiment::Workload;
use protocol::outcome::{Culprit, Outcome, Verdict};
use protocol::record::{FailureCause, NoRecord, Recording};
use protocol::text::duration;

use super::finding::{Finding, host_of, name_ranks};
use super::finished::FinishedRun;
use crate::state::{Rank, Stop, current_records};

fn culprit(ranks: &[Rank], found: &diagnosis::Finding) -> Culprit {
    let site = found.sites.first();
    Culprit {
        rank: Some(found.rank),
        host: host_of(ranks, Some(found.rank)),
        call: site.map(|site| site.call.clone()),
        peer: found.peer,
        peer_host: host_of(ranks, found.peer),
        source: found.sources().into_iter().next(),
        ..Culprit::default()
    }
}

pub fn deadlock(run: &FinishedRun) -> Option<Finding> {
    let found = run
        .state
        .deadlock
        .finding()
        .filter(|_| run.stop == Stop::Deadlock)?;
    Some(
        Finding::new(Verdict::Hang, Cause::Deadlock, &found.text)
            .blaming(culprit(run.ranks(), found)),
    )
}

/// A hang that would be a deadlock, if poll loops never gave up and sleeping threads never woke.
pub fn likely_deadlock(run: &FinishedRun) -> Option<Finding> {
    let Stop::Hang(seconds) = run.stop else {
        return None;
    };
    let Standstill::Program(found) = diagnosis::standstill(&current_records(run.ranks()))? else {
        return None;
    };
    let text = format!(
        "No progress for {}, most likely a deadlock. {}",
        duration(seconds),
        found.text
    );
    Some(
        Finding::new(Verdict::Hang, Cause::LikelyDeadlock, text)
            .blaming(culprit(run.ranks(), &found)),
    )
}

/// A call that the library refused, told by what was wrong with it.
pub fn refine_abort(run: &FinishedRun, mut finding: Finding) -> Finding {
    let blamed = finding
        .culprit
        .as_ref()
        .and_then(|culprit| culprit.rank)
        .filter(|_| finding.cause == Cause::Abort);
    let failed = blamed.and_then(|rank| run.ranks()[rank as usize].record.as_ref());
    let Some((record, failure)) =
        failed.and_then(|record| Some((record, record.failure.as_ref()?)))
    else {
        return finding;
    };
    if let FailureCause::Truncation(words) | FailureCause::Error(words) = &failure.cause
        && let Some(found) = diagnosis::failure(&last_records(run.ranks()), record.rank)
    {
        finding.culprit = Some(Culprit {
            message: Some(words.trim().into()),
            ..culprit(run.ranks(), &found)
        });
        finding.explanation = format!("{}: \"{}\"", found.text, words.trim());
    }
    finding
}

/// Every rank's last record. That of a rank which has moved since still shows what it had done.
fn last_records(ranks: &[Rank]) -> Records<'_> {
    Records::new(
        ranks.len() as u32,
        ranks.iter().filter_map(|rank| rank.record.as_deref()),
    )
}

pub fn add_to(outcome: &mut Outcome, run: &FinishedRun) {
    let Workload::Program(program) = &run.experiment.workload else {
        return;
    };
    if program.recording == Recording::Off || outcome.verdict == Verdict::LaunchFailed {
        return;
    }
    let stall = run
        .timeouts
        .stall(&run.state)
        .filter(|_| outcome.verdict == Verdict::Stall);
    let stalled = stall.map(|stall| current_records(stall.ranks));
    let records = current_records(run.ranks());
    if outcome.cause == Some(Cause::NoProgress)
        && let Some(Standstill::Library(found)) =
            diagnosis::standstill(stalled.as_ref().unwrap_or(&records))
    {
        outcome.cause = Some(Cause::LibraryStandstill);
        outcome.explanation += &format!(". {}", found.text);
    }
    add_defects(outcome, run, &records);
    outcome.profile = diagnosis::profile(&records);
    if outcome.failed() {
        let blamed = outcome.culprit.as_ref().and_then(|culprit| culprit.rank);
        let graph = diagnosis::wait_graph(stalled.as_ref().unwrap_or(&records), blamed);
        outcome.evidence.wait_graph = Some(graph).filter(|graph| !graph.groups.is_empty());
    }
    if let Some((caveat, text)) = missing_records(run.ranks(), outcome.passed()) {
        outcome.evidence.add_note(caveat, text);
    }
}

fn add_defects(outcome: &mut Outcome, run: &FinishedRun, records: &Records) {
    let found = diagnosis::defects(records);
    let blamed = outcome.culprit.as_ref().and_then(|culprit| culprit.rank);
    let fatal = match outcome.cause {
        Some(Cause::Deadlock) => run.state.deadlock.finding().cloned(),
        Some(Cause::Abort) => {
            blamed.and_then(|rank| diagnosis::failure(&last_records(run.ranks()), rank))
        }
        _ => None,
    };
    let is_told = |other: &&diagnosis::Finding| {
        let is_same =
            |fatal: &diagnosis::Finding| fatal.kind.is_some() && fatal.calls().eq(other.calls());
        fatal.as_ref().is_some_and(is_same) && other.kind != Some(DefectKind::Overrun)
    };
    let others = found.iter().filter(|other| !is_told(other)).collect_vec();
    outcome.defects = fatal
        .iter()
        .chain(others.iter().copied())
        .filter_map(diagnosis::Finding::to_defect)
        .collect();
    let corrupting = others
        .iter()
        .find(|found| found.kind.is_some_and(|kind| kind.corrupts()));
    match outcome.verdict {
        Verdict::Pass | Verdict::Slow | Verdict::Stall => {
            if let Some(found) = corrupting {
                outcome.revise(Verdict::Wrong, Cause::Defect, found.text.clone());
                outcome.culprit = Some(culprit(run.ranks(), found));
            }
        }
        Verdict::Crash => {
            let is_at_culprit = |found: &&&diagnosis::Finding| {
                outcome.culprit.as_ref().is_some_and(|culprit| {
                    culprit.source.is_some() && culprit.source.as_ref() == found.sources().first()
                })
            };
            if let Some(found) = corrupting.or_else(|| {
                others
                    .iter()
                    .find(is_at_culprit)
                    .filter(|_| fatal.is_none())
            }) {
                outcome.explanation += &format!(". {}", found.text);
            }
        }
        _ => {}
    }
}

/// Guards of a failed run may be killed before they report, which is no news.
fn missing_records(ranks: &[Rank], has_passed: bool) -> Option<(Caveat, String)> {
    if ranks
        .iter()
        .all(|rank| rank.no_record == Some(NoRecord::NeverStartedMpi))
    {
        let copies = if ranks.len() > 1 {
            ", so they were separate copies of the program"
        } else {
            ""
        };
        return Some((Caveat::NoMpi, format!("No rank started MPI{copies}")));
    }
    let is_missing = |rank: &Rank| match &rank.no_record {
        Some(NoRecord::NotLoaded | NoRecord::Unsupported) => true,
        _ => has_passed && (rank.record.is_none() || rank.is_record_outdated),
    };
    let missing = ranks
        .iter()
        .positions(is_missing)
        .map(|rank| rank as u32)
        .collect_vec();
    let why = match ranks[*missing.first()? as usize].no_record {
        Some(NoRecord::NotLoaded) => {
            "the recorder could not be loaded, as in a static program or a container"
        }
        Some(NoRecord::Unsupported) => {
            "the recorder does not know this MPI library, or the way it was started"
        }
        Some(NoRecord::NeverStartedMpi) => "MPI was not seen to start there",
        None => "the record did not arrive",
    };
    Some((
        Caveat::NotRecorded,
        format!(
            "The MPI calls of {} were not recorded or checked: {why}",
            name_ranks(&missing)
        ),
    ))
}
