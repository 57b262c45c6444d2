//! The program or the library? The record of its MPI calls and their replay decide.

use anyhow::Result;
use protocol::cause::{Cause, Caveat};
use protocol::diagnosis::DefectKind;
use protocol::experiment::{Program, Workload};
use protocol::outcome::{Outcome, Verdict};
use protocol::record::Recording;

use super::failure::Failure;
use super::findings::Findings;
use super::memory_checker;
use super::plan::Plan;
use super::replay::{self, Replayed};
use super::rerun::Trials;
use crate::engine::significance::runs_to_see;
use crate::engine::trials::ORIGINAL;

pub enum Side {
    /// The record proves it, in this sentence.
    Misuse(String),
    /// The program fails in its own code, which a faulty host can also cause.
    OwnCode(String),
    /// Its legal calls fail without it, in this small replay.
    Library(Box<Failure>),
    Unknown,
}

pub fn ask(trials: &mut Trials, plan: &Plan, findings: &mut Findings) -> Result<Side> {
    let failure = &plan.failure.outcome;
    if failure.evidence.note(Caveat::NoMpi).is_some() && fails_in_own_code(failure) {
        return Ok(Side::OwnCode("It fails without ever starting MPI.".into()));
    }
    // Data that the library damages can lead a sound program into misuse, so this comes first.
    let verified = rerun(trials, "every message and buffer checked", |program| {
        program.recording = Recording::Verify
    })?;
    let corruption = verified
        .defects
        .iter()
        .find(|defect| defect.kind == DefectKind::Corruption);
    match (corruption, misuse(&verified).or_else(|| misuse(failure))) {
        (Some(defect), _) => findings.evidence(format!(
            "Data arrived other than it was sent: {}.",
            defect.text
        )),
        (None, Some(proof)) => return Ok(Side::Misuse(proof)),
        (None, None) => {}
    }

    let traced = rerun(trials, "every call traced", |program| {
        (program.recording, program.trace) = (Recording::Calls, true);
    })?;
    let is_cleared = match replay::ask(trials, plan, &traced, findings)? {
        Replayed::Fails(small) => return Ok(Side::Library(small)),
        Replayed::Passes { is_whole } => is_whole,
        Replayed::NoAnswer => false,
    };
    if corruption.is_some() {
        return Ok(Side::Unknown);
    }
    if let Some(error) = memory_checker::ask(trials, plan, findings)? {
        return Ok(Side::OwnCode(error));
    }
    // A program may give up because of what the library did, so that alone does not condemn it.
    // Nor does a crash on no known line, which may be in a thread of the library.
    let has_line = failure
        .culprit
        .as_ref()
        .is_some_and(|culprit| culprit.source.is_some());
    let has_crashed = failure.cause == Some(Cause::Signal) && has_line;
    Ok(
        match fails_in_own_code(failure) && (has_crashed || (is_cleared && trials.is_steady())) {
            true => Side::OwnCode(own_failure(failure)),
            false => Side::Unknown,
        },
    )
}

/// Runs the program with a change that should not matter, until it fails or most likely would have.
fn rerun(trials: &mut Trials, change: &str, edit: impl FnOnce(&mut Program)) -> Result<Outcome> {
    let id = trials.vary(ORIGINAL, "MPI calls", change, |experiment| {
        if let Workload::Program(program) = &mut experiment.workload {
            edit(program);
        }
    });
    let mut outcome = trials.launch(id)?;
    while outcome.passed() && trials.tally(id).passed < runs_to_see(trials.tally(ORIGINAL)) {
        outcome = trials.launch(id)?;
    }
    Ok(outcome)
}

/// The misuse of MPI that made the run fail, if its record shows one.
fn misuse(outcome: &Outcome) -> Option<String> {
    use DefectKind::*;
    if matches!(outcome.cause, Some(Cause::Deadlock | Cause::LikelyDeadlock)) {
        return Some(format!(
            "Its own calls block each other: {}.",
            outcome.explanation
        ));
    }
    let mut defects = outcome.defects.iter().filter(|_| outcome.failed());
    let fatal = defects.find(|defect| {
        matches!(
            defect.kind,
            Overrun | Truncation | CollectiveMismatch | InvalidArgument
        )
    })?;
    Some(format!("It breaks a rule of MPI: {}.", fatal.text))
}

fn fails_in_own_code(outcome: &Outcome) -> bool {
    let culprit = outcome.culprit.as_ref();
    let call = culprit.and_then(|culprit| culprit.call.as_deref());
    match outcome.cause {
        Some(Cause::Signal | Cause::NoProgress) => culprit.is_some() && call.is_none(),
        Some(Cause::ExitStatus | Cause::EarlyExit | Cause::Abort) => {
            call.is_none_or(|call| call == "MPI_Abort")
        }
        _ => outcome.verdict == Verdict::Wrong,
    }
}

fn own_failure(outcome: &Outcome) -> String {
    let culprit = outcome.culprit.clone().unwrap_or_default();
    let place = culprit
        .source
        .map(|line| format!(", at {line}"))
        .unwrap_or_default();
    match (outcome.cause, culprit.message) {
        (Some(Cause::ExitStatus | Cause::Abort), Some(message)) => format!(
            "It ends itself{place}, saying: {message} If that means that it cannot run at this count, \
             there is nothing to isolate, and `sweep --refused` tells such runs from failures."
        ),
        _ if outcome.verdict == Verdict::Wrong => {
            "Its answer is wrong, though every MPI call delivers the right data.".into()
        }
        _ => format!("It fails in its own code{place}, outside any MPI call."),
    }
}
