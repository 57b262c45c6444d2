//! `shakedown isolate`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use itertools::{Itertools, chain};
use launch::cluster::Cluster;
use launch::folder::RunFolder;
use launch::launcher::allocated_hosts;
use launch::{console, programs};
use planners::isolate::{self, Failure, Plan, candidates};
use protocol::experiment::{Experiment, RunId};
use protocol::journal::{Entry, Journal};
use protocol::lists::{Hosts, compress, ranges};
use protocol::outcome::Verdict;
use protocol::parse::duration;
use protocol::runner::Runner;
use report::repro;

use crate::files::FolderFiles;
use crate::output::print;
use crate::{header, libraries};

#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None, after_help = "Examples:
  shakedown isolate runs/big
  shakedown isolate runs/big --ranks 11 --budget 2h --hang-after 1m
  shakedown isolate runs/big --resume")]
pub struct IsolateArgs {
    /// The run folder of a sweep that failed
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// The failing count to examine [default: the smallest]
    #[arg(long, value_name = "N", conflicts_with = "resume")]
    ranks: Option<u32>,
    /// The variant to examine, of a sweep with --vary
    #[arg(long, value_name = "NAME", conflicts_with = "resume")]
    variant: Option<String>,
    /// Limit for the whole isolation
    #[arg(long, value_name = "T", value_parser = duration, default_value = "30m")]
    budget: Duration,
    /// Continue the folder's last isolation, with a new budget
    #[arg(long)]
    resume: bool,
    /// A site's own table of library switches; repeatable
    #[arg(long, value_name = "FILE.toml")]
    switches: Vec<PathBuf>,
    /// The hosts that may be used, spares included [default: the scheduler's allocation, else the sweep's]
    #[arg(long, value_name = "LIST", value_parser = crate::launch_args::hosts)]
    hosts: Option<Hosts>,
    /// Time without progress that ends a run [default: the sweep's]
    #[arg(long, value_name = "T", value_parser = duration)]
    hang_after: Option<Duration>,
    /// Limit for one run [default: the sweep's]
    #[arg(long, value_name = "T", value_parser = duration)]
    timeout: Option<Duration>,
}

pub fn run(args: &IsolateArgs) -> Result<ExitCode> {
    let table = libraries::switch_table(&args.switches)?;
    let path = std::path::absolute(&args.folder)?;
    let mut folder = RunFolder::open(&path)?;
    let mut journal = folder.journal().clone();
    header::check_inputs(&journal.header)?;
    planners::sweep::judge(&mut journal);
    let resumed = journal.isolations.last().filter(|_| args.resume);
    let of = resumed.map_or_else(|| args.choose(&journal), |latest| Ok(latest.of))?;
    let failure = args.adapt(Failure::of(&journal, of)?)?;
    if resumed.is_none() {
        let after = journal.last_run;
        folder.record(Entry::Isolating { of, after })?;
    }
    // The program's arguments may name files by where the sweep began.
    let site = &journal.header.site;
    let _ = std::env::set_current_dir(&site.directory);

    console::say(&format!("Examining {}", failure.title()));
    let experiment = &failure.experiment;
    let plan = Plan {
        failure: &failure,
        switches: &|calls| libraries::switches(&table, experiment, calls),
        budget: args.budget,
        files: &FolderFiles {
            folder: path.clone(),
            compiler: libraries::tool(&libraries::linked(experiment), "mpicc"),
        },
        shares_the_solvers_mpi: libraries::shares_the_solvers_mpi(experiment),
        valgrind: programs::find("valgrind").map(|path| path.display().to_string()),
    };
    let mut cluster = Cluster::new(folder)?;
    let mut found = isolate::run(&mut cluster, &plan)?;
    found.isolation.versions = libraries::versions(&failure.experiment);
    found.library_build = libraries::build_information(experiment);
    found.driver = programs::driver()?.display().to_string();
    found.shell = repro::library_settings();
    cluster.record(Entry::Isolated(Box::new(found)))?;

    let found = report::finish(&path)?
        .isolations
        .pop()
        .context("the journal holds no finding")?;
    let isolation = &found.isolation;
    let mut text = format!("\n{}\n", report::finding::render(isolation));
    for name in chain!(found.program(), found.script()) {
        text += &format!("Reproducer: {}\n", args.folder.join(name).display());
    }
    text += &format!("Report: {}\n", args.folder.join(report::PAGE).display());
    if isolation.unfinished.is_some() {
        text += &format!(
            "To go on: shakedown isolate {} --resume\n",
            args.folder.display()
        );
    }
    print(text)?;
    let new_runs = cluster
        .journal()
        .runs
        .iter()
        .filter(|run| run.id > journal.last_run);
    let mut verdicts = new_runs.filter_map(|run| Some(run.outcome.as_ref()?.verdict));
    Ok(ExitCode::from(match () {
        () if isolation.has_finding() => 0,
        () if verdicts.all_equal_value() == Ok(Verdict::LaunchFailed) => 3,
        () => 1,
    }))
}

impl IsolateArgs {
    fn choose(&self, journal: &Journal) -> Result<RunId> {
        let shown = self.folder.display();
        ensure!(
            journal.header.sweep.is_some(),
            "{shown} holds no sweep; sweep the hosts in question, and isolate that"
        );
        let failing = candidates(journal);
        ensure!(
            !failing.is_empty(),
            "no finished run failed in {shown}, so there is nothing to isolate"
        );
        let is_asked_for = |experiment: &Experiment| {
            self.ranks
                .is_none_or(|ranks| ranks == experiment.placement.ranks)
                && (self.variant.is_none() || self.variant == experiment.variant)
        };
        if let Some(run) = failing.iter().find(|run| is_asked_for(&run.experiment)) {
            return Ok(run.id);
        }
        let counts = ranges(failing.iter().map(|run| run.experiment.placement.ranks));
        let variants = failing
            .iter()
            .filter_map(|run| run.experiment.variant.as_ref())
            .unique()
            .join("; ");
        let variants = if variants.is_empty() {
            variants
        } else {
            format!(", in the variants {variants}")
        };
        bail!("no such run failed in {shown}; the failures are at {counts} ranks{variants}")
    }

    /// Fits the failing run to this call's limits and hosts, which may be those of another allocation.
    fn adapt(&self, mut failure: Failure) -> Result<Failure> {
        let Experiment {
            limits, placement, ..
        } = &mut failure.experiment;
        limits.hang_after = self.hang_after.or(limits.hang_after);
        limits.timeout = self.timeout.or(limits.timeout);
        let offered = match &self.hosts {
            Some(Hosts(hosts)) => hosts.clone(),
            None => allocated_hosts()?,
        };
        placement.hosts.truncate(placement.nodes() as usize);
        let has_them_all = failure.pool.iter().all(|host| offered.contains(host));
        // A sweep that was given some of an allocation's hosts is not given the rest here.
        if offered.is_empty() || (self.hosts.is_none() && has_them_all) {
            return Ok(failure);
        }
        let needed = placement.hosts.clone();
        let mut spares = offered.iter().filter(|host| !needed.contains(host));
        for host in placement
            .hosts
            .iter_mut()
            .filter(|host| !offered.contains(host))
        {
            let spare = spares.next().with_context(|| {
                let names = compress(needed.iter().map(String::as_str));
                format!("the failure was on {names}, and too few hosts are on offer to stand in for them")
            })?;
            console::say(&format!(
                "{host} is not on offer, so {spare} stands in for it"
            ));
            host.clone_from(spare);
        }
        failure.pool = if needed.is_empty() { needed } else { offered };
        Ok(failure)
    }
}
