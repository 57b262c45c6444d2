//! Do a program's MPI calls fail without the program? If so, which of them?

use std::time::Duration;

use anyhow::Result;
use protocol::isolation::Factor;
use protocol::outcome::{Outcome, Verdict};
use protocol::text::{list, plural};
use trace::Trace;

use super::failure::Failure;
use super::findings::Findings;
use super::plan::Plan;
use super::rerun::{Rerun, Trials};
use crate::engine::replay::{Replays, is_evidence};
use crate::engine::significance::runs_to_see;
use crate::engine::trials::ORIGINAL;

const HANG_AFTER: Duration = Duration::from_secs(5);
/// The fewest replays that clear the library.
const CLEAN_REPLAYS: u32 = 3;

pub enum Replayed {
    /// The smallest replay that does.
    Fails(Box<Failure>),
    /// `is_whole` if it leaves out no call of the program's.
    Passes {
        is_whole: bool,
    },
    NoAnswer,
}

/// `traced` is a run that was asked for a trace.
pub fn ask(
    trials: &mut Trials,
    plan: &Plan,
    traced: &Outcome,
    findings: &mut Findings,
) -> Result<Replayed> {
    let trace = match usable_trace(plan, traced) {
        Ok(trace) => trace,
        Err(why) => {
            findings.caveat(format!("Its MPI calls were not replayed: {why}."));
            return Ok(Replayed::NoAnswer);
        }
    };
    let original = &plan.failure.experiment;
    let hang_after = original
        .limits
        .hang_after
        .unwrap_or(HANG_AFTER)
        .min(HANG_AFTER);
    let replays = Replays::new(plan.files, original, hang_after);
    let calls = plural(trace.calls(), "MPI call");
    let whole = replays.keep(&trace.clone().repeated(), "")?;
    let change = format!("its {calls}, without its code or data");
    let id = trials.vary(ORIGINAL, "replay", change, |experiment| *experiment = whole);

    let runs = CLEAN_REPLAYS.max(runs_to_see(trials.tally(ORIGINAL)));
    while trials.tally(id).passed < runs {
        let outcome = trials.runner.executor.run(&trials[id].experiment.clone())?;
        if is_evidence(&trace, &outcome) {
            trials.count_as(id, &outcome, true);
            let sentence = format!(
                "Its {calls} are legal, and fail without its code or data: {}.",
                outcome.explanation
            );
            findings.follows(Factor::MpiLibrary, sentence);
            let whole = trials[id].experiment.clone();
            return shrink(
                trials,
                &replays,
                &trace,
                Failure {
                    experiment: whole,
                    outcome,
                    ..Failure::default()
                },
                findings,
            );
        }
        trials.count_as(id, &outcome, false);
        if !outcome.passed() {
            findings.caveat(format!(
                "The replay of its calls proves nothing: {}.",
                outcome.explanation
            ));
            return Ok(Replayed::NoAnswer);
        }
    }
    findings.evidence(format!(
        "Its {calls}, replayed without its code, pass in {runs} runs."
    ));
    if !trace.omitted.is_empty() {
        let omitted: Vec<_> = trace.omitted.keys().cloned().collect();
        findings.caveat(format!("The replay leaves out {}.", list(&omitted, "and")));
    }
    Ok(Replayed::Passes {
        is_whole: trace.omitted.is_empty(),
    })
}

fn usable_trace(plan: &Plan, traced: &Outcome) -> Result<Trace, String> {
    if !plan.shares_the_solvers_mpi {
        return Err("shakedown-solver is built on another MPI library".into());
    }
    let trace = traced
        .evidence
        .folder
        .as_ref()
        .and_then(|run| plan.files.trace(run));
    let trace = trace
        .filter(|trace| trace.calls() > 0)
        .ok_or("none was recorded")?;
    trace::check(&trace).map_err(|error| error.to_string())?;
    Ok(trace)
}

fn shrink(
    trials: &mut Trials,
    replays: &Replays,
    trace: &Trace,
    whole: Failure,
    findings: &mut Findings,
) -> Result<Replayed> {
    let Rerun {
        executor,
        failure: program,
        ..
    } = &mut trials.runner;
    let failure = |experiment, outcome, trace: &Trace| Failure {
        experiment,
        outcome,
        pool: program.pool.clone(),
        calls: trace.call_names().into_iter().map(String::from).collect(),
        ..Failure::default()
    };
    if whole.outcome.verdict == Verdict::Wrong && program.outcome.verdict != Verdict::Wrong {
        findings
            .caveat("That the wrong data is what ends your program is likely, but was not shown.");
    }
    executor.say("Shrinking the replay");
    let Some((small, outcome)) = replays.shrink(executor, trace, &whole.outcome)? else {
        findings.caveat("The replay failed too rarely to be shrunk.");
        return Ok(Replayed::Fails(
            failure(whole.experiment, whole.outcome, trace).into(),
        ));
    };
    let ranks = plural(small.ranks(), "rank");
    findings.evidence(format!(
        "{} on {ranks} are enough: {}.",
        plural(small.calls(), "call"),
        small.outline()
    ));
    match replays.reproducer(executor, &small, &outcome.explanation)? {
        Ok(source) => {
            findings.evidence(format!(
                "repro.c makes them in {} lines, and was seen to fail.",
                source.lines().count()
            ));
            findings.program = Some(source);
        }
        Err(why) => findings.caveat(format!("There is no repro.c: {why}.")),
    }
    Ok(Replayed::Fails(
        failure(replays.keep(&small, "")?, outcome, &small).into(),
    ))
}
