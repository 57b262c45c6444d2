//! The scaling plots, with every variant and folder laid over each other, and the split of the time.

use itertools::Itertools;
use maud::{Markup, html};
use plotters::prelude::{Color, Rectangle};

use super::axis::Axis;
use super::plot::{self, Line, chart, colour, figure};
use crate::compare::Compared;
use crate::scaling::{Kind, Point, Scaling, Split, WORTHWHILE};
use protocol::text::{amount, percent, time, trimmed};

struct Curve<'a> {
    name: &'a str,
    index: usize,
    scaling: Scaling,
}

pub fn render(compared: &[Compared]) -> Markup {
    let curves = compared.iter().enumerate().filter_map(|(index, compared)| {
        Some(Curve {
            name: &compared.name,
            index,
            scaling: Scaling::of(&compared.series)?,
        })
    });
    let curves = curves.collect_vec();
    let counts = curves
        .iter()
        .flat_map(|curve| &curve.scaling.points)
        .map(|point| point.ranks)
        .collect_vec();
    let plot = |title, y: fn(&[Line]) -> Axis, line: fn(&Curve) -> Line| {
        let lines = curves
            .iter()
            .map(line)
            .filter(|line| !line.points.is_empty())
            .collect_vec();
        html! { @if !lines.is_empty() { (plot::lines(title, Axis::counts("ranks", &counts), y(&lines), &lines)) } }
    };
    fn heights(lines: &[Line]) -> impl Iterator<Item = f64> {
        lines.iter().flat_map(Line::heights)
    }
    html! {
        @if curves.iter().any(|curve| curve.scaling.points.len() > 1) {
            h2 { "Scaling" }
            @for curve in &curves { p { @if compared.len() > 1 { b { (curve.name) ". " } } (curve.scaling.finding) } }
            div.plots {
                (plot("Time to solution", |lines| Axis::decimal("", heights(lines), |y| trimmed(&time(y))), times))
                (plot("Parallel efficiency", |lines| Axis::shares("", 1.1 * heights(lines).fold(1.0, f64::max)), efficiency))
                (plot("Speed-up", |lines| Axis::decimal("", heights(lines), |y| trimmed(&amount(y))), speed_up))
                (plot("Unknowns a second", |lines| Axis::decimal("", heights(lines), |y| trimmed(&amount(y))), throughput))
                @for curve in &curves { (split(curve, compared.len() > 1)) }
            }
            p.quiet { "Points are medians, and bars the range of the repeats. Failed and oversubscribed runs are left out." }
        }
    }
}

impl Curve<'_> {
    /// `ideal` takes the base's value and the ratio of ranks.
    fn line(&self, value: fn(&Point) -> Option<f64>, ideal: impl Fn(f64, f64) -> f64) -> Line {
        let points = self
            .scaling
            .points
            .iter()
            .filter_map(|point| Some((f64::from(point.ranks), value(point)?)));
        let mut line = Line::new(self.name.into(), colour(self.index), points.collect());
        if let [(first, base), .., (last, _)] = line.points[..] {
            line.ideal = vec![(first, base), (last, ideal(base, last / first))];
        }
        line
    }
}

fn times(curve: &Curve) -> Line {
    let is_weak = curve.scaling.kind == Kind::Weak;
    let line = curve.line(
        |point| Some(point.seconds.median),
        |base, ratio| if is_weak { base } else { base / ratio },
    );
    let repeated = curve
        .scaling
        .points
        .iter()
        .filter(|point| point.repeats > 1);
    Line {
        ranges: repeated
            .map(|point| (point.ranks.into(), point.seconds.min, point.seconds.max))
            .collect(),
        ..line
    }
}

fn efficiency(curve: &Curve) -> Line {
    let mut line = curve.line(|point| Some(point.efficiency), |base, _| base);
    let fall = line
        .points
        .iter()
        .find(|&&(_, efficiency)| efficiency < WORTHWHILE);
    line.marks.extend(fall.map(|&point| {
        (
            point,
            format!("under {} at {}", percent(WORTHWHILE), point.0),
        )
    }));
    line
}

fn speed_up(curve: &Curve) -> Line {
    curve.line(|point| Some(point.speed_up), |base, ratio| base * ratio)
}

fn throughput(curve: &Curve) -> Line {
    curve.line(
        |point| point.unknowns_per_second,
        |base, ratio| base * ratio,
    )
}

fn split(curve: &Curve, is_named: bool) -> Markup {
    let bars = curve
        .scaling
        .points
        .iter()
        .filter_map(|point| Some((point.ranks.to_string(), point.split?.shares())));
    let (names, shares): (Vec<_>, Vec<_>) = bars.unzip();
    if names.is_empty() {
        return html! {};
    }
    let legend = Split::NAMES
        .iter()
        .enumerate()
        .map(|(part, &name)| (name.into(), colour(part)))
        .collect_vec();
    let title = if is_named {
        format!("Where the time goes: {}", curve.name)
    } else {
        "Where the time goes".into()
    };
    let gap = if names.len() <= 64 { 0.1 } else { 0.0 };
    figure(&title, &legend, 270, |area| {
        let mut chart = chart(
            area,
            Axis::bands("ranks", &names, 12),
            Axis::shares("", 1.0),
        )?;
        for (left, shares) in (0..).map(f64::from).zip(&shares) {
            let mut top = 0.0;
            chart.draw_series(shares.iter().enumerate().map(|(part, share)| {
                top += share;
                Rectangle::new(
                    [(left + gap, top - share), (left + 1.0 - gap, top)],
                    colour(part).filled(),
                )
            }))?;
        }
        Ok(())
    })
}
