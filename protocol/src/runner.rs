//! The one thing that planners need from a cluster, real or simulated.

use std::time::Duration;

use crate::experiment::Experiment;
use crate::journal::Entry;
use crate::outcome::Outcome;
use anyhow::Result;

/// Turns experiments into outcomes. A failing workload is an outcome; an error means that the
/// campaign cannot go on, as after [`Interrupted`] or with a full disk.
pub trait Runner {
    fn run(&mut self, experiment: &Experiment) -> Result<Outcome>;

    /// Runs experiments on disjoint hosts side by side. Outcomes come in the same order.
    fn run_together(&mut self, experiments: &[Experiment]) -> Result<Vec<Outcome>> {
        experiments.iter().map(|each| self.run(each)).collect()
    }

    /// The time since this runner was made.
    fn elapsed(&self) -> Duration;

    /// Adds a planner's own entry to the journal, where there is one.
    fn record(&mut self, _entry: Entry) -> Result<()> {
        Ok(())
    }
}

/// The user or the scheduler asked the campaign to stop.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// Nothing can be launched here.
#[derive(Debug, thiserror::Error)]
#[error("{cause}; {fix}")]
pub struct CannotLaunch {
    pub cause: String,
    pub fix: String,
}

impl CannotLaunch {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        let (cause, fix) = (cause.into(), fix.into());
        Self { cause, fix }
    }
}
