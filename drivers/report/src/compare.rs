//! Several variants or run folders, side by side.

use itertools::{Itertools, chain};
use planners::engine::fingerprints::{Fingerprints, exact_solve};
use protocol::experiment::Workload;
use protocol::text::time;

use crate::folder::Folder;
use crate::scaling::Scaling;
use crate::status::Status;
use crate::sweep::{Count, Series, rank_counts};

/// Of more counts, a sample is shown.
const MOST_ROWS: usize = 200;

/// A series, under a name that tells it from the others.
pub struct NamedSeries<'a> {
    pub name: String,
    pub series: Series<'a>,
    pub scaling: Option<Scaling>,
}

pub fn series(folders: &[Folder]) -> Vec<NamedSeries<'_>> {
    let names_differ = folders.iter().map(|folder| &folder.name).all_unique();
    let series = folders.iter().flat_map(|folder| {
        let name = if names_differ {
            folder.name.clone()
        } else {
            folder.path.display().to_string()
        };
        std::iter::repeat(name).zip(folder.sweep().series)
    });
    let named = series.map(|(folder, series)| NamedSeries {
        name: match series.variant {
            Some(variant) if folders.len() == 1 => variant.into(),
            Some(variant) => format!("{folder}: {variant}"),
            None => folder,
        },
        scaling: Scaling::of(&series),
        series,
    });
    named.collect()
}

/// What ran and where, for the foot of a plot. What the series share is said once.
pub fn caption<'a>(series: impl IntoIterator<Item = &'a NamedSeries<'a>>) -> Vec<String> {
    let series = series.into_iter().take(8).collect_vec();
    let lines = |label: &str, fact: fn(&Series<'a>) -> String| match series
        .iter()
        .map(|named| fact(&named.series))
        .all_equal_value()
    {
        Ok(shared) if shared.is_empty() => Vec::new(),
        Ok(shared) => vec![format!("{label}: {shared}")],
        Err(_) => series
            .iter()
            .map(|named| format!("{label} of {}: {}", named.name, fact(&named.series)))
            .collect(),
    };
    [
        lines("Case", Series::subject),
        lines("Machine", Series::machine),
    ]
    .concat()
}

/// Whether two series did the same work at a count, so that their times compare. Two builds of a
/// program do, if they have the same arguments.
fn is_same_work(a: &NamedSeries, b: &NamedSeries, ranks: u32) -> bool {
    let measure = |named: &NamedSeries| {
        named
            .scaling
            .as_ref()
            .and_then(|scaling| Some((scaling.clock, scaling.at(ranks)?.work)))
    };
    let is_same_task = match (a.series.workload, b.series.workload) {
        (Workload::Program(a), Workload::Program(b)) => a.command.get(1..) == b.command.get(1..),
        _ => {
            let task = |named: &NamedSeries| {
                named
                    .series
                    .case()
                    .map(|case| (case.problem(), case.steps, case.iterations))
            };
            task(a) == task(b)
        }
    };
    is_same_task && measure(a).zip(measure(b)).is_none_or(|(a, b)| a == b)
}

/// Headings, and a row for each count: the time where it counts, over the first series', and else the verdict.
pub fn table(compared: &[NamedSeries]) -> (Vec<String>, Vec<Vec<String>>) {
    let cell = |column: usize, ranks| {
        let (own, first) = (&compared[column], &compared[0]);
        let [point, base] =
            [own, first].map(|named| named.scaling.as_ref().and_then(|scaling| scaling.at(ranks)));
        let base = base.filter(|_| column > 0 && is_same_work(first, own, ranks));
        match (own.series.at(ranks).map(Count::status), point, base) {
            (Some(Status::PASS), Some(point), Some(base)) if point.is_sound && base.is_sound => {
                format!(
                    "{} ({:.2}x)",
                    time(point.seconds.median),
                    point.seconds.median / base.seconds.median
                )
            }
            (Some(Status::PASS), Some(point), _) => time(point.seconds.median),
            (Some(status), ..) => status.to_string(),
            (None, ..) => "-".into(),
        }
    };
    let row = |ranks: u32| {
        chain!(
            [ranks.to_string()],
            (0..compared.len()).map(|column| cell(column, ranks))
        )
        .collect()
    };
    let counts = compared
        .iter()
        .flat_map(|named| named.series.sample(MOST_ROWS))
        .map(|count| count.ranks);
    let names = compared.iter().map(|named| named.name.clone());
    (
        chain!(["ranks".into()], names).collect(),
        counts.sorted().dedup().map(row).collect(),
    )
}

/// Where the times do not compare, and where the answers differ.
pub fn warnings(compared: &[NamedSeries]) -> Vec<String> {
    let Some((first, others)) = compared.split_first() else {
        return Vec::new();
    };
    let other_work = others.iter().filter(|other| {
        other
            .series
            .counts
            .iter()
            .any(|count| !is_same_work(first, other, count.ranks))
    });
    let other_work = other_work.map(|other| {
        let [a, b] =
            [first, other].map(|named| format!("{} ({})", named.name, named.series.subject()));
        format!("{a} and {b} did not time the same work, so there is no ratio of their times.")
    });
    other_work.chain(disagreements(compared)).collect()
}

/// Sweeps of one case must agree on its fingerprint, whatever machine and count they ran on.
fn disagreements(compared: &[NamedSeries]) -> Vec<String> {
    let solves = compared.iter().flat_map(|named| {
        let solves = named
            .series
            .outcomes()
            .filter(|(_, outcome)| outcome.passed());
        solves.filter_map(|(ranks, outcome)| Some((&named.name, ranks, exact_solve(outcome)?)))
    });
    let solves = solves.collect_vec();
    let fingerprints: Fingerprints = solves.iter().map(|&(.., solved)| solved).collect();
    let differing = solves.iter().filter_map(|&(name, ranks, solved)| {
        Some((name, (ranks, fingerprints.objection(solved)?)))
    });
    let sentence = |(name, runs): (_, Vec<(u32, String)>)| {
        let counts = rank_counts(runs.iter().map(|run| run.0));
        format!(
            "The fingerprints differ at {counts} of {name}, for the same case. {}.",
            runs[0].1
        )
    };
    differing
        .into_group_map()
        .into_iter()
        .sorted()
        .map(sentence)
        .collect()
}
