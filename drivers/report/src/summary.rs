//! A sweep's `summary.json`.

use itertools::Itertools;
use protocol::experiment::Purpose;
use protocol::journal::Run;
use serde_json::{Value, json};

use crate::Folder;
use crate::scaling::Scaling;
use crate::sweep::{Status, explanation, repeat};

/// The version of the format.
const VERSION: u32 = 1;

pub fn render(folder: &Folder) -> serde_json::Result<String> {
    let (journal, sweep) = (&folder.journal, folder.sweep());
    let reruns = journal
        .runs
        .iter()
        .filter_map(|run| match run.experiment.purpose {
            Purpose::Confirm { of } => Some((of, run)),
            _ => None,
        });
    let reruns = reruns.into_group_map();
    let runs = journal.rows().into_iter().map(|run| {
        let mut row = row(run);
        row["confirmations"] = reruns
            .get(&run.id)
            .into_iter()
            .flatten()
            .copied()
            .map(self::row)
            .collect();
        row
    });
    let summary = json!({
        "version": VERSION,
        "shakedown": journal.header.version,
        "started": journal.header.started,
        "site": journal.header.site,
        "verdict": sweep.status(),
        "headline": sweep.headline(),
        "runs_left": journal.rows_left(),
        "runs": runs.collect_vec(),
        "scaling": sweep.series.iter().filter_map(Scaling::of).collect_vec(),
        "notes": journal.notes.iter().collect_vec(),
    });
    Ok(serde_json::to_string_pretty(&summary)? + "\n")
}

fn row(run: &Run) -> Value {
    let (experiment, outcome) = (&run.experiment, run.outcome.as_ref());
    let mut solved = json!(outcome.and_then(|outcome| outcome.solved.as_ref()));
    if let Some(solved) = solved.as_object_mut() {
        solved.retain(|key, _| !key.starts_with("trail"));
    }
    json!({
        "run": run.id,
        "variant": experiment.variant,
        "ranks": experiment.placement.ranks,
        "nodes": experiment.placement.nodes(),
        "repeat": repeat(run),
        "verdict": Status::of(run),
        "explanation": explanation(run),
        "fingerprint": outcome.and_then(|outcome| outcome.fingerprint()),
        "culprit": outcome.and_then(|outcome| outcome.culprit.as_ref()),
        "lost_hosts": outcome.map(|outcome| &outcome.lost_hosts),
        "seconds": outcome.map(|outcome| outcome.seconds),
        "oversubscribed": outcome.map(|outcome| outcome.oversubscribed),
        "solved": solved,
        "findings": outcome.and_then(|outcome| outcome.measured()).unwrap_or_default().findings,
        "evidence": outcome.map(|outcome| &outcome.evidence),
    })
}
