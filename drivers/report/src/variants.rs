//! The variants of a sweep side by side: one row each, with the verdict and the time at every count.

use itertools::{Itertools, chain};
use protocol::text::{one_line, plural};

use crate::columns::{OVERSUBSCRIBED, median_time};
use crate::status::Status;
use crate::style::{Alignment, STRONG, paint, table};
use crate::sweep::{Count, Sweep};

/// More counts than this continue in another table.
const WIDEST: usize = 6;

pub fn render(sweep: &Sweep) -> String {
    let counts = sweep
        .series
        .iter()
        .flat_map(|series| series.sample(10 * WIDEST))
        .map(|count| count.ranks)
        .sorted()
        .dedup()
        .collect_vec();
    let part = |counts: &[u32]| {
        let headings = chain!(
            ["variant".into()],
            counts.iter().map(|&ranks| plural(ranks, "rank"))
        );
        let rows = sweep.series.iter().map(|series| {
            let at = |&ranks: &u32| series.at(ranks).map_or("-".into(), cell);
            chain!(
                [one_line(series.variant.unwrap_or_default())],
                counts.iter().map(at)
            )
            .collect()
        });
        table(
            Alignment::Left,
            chain!([headings.map(|name| paint(STRONG, name)).collect()], rows),
        )
    };
    let mut text = counts.chunks(WIDEST).map(part).join("\n");
    if sweep
        .counts()
        .flat_map(Count::outcomes)
        .any(|run| run.passed() && run.oversubscribed)
    {
        text += &format!("{OVERSUBSCRIBED}\n");
    }
    let passing = sweep.series.iter().filter(|series| {
        series
            .counts
            .iter()
            .all(|count| count.status() == Status::PASS)
    });
    let passing = passing
        .filter_map(|series| series.variant)
        .map(one_line)
        .collect_vec();
    if (1..sweep.series.len()).contains(&passing.len()) {
        text += &format!("Passing throughout: {}.\n", passing.join("; "));
    }
    text
}

/// "pass 13.1 ms", or "crash 2/5" where only some repeats failed.
fn cell(count: &Count) -> String {
    let status = count.status().painted();
    let failed = count
        .runs
        .iter()
        .filter(|run| Status::of(run).is_failure())
        .count();
    match (failed, median_time(count)) {
        (0, Some(time)) => format!("{status} {time}"),
        (1.., _) if failed < count.runs.len() => format!("{status} {failed}/{}", count.runs.len()),
        _ => status,
    }
}
