//! `doctor`: is this set-up fit to launch on, and if not, what is the fix.

mod check;
mod checks;

use std::time::Duration;

use anyhow::Result;
use protocol::event::Event;
use protocol::experiment::{Experiment, Limits, Placement, Purpose, Workload};
use protocol::journal::Site;
use protocol::probe::{Inventory, Probe, Reading};
use protocol::runner::Runner;

use crate::engine::{Budget, Executor};
pub use check::{Check, Health};
pub use checks::libraries;

/// Two ranks start and solve in a second or two.
const HANG_AFTER: Duration = Duration::from_secs(30);

/// Launches two ranks, on two hosts if there are two: first to look around, then to solve.
/// Returns whether any started.
pub fn examine_launches(
    runner: &mut dyn Runner,
    site: &Site,
    template: &Experiment,
    here: &Inventory,
    checks: &mut Vec<Check>,
) -> Result<bool> {
    let hosts = site.hosts.iter().take(2).cloned().collect();
    let placement = Placement {
        ranks: 2,
        hosts,
        ..template.placement.clone()
    };
    let limits = Limits {
        hang_after: template.limits.hang_after.or(Some(HANG_AFTER)),
        ..template.limits
    };
    let mut executor = Executor::new(runner, Budget::Unlimited, |_| false);
    let mut launch = |name: &str, workload| {
        executor.run(&Experiment {
            purpose: Purpose::Step(name.into()),
            workload,
            placement: placement.clone(),
            limits,
            ..template.clone()
        })
    };
    checks.push(checks::launcher(site, here));
    let looked = launch("inventory", Workload::Probe(Probe::Inventory))?;
    let ranks = inventories(looked.events.iter().cloned());
    if ranks.len() != 2 {
        checks.push(checks::failed("launch", &looked, "try the launcher by itself, as in `mpirun -n 2 hostname`; give what it needs with --launcher-args, or name another with --launcher"));
        return Ok(false);
    }
    checks.extend([
        checks::same_libraries(here, &ranks),
        checks::binding(&ranks, placement.nodes() == 1),
    ]);
    checks.extend(checks::limits(&ranks));
    let solved = launch("solve", Workload::default())?;
    checks.extend([checks::tracing(&solved), checks::solve(&solved, &placement)]);
    Ok(true)
}

pub fn inventories(events: impl Iterator<Item = (u32, Event)>) -> Vec<Inventory> {
    let inventory = |(_, event)| match event {
        Event::Probed(Reading::Inventory(inventory)) => Some(*inventory),
        _ => None,
    };
    events.filter_map(inventory).collect()
}
