//! The scaling plots, with every variant and folder laid over each other, and the split of the time.

use itertools::{Itertools, chain};
use maud::{Markup, html};
use plotters::prelude::{Color, Rectangle};
use protocol::text::{amount, percent, time, trimmed};

use super::axis::Axis;
use super::plot::{self, Labels, Line, chart, colour, figure};
use crate::compare::{NamedSeries, caption};
use crate::scaling::{Kind, Point, Scaling, WORTHWHILE};

/// Of more counts, every few are drawn.
const MOST_POINTS: usize = 300;

/// A series that has times.
struct Timed<'a> {
    named: &'a NamedSeries<'a>,
    scaling: &'a Scaling,
    index: usize,
}

/// One figure against the count.
struct Plot {
    title: &'static str,
    axis: &'static str,
    value: fn(&Point) -> Option<f64>,
    /// How it would change under perfect scaling, given the ratios of ranks and of work.
    ideal: fn(f64, f64) -> f64,
    shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// A time, with the range of the repeats.
    Total,
    Time,
    Amount,
    Efficiency,
}

const PLOTS: [Plot; 7] = [
    Plot {
        title: "time to solution",
        axis: "time",
        value: |point| Some(point.seconds.median),
        ideal: |ranks, work| work / ranks,
        shape: Shape::Total,
    },
    Plot {
        title: "parallel efficiency",
        axis: "speed-up / ratio of ranks",
        value: |point| Some(point.reliable()?.efficiency),
        ideal: |_, _| 1.0,
        shape: Shape::Efficiency,
    },
    Plot {
        title: "speed-up",
        axis: "speed-up over the first count",
        value: |point| Some(point.reliable()?.speed_up),
        ideal: |ranks, _| ranks,
        shape: Shape::Amount,
    },
    Plot {
        title: "throughput",
        axis: "unknowns a second",
        value: |point| point.reliable()?.unknowns_per_second,
        ideal: |ranks, _| ranks,
        shape: Shape::Amount,
    },
    Plot {
        title: "solve only",
        axis: "time without set-up",
        value: |point| point.reliable()?.solve_seconds,
        ideal: |ranks, work| work / ranks,
        shape: Shape::Time,
    },
    Plot {
        title: "time an iteration",
        axis: "solve time / iterations",
        value: |point| Some(point.reliable()?.solve_seconds? / point.iterations? as f64),
        ideal: |ranks, work| work / ranks,
        shape: Shape::Time,
    },
    Plot {
        title: "cost",
        axis: "core-hours a run",
        value: |point| Some(point.reliable()?.core_hours),
        ideal: |_, work| work,
        shape: Shape::Amount,
    },
];

pub fn render(compared: &[NamedSeries]) -> Markup {
    let timed = compared.iter().enumerate().filter_map(|(index, named)| {
        Some(Timed {
            named,
            scaling: named.scaling.as_ref()?,
            index,
        })
    });
    let timed = timed.collect_vec();
    let is_named = compared.len() > 1;
    html! {
        @if timed.iter().any(|timed| timed.scaling.points.len() > 1) {
            h2 { "Scaling" }
            @for timed in &timed { p { @if is_named { b { (timed.named.name) ". " } } (timed.scaling.finding) } }
            div.plots {
                @for kind in [Kind::Strong, Kind::Weak] {
                    @let alike = timed.iter().filter(|timed| timed.scaling.kind == kind).collect_vec();
                    @for plot in &PLOTS { (plot.render(kind, &alike, is_named)) }
                }
                @for timed in timed.iter().filter(|timed| timed.scaling.is_conclusive()) { (split(timed, is_named)) }
            }
            p.quiet { "Failed and oversubscribed runs are left out." }
        }
    }
}

fn thinned(points: &[Point]) -> impl Iterator<Item = &Point> {
    let (first, rest) = points.split_at(points.len().min(MOST_POINTS / 2));
    let stride = rest.len().div_ceil(MOST_POINTS / 2).max(1);
    chain!(first, rest.iter().rev().step_by(stride).rev())
}

impl Plot {
    fn render(&self, kind: Kind, timed: &[&Timed], is_named: bool) -> Markup {
        let lines = timed.iter().map(|&timed| {
            (
                timed,
                self.line(
                    timed,
                    if is_named {
                        &timed.named.name
                    } else {
                        "measured"
                    },
                ),
            )
        });
        let (timed, lines): (Vec<_>, Vec<_>) =
            lines.filter(|(_, line)| !line.points.is_empty()).unzip();
        if lines.iter().all(|line| line.points.len() < 2) {
            return html! {};
        }
        let heights = lines.iter().flat_map(Line::heights);
        let y = match self.shape {
            Shape::Total | Shape::Time => Axis::decimal(self.axis, heights, |y| trimmed(&time(y))),
            Shape::Amount => Axis::decimal(self.axis, heights, |y| match y {
                ..0.01 => format!("{y:.1e}").replace(".0e", "e"),
                _ => trimmed(&amount(y)),
            }),
            Shape::Efficiency => Axis::shares(self.axis, 1.1 * heights.fold(1.0, f64::max)),
        };
        let counts = lines
            .iter()
            .flat_map(|line| &line.points)
            .map(|&(ranks, _)| ranks as u32);
        let repeats = timed
            .iter()
            .flat_map(|timed| &timed.scaling.points)
            .map(|point| point.repeats)
            .max();
        let marks = match (repeats, self.shape) {
            (Some(most @ 2..), Shape::Total) => {
                format!("Medians of {most} runs; bars are their range.")
            }
            (Some(most @ 2..), _) => format!("Medians of {most} runs."),
            _ => "One run a count.".into(),
        };
        let clocks = timed
            .iter()
            .map(|timed| timed.scaling.clock.covers())
            .unique()
            .join(", or ");
        let clocks = (self.shape != Shape::Time).then(|| format!("Time is {clocks}."));
        let labels = Labels {
            title: format!("{}: {}", kind.name(), self.title),
            caption: chain!(
                caption(timed.iter().map(|timed| timed.named)),
                [chain!([marks], clocks).join(" ")]
            )
            .collect(),
        };
        plot::lines(
            &labels,
            Axis::counts("MPI ranks", &counts.collect_vec()),
            y,
            &lines,
        )
    }

    fn line(&self, timed: &Timed, name: &str) -> Line {
        let points = thinned(&timed.scaling.points)
            .filter_map(|point| Some((point, (self.value)(point).filter(|y| y.is_normal())?)));
        let points = points.collect_vec();
        let x = |point: &Point| f64::from(point.ranks);
        let mut line = Line::new(
            name.into(),
            colour(timed.index),
            points.iter().map(|&(point, y)| (x(point), y)).collect(),
        );
        if let [(base, y), _, ..] = points[..] {
            let ideal = |&(point, _): &(&Point, f64)| {
                (
                    x(point),
                    y * (self.ideal)(x(point) / x(base), point.work / base.work),
                )
            };
            line.ideal = points.iter().map(ideal).collect();
        }
        if self.shape == Shape::Total {
            let repeated = points.iter().filter(|(point, _)| point.repeats > 1);
            line.ranges = repeated
                .map(|(point, _)| (x(point), point.seconds.min, point.seconds.max))
                .collect();
        } else if self.shape == Shape::Efficiency {
            let mut reliable = timed.scaling.points.iter().filter_map(Point::reliable);
            let fall = reliable.find(|point| point.efficiency < WORTHWHILE);
            line.marks.extend(fall.map(|point| {
                (
                    (x(point), point.efficiency),
                    format!("under {} at {}", percent(WORTHWHILE), point.ranks),
                )
            }));
        }
        line
    }
}

fn split(timed: &Timed, is_named: bool) -> Markup {
    let bars = thinned(&timed.scaling.points)
        .filter_map(|point| Some((point.ranks.to_string(), point.split?.shares())));
    let (names, shares): (Vec<_>, Vec<_>) = bars.unzip();
    let Some(parts) = shares.first() else {
        return html! {};
    };
    let legend = parts
        .iter()
        .enumerate()
        .map(|(part, &(name, _))| (name.into(), colour(part)));
    let name = is_named.then(|| format!(" in {}", timed.named.name));
    let labels = Labels {
        title: format!(
            "{}: where time goes{}",
            timed.scaling.kind.name(),
            name.unwrap_or_default()
        ),
        caption: chain!(
            caption([timed.named]),
            ["Means over the ranks, in each count's median run.".into()]
        )
        .collect(),
    };
    let gap = if names.len() <= 64 { 0.1 } else { 0.0 };
    figure(&labels, &legend.collect_vec(), 260, |area| {
        let mut chart = chart(
            area,
            Axis::bands("MPI ranks", &names, 8),
            Axis::shares("share of the time", 1.0),
        )?;
        for (left, shares) in (0..).map(f64::from).zip(&shares) {
            let mut top = 0.0;
            chart.draw_series(shares.iter().enumerate().map(|(part, (_, share))| {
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
