//! Runs experiments within a budget, and answers from the journal those that have already run.
//!
//! That is all there is to `--resume`: a planner starts over, and asks for the same experiments.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use anyhow::{Result, ensure};
use protocol::experiment::{Experiment, Limits, Purpose, RunId};
use protocol::journal::{Entry, Journal, Run};
use protocol::outcome::{Outcome, Verdict};
use protocol::runner::Runner;

#[derive(Clone, Copy)]
pub enum Budget {
    Unlimited,
    /// The runs that are answered from the journal count too.
    Total(Duration),
    ForNewRuns(Duration),
}

#[derive(Debug, thiserror::Error)]
#[error("the budget of {} ran out", humantime::format_duration(*.0))]
pub struct OutOfTime(Duration);

/// Equal for two experiments if one may stand for the other.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    /// A sweep may go on in another allocation, so the hosts of a row do not count.
    Row {
        variant: Option<String>,
        ranks: u32,
        repeat: u32,
    },
    /// The experiment as JSON, without its label and without its limits, which follow the clock.
    Step(String),
}

impl Key {
    fn of(experiment: &Experiment) -> Option<Self> {
        match experiment.purpose {
            Purpose::Count { repeat } => Some(Self::Row {
                variant: experiment.variant.clone(),
                ranks: experiment.placement.ranks,
                repeat,
            }),
            Purpose::Step(_) => {
                let essence = Experiment {
                    purpose: Purpose::default(),
                    limits: Limits::default(),
                    ..experiment.without_secrets()
                };
                serde_json::to_string(&essence).ok().map(Self::Step)
            }
            Purpose::Confirm { .. } | Purpose::Carrier => None,
        }
    }
}

pub struct Executor<'a> {
    runner: &'a mut dyn Runner,
    budget: Budget,
    /// The journal's runs that have not been asked for again yet, oldest first.
    earlier: HashMap<Key, VecDeque<RunId>>,
    began: Duration,
    /// The time that the recalled runs took.
    recalled: Duration,
    /// How many outcomes it has given, recalled ones too.
    pub runs: u32,
}

impl<'a> Executor<'a> {
    /// `is_reusable` picks the journal's runs that may answer for an experiment.
    pub fn new(
        runner: &'a mut dyn Runner,
        budget: Budget,
        is_reusable: impl Fn(&Run) -> bool,
    ) -> Self {
        let mut earlier: HashMap<_, VecDeque<_>> = HashMap::new();
        for run in runner.journal().runs.iter().filter(|run| is_reusable(run)) {
            if let (Some(key), Some(outcome)) = (Key::of(&run.experiment), &run.outcome)
                && !outcome.skipped
                && !is_cut_short(&run.experiment, outcome)
            {
                earlier.entry(key).or_default().push_back(run.id);
            }
        }
        Self {
            began: runner.elapsed(),
            runner,
            budget,
            earlier,
            recalled: Duration::ZERO,
            runs: 0,
        }
    }

    /// The time that counts against the budget.
    pub fn elapsed(&self) -> Duration {
        let own = self.runner.elapsed() - self.began;
        match self.budget {
            Budget::Total(_) => own + self.recalled,
            Budget::Unlimited | Budget::ForNewRuns(_) => own,
        }
    }

    fn limit(&self) -> Option<Duration> {
        match self.budget {
            Budget::Unlimited => None,
            Budget::Total(limit) | Budget::ForNewRuns(limit) => Some(limit),
        }
    }

    pub fn time_left(&self) -> Duration {
        let left = |limit: Duration| limit.saturating_sub(self.elapsed());
        self.limit().map_or(Duration::MAX, left)
    }

    /// Extends the budget where less than `time` is left.
    pub fn allow_at_least(&mut self, time: Duration) {
        let end = self.elapsed() + time;
        if let Budget::Total(limit) | Budget::ForNewRuns(limit) = &mut self.budget {
            *limit = end.max(*limit);
        }
    }

    /// The outcome of an earlier run of `experiment`. Each is given once.
    pub fn recall(&mut self, experiment: &Experiment) -> Option<Outcome> {
        let id = self.earlier.get_mut(&Key::of(experiment)?)?.pop_front()?;
        self.runs += 1;
        self.journal().run(id)?.outcome.clone()
    }

    pub fn run(&mut self, experiment: &Experiment) -> Result<Outcome> {
        let outcomes = self.run_together(vec![experiment.clone()], Duration::ZERO);
        Ok(outcomes?.remove(0))
    }

    /// Runs experiments on disjoint hosts side by side. They may end `overrun` after the budget.
    pub fn run_together(
        &mut self,
        mut experiments: Vec<Experiment>,
        overrun: Duration,
    ) -> Result<Vec<Outcome>> {
        let recalled: Option<Vec<_>> = experiments.iter().map(|each| self.recall(each)).collect();
        if let Some(outcomes) = recalled {
            let seconds = outcomes.iter().map(|outcome| outcome.seconds);
            self.recalled += Duration::from_secs_f64(seconds.fold(0.0, f64::max));
            return Ok(outcomes);
        }
        let Some(limit) = self.limit() else {
            self.runs += experiments.len() as u32;
            return self.runner.run_together(&experiments);
        };
        ensure!(!self.time_left().is_zero(), OutOfTime(limit));
        let allowed = self.time_left() + overrun;
        for Experiment { limits, .. } in &mut experiments {
            if limits.timeout.is_none_or(|own| own > allowed) {
                (limits.timeout, limits.timeout_is_budget) = (Some(allowed), true);
            }
        }
        let outcomes = self.runner.run_together(&experiments)?;
        let mut runs = experiments.iter().zip(&outcomes);
        let cut_short = runs.any(|(experiment, outcome)| is_cut_short(experiment, outcome));
        ensure!(!cut_short, OutOfTime(limit));
        self.runs += experiments.len() as u32;
        Ok(outcomes)
    }

    /// Puts a run on record that had no launch of its own.
    pub fn record_run(&mut self, experiment: &Experiment, mut outcome: Outcome) -> Result<Outcome> {
        outcome.run = self.journal().last_run + 1;
        self.record(Entry::Launched {
            run: outcome.run,
            experiment: Box::new(experiment.without_secrets()),
        })?;
        self.record(Entry::Finished(Box::new(outcome.clone())))?;
        Ok(outcome)
    }

    pub fn record(&mut self, entry: Entry) -> Result<()> {
        self.runner.record(entry)
    }

    pub fn journal(&self) -> &Journal {
        self.runner.journal()
    }

    /// Tells the user now, and the reader of the report later.
    pub fn note(&mut self, note: String) -> Result<()> {
        self.say(&note);
        self.record(Entry::Note(note))
    }

    pub fn say(&self, line: &str) {
        self.runner.say(line);
    }

    pub fn show(&self, line: &str) {
        self.runner.show(line);
    }
}

/// A run that the end of the budget stopped looks like a hang, but says nothing about the machine.
fn is_cut_short(experiment: &Experiment, outcome: &Outcome) -> bool {
    let limits = experiment.limits;
    let was_reached = |timeout: Duration| outcome.seconds >= timeout.as_secs_f64();
    limits.timeout_is_budget
        && limits.timeout.is_some_and(was_reached)
        && matches!(outcome.verdict, Verdict::Hang | Verdict::LaunchFailed)
}
