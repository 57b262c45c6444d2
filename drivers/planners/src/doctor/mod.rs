//! `doctor`: is this set-up fit to launch on, and if not, what is the fix.

mod checks;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use protocol::event::{Event, RANK_VARIABLE};
use protocol::experiment::{Experiment, Limits, Placement, Purpose, Workload};
use protocol::journal::Site;
use protocol::probe::{Inventory, Probe, Reading};
use protocol::wire::Receiver;

use protocol::runner::Runner;

/// Two ranks start and solve in a second or two.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Good,
    /// Runs work, but their times or their evidence suffer.
    Warning,
    Problem,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub subject: &'static str,
    pub health: Health,
    pub found: String,
    /// Given whenever `health` is not good.
    pub fix: Option<String>,
}

impl Check {
    fn good(subject: &'static str, found: impl Into<String>) -> Self {
        Self {
            subject,
            health: Health::Good,
            found: found.into(),
            fix: None,
        }
    }

    fn warning(subject: &'static str, found: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            subject,
            health: Health::Warning,
            found: found.into(),
            fix: Some(fix.into()),
        }
    }

    pub fn problem(
        subject: &'static str,
        found: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            health: Health::Problem,
            ..Self::warning(subject, found, fix)
        }
    }
}

/// What the solver loads when it is started here with no launcher, or why it does not start.
pub fn examine_solver(solver: &Path, template: &Experiment) -> Result<Inventory, Check> {
    let mut command = Command::new(solver);
    command
        .args(Probe::Inventory.args())
        .envs(&template.env)
        .env(RANK_VARIABLE, "0");
    let output = command.stdin(Stdio::null()).output();
    let stderr = output.map_or_else(|error| error.to_string().into(), |output| output.stderr);
    let mut receiver = Receiver::new([protocol::wire::NO_TOKEN]);
    let events = stderr
        .split(|&byte| byte == b'\n')
        .filter_map(|line| receiver.take(line).1);
    inventories(events).pop().ok_or_else(|| {
        let found = format!(
            "{} does not start: {}",
            solver.display(),
            String::from_utf8_lossy(&stderr).trim()
        );
        Check::problem(
            "solver",
            found,
            "load the modules that it was built with, or build it again here",
        )
    })
}

pub use checks::libraries;

/// Launches two ranks, on two hosts if there are two: first to look around, then to solve.
pub fn examine_launches(
    runner: &mut dyn Runner,
    site: &Site,
    template: &Experiment,
    here: &Inventory,
) -> Result<Vec<Check>> {
    let hosts = site.hosts.iter().take(2).cloned().collect();
    let placement = Placement {
        ranks: 2,
        hosts,
        ..template.placement.clone()
    };
    let limits = Limits {
        hang_after: template.limits.hang_after.or(Some(PATIENCE)),
        ..template.limits
    };
    let mut launch = |name: &str, workload| {
        runner.run(&Experiment {
            purpose: Purpose::Step(name.into()),
            workload,
            placement: placement.clone(),
            limits,
            ..template.clone()
        })
    };
    let mut checks = vec![checks::launcher(site, here)];
    let looked = launch("inventory", Workload::Probe(Probe::Inventory))?;
    let ranks = inventories(looked.events.iter().cloned());
    if ranks.len() != 2 {
        checks.push(checks::failed("launch", &looked, "try the launcher by itself, as in `mpirun -n 2 hostname`; give what it needs with --launcher-args, or name another with --launcher"));
        return Ok(checks);
    }
    checks.extend([
        checks::same_libraries(here, &ranks),
        checks::binding(&ranks, placement.nodes() == 1),
    ]);
    checks.extend(checks::limits(&ranks));
    let solved = launch("solve", Workload::default())?;
    checks.extend([checks::tracing(&solved), checks::solve(&solved, &placement)]);
    Ok(checks)
}

fn inventories(events: impl Iterator<Item = (u32, Event)>) -> Vec<Inventory> {
    let inventory = |(_, event)| match event {
        Event::Probed(Reading::Inventory(inventory)) => Some(*inventory),
        _ => None,
    };
    events.filter_map(inventory).collect()
}
