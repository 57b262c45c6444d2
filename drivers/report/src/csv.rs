//! `results.csv`: a row for each run of a sweep, or for each host and bad link of an acceptance run.

use std::io::Write;

use anyhow::Result;
use itertools::{Itertools, chain};
use protocol::acceptance::{Acceptance, Standing};
use protocol::journal::Run;
use protocol::solved::Solved;
use protocol::text::one_line;

use crate::calls::share_in_mpi;
use crate::folder::Folder;
use crate::scaling::{Point, Scaling, imbalance};
use crate::status::{Status, explanation, repeat};
use crate::values;

/// The version of the format, in the last column of every row.
const VERSION: u32 = 1;

pub fn write(folder: &Folder, file: &mut dyn Write) -> Result<()> {
    let mut writer = csv::Writer::from_writer(file);
    let mut put =
        |cells: Vec<String>, last: String| writer.write_record(cells.iter().chain([&last]));
    if let Some(acceptance) = &folder.acceptance {
        let (header, rows) = hosts(acceptance);
        put(header, "version".into())?;
        rows.into_iter()
            .try_for_each(|row| put(row, VERSION.to_string()))?;
    } else {
        let sweep = folder.sweep();
        let names = sweep
            .series
            .iter()
            .flat_map(values::names)
            .unique()
            .collect_vec();
        let blank = Run {
            id: 0,
            experiment: Default::default(),
            outcome: None,
        };
        let of_values = names
            .iter()
            .flat_map(|name| [format!("value_{name}"), format!("deviation_{name}")]);
        put(
            chain!(cells(&blank, None).map(|(name, _)| name.into()), of_values).collect(),
            "version".into(),
        )?;
        for series in &sweep.series {
            let scaling = Scaling::of(series);
            for run in series.counts.iter().flat_map(|count| &count.runs) {
                let point = scaling
                    .as_ref()
                    .and_then(|scaling| scaling.at(run.experiment.placement.ranks));
                let of_values = names.iter().flat_map(|&name| {
                    let value = run
                        .outcome
                        .as_ref()
                        .and_then(|outcome| outcome.values.get(name).copied());
                    let deviation = run
                        .outcome
                        .as_ref()
                        .and_then(|outcome| values::deviation(outcome, name));
                    [value, deviation].map(|figure| number(figure.map(values::show)))
                });
                put(
                    chain!(cells(run, point).map(|(_, value)| value), of_values).collect(),
                    VERSION.to_string(),
                )?;
            }
        }
    }
    Ok(writer.flush()?)
}

fn cells(run: &Run, point: Option<&Point>) -> [(&'static str, String); 41] {
    let placement = &run.experiment.placement;
    let outcome = run.outcome.as_ref();
    let culprit = outcome
        .and_then(|outcome| outcome.culprit.clone())
        .unwrap_or_default();
    let solved = outcome.and_then(|outcome| outcome.solved.as_ref());
    let real = |figure: fn(&Solved) -> f64| {
        solved
            .map(|solved| format!("{:?}", figure(solved)))
            .unwrap_or_default()
    };
    let whole = |figure: fn(&Solved) -> u64| number(solved.map(figure));
    [
        ("ranks", placement.ranks.to_string()),
        ("nodes", placement.nodes().to_string()),
        ("variant", text(run.experiment.variant.as_deref())),
        ("repeat", number(repeat(run))),
        ("verdict", Status::of(run).to_string()),
        (
            "fingerprint",
            text(outcome.and_then(|outcome| outcome.fingerprint())),
        ),
        (
            "oversubscribed",
            number(outcome.map(|outcome| outcome.oversubscribed)),
        ),
        ("wall_s", number(outcome.map(|outcome| outcome.seconds))),
        ("setup_s", real(|solved| solved.seconds.setup)),
        ("solve_s", real(|solved| solved.seconds.solve)),
        ("compute_s", real(|solved| solved.seconds.compute.mean)),
        ("halo_wait_s", real(|solved| solved.seconds.halo_wait.mean)),
        (
            "reductions_s",
            real(|solved| solved.seconds.reductions.mean),
        ),
        ("io_s", real(|solved| solved.seconds.io.mean)),
        ("imbalance", number(solved.and_then(imbalance))),
        ("median_s", number(point.map(|point| point.seconds.median))),
        ("speed_up", number(point.map(|point| point.speed_up))),
        ("efficiency", number(point.map(|point| point.efficiency))),
        (
            "unknowns_per_s",
            number(point.and_then(|point| point.unknowns_per_second)),
        ),
        ("unknowns", whole(|solved| solved.unknowns)),
        ("iterations", whole(|solved| solved.iterations)),
        ("residual", real(|solved| solved.residual)),
        (
            "l2_error",
            number(solved.and_then(|solved| solved.l2_error)),
        ),
        ("balance", real(|solved| solved.balance)),
        ("neighbours", whole(|solved| solved.neighbours.into())),
        ("halo_bytes", whole(|solved| solved.halo_bytes)),
        ("empty_ranks", whole(|solved| solved.empty_ranks.into())),
        ("peak_bytes", whole(|solved| solved.peak_bytes)),
        ("culprit_rank", number(culprit.rank)),
        ("culprit_host", text(culprit.host.as_deref())),
        ("signal", text(culprit.signal.as_deref())),
        ("call", text(culprit.call.as_deref())),
        ("peer", number(culprit.peer)),
        ("explanation", text(Some(explanation(run)))),
        ("source", text(culprit.source.as_deref())),
        ("message", text(culprit.message.as_deref())),
        (
            "defects",
            number(outcome.map(|outcome| outcome.defects.len())),
        ),
        (
            "work_s",
            number(outcome.map(|outcome| outcome.work_seconds())),
        ),
        (
            "share_in_mpi",
            number(
                outcome
                    .and_then(|outcome| outcome.profile.as_ref())
                    .map(share_in_mpi),
            ),
        ),
        ("core_hours", number(point.map(|point| point.core_hours))),
        (
            "conclusive",
            number(point.map(|point| point.doubt.is_none())),
        ),
    ]
}

fn hosts(acceptance: &Acceptance) -> (Vec<String>, Vec<Vec<String>>) {
    let metrics = acceptance
        .figures
        .values()
        .flat_map(|figures| figures.keys())
        .sorted()
        .dedup()
        .collect_vec();
    let reasons = acceptance
        .failures
        .iter()
        .map(|failure| (failure.hosts.as_slice(), &failure.reason));
    let reasons = reasons.into_group_map();
    let row = |ends: &[String], standing: Standing| {
        let figures = match ends {
            [host] => acceptance.figures.get(host),
            _ => None,
        };
        let reason = reasons.get(ends).map(|reasons| reasons.iter().join("; "));
        let mut row = [0, 1]
            .map(|end| text(ends.get(end).map(String::as_str)))
            .to_vec();
        row.push(standing.to_string());
        row.extend(
            metrics
                .iter()
                .map(|metric| number(figures.and_then(|figures| figures.get(metric)))),
        );
        row.push(text(reason.as_deref()));
        row
    };
    let hosts = acceptance
        .hosts
        .iter()
        .map(|(host, &standing)| row(std::slice::from_ref(host), standing));
    let others = reasons
        .keys()
        .filter(|ends| ends.len() != 1)
        .sorted()
        .map(|ends| row(ends, Standing::Fail));
    let mut header = ["host", "peer", "verdict"].map(String::from).to_vec();
    header.extend(
        metrics
            .iter()
            .map(ToString::to_string)
            .chain(["explanation".into()]),
    );
    (header, hosts.chain(others).collect())
}

fn number(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Puts an apostrophe before what a spreadsheet would run as a formula.
fn text(text: Option<&str>) -> String {
    let text = one_line(text.unwrap_or_default());
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}
