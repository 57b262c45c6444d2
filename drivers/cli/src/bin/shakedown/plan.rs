//! From the flags of `sweep` to its plan.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use flags::case::CaseArgs;
use flags::comm::TrafficArgs;
use protocol::case::Case;
use protocol::experiment::{Experiment, MOST_RANKS, Placement, Workload};
use protocol::journal::{Site, SweepPlan};
use protocol::lists::{Counts, awkward};
use protocol::traffic::Traffic;

use crate::launch_args::{LaunchArgs, MOST_PER_HOST};
use crate::program_args::{ProgramArgs, Where};
use crate::vary::VaryArgs;

/// A report takes about 4 kB a run, so that of the largest sweep fits in 2 GB.
const MOST_RUNS: usize = 250_000;
/// Without a list, every count is tried up to here, and beyond it only the awkward ones.
const EVERY_COUNT_UP_TO: u32 = 32;

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct PlanArgs {
    /// Rank counts: 1..16, 16..1, 1,2,10..12, or awkward:4096 for primes and powers of two with their
    /// neighbours [default: up to the cores, or every node count]
    #[arg(long, value_name = "LIST", conflicts_with = "nodes")]
    pub ranks: Option<Counts>,
    /// Node counts, each with --ppn ranks a node
    #[arg(long, value_name = "LIST")]
    pub nodes: Option<Counts>,
    /// Runs for each count [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub repeat: Option<u32>,
    /// solve, or traffic such as comm:gather or comm:all, or replay:TRACE. Flags of `comm` may follow within the quotes
    #[arg(long, value_name = "NAME", conflicts_with = "program")]
    pub workload: Option<String>,
    /// Message sizes for a comm workload
    #[arg(long, value_name = "MIN..MAX", requires = "workload")]
    pub bytes: Option<protocol::traffic::Sizes>,
    /// Solve every count inside one job; after a failure, launch the rest separately
    #[arg(long)]
    pub one_launch: bool,
    #[command(flatten)]
    pub vary: VaryArgs,
    #[command(flatten)]
    pub own: ProgramArgs,
    #[command(flatten)]
    pub launch: LaunchArgs,
    #[command(flatten)]
    pub case: CaseArgs,
}

impl PlanArgs {
    /// The plan for a site with this many named hosts.
    pub fn plan(&self, hosts: usize) -> Result<SweepPlan> {
        let shared = self.launch.experiment()?;
        let placements = self.counts(hosts)?.into_iter().map(|ranks| Placement {
            ranks,
            per_host: shared
                .placement
                .per_host
                .or(self.nodes.is_some().then_some(1)),
            ..shared.placement.clone()
        });
        let placements = placements.collect();
        let base = Experiment {
            workload: self.workload(if hosts > 0 {
                Where::OnHosts
            } else {
                Where::Here
            })?,
            ..shared
        };
        ensure!(
            !self.one_launch || matches!(base.workload, Workload::Solve(_)),
            "--one-launch goes only with the built-in solve"
        );
        let plan = SweepPlan {
            variants: self.vary.variants(&base)?,
            placements,
            repeat: self.repeat.unwrap_or(1),
            one_launch: self.one_launch,
        };
        let runs = plan.runs();
        ensure!(
            runs <= MOST_RUNS,
            "that makes {runs} runs, and a sweep holds at most {MOST_RUNS}"
        );
        Ok(plan)
    }

    /// Whether the flags say anything of what to run, beyond where and within what limits.
    pub fn describes_runs(&self) -> bool {
        let launch = &self.launch;
        let lists = [&self.own.program, &self.vary.vary, &launch.launcher_args];
        self.ranks.is_some()
            || self.nodes.is_some()
            || self.repeat.or(launch.ppn).is_some()
            || self.workload.is_some()
            || self.one_launch
            || self.case.file.is_some()
            || self.case.flags.0 != Case::default()
            || lists.iter().any(|list| !list.is_empty())
            || !launch.env.is_empty()
            || launch.placement.is_some()
            || launch.bind.is_some()
    }

    /// The file of `--workload replay:TRACE`.
    fn trace(&self) -> Option<PathBuf> {
        let path = self.workload.as_deref()?.trim().strip_prefix("replay:")?;
        Some(flags::replay::trace_file(path.trim().as_ref()))
    }

    fn counts(&self, hosts: usize) -> Result<Vec<u32>> {
        let Some(path) = self.trace() else {
            return self.listed_counts(hosts);
        };
        let ranks = flags::replay::read_trace(&path)?.ranks();
        let is_listed = self.ranks.is_some() || self.nodes.is_some();
        ensure!(
            !is_listed || self.listed_counts(hosts)? == [ranks],
            "{} is a trace of {ranks} ranks, and replays only at that count",
            path.display()
        );
        Ok(vec![ranks])
    }

    fn listed_counts(&self, hosts: usize) -> Result<Vec<u32>> {
        let up_to = |most: u32| {
            let mut counts: Vec<_> = (1..=most.min(EVERY_COUNT_UP_TO)).collect();
            counts.extend(
                awkward(most)
                    .into_iter()
                    .filter(|&count| count > EVERY_COUNT_UP_TO),
            );
            counts
        };
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let nodes = match (&self.ranks, &self.nodes) {
            (Some(ranks), _) => return Ok(ranks.0.clone()),
            (None, Some(nodes)) => nodes.0.clone(),
            (None, None) if hosts > 1 => up_to(hosts as u32),
            (None, None) => return Ok(up_to(self.launch.ppn.unwrap_or(cores.max(4)))),
        };
        let ranks = |nodes: u32| {
            nodes
                .checked_mul(self.launch.ppn.unwrap_or(1))
                .filter(|&ranks| ranks <= MOST_RANKS)
        };
        let counts: Option<_> = nodes.into_iter().map(ranks).collect();
        counts.with_context(|| format!("--nodes times --ppn is more than {MOST_RANKS} ranks"))
    }

    fn workload(&self, ranks_run: Where) -> Result<Workload> {
        let case = self.case.resolve_in_sweep()?;
        if let Some(program) = self.own.program(ranks_run)? {
            ensure!(
                case == Case::default(),
                "a case describes the built-in solve, so it does not go with a program after --"
            );
            return Ok(Workload::Program(program.into()));
        }
        if let Some(path) = self.trace() {
            ensure!(
                case == Case::default() && self.bytes.is_none(),
                "a replay takes no case and no --bytes"
            );
            return Ok(Workload::Replay(std::path::absolute(path)?));
        }
        let name = self.workload.as_deref().unwrap_or("solve").trim();
        if name == "solve" {
            ensure!(
                self.bytes.is_none(),
                "--bytes goes only with --workload comm:PATTERN"
            );
            return Ok(Workload::Solve(Box::new(case)));
        }
        let line = name
            .strip_prefix("comm:")
            .or((name == "comm").then_some("all"));
        let words = line
            .and_then(shlex::split)
            .filter(|words| !words.is_empty());
        let words = words.with_context(|| {
            format!("--workload {name}: give solve, comm:PATTERN, comm:all or replay:TRACE")
        })?;
        let flags = flags::nested::parse::<TrafficArgs>(words);
        let traffic = Traffic::from(flags.with_context(|| format!("--workload {name}"))?);
        let traffic = Traffic {
            bytes: self.bytes.or(traffic.bytes),
            stall_after: traffic.stall_after.or(self.launch.stall_after),
            case: flags::case::resolve(traffic.case.clone().over(case))?,
            ..traffic
        };
        Ok(Workload::Comm(Box::new(traffic)))
    }
}

/// Refuses a plan that needs more hosts than there are.
pub fn check_room(plan: &SweepPlan, site: &Site) -> Result<()> {
    let hosts = site.hosts.len();
    let crowd = |placement: &Placement| {
        placement
            .per_host
            .unwrap_or(placement.ranks.div_ceil(hosts.max(1) as u32))
    };
    // A template may find hosts of its own.
    ensure!(
        site.launcher.contains('{')
            || plan
                .placements
                .iter()
                .all(|placement| crowd(placement) <= MOST_PER_HOST),
        "that puts more than {MOST_PER_HOST} ranks on a host; give more --hosts"
    );
    let needed = plan
        .placements
        .iter()
        .map(Placement::hosts_needed)
        .max()
        .unwrap_or(1);
    match hosts {
        0 if needed > 1 => bail!(
            "the largest count needs {needed} hosts; give --hosts, or run inside an allocation"
        ),
        1.. if needed > hosts => {
            bail!("the largest count needs {needed} hosts, and there are {hosts}")
        }
        _ => Ok(()),
    }
}
