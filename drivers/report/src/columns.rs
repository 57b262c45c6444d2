//! The table of counts that the terminal, the page, Markdown and LaTeX all show.

use itertools::{Itertools, chain};
use protocol::outcome::{Outcome, Verdict};
use protocol::solved::Solved;
use protocol::text::{amount, bytes, digits, median, percent, time};

use crate::scaling::{Clock, Point, Scaling};
use crate::sweep::{Count, Series};
use crate::values;

pub const OVERSUBSCRIBED: &str = "* More ranks than cores, so the time means nothing.";

/// One count, as far as its figures go.
pub struct Figures<'a> {
    count: &'a Count<'a>,
    point: Option<&'a Point>,
    /// The point again, if it can be compared with a base.
    scaled: Option<&'a Point>,
    solved: Option<&'a Solved>,
}

/// A heading, and the cell of a count that has the figure.
pub type Column = (&'static str, fn(&Figures) -> Option<String>);

/// The columns that fit a terminal.
pub const MAIN: &[Column] = &[
    ("fingerprint", |row| row.solved?.fingerprint.clone()),
    ("unknowns", |row| Some(row.solved?.unknowns.to_string())),
    ("iterations", |row| Some(row.solved?.iterations.to_string())),
    ("time", |row| median_time(row.count)),
    ("spread", |row| {
        let repeated = row.point.filter(|point| point.repeats > 1)?;
        Some(percent(repeated.seconds.spread()))
    }),
    ("unknowns/s", |row| {
        row.point?.unknowns_per_second.map(amount)
    }),
    ("in MPI", |row| row.point?.share_in_mpi.map(percent)),
    ("speed-up", |row| Some(digits(row.scaled?.speed_up))),
    ("efficiency", |row| Some(percent(row.scaled?.efficiency))),
];

pub const COST: &[Column] = &[
    ("solve only", |row| row.point?.solve_seconds.map(time)),
    ("core-hours", |row| {
        let hours = row.point?.core_hours;
        Some(if hours < 0.01 {
            format!("{hours:.2e}")
        } else {
            digits(hours)
        })
    }),
];

pub const PARTITION: &[Column] = &[
    ("imbalance", |row| {
        Some(format!("{:.2}", row.point?.imbalance?))
    }),
    ("cell balance", |row| {
        Some(format!("{:.2}", row.solved?.balance))
    }),
    ("neighbours", |row| Some(row.solved?.neighbours.to_string())),
    ("halo", |row| Some(bytes(row.solved?.halo_bytes))),
    ("empty ranks", |row| {
        let empty = row.solved?.empty_ranks;
        (empty > 0).then(|| empty.to_string())
    }),
    ("memory", |row| Some(bytes(row.solved?.peak_bytes))),
];

/// Cells for some counts of a series, without the columns that are empty throughout.
pub struct CountTable<'a> {
    /// Of the cells, which follow the count's own: its ranks, nodes and verdict.
    pub headings: Vec<String>,
    pub rows: Vec<(&'a Count<'a>, Vec<String>)>,
    pub has_nodes: bool,
    pub footnotes: Vec<String>,
}

impl<'a> CountTable<'a> {
    /// Of more than `most` counts, only a sample.
    pub fn new(series: &'a Series<'a>, columns: &[Column], most: usize) -> Self {
        let (scaling, counts) = (Scaling::of(series), series.sample(most));
        let is_conclusive = scaling.as_ref().is_some_and(Scaling::is_conclusive);
        let figures = counts.iter().map(|&count| {
            let point = scaling.as_ref().and_then(|scaling| scaling.at(count.ranks));
            let scaled = point.filter(|_| is_conclusive).and_then(Point::reliable);
            Figures {
                count,
                point,
                scaled,
                solved: count.solved(),
            }
        });
        let figures = figures.collect_vec();
        let own = columns
            .iter()
            .map(|(heading, cell)| (heading.to_string(), figures.iter().map(cell).collect_vec()));
        let of_values = values::names(series).flat_map(|name| {
            let outcomes = || counts.iter().map(|count| count.worst().outcome.as_ref());
            let value = outcomes().map(|outcome| Some(values::show(*outcome?.values.get(name)?)));
            let deviation = outcomes()
                .map(|outcome| values::deviation(outcome?, name).map(values::show_deviation));
            [
                (name.into(), value.collect()),
                ("deviation".into(), deviation.collect()),
            ]
        });
        let used = chain!(of_values, own)
            .filter(|(_, cells): &(String, Vec<_>)| cells.iter().any(Option::is_some));
        let (headings, used): (Vec<_>, Vec<_>) = used.unzip();
        let cells = |row: usize| {
            used.iter()
                .map(|cells| cells[row].clone().unwrap_or_else(|| "-".into()))
                .collect()
        };
        let is_marked = counts
            .iter()
            .copied()
            .flat_map(ended_well)
            .any(|outcome| outcome.oversubscribed);
        let sampled = (counts.len() < series.counts.len()).then(|| {
            format!(
                "{} of {} counts are shown; results.csv has them all.",
                counts.len(),
                series.counts.len()
            )
        });
        let clock = Clock::of_series(series).map(|clock| format!("Time is {}.", clock.covers()));
        Self {
            headings,
            has_nodes: counts.iter().any(|count| count.nodes > 1),
            footnotes: chain!(sampled, clock, is_marked.then(|| OVERSUBSCRIBED.into())).collect(),
            rows: counts
                .iter()
                .copied()
                .zip((0..counts.len()).map(cells))
                .collect(),
        }
    }

    /// The headings and then each row, in full. `verdict` shows that of a count.
    pub fn lines(&self, verdict: fn(&Count) -> String) -> impl Iterator<Item = Vec<String>> {
        let own =
            chain!(["ranks"], self.has_nodes.then_some("nodes"), ["verdict"]).map(String::from);
        let rows = self.rows.iter().map(move |(count, cells)| {
            let sizes = chain!([count.ranks], self.has_nodes.then_some(count.nodes))
                .map(|size| size.to_string());
            chain!(
                sizes,
                [verdict(count)],
                cells.iter().map(|cell| protocol::text::one_line(cell))
            )
            .collect()
        });
        chain!([own.chain(self.headings.clone()).collect()], rows)
    }
}

fn ended_well<'a>(count: &Count<'a>) -> impl Iterator<Item = &'a Outcome> {
    count
        .outcomes()
        .filter(|outcome| outcome.verdict <= Verdict::Slow)
}

/// Of the runs that count for scaling, or else of all that ended well, with a mark if cores were shared.
pub fn median_time(count: &Count) -> Option<String> {
    if let Some(seconds) = median(count.outcomes().filter_map(Outcome::scaling_seconds)) {
        return Some(time(seconds));
    }
    let mark = if ended_well(count).any(|outcome| outcome.oversubscribed) {
        "*"
    } else {
        ""
    };
    median(ended_well(count).map(Outcome::work_seconds))
        .map(|seconds| format!("{mark}{}", time(seconds)))
}
