//! Every count of a sweep: as a strip, and as a table.

use itertools::chain;
use maud::{Markup, html};

use super::parts::{Shown, badge, copyable, strip, table, tile};
use crate::columns::{COST, CountTable, MAIN, PARTITION};
use crate::publish;
use crate::status::explanation;
use crate::sweep::{Count, Sweep};

/// Of more counts, a sample is shown.
const MOST_COUNTS: usize = 1000;
/// So many failures are told in full under the verdict.
const FIRST_FAILURES: usize = 4;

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
            (strip(series.sample(MOST_COUNTS).into_iter().map(tile).collect()))
        }
        ul {
            @for count in sweep.failed().take(FIRST_FAILURES) {
                li { a href={ "#" (anchor(count, shown)) } { (count.title()) } ": " (count.status()) ". " (explanation(count.worst())) }
            }
            @if let more @ 1.. = sweep.failed().skip(FIRST_FAILURES).count() { li.quiet { "and " (more) " more below" } }
        }
    }
}

/// Two tables for a series, so that each fits a printed page.
pub fn tables(sweep: &Sweep, shown: Shown) -> Markup {
    let solves = sweep.counts().any(|count| count.solved().is_some());
    html! {
        h2 { "Every count" }
        @for series in &sweep.series {
            @if let Some(variant) = series.variant { h3 { (variant) } }
            @let columns = if solves { MAIN.to_vec() } else { [MAIN, COST].concat() };
            (with_verdicts(&CountTable::new(series, &columns, MOST_COUNTS), shown))
            @if solves { (plain(&CountTable::new(series, &[COST, PARTITION].concat(), MOST_COUNTS))) }
        }
        p.quiet {
            "A time is the median of the repeats, and spread is their range over it."
            @if solves {
                " Imbalance is the slowest rank's compute time over the mean, and cell balance the same for cells."
                " Neighbours and halo are the most that any rank has; memory is the sum."
            }
        }
        details.screen { summary { "The table as Markdown" } (copyable(&publish::markdown(sweep))) }
        details.screen { summary { "The table as LaTeX" } (copyable(&publish::latex(sweep))) }
    }
}

fn with_verdicts(counts: &CountTable, shown: Shown) -> Markup {
    let rows = counts.rows.iter().map(|(count, cells)| {
        let id = (!count.status().is_failure()).then(|| anchor(count, shown));
        let own = [
            html! { span id=[id] { (count.ranks) } },
            html! { (count.nodes) },
            badge(count.status()),
        ];
        chain!(own, cells.iter().map(|cell| html! { (cell) }))
    });
    let headings = chain!(
        ["ranks", "nodes", "verdict"],
        counts.headings.iter().map(String::as_str)
    );
    html! {
        (table("figures", headings, rows))
        p.quiet { (counts.footnotes.join(" ")) }
    }
}

fn plain(counts: &CountTable) -> Markup {
    let rows = counts
        .rows
        .iter()
        .map(|(count, cells)| chain!([count.ranks.to_string()], cells.clone()));
    table(
        "figures",
        chain!(["ranks"], counts.headings.iter().map(String::as_str)),
        rows,
    )
}
