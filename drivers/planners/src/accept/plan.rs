//! What `accept` was asked to do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use protocol::acceptance::{Acceptance, Settings, StageName};
use protocol::experiment::Experiment;

use super::contract::Contract;

#[derive(Clone, Debug, Default)]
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
    /// The stages that the user did not choose.
    pub left_out: Vec<StageName>,
    /// The hosts of each leaf switch, and the features of each host, as the scheduler knows them.
    pub topology: BTreeMap<String, Vec<String>>,
    pub features: BTreeMap<String, BTreeSet<String>>,
    /// The run that this one retests.
    pub earlier: Option<Acceptance>,
    pub settings: Settings,
}

impl Plan {
    pub fn switches(&self) -> &BTreeMap<String, Vec<String>> {
        match self.contract.switches.is_empty() {
            true => &self.topology,
            false => &self.contract.switches,
        }
    }
}
