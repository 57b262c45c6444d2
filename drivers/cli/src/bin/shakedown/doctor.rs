//! `shakedown doctor`.

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Result, ensure};
use launch::cluster::Cluster;
use launch::folder::RunFolder;
use planners::doctor::{self, Check, Health};
use protocol::event::RANK_VARIABLE;
use protocol::experiment::Experiment;
use protocol::journal::{Campaign, Header};
use protocol::probe::{Inventory, Probe};
use protocol::runner::CannotLaunch;
use protocol::text::one_line;
use protocol::wire::Receiver;
use report::style::{BAD, DOUBTFUL, GOOD, paint};

use crate::launch_args::LaunchArgs;

pub fn run(args: &LaunchArgs) -> Result<ExitCode> {
    ensure!(!args.resume, "doctor has nothing to --resume");
    let mut checks = Vec::new();
    let launched = examine(args, &mut checks).or_else(|error| {
        let CannotLaunch { cause, fix } = error.downcast()?;
        checks.push(Check::problem("launch", cause, fix));
        anyhow::Ok(false)
    })?;
    crate::output::print(checks.iter().map(line).collect::<String>())?;
    let is_sick = checks.iter().any(|check| check.health == Health::Problem);
    Ok(ExitCode::from(if launched { u8::from(is_sick) } else { 3 }))
}

/// Adds checks for as long as each allows the next. Returns whether ranks were started.
fn examine(args: &LaunchArgs, checks: &mut Vec<Check>) -> Result<bool> {
    let template = args.experiment()?;
    let here = match examine_solver(&launch::programs::solver()?, &template) {
        Ok(here) => here,
        Err(problem) => {
            checks.push(problem);
            return Ok(false);
        }
    };
    checks.extend(doctor::libraries(&here));
    let site = args.survey()?;
    let scratch = tempfile::tempdir()?;
    let folder = RunFolder::create(
        args.out.as_deref().or(Some(scratch.path())),
        Header::new(Campaign::Doctor, site.clone()),
    )?;
    doctor::examine_launches(&mut Cluster::new(folder)?, &site, &template, &here, checks)
}

/// What the solver loads when it is started here with no launcher, or why it does not start.
fn examine_solver(solver: &Path, template: &Experiment) -> Result<Inventory, Check> {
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
    doctor::inventories(events).pop().ok_or_else(|| {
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

fn line(check: &Check) -> String {
    let health = match check.health {
        Health::Good => paint(GOOD, "ok     "),
        Health::Warning => paint(DOUBTFUL, "warning"),
        Health::Problem => paint(BAD, "problem"),
    };
    let fix = check
        .fix
        .as_ref()
        .map(|fix| format!("{:24}fix: {}\n", "", one_line(fix)));
    format!(
        "{health}  {:13}  {}\n{}",
        check.subject,
        one_line(&check.found),
        fix.unwrap_or_default()
    )
}
