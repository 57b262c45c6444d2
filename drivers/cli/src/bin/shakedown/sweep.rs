//! `shakedown sweep`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use launch::cluster::{Cluster, commands};
use launch::console;
use launch::folder::RunFolder;
use launch::launcher::allocated_hosts;
use planners::sweep;
use protocol::experiment::{Experiment, Limits};
use protocol::journal::{FILE_NAME, SweepPlan};
use protocol::outcome::Verdict;
use protocol::runner::Interrupted;
use report::Folder;
use report::repro::Expected;
use report::status::Status;
use report::sweep::Count;

use crate::inspect::inspect;
use crate::output::print;
use crate::plan::{PlanArgs, check_room};
use crate::{header, sbatch};

#[derive(Args)]
#[command(after_help = "Examples:
  shakedown sweep --ranks 1..16 --cells 64 --order 2
  shakedown sweep --nodes 16..1 --ppn 32 --hang-after 2m
  shakedown sweep --ranks 1..64 --workload comm:all
  shakedown sweep --ranks 1..16 --check 'grep -q converged' -- ./simulator --parts {ranks}
  shakedown sweep --ranks 1..8 --value 'energy=Total energy: (\\S+)' --time 'Loop time of (\\S+)' -- ./md
  shakedown sweep study.toml
  shakedown sweep --resume --out DIR")]
pub struct SweepArgs {
    /// Print the launch commands and run nothing
    #[arg(long, conflicts_with = "resume")]
    dry_run: bool,
    /// Write a Slurm batch script for this sweep and run nothing
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    sbatch: Option<PathBuf>,
    /// Exit 1 only for this failure, and 4 for any other; repro.sh gives it
    #[arg(long, hide = true, value_parser = |text: &str| serde_json::from_str::<Expected>(text))]
    expect: Option<Expected>,
    #[command(flatten)]
    plan: PlanArgs,
}

pub fn run(args: &SweepArgs) -> Result<ExitCode> {
    let launch = &args.plan.launch;
    if let Some(file) = &args.sbatch {
        return write_script(&args.plan, file);
    }
    // A requeued job can say --resume from its first start on.
    let out = launch.out.as_deref();
    let is_new = |out: &Path| args.plan.describes_runs() && !out.join(FILE_NAME).exists();
    if let Some(out) = out.filter(|out| launch.resume && !is_new(out)) {
        return status(&resume(&args.plan, out)?, args.expect.as_ref());
    }
    let site = launch.survey()?;
    let plan = args.plan.plan(site.hosts.len())?;
    check_room(&plan, &site)?;
    inspect(&plan)?;
    if args.dry_run {
        let experiments = sweep::launches(&plan, site.hosts.clone());
        for words in commands(&experiments, &site, out.unwrap_or("DIR".as_ref()))? {
            print(report::shell::join(&words) + "\n")?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let hosts = site.hosts.clone();
    let folder = RunFolder::create(out, header::of_sweep(site, &plan))?;
    status(&conduct(folder, &plan, hosts)?, args.expect.as_ref())
}

fn status(folder: &Folder, expected: Option<&Expected>) -> Result<ExitCode> {
    let sweep = folder.sweep();
    let outcomes = || sweep.counts().flat_map(Count::outcomes);
    Ok(ExitCode::from(match (sweep.status(), expected) {
        (Status::PASS, _) => 0,
        (Status::REFUSED, _) => bail!("every count was refused, so nothing was tested"),
        (_, Some(expected)) if outcomes().any(|outcome| expected.is_met_by(outcome)) => {
            print("It fails again in the same way.\n")?;
            1
        }
        _ if outcomes().all(|outcome| outcome.verdict == Verdict::LaunchFailed) => 3,
        (_, Some(_)) => {
            print("This is another failure than the one that was isolated.\n")?;
            4
        }
        (_, None) => 1,
    }))
}

fn write_script(args: &PlanArgs, file: &Path) -> Result<ExitCode> {
    let plan = args.plan(args.launch.hosts.as_ref().map_or(0, |hosts| hosts.0.len()))?;
    inspect(&plan)?;
    sbatch::write(file, &plan, &args.launch)
        .with_context(|| format!("--sbatch {}", file.display()))?;
    console::say(&format!("Submit it with: sbatch {}", file.display()));
    Ok(ExitCode::SUCCESS)
}

/// The hosts and the limits may change when a sweep is resumed, and nothing else.
fn resume(args: &PlanArgs, out: &Path) -> Result<Folder> {
    let folder = RunFolder::open(&std::path::absolute(out)?)?;
    let header = folder.journal().header.clone();
    header::check_inputs(&header)?;
    let mut plan = header
        .sweep
        .with_context(|| format!("{} holds no sweep", out.display()))?;
    if args.describes_runs() {
        let asked = args.plan(header.site.hosts.len())?;
        ensure!(
            essence(&asked) == essence(&plan),
            "{} holds a different sweep; give the same flags again, or only --resume and --out",
            out.display()
        );
        plan = asked;
    }
    for limits in plan.variants.iter_mut().map(|variant| &mut variant.limits) {
        limits.stall_after = args.launch.stall_after.or(limits.stall_after);
        limits.hang_after = args.launch.hang_after.or(limits.hang_after);
        limits.timeout = args.launch.timeout.or(limits.timeout);
    }
    for variant in &mut plan.variants {
        variant.launcher = variant.launcher.take().or(args.launch.launcher.clone());
    }
    let hosts = args
        .launch
        .hosts
        .clone()
        .map_or_else(allocated_hosts, |hosts| Ok(hosts.0))?;
    let hosts = if hosts.is_empty() {
        header.site.hosts
    } else {
        hosts
    };
    // The program's arguments may name files by where the sweep began.
    let _ = std::env::set_current_dir(&header.site.directory);
    conduct(folder, &plan, hosts)
}

fn essence(plan: &SweepPlan) -> SweepPlan {
    let essence = |variant: &Experiment| Experiment {
        limits: Limits::default(),
        ..variant.without_secrets()
    };
    SweepPlan {
        variants: plan.variants.iter().map(essence).collect(),
        ..plan.clone()
    }
}

fn conduct(folder: RunFolder, plan: &SweepPlan, hosts: Vec<String>) -> Result<Folder> {
    let path = folder.path().to_path_buf();
    console::say(&format!("Run folder: {}", path.display()));
    let mut cluster = Cluster::new(folder)?;
    let ran = sweep::run(&mut cluster, plan, hosts);
    drop(cluster);
    let reported = report::finish(&path);
    if let Ok(folder) = &reported
        && ran
            .as_ref()
            .err()
            .is_none_or(|error| error.is::<Interrupted>())
    {
        let (table, page) = (report::terminal::sweep(folder), path.join(report::PAGE));
        print(format!("\n{table}Report: {}\n", page.display()))?;
    }
    ran.and(reported)
}
