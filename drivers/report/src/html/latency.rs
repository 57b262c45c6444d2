//! Latency against message size, a plot for each traffic pattern, with cliffs and stalls marked.

use itertools::Itertools;
use maud::{Markup, html};
use protocol::traffic::{Curve, Finding, Form, Measured};

use super::axis::Axis;
use super::plot::{self, Line, colour};
use super::{badge, table};
use crate::compare::Compared;
use protocol::text::{bytes, time, trimmed};

/// More curves than this make a plot unreadable.
const CURVES: usize = 6;

struct Named<'a> {
    name: String,
    curve: &'a Curve,
    findings: Vec<&'a Finding>,
}

pub fn render(compared: &[Compared]) -> Markup {
    let mut runs = Vec::new();
    for Compared { name, series } in compared {
        for count in &series.counts {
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
            h2 { "Latency against size" }
            div.plots { @for (pattern, curves) in by_pattern { (plot(&pattern, curves)) } }
            p.quiet {
                "The median time of a call on the slowest rank. A plot shows up to " (CURVES) " counts, those with findings first. "
                "Oversubscribed runs appear only as evidence of a failure."
            }
            @if findings.len() > 0 { (table("", ["count", "finding", ""], findings)) }
            @for skipped in runs.iter().flat_map(|(_, measured)| &measured.skipped).map(ToString::to_string).unique().take(20) {
                p.quiet { "Skipped " (skipped) }
            }
        }
    }
}

/// The plain form of each pattern, and any other form that has a finding.
fn curves<'a>(name: &str, measured: &'a Measured) -> impl Iterator<Item = Named<'a>> {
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
        is_shown.then(|| Named {
            name: format!("{name}{form}{mark}"),
            curve,
            findings,
        })
    })
}

fn plot(pattern: &str, curves: Vec<Named>) -> Markup {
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
    let y = Axis::decimal("", lines.iter().flat_map(Line::heights), |seconds| {
        trimmed(&time(seconds))
    });
    plot::lines(&format!("Latency of {pattern}"), x, y, &lines)
}

fn line(index: usize, named: &Named) -> Line {
    let points = named
        .curve
        .points
        .iter()
        .filter(|point| point.bytes > 0 && point.median > 0.0);
    let points = points
        .sorted_by_key(|point| point.bytes)
        .map(|point| (point.bytes as f64, point.median));
    let mut line = Line::new(named.name.clone(), colour(index), points.collect());
    for finding in &named.findings {
        let size = finding.bytes as f64;
        let nearest = line
            .points
            .iter()
            .find(|point| point.0 >= size)
            .or(line.points.last());
        let kind = if finding.fails {
            finding.kind.to_string()
        } else {
            "step".into()
        };
        line.marks
            .extend(nearest.map(|&point| (point, format!("{kind} at {} B", finding.bytes))));
    }
    line
}
