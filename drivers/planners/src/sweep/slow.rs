//! Counts that are far slower than their neighbours, and stay so when both are run again.

use anyhow::Result;
use itertools::Itertools;
use protocol::experiment::{Experiment, Purpose, Workload};
use protocol::journal::Run;
use protocol::outcome::{Outcome, Verdict};

use super::{Sweep, progress};
use launch::console;

const RERUNS: usize = 2;

impl Sweep<'_> {
    pub(super) fn confirm_slow_counts(&mut self, variant: &Experiment) -> Result<()> {
        let noise = match variant.workload {
            Workload::Solve(_) => 0.1,
            // This time includes the launch.
            Workload::Program(_) => 1.0,
            // Traffic grows with the count, and finds its own cliffs.
            _ => return Ok(()),
        };
        let journal = self.cluster.folder().journal();
        let timed = journal
            .rows()
            .into_iter()
            .filter(|run| run.experiment.variant == variant.variant);
        let timed =
            timed.filter_map(|run| Some((run.outcome.as_ref()?.scaling_seconds()?, run.clone())));
        let counts = timed.into_group_map_by(|(_, run)| run.experiment.placement.ranks);
        let counts = counts
            .into_iter()
            .sorted_by_key(|count| count.0)
            .collect_vec();
        let fastest = |runs: &[(f64, Run)]| runs.iter().map(|run| run.0).fold(f64::MAX, f64::min);
        let curve = counts
            .iter()
            .map(|(ranks, runs)| (*ranks, fastest(runs)))
            .collect_vec();
        for suspect in suspects(&curve, noise) {
            let [rows, neighbours] = [suspect.count, suspect.neighbour].map(|at| &counts[at].1);
            let rows = rows.iter().map(|row| &row.1).collect_vec();
            let is_open = |run: &&Run| run.outcome.as_ref().is_some_and(Outcome::passed);
            if rows.iter().all(is_open) {
                let is_far_slower = |own, other| own > suspect.ratio * other + noise;
                self.confirm(variant, &rows, &neighbours[0].1, is_far_slower)?;
            }
        }
        Ok(())
    }

    /// The neighbour runs again too, in case it is the machine that has become slower.
    fn confirm(
        &mut self,
        variant: &Experiment,
        rows: &[&Run],
        neighbour: &Run,
        is_far_slower: impl Fn(f64, f64) -> bool,
    ) -> Result<()> {
        let mut slow = rows
            .iter()
            .filter_map(|run| run.outcome.clone())
            .collect_vec();
        let mut explanation = String::new();
        for _ in 0..RERUNS {
            let Some((own, rerun)) = self.time_again(variant, rows[0])? else {
                return Ok(());
            };
            if rerun.evidence.starved_seconds > own / 4.0 {
                let title = progress::title(&rows[0].experiment);
                return self.note(format!("The time at {title} stands out, but other processes held the cores, so it is not judged"));
            }
            let other = self.time_again(variant, neighbour)?.map(|timed| timed.0);
            let Some(other) = other.filter(|&other| is_far_slower(own, other)) else {
                return Ok(());
            };
            let ranks =
                protocol::text::plural(neighbour.experiment.placement.ranks as usize, "rank");
            let [own, other] = [own, other].map(protocol::text::duration);
            explanation = format!("Took {own} again, against {other} at {ranks}");
            slow.push(rerun);
        }
        slow.into_iter().try_for_each(|outcome| {
            self.revise(Outcome {
                verdict: Verdict::Slow,
                explanation: explanation.clone(),
                ..outcome
            })
        })
    }

    /// A rerun that fails outright gives no time, and its verdict to the row.
    fn time_again(&mut self, variant: &Experiment, row: &Run) -> Result<Option<(f64, Outcome)>> {
        let mut experiment = Experiment {
            purpose: Purpose::Confirm { of: row.id },
            placement: row.experiment.placement.clone(),
            ..variant.clone()
        };
        if !experiment
            .placement
            .hosts
            .iter()
            .all(|host| self.hosts.contains(host))
        {
            return Ok(None);
        }
        experiment.limits.longest_pass = self.longest_pass.get(&variant.variant).copied();
        console::say(&format!("timing {} again", progress::title(&experiment)));
        let outcome = self.launch(&experiment)?;
        let timed = outcome
            .scaling_seconds()
            .map(|seconds| (seconds, outcome.clone()));
        if !outcome.passed() {
            let explanation = format!("When run again: {}", outcome.explanation);
            self.revise(Outcome {
                run: row.id,
                explanation,
                ..outcome
            })?;
        }
        Ok(timed)
    }
}

/// Seconds at each count, in rising order of ranks.
type Curve = [(u32, f64)];

/// A count that stands out, and the neighbour that it was held against. Both index the curve.
struct Suspect {
    count: usize,
    neighbour: usize,
    /// The count is slow if it takes more than this many times as long as the neighbour.
    ratio: f64,
}

/// `noise` is a difference in seconds that means nothing.
fn suspects(curve: &Curve, noise: f64) -> Vec<Suspect> {
    let suspect = |count: usize| {
        let (ranks, seconds) = curve[count];
        // Fewer ranks may take longer in proportion; more ranks are given no such allowance.
        let allowance = |other: usize| (f64::from(curve[other].0) / f64::from(ranks)).max(1.0);
        let expected = |other: &usize| curve[*other].1 * allowance(*other);
        let by_time = |a: &usize, b: &usize| expected(a).total_cmp(&expected(b));
        // The faster of two on each side, so that two slow counts cannot excuse each other.
        let below = (count.saturating_sub(2)..count).min_by(by_time);
        let above = (count + 1..curve.len().min(count + 3)).min_by(by_time);
        let neighbour = below.into_iter().chain(above).max_by(by_time)?;
        let margin = if below.and(above).is_some() { 2.0 } else { 3.0 };
        let ratio = margin * allowance(neighbour);
        (seconds > ratio * curve[neighbour].1 + noise).then_some(Suspect {
            count,
            neighbour,
            ratio,
        })
    };
    (0..curve.len()).filter_map(suspect).collect()
}

#[cfg(test)]
mod tests {
    fn slow(curve: &super::Curve) -> Vec<u32> {
        let suspects = super::suspects(curve, 0.1);
        suspects
            .iter()
            .map(|suspect| curve[suspect.count].0)
            .collect()
    }

    #[test]
    fn adjacent_slow_counts_both_stand_out() {
        let time = |ranks| 100.0 / f64::from(ranks) * if ranks / 2 == 5 { 3.0 } else { 1.0 };
        let curve: Vec<_> = (1..=16).map(|ranks| (ranks, time(ranks))).collect();
        assert_eq!(slow(&curve), [10, 11]);
    }

    #[test]
    fn ordinary_scaling_is_never_slow() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..1000 {
            let (work, latency) = (random.f64() * 100.0, random.f64());
            let point = |ranks: u32| {
                let ideal = work / f64::from(ranks) + latency * (1.0 + f64::from(ranks).ln());
                (ranks, ideal * (1.0 + 0.3 * random.f64()))
            };
            let curve = [1, 2, 3, 4, 7, 8, 16, 64, 65, 512].map(point);
            assert_eq!(slow(&curve), [0; 0], "{curve:?}");
        }
    }
}
