//! Latency against message size, a plot for each traffic pattern, with cliffs and stalls marked.

use itertools::Itertools;
use maud::{Markup, html};
use protocol::text::{bytes, time, trimmed};
use protocol::traffic::{Curve, Finding, FindingKind, Form, Measured};

use super::axis::Axis;
use super::parts::{badge, table};
use super::plot::{self, Labels, Line, colour};
use crate::compare::{NamedSeries, caption};

/// More curves than this make a plot unreadable.
const CURVES: usize = 6;
/// Of more counts, a sample is shown.
const MOST_COUNTS: usize = 100;

struct NamedCurve<'a> {
    name: String,
    curve: &'a Curve,
    findings: Vec<&'a Finding>,
}

pub fn render(compared: &[NamedSeries]) -> Markup {
    let mut runs = Vec::new();
    for NamedSeries { name, series, .. } in compared {
        for count in series.sample(MOST_COUNTS) {
            let name = if compared.len() > 1 {
                format!("{name}, {}", count.size())
            } else {
                count.size()
            };
            runs.extend(
                count
                    .worst()
                    .outcome
                    .as_ref()
                    .and_then(|outcome| outcome.measured())
                    .map(|measured| (name, measured)),
            );
        }
    }
    let by_pattern = runs
        .iter()
        .flat_map(|(name, measured)| curves(name, measured))
        .into_group_map_by(|named| named.curve.pattern.to_string());
    let by_pattern = by_pattern.into_iter().sorted_by_key(|(pattern, curves)| {
        (
            !curves
                .iter()
                .flat_map(|named| &named.findings)
                .any(|finding| finding.fails),
            pattern.clone(),
        )
    });
    let findings = runs
        .iter()
        .flat_map(|(name, measured)| measured.findings.iter().map(move |finding| (name, finding)));
    let findings = findings
        .sorted_by_key(|(_, finding)| !finding.fails)
        .map(|(name, finding)| {
            [
                html! { (name) },
                html! { @if finding.fails { (badge("fails")) } @else { "ordinary" } },
                html! { (finding) },
            ]
        });
    html! {
        @if !runs.is_empty() {
            @if findings.len() > 0 { h2 { "Findings in the traffic" } (table("", ["count", "finding", ""], findings)) }
            h2 { "Latency against size" }
            div.plots { @for (pattern, curves) in by_pattern { (plot(&pattern, curves, caption(compared))) } }
            p.quiet {
                "A plot shows up to " (CURVES) " counts, those with findings first. "
                "Oversubscribed runs appear only as evidence of a failure."
            }
            @for skipped in runs.iter().flat_map(|(_, measured)| &measured.skipped).map(ToString::to_string).unique().take(20) {
                p.quiet { "Skipped " (skipped) }
            }
        }
    }
}

/// The plain form of each pattern, and any other form that has a finding.
fn curves<'a>(name: &str, measured: &'a Measured) -> impl Iterator<Item = NamedCurve<'a>> {
    measured.curves.iter().filter_map(move |curve| {
        let findings = measured
            .findings
            .iter()
            .filter(|finding| (finding.pattern, finding.form) == (curve.pattern, curve.form));
        let findings = findings.collect_vec();
        let is_plain = curve.form == Form::Plain;
        let is_shown =
            findings.iter().any(|finding| finding.fails) || (is_plain && !measured.oversubscribed);
        let form = if is_plain {
            String::new()
        } else {
            format!(", {}", curve.form)
        };
        let mark = if measured.oversubscribed {
            " (oversubscribed)"
        } else {
            ""
        };
        is_shown.then(|| NamedCurve {
            name: format!("{name}{form}{mark}"),
            curve,
            findings,
        })
    })
}

fn plot(pattern: &str, curves: Vec<NamedCurve>, mut caption: Vec<String>) -> Markup {
    // Failures first, and then counts spread evenly down from the largest.
    let (last, stride) = (curves.len() - 1, curves.len().div_ceil(CURVES));
    let chosen = curves.iter().enumerate().sorted_by_key(|&(index, named)| {
        (
            !named.findings.iter().any(|finding| finding.fails),
            (last - index) % stride != 0,
        )
    });
    let chosen = chosen.take(CURVES).sorted_by_key(|&(index, _)| index);
    let lines = chosen
        .enumerate()
        .map(|(index, (_, named))| line(index, named))
        .filter(|line| !line.points.is_empty())
        .collect_vec();
    if lines.is_empty() {
        return html! {};
    }
    let sizes = lines
        .iter()
        .flat_map(|line| &line.points)
        .map(|&(size, _)| size);
    let x = Axis::binary("message size", sizes, |size| trimmed(&bytes(size as u64)));
    let y = Axis::decimal(
        "time of a call",
        lines.iter().flat_map(Line::heights),
        |seconds| trimmed(&time(seconds)),
    );
    caption.push("The median time of a call on the slowest rank. Rings mark findings.".into());
    let title = format!("Latency of {pattern}");
    plot::lines(&Labels { title, caption }, x, y, &lines)
}

fn line(index: usize, named: &NamedCurve) -> Line {
    let points = named
        .curve
        .points
        .iter()
        .filter(|point| point.bytes > 0 && point.median > 0.0);
    let points = points
        .sorted_by_key(|point| point.bytes)
        .map(|point| (point.bytes as f64, point.median));
    let mut line = Line::new(named.name.clone(), colour(index), points.collect());
    for finding in named
        .findings
        .iter()
        .sorted_by_key(|finding| !finding.fails)
    {
        // A cliff is narrowed to a size between two of the curve's, and timed there.
        let size = finding.bytes.max(1) as f64;
        let place = line.points.partition_point(|point| point.0 < size);
        let next = line.points.get(place).or(line.points.last()).copied();
        let own = finding
            .seconds
            .filter(|_| finding.kind == FindingKind::Cliff);
        let point = own
            .or(next.map(|next| next.1))
            .map(|seconds| (size, seconds));
        if let Some(point) = point.filter(|_| {
            finding.kind == FindingKind::Cliff && next.is_some_and(|next| next.0 != size)
        }) {
            line.points.insert(place, point);
        }
        let kind = if finding.fails {
            finding.kind.to_string()
        } else {
            "step".into()
        };
        line.marks
            .extend(point.map(|point| (point, format!("{kind} at {} B", finding.bytes))));
    }
    line
}
