//! `shakedown doctor`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use launch::cluster::Cluster;
use launch::folder::RunFolder;
use planners::doctor::{self, Check, Health};
use protocol::journal::{Campaign, Header};
use protocol::runner::CannotLaunch;
use protocol::text::one_line;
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
    let here = match doctor::examine_solver(&launch::programs::solver()?, &template) {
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
    checks.extend(doctor::examine_launches(
        &mut Cluster::new(folder)?,
        &site,
        &template,
        &here,
    )?);
    Ok(checks.iter().all(|check| check.subject != "launch"))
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
