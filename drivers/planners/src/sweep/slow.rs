//! Counts that are far slower than their neighbours, and stay so when both are run again.

use std::collections::BTreeMap;

use itertools::Itertools;
use protocol::experiment::{Purpose, RunId, Workload};
use protocol::journal::{Journal, Run};
use protocol::outcome::Outcome;
use protocol::text::{duration, plural};

use crate::engine::significance::Significance;

/// The finished reruns of each row, oldest first.
pub type Reruns<'a> = BTreeMap<RunId, Vec<&'a Run>>;

pub fn reruns(journal: &Journal) -> Reruns<'_> {
    let mut reruns = Reruns::new();
    for run in journal.runs.iter().filter(|run| run.outcome.is_some()) {
        if let Purpose::Confirm { of } = run.experiment.purpose {
            reruns.entry(of).or_default().push(run);
        }
    }
    reruns
}

/// A count that stands out, and the neighbour that it was held against.
pub struct Suspect<'a> {
    pub rows: Vec<&'a Run>,
    neighbour: &'a Run,
    /// The count is slow if it takes over `ratio` times as long as the neighbour, plus `noise` seconds.
    ratio: f64,
    noise: f64,
}

pub enum Timing<'a> {
    Usual,
    NeedsRerunOf(RunId),
    /// Other processes held the cores.
    Disturbed,
    Slow {
        explanation: String,
        reruns: Vec<&'a Run>,
    },
}

/// The best time at one count.
struct Point {
    ranks: f64,
    /// The work, in any unit.
    size: f64,
    seconds: f64,
}

/// The suspects among the passing `rows` of one variant.
pub fn suspects<'a>(rows: &[&'a Run]) -> Vec<Suspect<'a>> {
    let noise = match rows.first().map(|row| &row.experiment.workload) {
        Some(Workload::Solve(_) | Workload::Solves { .. }) => 0.1,
        // Its time may include the launch.
        Some(Workload::Program(_)) => 1.0,
        // Traffic grows with the count, and finds its own cliffs.
        Some(Workload::Comm(_) | Workload::Probe(_) | Workload::Replay(_)) | None => {
            return Vec::new();
        }
    };
    let timed = rows.iter().copied().filter(|row| seconds(row).is_some());
    let by_count = timed.into_group_map_by(|row| row.experiment.placement.ranks);
    let counts = by_count
        .into_iter()
        .sorted_by_key(|count| count.0)
        .collect_vec();
    let point = |(ranks, rows): &(u32, Vec<&Run>)| {
        let solved = rows[0]
            .outcome
            .as_ref()
            .and_then(|outcome| outcome.solved.as_ref());
        Point {
            ranks: f64::from(*ranks),
            size: match &rows[0].experiment.workload {
                Workload::Program(program) if program.weak => f64::from(*ranks),
                _ => solved.map_or(1.0, |solved| solved.unknowns as f64),
            },
            seconds: rows
                .iter()
                .filter_map(|row| seconds(row))
                .fold(f64::MAX, f64::min),
        }
    };
    let curve = counts.iter().map(point).collect_vec();
    let suspect = |at: usize| {
        let (neighbour, ratio) = stands_out(&curve, at, noise)?;
        Some(Suspect {
            rows: counts[at].1.clone(),
            neighbour: counts[neighbour].1[0],
            ratio,
            noise,
        })
    };
    (0..curve.len()).filter_map(suspect).collect()
}

fn seconds(run: &Run) -> Option<f64> {
    run.outcome.as_ref().and_then(Outcome::scaling_seconds)
}

/// The neighbour that `curve[at]` is far slower than, if any, and the ratio that was allowed.
fn stands_out(curve: &[Point], at: usize, noise: f64) -> Option<(usize, f64)> {
    let own = &curve[at];
    // Fewer ranks, or more work for each, may take longer in proportion. Less work need not be quicker.
    let allowance = |other: usize| {
        let fewer_ranks = curve[other].ranks / own.ranks;
        let more_work = fewer_ranks * own.size / curve[other].size;
        fewer_ranks.max(more_work).max(1.0)
    };
    let expected = |other: &usize| curve[*other].seconds * allowance(*other);
    let by_time = |a: &usize, b: &usize| expected(a).total_cmp(&expected(b));
    // The faster of two on each side, so that two slow counts cannot excuse each other.
    let below = (at.saturating_sub(2)..at).min_by(by_time);
    let above = (at + 1..curve.len().min(at + 3)).min_by(by_time);
    let neighbour = below.into_iter().chain(above).max_by(by_time)?;
    let margin = if below.and(above).is_some() { 2.0 } else { 3.0 };
    let ratio = margin * allowance(neighbour);
    (own.seconds > ratio * curve[neighbour].seconds + noise).then_some((neighbour, ratio))
}

impl<'a> Suspect<'a> {
    /// The count and its neighbour run again in turns, in case it is the machine that has become slower.
    pub fn confirm(&self, all: &Reruns<'a>) -> Timing<'a> {
        let rerun_after =
            |row: &Run, after: RunId| all.get(&row.id)?.iter().copied().find(|run| run.id > after);
        let (mut reruns, mut explanation) = (Vec::<&Run>::new(), String::new());
        for _ in 1..Significance::Low.repeats() {
            let Some(own) = rerun_after(self.rows[0], reruns.last().map_or(0, |last| last.id))
            else {
                return Timing::NeedsRerunOf(self.rows[0].id);
            };
            let (Some(outcome), Some(own_seconds)) = (&own.outcome, seconds(own)) else {
                return Timing::Usual;
            };
            if outcome.was_disturbed() {
                return Timing::Disturbed;
            }
            let Some(other) = rerun_after(self.neighbour, own.id) else {
                return Timing::NeedsRerunOf(self.neighbour.id);
            };
            let Some(other_seconds) =
                seconds(other).filter(|other| own_seconds > self.ratio * other + self.noise)
            else {
                return Timing::Usual;
            };
            let ranks = plural(self.neighbour.experiment.placement.ranks, "rank");
            explanation = format!(
                "Took {} again, against {} at {ranks}",
                duration(own_seconds),
                duration(other_seconds)
            );
            reruns.push(own);
        }
        Timing::Slow {
            explanation,
            reruns,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counts that stand out, given each with its size and seconds.
    fn slow(points: impl IntoIterator<Item = (u32, f64, f64)>) -> Vec<u32> {
        let point = |(ranks, size, seconds)| Point {
            ranks: f64::from(ranks),
            size,
            seconds,
        };
        let curve = points.into_iter().map(point).collect_vec();
        let slow = (0..curve.len()).filter(|&at| stands_out(&curve, at, 0.1).is_some());
        slow.map(|at| curve[at].ranks as u32).collect()
    }

    #[test]
    fn adjacent_slow_counts_both_stand_out() {
        let time = |ranks| 100.0 / f64::from(ranks) * if ranks / 2 == 5 { 3.0 } else { 1.0 };
        assert_eq!(
            slow((1..=16).map(|ranks| (ranks, 1.0, time(ranks)))),
            [10, 11]
        );
    }

    #[test]
    fn a_count_that_was_given_more_work_may_take_longer() {
        assert_eq!(slow([(1, 1.0, 8.0), (2, 1.0, 4.0), (3, 8.0, 22.0)]), [0; 0]);
        assert_eq!(slow([(1, 1.0, 8.0), (2, 1.0, 4.0), (3, 1.0, 22.0)]), [3]);
    }

    #[test]
    fn ordinary_scaling_is_never_slow() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..1000 {
            let (work, latency) = (random.f64() * 100.0, random.f64());
            let point = |ranks: u32| {
                let ideal = work / f64::from(ranks) + latency * (1.0 + f64::from(ranks).ln());
                (ranks, 1.0, ideal * (1.0 + 0.3 * random.f64()))
            };
            let curve = [1, 2, 3, 4, 7, 8, 16, 64, 65, 512].map(point);
            assert_eq!(slow(curve), [0; 0], "{curve:?}");
        }
    }
}
