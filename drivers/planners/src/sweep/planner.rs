//! Runs the rows that the journal lacks, and then the reruns that the judge asks for.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use protocol::experiment::{Experiment, Placement, Purpose, RunId};
use protocol::journal::SweepPlan;
use protocol::lists::compress;
use protocol::outcome::{Outcome, Verdict};
use protocol::runner::Runner;

use super::judge::next_rerun;
use super::one_launch;
use super::progress::Progress;
use super::rows::{Pool, Row};
use crate::engine::{Budget, Executor};

/// The launches that a sweep makes if nothing fails. No hosts means this machine.
pub fn launches(plan: &SweepPlan, hosts: Vec<String>) -> Vec<Experiment> {
    let (rows, pool) = (Row::all(plan), Pool::new(hosts));
    let launch = |rows: &[Row]| {
        let mut experiment = one_launch::carrier(rows).unwrap_or_else(|| rows[0].experiment());
        pool.place(&mut experiment).ok().map(|()| experiment)
    };
    by_launch(plan, &rows).filter_map(launch).collect()
}

fn by_launch<'a>(plan: &SweepPlan, rows: &'a [Row<'a>]) -> impl Iterator<Item = &'a [Row<'a>]> {
    rows.chunk_by(|a, b| plan.one_launch && a.can_share_a_launch_with(b))
}

/// Runs what is left of `plan`. No hosts means this machine.
pub fn run(runner: &mut dyn Runner, plan: &SweepPlan, hosts: Vec<String>) -> Result<()> {
    let mut sweep = Sweep {
        executor: Executor::new(runner, Budget::Unlimited, |_| true),
        plan,
        pool: Pool::new(hosts),
        longest_pass: HashMap::new(),
        progress: Progress::new(plan.runs()),
    };
    let ended = sweep.run_rows().and_then(|()| sweep.rerun_suspects());
    sweep.executor.show("");
    ended
}

struct Sweep<'a> {
    executor: Executor<'a>,
    plan: &'a SweepPlan,
    pool: Pool,
    /// For each variant.
    longest_pass: HashMap<Option<String>, Duration>,
    progress: Progress,
}

impl Sweep<'_> {
    fn run_rows(&mut self) -> Result<()> {
        let key = |each: &Experiment| {
            (
                each.variant.clone(),
                each.placement.ranks,
                each.purpose.repeat(),
            )
        };
        let earlier = self.executor.journal().rows().into_iter();
        let never_finished: HashSet<_> = earlier
            .filter(|run| run.outcome.is_none())
            .map(|run| key(&run.experiment))
            .collect();
        let (mut fresh, mut last) = (Vec::new(), Vec::new());
        for row in Row::all(self.plan) {
            let experiment = row.experiment();
            if let Some(outcome) = self.executor.recall(&experiment) {
                self.learn(&experiment, &outcome);
                self.progress.skip();
            } else if never_finished.contains(&key(&experiment)) {
                let title = experiment.title();
                self.executor.note(format!(
                    "The run at {title} was launched and never finished; it was run again"
                ))?;
                last.push(row);
            } else {
                fresh.push(row);
            }
        }
        for rows in by_launch(self.plan, &fresh) {
            let done = self.run_in_one_launch(rows)?;
            rows[done..].iter().try_for_each(|row| self.run_row(row))?;
        }
        // These may take the driver down again.
        last.iter().try_for_each(|row| self.run_row(row))
    }

    /// Gives how many of the first `rows` it has done.
    fn run_in_one_launch(&mut self, rows: &[Row]) -> Result<usize> {
        let Some(mut carrier) = one_launch::carrier(rows) else {
            return Ok(0);
        };
        self.executor
            .show(&format!("running {} counts in one launch", rows.len()));
        let whole = self.launch(&mut carrier)?;
        let solves = one_launch::sound_solves(&carrier, &whole);
        for (row, solved) in rows.iter().zip(&solves) {
            let experiment = Experiment {
                placement: one_launch::first_ranks(&carrier.placement, solved.ranks),
                ..row.experiment()
            };
            let outcome = self
                .executor
                .record_run(&experiment, one_launch::outcome_of(solved, &whole))?;
            self.executor
                .say(&self.progress.finished(&experiment, &outcome));
        }
        if let left @ 1.. = rows.len() - solves.len() {
            self.executor.note(format!(
                "The single launch failed ({}. {}), so {left} of its counts were launched separately",
                whole.verdict, whole.explanation
            ))?;
        }
        Ok(solves.len())
    }

    fn run_row(&mut self, row: &Row) -> Result<()> {
        let mut experiment = row.experiment();
        self.executor.show(&self.progress.starting(&experiment));
        let outcome = self.launch(&mut experiment)?;
        self.executor
            .say(&self.progress.finished(&experiment, &outcome));
        Ok(())
    }

    fn rerun_suspects(&mut self) -> Result<()> {
        while let Some(row) = next_rerun(self.executor.journal()) {
            let mut experiment = self
                .rerun_of(row)
                .context("the journal's runs are not those of its plan")?;
            self.executor
                .say(&format!("running {} again", experiment.title()));
            self.launch(&mut experiment)?;
        }
        Ok(())
    }

    /// Made from the plan, which has this call's limits and the values that the journal withholds.
    fn rerun_of(&self, row: RunId) -> Option<Experiment> {
        let row_experiment = &self.executor.journal().run(row)?.experiment;
        let variant = self
            .plan
            .variants
            .iter()
            .find(|each| each.variant == row_experiment.variant)?;
        Some(Experiment {
            purpose: Purpose::Confirm { of: row },
            placement: Placement {
                hosts: Vec::new(),
                ..row_experiment.placement.clone()
            },
            ..variant.clone()
        })
    }

    /// Gives the experiment its hosts, and runs it.
    fn launch(&mut self, experiment: &mut Experiment) -> Result<Outcome> {
        if let Err(left) = self.pool.place(experiment) {
            let needed = experiment.placement.hosts_needed();
            let why = format!(
                "Not launched: it needs {needed} hosts and {left} are left; --resume tries again"
            );
            let outcome = Outcome {
                skipped: true,
                ..Outcome::new(Verdict::LaunchFailed, why)
            };
            return self.executor.record_run(experiment, outcome);
        }
        experiment.limits.longest_pass = self.longest_pass.get(&experiment.variant).copied();
        let outcome = self.executor.run(experiment)?;
        if let Some(reason) = &outcome.refused {
            bail!("{reason}");
        }
        self.learn(experiment, &outcome);
        if !outcome.lost_hosts.is_empty() {
            self.pool.remove(&outcome.lost_hosts);
            let lost = compress(outcome.lost_hosts.iter().map(String::as_str));
            self.executor.note(format!(
                "{lost} does not answer, and later runs went without it"
            ))?;
        }
        Ok(outcome)
    }

    fn learn(&mut self, experiment: &Experiment, outcome: &Outcome) {
        if outcome.passed() {
            let longest = self
                .longest_pass
                .entry(experiment.variant.clone())
                .or_default();
            *longest = Duration::from_secs_f64(outcome.seconds).max(*longest);
        }
    }
}
