//! Every count of a sweep: as a strip, and as a table.

use itertools::{Itertools, chain};
use maud::{Markup, html};

use super::{Shown, badge, strip, table, tile};
use crate::columns::{self, Column};
use crate::scaling::Scaling;
use crate::sweep::{Count, Status, Sweep, explanation};
use protocol::text::bytes;

/// So many failures are told in full under the verdict.
const FIRST_FAILURES: usize = 4;

const PARTITION: [Column; 6] = [
    ("imbalance", |row| {
        Some(format!("{:.2}", row.point?.imbalance?))
    }),
    ("cell balance", |row| {
        Some(format!("{:.2}", row.solved?.balance))
    }),
    ("neighbours", |row| Some(row.solved?.neighbours.to_string())),
    ("halo", |row| Some(bytes(row.solved?.halo_bytes))),
    ("empty ranks", |row| {
        row.solved
            .filter(|solved| solved.empty_ranks > 0)
            .map(|solved| solved.empty_ranks.to_string())
    }),
    ("memory", |row| Some(bytes(row.solved?.peak_bytes))),
];

/// Where a count's evidence stands if it failed, and otherwise its figures.
pub fn anchor(count: &Count, shown: Shown) -> String {
    format!("run-{}-{}", shown.index, count.runs[0].id)
}

pub fn overview(sweep: &Sweep, shown: Shown) -> Markup {
    let tile = |count: &Count| {
        let hint = format!("{}. {}", count.title(), explanation(count.worst()));
        tile(
            count.ranks,
            count.status(),
            &anchor(count, shown),
            hint.trim(),
        )
    };
    html! {
        @for series in &sweep.series {
            p {
                @if let Some(variant) = series.variant { b { (variant) } " " }
                code { (series.command()) }
                @if let Some(solved) = series.counts.iter().find_map(Count::solved) { span.quiet { " · " (solved.method) } }
            }
            (strip(series.counts.iter().map(tile).collect()))
        }
        ul {
            @for count in sweep.failed().take(FIRST_FAILURES) {
                li { a href={ "#" (anchor(count, shown)) } { (count.title()) } ": " (count.status()) ". " (explanation(count.worst())) }
            }
            @if let more @ 1.. = sweep.failed().skip(FIRST_FAILURES).count() { li.quiet { "and " (more) " more below" } }
        }
    }
}

pub fn tables(sweep: &Sweep, shown: Shown) -> Markup {
    let columns = chain!(columns::MAIN, PARTITION).collect_vec();
    let row = |(count, cells): (&Count, Vec<String>)| {
        let id = (count.status() == Status::PASS).then(|| anchor(count, shown));
        let start = [
            html! { span id=[id] { (count.ranks) } },
            html! { (count.nodes) },
            badge(count.status()),
        ];
        chain!(start, cells.into_iter().map(|cell| html! { (cell) }))
    };
    html! {
        h2 { "Every count" }
        @for series in &sweep.series {
            @let (headings, rows) = columns::table(series, Scaling::of(series).as_ref(), &columns);
            @if let Some(variant) = series.variant { h3 { (variant) } }
            (table("figures", chain!(["ranks", "nodes", "verdict"], headings), series.counts.iter().zip(rows).map(row)))
            @if columns::has_marked_time(series) { p.quiet { (columns::OVERSUBSCRIBED) } }
        }
        @if sweep.counts().any(|count| count.solved().is_some()) {
            p.quiet {
                "Time is set-up plus solve, the median of the repeats; spread is their range over it. "
                "Imbalance is the slowest rank's compute time over the mean, and cell balance the same for cells. "
                "Neighbours and halo are the most that any rank has; memory is the sum."
            }
        }
    }
}
