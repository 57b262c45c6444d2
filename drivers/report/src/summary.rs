//! A sweep's `summary.json`.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use protocol::journal::Run;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::checks;
use crate::scaling::Scaling;
use crate::status::{Status, explanation, repeat};
use crate::sweep::Sweep;

/// The version of the format.
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Summary<'a> {
    #[serde(flatten)]
    head: Value,
    scaling: Vec<Scaling>,
    #[serde(serialize_with = "rows")]
    runs: &'a Sweep<'a>,
}

pub fn write(sweep: &Sweep, file: &mut dyn Write) -> Result<()> {
    let (journal, header) = (sweep.journal, &sweep.journal.header);
    let interrupted = sweep.interrupted().map(|(run, _)| {
        let mut row = row(run);
        row["verdict"] = json!(Status::Unfinished);
        row
    });
    let head = json!({
        "version": VERSION,
        "shakedown": header.version,
        "started": header.started,
        "site": header.site,
        "processor": header.processor,
        "libraries": header.libraries,
        "verdict": sweep.status(),
        "headline": sweep.headline(),
        "checked": checks::statements(sweep),
        "runs_left": journal.rows_left(),
        "interrupted": interrupted.collect_vec(),
        "notes": journal.notes,
    });
    let scaling = sweep.series.iter().filter_map(Scaling::of).collect();
    serde_json::to_writer_pretty(
        &mut *file,
        &Summary {
            head,
            scaling,
            runs: sweep,
        },
    )?;
    Ok(writeln!(file)?)
}

/// One row at a time, since a row as a `Value` takes ten times the memory of its run.
fn rows<S: Serializer>(sweep: &&Sweep, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(sweep.journal.rows().into_iter().map(|run| {
        let mut confirmed = row(run);
        confirmed["confirmations"] = sweep.confirmations(run).iter().copied().map(row).collect();
        confirmed
    }))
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
        "compared": outcome.and_then(|outcome| outcome.compared),
        "checks": outcome.filter(|outcome| outcome.passed()).map(|outcome| checks::of_run(&experiment.workload, outcome)).unwrap_or_default(),
        "culprit": outcome.and_then(|outcome| outcome.culprit.as_ref()),
        "advice": outcome.and_then(|outcome| outcome.advice.as_ref()),
        "defects": outcome.map(|outcome| outcome.defects.as_slice()).unwrap_or_default(),
        "values": outcome.map(|outcome| outcome.values.clone()).unwrap_or_default(),
        "references": outcome.map(|outcome| outcome.references.clone()).unwrap_or_default(),
        "work_seconds": outcome.map(|outcome| outcome.work_seconds()),
        "profile": outcome.and_then(|outcome| outcome.profile.as_ref()),
        "not_finite": outcome.and_then(|outcome| outcome.not_finite.as_ref()),
        "lost_hosts": outcome.map(|outcome| &outcome.lost_hosts),
        "seconds": outcome.map(|outcome| outcome.seconds),
        "oversubscribed": outcome.map(|outcome| outcome.oversubscribed),
        "solved": solved,
        "findings": outcome.and_then(|outcome| outcome.measured()).unwrap_or_default().findings,
        "evidence": outcome.map(|outcome| &outcome.evidence),
    })
}
