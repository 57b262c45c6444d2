//! Does a setting avoid the failure, and what does it cost?

use anyhow::Result;
use itertools::Itertools;
use protocol::experiment::Workload;
use protocol::isolation::{Reading, Workaround};
use protocol::text::median;

use super::change::Change;
use super::findings::Findings;
use super::plan::Plan;
use super::rerun::Trials;
use crate::engine::significance::Significance;
use crate::engine::trials::{ORIGINAL, TrialId};

/// Runs for each time that is quoted.
const TIMED_RUNS: usize = 3;

pub fn ask(trials: &mut Trials, plan: &Plan, findings: &mut Findings) -> Result<()> {
    let failure = trials.runner.failure;
    let changes = Change::all(failure, &(plan.switches)(&failure.calls));
    for (topic, changes) in &changes.into_iter().chunk_by(Change::topic) {
        let (mut some_pass, mut some_fail) = (false, false);
        for change in changes {
            let id = trial(trials, ORIGINAL, &change, &topic, change.name());
            if let Change::Switch(switch) = &change {
                findings.switches_tried.push((id, switch.clone()));
            }
            // A topic's second workaround decides no finding, so it needs fewer runs.
            let significance = if some_pass {
                Significance::Medium
            } else {
                Significance::High
            };
            let reading = trials.test(id, significance)?;
            some_fail |= reading == Reading::Fails;
            if reading != Reading::Passes {
                continue;
            }
            if !std::mem::replace(&mut some_pass, true) {
                let sentence = format!("With \"{}\" it fails {}.", change.name(), trials.tally(id));
                match change.factor() {
                    Some(factor) => findings.follows(factor, sentence),
                    None => findings.evidence(sentence),
                }
            }
            let workaround = Workaround {
                runs: trials.tally(id).passed,
                seconds: median_of(&trials[id].pass_seconds),
                ..change.workaround()
            };
            findings.workarounds.push((change, workaround));
        }
        findings
            .irrelevant
            .extend((some_fail && !some_pass).then_some(topic));
    }
    Ok(())
}

/// Times each workaround against the unchanged case, at a count where that passes.
pub fn measure_overheads(
    trials: &mut Trials,
    passing_count: Option<TrialId>,
    findings: &mut Findings,
) -> Result<()> {
    if findings.workarounds.is_empty() {
        return Ok(());
    }
    findings.caveat("A setting that passes may only have changed the timing.");
    if trials.runner.failure.outcome.oversubscribed {
        findings.caveat("The hosts were oversubscribed, so the times are only a rough guide.");
    }
    let Some(unchanged) = passing_count.or((!trials.is_steady()).then_some(ORIGINAL)) else {
        return Ok(());
    };
    let ranks = trials[unchanged].experiment.placement.ranks;
    for (change, workaround) in &mut findings.workarounds {
        let changed = trial(
            trials,
            unchanged,
            change,
            "cost",
            format!("{}, at {ranks} ranks", change.name()),
        );
        // In turns, so that a machine that gets busier slows both alike.
        let earlier = trials[unchanged].pass_seconds.len();
        for _ in 0..TIMED_RUNS {
            trials.launch(changed)?;
            trials.launch(unchanged)?;
        }
        let ratio = median_of(&trials[changed].pass_seconds)
            / median_of(&trials[unchanged].pass_seconds[earlier..]);
        workaround.time_ratio = ratio.is_normal().then_some(ratio);
    }
    Ok(())
}

/// `base` with the change, and with the library asked to print its settings.
fn trial(
    trials: &mut Trials,
    base: TrialId,
    change: &Change,
    topic: &str,
    name: String,
) -> TrialId {
    trials.vary(base, topic, name, |experiment| {
        change.apply(experiment);
        // More output could upset the user's own check of it.
        let is_checked =
            matches!(&experiment.workload, Workload::Program(program) if program.check.is_some());
        if let (Change::Switch(switch), false) = (change, is_checked) {
            experiment.env.extend(switch.echo.clone());
        }
    })
}

fn median_of(seconds: &[f64]) -> f64 {
    median(seconds.iter().copied()).unwrap_or(0.0)
}
