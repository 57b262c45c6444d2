//! `shakedown health`: the probes of `accept` on this host, with no launcher.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use itertools::Itertools;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use planners::accept::{self, Plan};
use protocol::acceptance::{Acceptance, ClusterVerdict};
use protocol::event::{RANK_VARIABLE, TOKEN_VARIABLE};
use protocol::experiment::{Experiment, Workload};
use protocol::journal::{Entry, Journal};
use protocol::outcome::{Outcome, Verdict};
use protocol::parse::duration;
use protocol::runner::Runner;
use protocol::wire::{NO_TOKEN, Receiver};

use crate::output::print;
use crate::{contract, solver};

/// With these, a lone rank would look for the job that `health` was called from.
const OF_A_JOB: [&str; 4] = ["SLURM_", "PMI", "OMPI_COMM_WORLD_", "OMPI_MCA_ess"];

#[derive(Args)]
#[command(after_help = "Examples:
  shakedown health --baseline /shared/accepted
  reason=$(shakedown health --baseline /shared/accepted) || scontrol update NodeName=$(hostname -s) State=DRAIN Reason=\"$reason\"")]
pub struct HealthArgs {
    /// The run folder of an accept that this host took part in, or its summary.json
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// Floors and ceilings; those that take a network or a check are left aside
    #[arg(long, value_name = "FILE.toml")]
    contract: Option<PathBuf>,
    /// Prometheus text instead of the line; or beside it, into FILE
    #[arg(long, value_name = "FILE")]
    prometheus: Option<Option<PathBuf>>,
    /// A host that takes longer is not healthy
    #[arg(long, value_name = "T", value_parser = duration, default_value = "9s")]
    timeout: Duration,
}

pub fn run(args: &HealthArgs) -> Result<ExitCode> {
    let began = Instant::now();
    let baseline = args.baseline.as_deref().map(read_summary).transpose()?;
    let this_host = guard::host_info().name;
    let groups = baseline.iter().flat_map(|found| &found.groups);
    let own = groups
        .clone()
        .find(|group| group.hosts.contains(&this_host));
    let settings = baseline.as_ref().and_then(|found| found.settings.as_ref());
    let plan = Plan {
        per_host: own
            .or(groups.exactly_one().ok())
            .map(|group| group.ranks_per_host),
        memory: settings
            .and_then(|settings| settings.memory)
            .unwrap_or(crate::accept::MEMORY),
        contract: args
            .contract
            .as_deref()
            .map(contract::read)
            .transpose()?
            .unwrap_or_default()
            .0,
        budget: args.timeout.saturating_sub(began.elapsed()),
        this_host,
        baseline,
        ..Plan::default()
    };
    let mut host = ThisHost {
        solver: launch::programs::solver()?,
        began: Instant::now(),
        time: plan.budget,
        journal: Journal::default(),
    };
    let found = accept::health(&mut host, &plan)?;
    let line = report::health::line(&found, plan.baseline.is_some());
    match &args.prometheus {
        None => print(line)?,
        Some(None) => print(report::health::prometheus(&found))?,
        Some(Some(file)) => {
            report::replace(file, report::health::prometheus(&found))?;
            print(line)?;
        }
    }
    Ok(ExitCode::from(u8::from(
        found.verdict != ClusterVerdict::Pass,
    )))
}

/// The journal of a large cluster would take too long to read.
fn read_summary(path: &Path) -> Result<Acceptance> {
    let file = if path.is_dir() {
        path.join(report::SUMMARY)
    } else {
        path.into()
    };
    let read = || {
        let found: Acceptance = serde_json::from_reader(BufReader::new(File::open(&file)?))
            .context("it is not that of an acceptance run")?;
        ensure!(!found.typical.is_empty(), "it holds no figures");
        Ok(found)
    };
    read().with_context(|| format!("--baseline {}", file.display()))
}

/// Runs each rank of a probe as a process of its own.
struct ThisHost {
    solver: PathBuf,
    began: Instant,
    time: Duration,
    journal: Journal,
}

impl ThisHost {
    fn start(&self, args: &[String], rank: u32) -> Result<(Child, File)> {
        let (mut command, output) = (Command::new(&self.solver), tempfile::tempfile()?);
        for (name, _) in std::env::vars_os() {
            if OF_A_JOB
                .iter()
                .any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
            {
                command.env_remove(name);
            }
        }
        command
            .envs(solver::QUIET.map(|name| (name, "1")))
            .env_remove(TOKEN_VARIABLE);
        command.args(args).env(RANK_VARIABLE, rank.to_string());
        let child = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(output.try_clone()?)
            .spawn()?;
        Ok((child, output))
    }

    fn run(&self, experiment: &Experiment) -> Result<Outcome> {
        let Workload::Probe(probe) = &experiment.workload else {
            bail!("health runs only probes");
        };
        let (start, allowed) = (Instant::now(), sched_getaffinity(Pid::from_raw(0))?);
        let mut ranks = Vec::new();
        for (rank, cpu) in
            (0..experiment.placement.ranks).zip(one_cpu_a_core(&allowed).into_iter().cycle())
        {
            let mut own = CpuSet::new();
            own.set(cpu)?;
            // The child inherits it.
            sched_setaffinity(Pid::from_raw(0), &own)?;
            ranks.push(self.start(&probe.args(), rank)?);
        }
        sched_setaffinity(Pid::from_raw(0), &allowed)?;
        let (mut outcome, mut receiver) =
            (Outcome::new(Verdict::Pass, ""), Receiver::new([NO_TOKEN]));
        for (rank, (mut child, mut output)) in ranks.into_iter().enumerate() {
            while child.try_wait()?.is_none() && self.elapsed() < self.time {
                std::thread::sleep(Duration::from_millis(10));
            }
            match child.try_wait()? {
                Some(status) if status.success() => {}
                Some(status) => {
                    (outcome.verdict, outcome.explanation) =
                        (Verdict::Crash, format!("Rank {rank} ended with {status}"))
                }
                None => child.kill()?,
            }
            output.rewind()?;
            for line in BufReader::new(output).split(b'\n') {
                outcome
                    .events
                    .extend(receiver.take(&[&line?[..], b"\n"].concat()).1);
            }
        }
        outcome.seconds = start.elapsed().as_secs_f64();
        Ok(outcome)
    }
}

fn one_cpu_a_core(allowed: &CpuSet) -> Vec<usize> {
    let core = |cpu: &usize| {
        let siblings = std::fs::read_to_string(format!(
            "/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
        ));
        siblings.unwrap_or(cpu.to_string())
    };
    (0..CpuSet::count())
        .filter(|&cpu| allowed.is_set(cpu) == Ok(true))
        .unique_by(core)
        .collect()
}

impl Runner for ThisHost {
    fn run_together(&mut self, experiments: &[Experiment]) -> Result<Vec<Outcome>> {
        experiments
            .iter()
            .map(|experiment| self.run(experiment))
            .collect()
    }

    fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    fn journal(&self) -> &Journal {
        &self.journal
    }

    fn record(&mut self, _: Entry) -> Result<()> {
        Ok(())
    }
}
