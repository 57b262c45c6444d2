//! Strong and weak scaling, from the runs that had a core for each rank.

use itertools::Itertools;
use protocol::experiment::Workload;
use protocol::solved::{Seconds, Solved};
use serde::Serialize;

use crate::sweep::{Count, Series};
use protocol::text::{percent, plural};

/// Below this efficiency, more ranks are no longer worth their cost.
pub const WORTHWHILE: f64 = 0.7;

#[derive(Serialize)]
pub struct Scaling {
    pub variant: Option<String>,
    pub kind: Kind,
    /// By rising count. There is at least one, and the first is the base.
    pub points: Vec<Point>,
    /// Where efficiency falls, and which share of the time grew.
    pub finding: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Strong,
    Weak,
}

#[derive(Serialize)]
pub struct Point {
    pub ranks: u32,
    pub nodes: u32,
    pub repeats: usize,
    /// Of set-up and solve, or of the whole run of a user's program.
    pub seconds: Sample,
    /// The rate of work over the base's, so that sizes which only approximate a weak series compare fairly.
    pub speed_up: f64,
    /// `speed_up` over the ratio of ranks.
    pub efficiency: f64,
    pub unknowns_per_second: Option<f64>,
    /// This and the rest are from the median run.
    pub iterations: Option<u64>,
    pub split: Option<Split>,
    /// The slowest rank's compute time over the mean.
    pub imbalance: Option<f64>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Sample {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let sorted = values.sorted_by(f64::total_cmp).collect_vec();
        let (&min, &max) = (sorted.first()?, sorted.last()?);
        let median = sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]);
        Some(Self { median, min, max })
    }

    /// The range over the median.
    pub fn spread(&self) -> f64 {
        (self.max - self.min) / self.median
    }
}

/// Seconds: the slowest rank's set-up, and means over the ranks.
#[derive(Clone, Copy, Serialize)]
pub struct Split {
    setup: f64,
    compute: f64,
    halo_wait: f64,
    reductions: f64,
    io: f64,
}

impl Split {
    pub const NAMES: [&str; 5] = ["set-up", "compute", "halo wait", "reductions", "I/O"];

    fn of(seconds: &Seconds) -> Self {
        Self {
            setup: seconds.setup,
            compute: seconds.compute.mean,
            halo_wait: seconds.halo_wait.mean,
            reductions: seconds.reductions.mean,
            io: seconds.io.mean,
        }
    }

    /// In the order of [`Self::NAMES`].
    pub fn shares(&self) -> [f64; 5] {
        let parts = [
            self.setup,
            self.compute,
            self.halo_wait,
            self.reductions,
            self.io,
        ];
        let total = parts.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        parts.map(|part| part / total)
    }
}

impl Scaling {
    /// `None` where no run has a time that counts. Traffic has none: it runs for as long as it is told to.
    pub fn of(series: &Series) -> Option<Self> {
        if matches!(series.workload, Workload::Comm(_) | Workload::Probe(_)) {
            return None;
        }
        let mut points = series.counts.iter().filter_map(Point::of).collect_vec();
        let rate = |point: &Point| {
            point
                .unknowns_per_second
                .unwrap_or(1.0 / point.seconds.median)
        };
        let (base_rate, base_ranks) = points.first().map(|base| (rate(base), base.ranks))?;
        for point in &mut points {
            point.speed_up = rate(point) / base_rate;
            point.efficiency = point.speed_up * f64::from(base_ranks) / f64::from(point.ranks);
        }
        let is_weak = series
            .case()
            .is_some_and(|case| !case.is_same_at_every_count());
        let kind = if is_weak { Kind::Weak } else { Kind::Strong };
        Some(Self {
            variant: series.variant.map(String::from),
            kind,
            finding: finding(kind, &points),
            points,
        })
    }

    pub fn at(&self, ranks: u32) -> Option<&Point> {
        let index = self
            .points
            .binary_search_by_key(&ranks, |point| point.ranks)
            .ok()?;
        Some(&self.points[index])
    }
}

impl Point {
    /// The point as its own base.
    fn of(count: &Count) -> Option<Self> {
        let timed = count
            .outcomes()
            .filter_map(|outcome| Some((outcome.scaling_seconds()?, outcome)));
        let timed = timed
            .filter(|(seconds, _)| *seconds > 0.0)
            .sorted_by(|a, b| a.0.total_cmp(&b.0))
            .collect_vec();
        let seconds = Sample::of(timed.iter().map(|&(seconds, _)| seconds))?;
        let solved = timed[(timed.len() - 1) / 2].1.solved.as_ref();
        Some(Self {
            ranks: count.ranks,
            nodes: count.nodes,
            repeats: timed.len(),
            seconds,
            speed_up: 1.0,
            efficiency: 1.0,
            unknowns_per_second: solved.map(|solved| solved.unknowns as f64 / seconds.median),
            iterations: solved.map(|solved| solved.iterations),
            split: solved.map(|solved| Split::of(&solved.seconds)),
            imbalance: solved.and_then(imbalance),
        })
    }
}

pub fn imbalance(solved: &Solved) -> Option<f64> {
    let compute = solved.seconds.compute;
    (compute.mean > 0.0).then(|| compute.max / compute.mean)
}

fn finding(kind: Kind, points: &[Point]) -> String {
    let ranks = |point: &Point| plural(point.ranks as usize, "rank");
    let (base, last) = (&points[0], &points[points.len() - 1]);
    if points.len() == 1 {
        return format!(
            "Only {} gave a time that counts, so there is no scaling curve.",
            ranks(base)
        );
    }
    let kind = if kind == Kind::Weak { "Weak" } else { "Strong" };
    let start = format!("{kind} scaling against {}: efficiency", ranks(base));
    let limit = percent(WORTHWHILE);
    let Some(fall) = points.iter().find(|point| point.efficiency < WORTHWHILE) else {
        return format!(
            "{start} stays at {limit} or more, and is {} at {}.",
            percent(last.efficiency),
            ranks(last)
        );
    };
    let mut finding = format!(
        "{start} falls under {limit} at {} ({})",
        ranks(fall),
        percent(fall.efficiency.min(WORTHWHILE - 0.01))
    );
    if let Some(cause) = growth(base, fall) {
        finding += &format!(", where {cause}");
    }
    if last.efficiency >= WORTHWHILE {
        finding += &format!(
            "; it is back at {} on {}",
            percent(last.efficiency),
            ranks(last)
        );
    }
    finding + "."
}

fn growth(base: &Point, point: &Point) -> Option<String> {
    let (before, after) = (base.split?.shares(), point.split?.shares());
    let grew = |part: &usize| after[*part] - before[*part];
    let part = (0..before.len()).max_by(|a, b| grew(a).total_cmp(&grew(b)))?;
    let mut cause = if grew(&part) < 0.02 {
        "every part slows alike".into()
    } else {
        let (name, from, to) = (
            Split::NAMES[part],
            percent(before[part]),
            percent(after[part]),
        );
        format!("the share of {name} grows from {from} to {to}")
    };
    let (from, to) = (base.iterations?, point.iterations?);
    if to > from + from / 10 {
        cause += &format!(" and iterations from {from} to {to}");
    }
    Some(cause)
}
