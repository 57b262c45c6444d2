//! The table of counts that the terminal and the page both show.

use itertools::Itertools;
use protocol::outcome::{Outcome, Verdict};
use protocol::solved::Solved;

use crate::scaling::{Point, Sample, Scaling};
use crate::sweep::{Count, Series};
use protocol::text::{amount, digits, percent, time};

pub const OVERSUBSCRIBED: &str =
    "* More ranks than cores: the answer is checked, but the time means nothing.";

/// One count, as far as its figures go.
pub struct Figures<'a> {
    pub count: &'a Count<'a>,
    pub point: Option<&'a Point>,
    pub solved: Option<&'a Solved>,
}

/// A heading, and the cell of a count that has the figure.
pub type Column = (&'static str, fn(&Figures) -> Option<String>);

/// The columns that fit a terminal, after those of the count and its verdict.
pub const MAIN: [Column; 8] = [
    ("fingerprint", |row| row.solved?.fingerprint.clone()),
    ("unknowns", |row| Some(row.solved?.unknowns.to_string())),
    ("iterations", |row| Some(row.solved?.iterations.to_string())),
    ("time", median_time),
    ("spread", |row| {
        row.point
            .filter(|point| point.repeats > 1)
            .map(|point| percent(point.seconds.spread()))
    }),
    ("unknowns/s", |row| {
        row.point?.unknowns_per_second.map(amount)
    }),
    ("speed-up", |row| Some(digits(row.point?.speed_up))),
    ("efficiency", |row| Some(percent(row.point?.efficiency))),
];

/// A row of cells for each count, without the columns that are empty throughout.
pub fn table(
    series: &Series,
    scaling: Option<&Scaling>,
    columns: &[Column],
) -> (Vec<&'static str>, Vec<Vec<String>>) {
    let rows = series.counts.iter().map(|count| Figures {
        count,
        point: scaling.and_then(|scaling| scaling.at(count.ranks)),
        solved: count.solved(),
    });
    let rows = rows.collect_vec();
    let used = columns
        .iter()
        .filter(|(_, cell)| rows.iter().any(|row| cell(row).is_some()))
        .collect_vec();
    let cells = |row| {
        used.iter()
            .map(|(_, cell)| cell(row).unwrap_or_else(|| "-".into()))
            .collect()
    };
    (
        used.iter().map(|&&(heading, _)| heading).collect(),
        rows.iter().map(cells).collect(),
    )
}

/// Whether any time in the table carries the mark that [`OVERSUBSCRIBED`] explains.
pub fn has_marked_time(series: &Series) -> bool {
    series
        .counts
        .iter()
        .flat_map(ended_well)
        .any(|outcome| outcome.oversubscribed)
}

fn ended_well<'a>(count: &Count<'a>) -> impl Iterator<Item = &'a Outcome> {
    count
        .outcomes()
        .filter(|outcome| outcome.verdict <= Verdict::Slow)
}

fn median_time(row: &Figures) -> Option<String> {
    if let Some(point) = row.point {
        return Some(time(point.seconds.median));
    }
    let mark = if ended_well(row.count).any(|outcome| outcome.oversubscribed) {
        "*"
    } else {
        ""
    };
    Sample::of(ended_well(row.count).map(Outcome::work_seconds))
        .map(|sample| format!("{mark}{}", time(sample.median)))
}
