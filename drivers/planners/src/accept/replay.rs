//! `--resume`: the planner starts over, and the journal answers whatever it has already run.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use anyhow::Result;
use protocol::experiment::{Experiment, Limits, Purpose};
use protocol::journal::{Entry, Run};
use protocol::outcome::Outcome;

use super::nodes::FILL;
use protocol::runner::Runner;

pub struct Replay<'a> {
    runner: &'a mut dyn Runner,
    known: HashMap<String, VecDeque<Outcome>>,
    /// The time that the replayed launches took, which counts against the budget.
    spent: Duration,
    /// The launches that an earlier driver did not outlive, in words.
    pub never_finished: Vec<String>,
}

/// Limits are left out, because they follow the clock.
fn key(experiment: &Experiment) -> String {
    let essence = Experiment {
        limits: Limits::default(),
        ..experiment.without_secrets()
    };
    format!("{essence:?}")
}

impl<'a> Replay<'a> {
    pub fn new(runner: &'a mut dyn Runner, earlier: Vec<Run>) -> Self {
        let never_finished =
            earlier
                .iter()
                .filter_map(|run| match (&run.experiment.purpose, &run.outcome) {
                    (Purpose::Step(name), None) => Some(format!(
                        "Run {} ({name}) never finished: the driver, or its host, died during it",
                        run.id
                    )),
                    _ => None,
                });
        let never_finished = never_finished.collect();
        let finished = earlier
            .into_iter()
            .filter_map(|run| Some((run.experiment, run.outcome?)));
        let mut finished: Vec<_> = finished.collect();
        // Memory must not be filled on the word of an old inventory.
        if !finished
            .iter()
            .any(|(experiment, _)| experiment.purpose == Purpose::Step(FILL.into()))
        {
            finished.clear();
        }
        let mut known: HashMap<_, VecDeque<_>> = HashMap::new();
        for (experiment, outcome) in finished {
            known
                .entry(key(&experiment))
                .or_default()
                .push_back(outcome);
        }
        Self {
            runner,
            known,
            spent: Duration::ZERO,
            never_finished,
        }
    }

    fn recall(&mut self, experiment: &Experiment) -> Option<Outcome> {
        self.known.get_mut(&key(experiment))?.pop_front()
    }
}

impl Runner for Replay<'_> {
    fn run(&mut self, experiment: &Experiment) -> Result<Outcome> {
        let Some(outcome) = self.recall(experiment) else {
            return self.runner.run(experiment);
        };
        self.spent += Duration::from_secs_f64(outcome.seconds);
        Ok(outcome)
    }

    fn run_together(&mut self, experiments: &[Experiment]) -> Result<Vec<Outcome>> {
        let recalled: Option<Vec<_>> = experiments.iter().map(|each| self.recall(each)).collect();
        let Some(outcomes) = recalled else {
            return self.runner.run_together(experiments);
        };
        self.spent += Duration::from_secs_f64(
            outcomes
                .iter()
                .map(|outcome| outcome.seconds)
                .fold(0.0, f64::max),
        );
        Ok(outcomes)
    }

    fn elapsed(&self) -> Duration {
        self.spent + self.runner.elapsed()
    }

    fn record(&mut self, entry: Entry) -> Result<()> {
        self.runner.record(entry)
    }
}
