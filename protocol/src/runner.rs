//! The one thing that planners need from a cluster, real or simulated.

use std::time::Duration;

use anyhow::Result;

use crate::experiment::Experiment;
use crate::journal::{Entry, Journal};
use crate::outcome::Outcome;

/// Turns experiments into outcomes, and keeps both in a journal. A failing workload is an outcome;
/// an error means that the campaign cannot go on, as after [`Interrupted`] or with a full disk.
pub trait Runner {
    /// Runs experiments on disjoint hosts side by side. Outcomes come in the same order.
    fn run_together(&mut self, experiments: &[Experiment]) -> Result<Vec<Outcome>>;

    /// The time since this runner was made.
    fn elapsed(&self) -> Duration;

    fn journal(&self) -> &Journal;

    /// Adds a planner's own entry to the journal.
    fn record(&mut self, entry: Entry) -> Result<()>;

    /// Gives the user a line that stays.
    fn say(&self, _line: &str) {}

    /// Shows the user what is going on, until the next line.
    fn show(&self, _line: &str) {}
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
