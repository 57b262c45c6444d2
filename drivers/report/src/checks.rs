//! What the passes of a sweep rest on: what was checked, and against what.

use itertools::{Itertools, chain};
use protocol::experiment::{Program, Workload};
use protocol::outcome::Outcome;
use protocol::record::Recording;
use protocol::solved::Check;
use protocol::text::plural;

use crate::sweep::{Series, Sweep, is_compared, rank_counts};

/// Notes beyond these are left to `summary.json`.
const MOST_NOTES: usize = 12;

/// Each thing that was compared in a run, with what it was compared with.
pub fn of_run(workload: &Workload, outcome: &Outcome) -> Vec<String> {
    let solve = outcome.solved.iter().flat_map(|solved| &solved.checks);
    let others = outcome
        .compared
        .map(|others| others.agreeing + others.differing)
        .filter(|&others| others > 0);
    let others =
        others.map(|others| format!("the fingerprint against {}", plural(others, "other run")));
    let own = match workload {
        Workload::Solve(_) | Workload::Solves { .. } | Workload::Probe(_) => Vec::new(),
        Workload::Comm(_) | Workload::Replay(_) => {
            vec!["every message against what was sent".into()]
        }
        Workload::Program(program) => of_program(program, outcome),
    };
    chain!(solve.map(Check::to_string), others, own).collect()
}

fn of_program(program: &Program, outcome: &Outcome) -> Vec<String> {
    let calls = outcome.profile.as_ref().map(|_| match program.recording {
        Recording::Verify => {
            "its MPI calls against each other, and each message against its hash".into()
        }
        Recording::Calls | Recording::Off => "that its ranks made one MPI job".into(),
    });
    let check = program
        .check
        .iter()
        .map(|check| format!("the output by `{check}`"));
    let reference = program
        .value_reference
        .map_or("what most counts agree on".into(), |ranks| {
            format!("its value at {}", plural(ranks, "rank"))
        });
    let values = outcome.references.keys().map(|name| {
        format!(
            "{name} against {reference}, within {:e}",
            program.value_rtol()
        )
    });
    chain!(["that every rank ended well".into()], calls, check, values).collect()
}

/// Sentences on the runs that passed. One that does not hold for them all names its counts.
pub fn statements(sweep: &Sweep) -> Vec<String> {
    let passes = || {
        let runs = sweep
            .series
            .iter()
            .flat_map(|series| series.outcomes().map(move |run| (series, run)));
        runs.filter(|(_, (_, outcome))| outcome.passed())
    };
    let total = passes().count();
    let grouped = |texts: fn(&Series, &Outcome) -> Vec<String>| {
        let texts = passes().flat_map(|(series, (ranks, outcome))| {
            texts(series, outcome)
                .into_iter()
                .map(move |text| (text, (series.variant, ranks)))
        });
        let groups = texts
            .enumerate()
            .map(|(index, (text, run))| (text, (index, run)))
            .into_group_map();
        let groups = groups
            .into_iter()
            .sorted_by_key(|(_, runs)| runs[0].0)
            .map(|(text, runs)| {
                let variants = runs
                    .iter()
                    .flat_map(|(_, (variant, _))| variant)
                    .unique()
                    .collect_vec();
                let named = (variants.len() < sweep.series.len() && !variants.is_empty())
                    .then(|| format!(" in {}", variants.iter().join(", ")));
                let counts = rank_counts(runs.iter().map(|(_, (_, ranks))| *ranks));
                (
                    text,
                    (runs.len() < total)
                        .then(|| format!("at {counts}{}", named.unwrap_or_default())),
                )
            });
        groups.take(MOST_NOTES).collect_vec()
    };
    let mut checks = grouped(|series, outcome| of_run(series.workload, outcome))
        .into_iter()
        .map(|(check, only)| match only {
            Some(only) => format!("{check} ({only})"),
            None => check,
        });
    let checked = Some(checks.join("; ")).filter(|checks| !checks.is_empty());
    let notes = grouped(notes).into_iter().map(|(note, only)| match only {
        Some(only) => format!("Note, {only}: {note}"),
        None => format!("Note: {note}"),
    });
    chain!(checked.map(|checks| format!("Checked: {checks}.")), notes).collect()
}

/// What a pass does not show.
fn notes(series: &Series, outcome: &Outcome) -> Vec<String> {
    let gap = match (series.workload, &outcome.solved) {
        (Workload::Program(_), _) if outcome.values.len() > outcome.references.len() => {
            Some("A value was compared with nothing, since no other run should give the same.")
        }
        (Workload::Program(program), _) if !program.is_checked() => Some(
            "The program's answers were not compared. Name one with --value NAME=REGEX, or give a --check.",
        ),
        (_, Some(solved)) if solved.fingerprint.is_none() => {
            Some("These options are not exact, so there is no fingerprint to compare.")
        }
        (_, Some(_)) if !is_compared(outcome) => Some(
            "The fingerprint was compared with nothing: no other run solved that case, and it is not a known one.",
        ),
        _ => None,
    };
    let not_finite = outcome
        .not_finite
        .as_ref()
        .map(|_| "The output holds NaN or an infinity.");
    let of_solve = outcome.solved.iter().flat_map(|solved| &solved.notes);
    chain!(
        chain!(gap, not_finite).map(String::from),
        chain!(of_solve, &outcome.evidence.notes).cloned()
    )
    .collect()
}
