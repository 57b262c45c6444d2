//! The variants of a sweep side by side: one row each, with the verdict and the time at every count.

use itertools::{Itertools, chain};
use protocol::outcome::Outcome;

use crate::columns::OVERSUBSCRIBED;
use crate::scaling::Sample;
use crate::sweep::{Count, Status, Sweep};
use crate::terminal::{Alignment, STRONG, paint, style_of, table};
use protocol::text::{one_line, plural, time};

/// More counts than this continue in another table.
const WIDEST: usize = 6;

pub fn render(sweep: &Sweep) -> String {
    let counts = sweep
        .counts()
        .map(|count| count.ranks)
        .sorted()
        .dedup()
        .collect_vec();
    let part = |counts: &[u32]| {
        let headings = chain!(
            ["variant".into()],
            counts.iter().map(|&ranks| plural(ranks as usize, "rank"))
        );
        let rows = sweep.series.iter().map(|series| {
            let at = |ranks: &u32| {
                series
                    .counts
                    .iter()
                    .find(|count| count.ranks == *ranks)
                    .map_or("-".into(), cell)
            };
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
    let status = paint(style_of(count.status()), count.status());
    let passes = count.outcomes().filter(|run| run.passed()).collect_vec();
    let mark = if passes.iter().any(|run| run.oversubscribed) {
        "*"
    } else {
        ""
    };
    match Sample::of(passes.iter().copied().map(Outcome::work_seconds)) {
        None => status,
        Some(sample) if count.status() == Status::PASS => {
            format!("{status} {mark}{}", time(sample.median))
        }
        Some(_) => format!(
            "{status} {}/{}",
            count.runs.len() - passes.len(),
            count.runs.len()
        ),
    }
}
