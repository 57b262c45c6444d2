//! One call of `shakedown isolate`: from its flags and a run folder to an isolation on real hosts.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use itertools::{Itertools, chain};
use launch::cluster::Cluster;
use launch::folder::RunFolder;
use launch::launcher::allocated_hosts;
use launch::{console, programs};
use planners::isolate::failure::{Failure, candidates};
use planners::isolate::switches::{self, Table};
use planners::isolate::{Answer, Inquiry};
use protocol::experiment::{Experiment, Purpose, RunId};
use protocol::isolation::{Isolated, Reproducer};
use protocol::journal::{Entry, Journal};
use protocol::lists::{Hosts, compress, ranges};
use protocol::outcome::{Outcome, Verdict};
use protocol::parse::duration;
use protocol::runner::Runner;
use report::repro;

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

pub struct Sitting {
    pub nothing_launched: bool,
}

impl IsolateArgs {
    pub fn conduct(&self) -> Result<Sitting> {
        let table = Table::load(&self.switches)?;
        let path = std::path::absolute(&self.folder)?;
        let mut folder = RunFolder::open(&path)?;
        let journal = folder.journal();
        crate::header::check_inputs(&journal.header)?;
        let latest = journal.isolations.last().filter(|_| self.resume);
        let begun = latest.map(|latest| (latest.of, latest.after));
        let (of, after) =
            begun.map_or_else(|| anyhow::Ok((self.choose(journal)?, journal.last_run)), Ok)?;
        let failure = self.adapt(Failure::of(journal, of)?)?;
        let earlier = journal
            .runs
            .iter()
            .filter(|run| run.id > after)
            .cloned()
            .collect();
        let site = journal.header.site.clone();
        if begun.is_none() {
            folder.record(Entry::Isolating { of, after })?;
        }
        // The program's arguments may name files by where the sweep began.
        let _ = std::env::set_current_dir(&site.directory);

        console::say(&format!("Examining {}", failure.title()));
        let switches =
            switches::discover(&table, &failure.experiment, failure.operation().as_deref());
        let output = |run: &str| {
            let read = |name| std::fs::read(path.join(run).join(name)).unwrap_or_default();
            String::from_utf8_lossy(&["stdout.txt", "stderr.txt"].map(read).concat()).into_owned()
        };
        let inquiry = Inquiry {
            failure: &failure,
            switches: &switches,
            budget: self.budget,
            earlier,
            output: &output,
        };
        let mut runner = Narrated {
            cluster: Cluster::new(folder)?,
            step: String::new(),
            verdicts: Vec::new(),
        };
        let Answer {
            mut isolation,
            smallest,
            nearest_passing,
        } = inquiry.run(&mut runner)?;

        let reference = failure.passing_counts.first().copied();
        isolation.versions = versions(&failure.experiment);
        runner.record(Entry::Isolated(Box::new(Isolated {
            isolation,
            smallest: smallest.map(|(experiment, repeats)| Reproducer {
                experiment: experiment.without_secrets(),
                repeats,
                reference_ranks: reference.filter(|_| failure.is_by_comparison()),
                signature: failure.outcome.signature(),
            }),
            nearest_passing: nearest_passing.map(|passing| passing.without_secrets()),
            driver: programs::driver()?.display().to_string(),
            shell: repro::library_settings(),
        })))?;
        Ok(Sitting {
            nothing_launched: runner.verdicts.iter().all_equal_value()
                == Ok(&Verdict::LaunchFailed),
        })
    }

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

    /// Fits the failing run to this sitting's limits and hosts, which may be those of another allocation.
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

/// The kernel, and the files behind the libraries that carry messages.
fn versions(experiment: &Experiment) -> Vec<String> {
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let linked = switches::linked(experiment);
    let carriers = [
        "mpi", "open-pal", "pmix", "libuc", "fabric", "verbs", "psm", "petsc",
    ];
    let files = linked
        .split_whitespace()
        .filter_map(|word| std::fs::canonicalize(word).ok());
    let files = files.map(|file| file.display().to_string());
    let files = files.filter(|file| {
        carriers.iter().any(|name| {
            file.rsplit('/')
                .next()
                .is_some_and(|file| file.contains(name))
        })
    });
    chain!(
        [format!("Linux {} on the driver's host", kernel.trim())],
        files
    )
    .collect()
}

/// Says which experiment is under way.
struct Narrated {
    cluster: Cluster,
    step: String,
    verdicts: Vec<Verdict>,
}

impl Runner for Narrated {
    fn run(&mut self, experiment: &Experiment) -> Result<Outcome> {
        if let Purpose::Step(step) = &experiment.purpose {
            let time = protocol::text::duration(self.elapsed().as_secs_f64());
            if self.step != *step {
                console::say(&format!("[{time:>7}] {step}"));
                self.step.clone_from(step);
            }
            console::show(&format!("[{time:>7}] launch {}", self.verdicts.len() + 1));
        }
        let outcome = self.cluster.run(experiment)?;
        self.verdicts.push(outcome.verdict);
        Ok(outcome)
    }

    fn elapsed(&self) -> Duration {
        self.cluster.elapsed()
    }

    fn record(&mut self, entry: Entry) -> Result<()> {
        self.cluster.record(entry)
    }
}
