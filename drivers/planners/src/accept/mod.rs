//! `accept`: pass or fail a cluster, host by host and link by link.
//!
//! Each stage is a file. All of them launch through the [`Session`], which keeps the clock and
//! the verdicts, so the whole planner runs unchanged against a simulated cluster.

mod blame;
mod ceilings;
mod contract;
mod cover;
mod inventory;
mod job;
mod launch;
mod nodes;
mod norm;
mod pair_table;
mod pairs;
mod replay;
mod scale;
mod session;
#[cfg(test)]
mod simulated;
mod summary;
mod suspects;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::Result;
use protocol::acceptance::{Acceptance, Stage};
use protocol::experiment::Experiment;

pub use self::contract::Contract;
pub use self::replay::Replay;
use self::session::{Session, Stopped};
use protocol::runner::{Interrupted, Runner};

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

/// Runs the stages, telling `finished` of each. When time runs out or the user interrupts, the
/// result holds what was found so far.
pub fn accept(
    runner: &mut dyn Runner,
    plan: &Plan,
    finished: &mut dyn FnMut(&Stage),
) -> Result<Acceptance> {
    let mut session = Session::new(runner, plan, finished);
    let mut required_done = false;
    let mut stages = || {
        session.stage("inventory", inventory::take)?;
        session.stage("nodes", nodes::test)?;
        session.stage("pairs", pairs::test)?;
        let mut scale = scale::Scale::new(&session);
        session.stage("whole", |session| scale.whole_machine(session))?;
        required_done = true;
        session.stage("counts", |session| scale.awkward_counts(session))?;
        session.stage("soak", |session| scale.soak(session))?;
        session.stage("counters", inventory::compare_counters)
    };
    let ended = stages();
    contract::note_unmeasured(&mut session);
    let interrupted = ended.as_ref().is_err_and(|error| error.is::<Interrupted>());
    match ended {
        Err(error) if !interrupted && !error.is::<Stopped>() => Err(error),
        _ => Ok(Acceptance {
            interrupted,
            ..summary::of(session, required_done && !interrupted)
        }),
    }
}
