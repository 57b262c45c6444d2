//! Strong and weak scaling, from the runs that had a core for each rank.

mod finding;
mod point;

use itertools::{Itertools, chain};
use protocol::cause::Caveat;
use protocol::experiment::Workload;
use protocol::outcome::Outcome;
use serde::Serialize;

use crate::sweep::Series;
pub use finding::WORTHWHILE;
use finding::{finding, uneven_work};
pub use point::{Clock, Kind, Point, imbalance};

#[derive(Serialize)]
pub struct Scaling {
    pub variant: Option<String>,
    pub kind: Kind,
    pub clock: Clock,
    /// By rising count. There is at least one, and the first is the base.
    pub points: Vec<Point>,
    /// Where efficiency falls, and which share of the time grew.
    pub finding: String,
}

impl Scaling {
    /// `None` where no run has a time that counts. Traffic has none: it runs for as long as it is told to.
    pub fn of(series: &Series) -> Option<Self> {
        let is_asked_weak = match series.workload {
            Workload::Solve(case) | Workload::Solves { case, .. } => !case.is_same_at_every_count(),
            Workload::Program(program) => program.weak,
            Workload::Comm(_) | Workload::Probe(_) | Workload::Replay(_) => return None,
        };
        let clock = Clock::of_series(series)?;
        // Without MPI, more ranks are only more copies.
        let is_serial =
            |(_, outcome): (_, &Outcome)| outcome.evidence.note(Caveat::NoMpi).is_some();
        if clock == Clock::Launch && series.outcomes().any(is_serial) {
            return None;
        }
        let asked = if is_asked_weak {
            Kind::Weak
        } else {
            Kind::Strong
        };
        let point = |count| Point::of(series, count, asked, clock);
        let mut points = series.counts.iter().filter_map(point).collect_vec();
        let rate = |point: &Point| point.work / point.seconds.median;
        let (base_rate, base_ranks, base_doubt) = points
            .first()
            .map(|base| (rate(base), base.ranks, base.doubt))?;
        for point in &mut points {
            point.speed_up = rate(point) / base_rate;
            point.efficiency = point.speed_up * f64::from(base_ranks) / f64::from(point.ranks);
            point.doubt = point.doubt.or(base_doubt);
        }
        // A mesh file may have only one size near all those asked for.
        let is_one_size = points.len() > 1 && points.iter().map(|point| point.work).all_equal();
        let kind = if is_one_size { Kind::Strong } else { asked };
        let caveat = (asked == Kind::Weak)
            .then(|| uneven_work(kind, &points))
            .flatten();
        Some(Self {
            variant: series.variant.map(String::from),
            kind,
            clock,
            finding: chain!([finding(kind, &points)], caveat).join(" "),
            points,
        })
    }

    pub fn at(&self, ranks: u32) -> Option<&Point> {
        let index = self
            .points
            .binary_search_by_key(&ranks, |point| point.ranks);
        index.ok().map(|index| &self.points[index])
    }

    /// Whether some count can be compared with the base.
    pub fn is_conclusive(&self) -> bool {
        self.points[1..].iter().any(|point| point.doubt.is_none())
    }
}
