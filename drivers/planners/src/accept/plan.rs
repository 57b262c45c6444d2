//! What `accept` was asked to do.

use std::time::Duration;

use protocol::acceptance::Acceptance;
use protocol::experiment::Experiment;

use super::contract::Contract;

#[derive(Clone, Debug)]
pub struct Plan {
    /// Empty means this machine, which is then called `this_host`.
    pub hosts: Vec<String>,
    pub this_host: String,
    /// Ranks on each host; `None` is one for each core.
    pub per_host: Option<u32>,
    pub budget: Duration,
    /// The longest soak. It also ends with the budget.
    pub soak: Duration,
    /// The share of free memory to fill.
    pub memory: f64,
    pub contract: Contract,
    pub baseline: Option<Acceptance>,
    /// What all launches have in common: environment, launcher arguments, binding and limits.
    pub template: Experiment,
}
