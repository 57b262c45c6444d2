//! `shakedown accept`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use flags::choice::choice;
use itertools::Itertools;
use launch::cluster::{Cluster, commands};
use launch::console;
use launch::folder::RunFolder;
use launch::launcher::{ignores_hosts, topology};
use planners::accept::{self, Plan};
use protocol::acceptance::{Acceptance, ClusterVerdict, Settings, StageName};
use protocol::choice::Choice;
use protocol::experiment::{Experiment, MOST_RANKS, Mapping, Placement, Workload};
use protocol::journal::{Campaign, FILE_NAME, Header, Site, SweepPlan};
use protocol::parse::{duration, share};
use protocol::probe::Probe;
use protocol::runner::Interrupted;
use protocol::secret::WITHHELD;

use crate::launch_args::{LaunchArgs, MOST_PER_HOST};
use crate::output::print;
use crate::{contract, sbatch};

/// Without `--budget` the other stages have this long, and the soak is only a taste.
const BUDGET: Duration = Duration::from_secs(3600);
const SOAK: Duration = Duration::from_secs(10);
pub const MEMORY: f64 = 0.7;

/// No host passes without these.
const ALWAYS: [StageName; 2] = [StageName::Inventory, StageName::Counters];

#[derive(Args)]
#[command(after_help = "Examples:
  salloc -N 500 --exclusive --no-kill shakedown accept --budget 1h
  shakedown accept --hosts 'n[1-8]' --contract contract.toml --baseline last-year
  shakedown accept --retest first-run --out second-run
  shakedown accept --stages nodes,checks --contract gpus.toml")]
pub struct AcceptArgs {
    /// The time for everything; what the tests leave goes to the soak [default: 1h, with a 10s soak]
    #[arg(long, value_name = "T", value_parser = duration)]
    budget: Option<Duration>,
    /// The longest soak; 0 leaves it out [default: the rest of --budget]
    #[arg(long, value_name = "T", value_parser = soak)]
    soak: Option<Duration>,
    /// The share of each host's free memory to fill [default: 70%]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    memory: Option<f64>,
    /// Floors, ceilings, groups of hosts and your own checks
    #[arg(long, value_name = "FILE.toml")]
    contract: Option<PathBuf>,
    /// The run folder of an earlier accept, which no host may fall behind
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// Write and read a file in this folder from every host
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Test again what failed in this run folder, with its settings, and merge the verdicts
    #[arg(long, value_name = "DIR")]
    retest: Option<PathBuf>,
    /// Run only these stages, beside inventory and counters
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = choice::<StageName>())]
    stages: Vec<StageName>,
    /// Leave these stages out
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = choice::<StageName>(), hide_possible_values = true)]
    skip: Vec<StageName>,
    /// Print the stages and the first launch command, and run nothing
    #[arg(long, conflicts_with = "resume")]
    dry_run: bool,
    /// Write a Slurm batch script for this acceptance and run nothing
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    sbatch: Option<PathBuf>,
    #[command(flatten)]
    launch: LaunchArgs,
}

fn soak(text: &str) -> Result<Duration, String> {
    match text.trim().trim_end_matches(['s', 'm', 'h']).parse() {
        Ok(0.0) => Ok(Duration::ZERO),
        _ => duration(text),
    }
}

pub fn run(args: &AcceptArgs) -> Result<ExitCode> {
    if let Some(file) = &args.sbatch {
        return write_script(args, file);
    }
    let mut site = args.launch.survey()?;
    let mut plan = args.plan(&site)?;
    site.hosts = plan.hosts.clone();
    (plan.topology, plan.features) = (topology::switches(), topology::features());
    launch::programs::solver()?;
    let out = args.launch.out.as_deref();
    if args.dry_run {
        return print_plan(&plan, &site, out);
    }
    let folder = match out.filter(|out| args.launch.resume && out.join(FILE_NAME).exists()) {
        Some(out) => RunFolder::open(out)?,
        None => RunFolder::create(out, Header::new(Campaign::Accept, site))?,
    };
    let (path, header) = (folder.path().to_path_buf(), folder.journal().header.clone());
    ensure!(
        header.campaign == Campaign::Accept,
        "{} holds no acceptance run",
        path.display()
    );
    if plan.hosts.is_empty() {
        plan.hosts = header.site.hosts;
    }
    console::say(&format!("Run folder: {}", path.display()));

    let mut cluster = Cluster::new(folder)?;
    let found = accept::run(&mut cluster, &plan, &mut |stage| {
        // The run goes on, and the verdict meets the same error.
        let _ = print(report::acceptance::stage(stage));
    })?;
    report::finish(&path)?;
    let (verdict, page) = (
        report::acceptance::verdict(&found, &path),
        path.join(report::PAGE),
    );
    print(format!("\n{verdict}Report: {}\n", page.display()))?;
    ensure!(!found.interrupted, Interrupted);
    Ok(ExitCode::from(match found.verdict {
        ClusterVerdict::Pass => 0,
        ClusterVerdict::Fail | ClusterVerdict::Incomplete => 1,
        ClusterVerdict::LaunchFailed => 3,
    }))
}

/// Later launches depend on what the first ones find.
fn print_plan(plan: &Plan, site: &Site, out: Option<&Path>) -> Result<ExitCode> {
    for (stage, what) in accept::outline(plan) {
        print(format!("{:9} {what}\n", stage.to_string()))?;
    }
    let first = Experiment {
        workload: Workload::Probe(Probe::Inventory),
        placement: Placement::on(plan.hosts.clone(), 1),
        ..plan.template.clone()
    };
    for words in commands(&[first], site, out.unwrap_or("DIR".as_ref()))? {
        print(format!(
            "\nThe first launch:\n{}\n",
            report::shell::join(&words)
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn write_script(args: &AcceptArgs, file: &Path) -> Result<ExitCode> {
    let hosts = args
        .launch
        .hosts
        .clone()
        .map(|hosts| hosts.0)
        .unwrap_or_default();
    let plan = args.plan(&Site {
        hosts,
        ..Site::default()
    })?;
    let nodes = if plan.hosts.is_empty() {
        " --nodes=N"
    } else {
        ""
    };
    let launch = LaunchArgs {
        hosts: (!plan.hosts.is_empty()).then_some(protocol::lists::Hosts(plan.hosts)),
        ..args.launch.clone()
    };
    let runs = SweepPlan {
        variants: vec![plan.template],
        ..SweepPlan::default()
    };
    sbatch::write(file, &runs, &launch).with_context(|| format!("--sbatch {}", file.display()))?;
    // Retests may overrun the budget by a few minutes.
    let minutes = plan.budget.as_secs().div_ceil(60) + 10;
    console::say(&format!(
        "Submit it with: sbatch{nodes} --time={minutes} {}",
        file.display()
    ));
    Ok(ExitCode::SUCCESS)
}

fn read_acceptance(flag: &str, path: &Path) -> Result<Acceptance> {
    let found = report::Folder::read(path)
        .with_context(|| flag.to_owned())?
        .acceptance;
    found.with_context(|| format!("{flag} {} holds no acceptance run", path.display()))
}

/// This command line, without the values that may be private.
fn public_command() -> String {
    const PRIVATE: [&str; 3] = ["--env", "--launcher", "--launcher-args"];
    let words = std::env::args().collect_vec();
    let public = words
        .iter()
        .tuple_windows()
        .map(|(before, word)| match word.split_once('=') {
            Some((name, _)) if before == "--env" || PRIVATE.contains(&name) => {
                format!("{name}={WITHHELD}")
            }
            _ if before == "--launcher-args" || (before == "--launcher" && word.contains('{')) => {
                WITHHELD.into()
            }
            _ => report::shell::quote(word),
        });
    format!("shakedown {}", public.format(" "))
}

impl AcceptArgs {
    fn plan(&self, site: &Site) -> Result<Plan> {
        ensure!(
            self.launch.placement != Some(Mapping::Cyclic),
            "accept places ranks in blocks; sweep takes --placement cyclic"
        );
        let earlier = self
            .retest
            .as_deref()
            .map(|path| read_acceptance("--retest", path))
            .transpose()?;
        let hosts = match &earlier {
            Some(earlier) => self.hosts_to_retest(earlier, site).context("--retest")?,
            None => site.hosts.clone(),
        };
        ensure!(
            hosts.len() < 2 || !ignores_hosts(&site.launcher),
            "accept tests hosts by name, so --launcher needs {{hosts}}, {{slots}} or {{hostfile}}"
        );
        let mut settings = self.settings(
            earlier
                .as_ref()
                .and_then(|found| found.settings.clone())
                .unwrap_or_default(),
        )?;
        let per_host = settings.per_host.unwrap_or(1);
        ensure!(
            per_host <= MOST_PER_HOST && per_host as usize * hosts.len() <= MOST_RANKS as usize,
            "--ppn: accept takes at most {MOST_PER_HOST} ranks on a host, and {MOST_RANKS} in all"
        );
        let (contract, hash) = settings
            .contract
            .as_deref()
            .map(contract::read)
            .transpose()?
            .unzip();
        settings.contract_hash = hash;
        let baseline = settings
            .baseline
            .as_deref()
            .map(|path| read_acceptance("--baseline", path))
            .transpose()?;
        ensure!(
            baseline
                .as_ref()
                .is_none_or(|found| !found.typical.is_empty()),
            "--baseline holds no figures of an acceptance run"
        );
        let soak = settings.soak.or(settings.budget).unwrap_or(SOAK);
        Ok(Plan {
            hosts,
            this_host: site.driver_host.clone(),
            per_host: settings.per_host,
            budget: settings
                .budget
                .unwrap_or(BUDGET + settings.soak.unwrap_or_default()),
            soak,
            memory: settings.memory.unwrap_or(MEMORY),
            contract: contract.unwrap_or_default(),
            baseline,
            template: self.launch.experiment()?,
            left_out: self.left_out(soak)?,
            earlier,
            settings,
            ..Plan::default()
        })
    }

    /// The flags win over the `earlier` run's.
    fn settings(&self, earlier: Settings) -> Result<Settings> {
        let absolute = |path: &Option<PathBuf>| path.as_ref().map(std::path::absolute).transpose();
        Ok(Settings {
            command: public_command(),
            job: ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"]
                .iter()
                .find_map(|name| std::env::var(name).ok()),
            contract: absolute(&self.contract)?.or(earlier.contract),
            contract_hash: None,
            baseline: absolute(&self.baseline)?.or(earlier.baseline),
            scratch: absolute(&self.scratch)?.or(earlier.scratch),
            per_host: self.launch.ppn.or(earlier.per_host),
            budget: self.budget.or(earlier.budget),
            soak: self.soak.or(earlier.soak),
            memory: self.memory.or(earlier.memory),
            retest: absolute(&self.retest)?,
        })
    }

    fn left_out(&self, soak: Duration) -> Result<Vec<StageName>> {
        ensure!(
            !self.skip.iter().any(|stage| ALWAYS.contains(stage)),
            "--skip: inventory and counters always run"
        );
        let is_chosen = |stage: &StageName| {
            (self.stages.is_empty() || self.stages.contains(stage) || ALWAYS.contains(stage))
                && !self.skip.contains(stage)
                && !(*stage == StageName::Soak && soak.is_zero())
        };
        Ok(StageName::ALL
            .iter()
            .copied()
            .filter(|stage| !is_chosen(stage))
            .collect())
    }

    /// Outside an allocation and without `--hosts`, the earlier run's hosts are on offer.
    fn hosts_to_retest(&self, earlier: &Acceptance, site: &Site) -> Result<Vec<String>> {
        // Version 0.1 kept no settings, and only its sentences show what it was held to.
        for (flag, given) in [("contract", &self.contract), ("baseline", &self.baseline)] {
            let was_held_to = earlier
                .failures
                .iter()
                .any(|failure| failure.reason.contains(&format!("in the {flag}")));
            ensure!(
                earlier.settings.is_some() || !was_held_to || given.is_some(),
                "give the earlier run's --{flag} again"
            );
        }
        if !site.hosts.is_empty() {
            return accept::hosts_to_retest(earlier, &site.hosts);
        }
        let hosts = earlier
            .hosts
            .keys()
            .cloned()
            .sorted_by_key(String::len)
            .collect_vec();
        let chosen = accept::hosts_to_retest(earlier, &hosts)?;
        Ok(if hosts == [site.driver_host.clone()] {
            Vec::new()
        } else {
            chosen
        })
    }
}
