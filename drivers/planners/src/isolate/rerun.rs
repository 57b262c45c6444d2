//! Runs the experiments of an isolation, and tells the user which one is under way.

use anyhow::Result;
use protocol::experiment::{Experiment, Purpose};
use protocol::outcome::Outcome;
use protocol::text::duration;

use super::failure::Failure;
use crate::engine::Executor;
use crate::engine::trials::{self, TrialRunner};

pub type Trials<'a> = trials::Trials<Rerun<'a>>;

pub struct Rerun<'a> {
    pub failure: &'a Failure,
    pub executor: Executor<'a>,
    /// That of the last experiment.
    purpose: Purpose,
    repeats: u32,
}

impl<'a> Rerun<'a> {
    pub fn new(executor: Executor<'a>, failure: &'a Failure) -> Self {
        Self {
            failure,
            executor,
            purpose: Purpose::default(),
            repeats: 0,
        }
    }

    fn announce(&mut self, purpose: &Purpose) {
        let time = duration(self.executor.elapsed().as_secs_f64());
        if let (Purpose::Step(step), true) = (purpose, *purpose != self.purpose) {
            self.executor.say(&format!("[{time:>7}] {step}"));
            (self.purpose, self.repeats) = (purpose.clone(), 0);
        }
        self.repeats += 1;
        self.executor
            .show(&format!("[{time:>7}] repeat {}", self.repeats));
    }
}

impl TrialRunner for Rerun<'_> {
    fn run(&mut self, experiment: &Experiment) -> Result<Outcome> {
        let mut outcome = match self.executor.recall(experiment) {
            Some(earlier) => earlier,
            None => {
                self.announce(&experiment.purpose);
                self.executor.run(experiment)?
            }
        };
        self.failure.compare(experiment, &mut outcome);
        Ok(outcome)
    }

    fn is_same_failure(&self, outcome: &Outcome) -> bool {
        outcome.refused.is_none() && outcome.signature() == self.failure.outcome.signature()
    }
}
