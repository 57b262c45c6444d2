//! The tables and the verdict of `comm`.

use itertools::Itertools;
use protocol::text::plural;
use protocol::traffic::{Curve, Form, Measured, Point, Traffic};

/// More patterns than this get a line each instead of a table.
const MOST_TABLES: usize = 8;

/// The lines for the newest results.
pub fn part(part: &Measured, traffic: &Traffic, is_first: bool) -> String {
    let brief = traffic.patterns().len() > MOST_TABLES;
    let mut lines = Vec::new();
    if is_first {
        let crowded = if part.oversubscribed {
            ", sharing cores"
        } else {
            ""
        };
        lines.push(format!(
            "{} on {}{crowded}",
            plural(part.ranks, "rank"),
            plural(part.nodes, "node")
        ));
    }
    if is_first && brief {
        let titles = ["bytes", "median us", "bytes", "median us", "worst us"];
        lines.push(format!("\n{}", row("", titles)));
    }
    for curve in &part.curves {
        let (first, last) = (&curve.points[0], &curve.points[curve.points.len() - 1]);
        match curve.form {
            Form::Plain if brief => {
                let small = curve
                    .points
                    .iter()
                    .find(|point| point.bytes >= 8)
                    .unwrap_or(first);
                let cells = [
                    small.bytes.to_string(),
                    micros(small.median),
                    last.bytes.to_string(),
                    micros(last.median),
                    micros(last.worst),
                ];
                lines.push(row(&curve.pattern.to_string(), cells));
            }
            Form::Plain => lines.extend(sizes(curve)),
            _ if brief => {}
            form => lines.push(format!(
                "{}: {} of {} bytes",
                form.of(curve.pattern),
                plural(calls(curve), "call"),
                [first.bytes, last.bytes].iter().dedup().join(" to "),
            )),
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

fn sizes(curve: &Curve) -> impl Iterator<Item = String> {
    let titles = ["bytes", "calls", "median us", "worst us", "MB/s"];
    let point = |&Point {
                     bytes,
                     calls,
                     median,
                     worst,
                     ..
                 }: &Point| {
        let rate = format!("{:.1}", bytes as f64 / median.max(1e-9) / 1e6);
        row(
            "",
            [
                bytes.to_string(),
                calls.to_string(),
                micros(median),
                micros(worst),
                rate,
            ],
        )
    };
    let head = format!("\n{}", row(&curve.pattern.to_string(), titles));
    [head].into_iter().chain(curve.points.iter().map(point))
}

/// What was left out, what was found, and the verdict.
pub fn summary(results: &Measured) -> Vec<String> {
    let skipped = results
        .skipped
        .iter()
        .map(|skipped| format!("skipped: {skipped}"));
    let (failures, steps): (Vec<_>, Vec<_>) =
        results.findings.iter().partition(|finding| finding.fails);
    // One limit shows in many patterns, at sizes that differ by no more than an element.
    let steps = steps
        .into_iter()
        .sorted_by_key(|step| step.bytes)
        .chunk_by(|step| step.bytes.div_ceil(4));
    let steps = steps.into_iter().filter_map(|(_, mut alike)| {
        let first = alike.next()?;
        Some(match alike.count() {
            0 => format!("step: {first}"),
            more => format!(
                "step: {first}; likewise in {}",
                plural(more, "other pattern")
            ),
        })
    });
    let failed = failures
        .iter()
        .map(|finding| format!("{}: {finding}", finding.kind));
    let patterns = results
        .curves
        .iter()
        .map(|curve| curve.pattern)
        .dedup()
        .count();
    let checked: u64 = results.curves.iter().map(calls).sum();
    let verdict = match failures.len() {
        0 if patterns == 0 => "nothing could be run".into(),
        0 => format!(
            "{} of {} checked",
            plural(checked, "call"),
            plural(patterns, "pattern")
        ),
        failures => plural(failures, "failure"),
    };
    let verdict = format!("verdict: {} ({verdict})", results.verdict());
    skipped
        .chain(steps)
        .chain(failed)
        .chain([verdict])
        .collect()
}

fn calls(curve: &Curve) -> u64 {
    curve.points.iter().map(|point| point.calls).sum()
}

fn row(name: &str, cells: [impl AsRef<str>; 5]) -> String {
    let cells = cells
        .iter()
        .format_with("", |cell, put| put(&format_args!("{:>12}", cell.as_ref())));
    format!("{name:<14}{cells}")
}

fn micros(seconds: f64) -> String {
    format!("{:.2}", seconds * 1e6)
}
