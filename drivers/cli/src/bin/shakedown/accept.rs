//! `shakedown accept`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use launch::cluster::Cluster;
use launch::console;
use launch::folder::RunFolder;
use launch::launcher::ignores_hosts;
use planners::accept::{self, Contract, Plan};
use protocol::acceptance::{Acceptance, ClusterVerdict};
use protocol::experiment::{MOST_RANKS, Mapping};
use protocol::journal::{Campaign, FILE_NAME, Header, Site};
use protocol::parse::{duration, share};
use protocol::runner::Interrupted;

use crate::launch_args::{LaunchArgs, MOST_PER_HOST};
use crate::output::print;

/// Without `--budget` the other stages have this long, and the soak is only a taste.
const BUDGET: Duration = Duration::from_secs(3600);
const SOAK: Duration = Duration::from_secs(10);

#[derive(Args)]
#[command(after_help = "Examples:
  salloc -N 500 --exclusive --no-kill shakedown accept --budget 1h
  shakedown accept --hosts 'n[1-8]' --contract contract.toml --baseline last-year")]
pub struct AcceptArgs {
    /// The time for everything; what the tests leave goes to the soak [default: 1h, with a 10s soak]
    #[arg(long, value_name = "T", value_parser = duration)]
    budget: Option<Duration>,
    /// The longest soak [default: the rest of --budget]
    #[arg(long, value_name = "T", value_parser = duration)]
    soak: Option<Duration>,
    /// The share of each host's free memory to fill
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = "70%")]
    memory: f64,
    /// Floors and ceilings that every host must meet
    #[arg(long, value_name = "FILE.toml")]
    contract: Option<PathBuf>,
    /// The run folder of an earlier accept, which no host may fall behind
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    launch: LaunchArgs,
}

pub fn run(args: &AcceptArgs) -> Result<ExitCode> {
    let site = args.launch.survey()?;
    let mut plan = args.plan(&site)?;
    launch::programs::solver()?;
    let out = args.launch.out.as_deref();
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

fn read_contract(path: &Path) -> Result<Contract> {
    const LARGEST: u64 = 1 << 20;
    let read = || {
        let text = std::io::read_to_string(File::open(path)?.take(LARGEST + 1))?;
        ensure!(text.len() as u64 <= LARGEST, "a contract is at most 1 MiB");
        Contract::parse(&text)
    };
    read().with_context(|| format!("--contract {}", path.display()))
}

impl AcceptArgs {
    fn plan(&self, site: &Site) -> Result<Plan> {
        ensure!(
            self.launch.placement != Some(Mapping::Cyclic),
            "accept places ranks in blocks; sweep takes --placement cyclic"
        );
        ensure!(
            site.hosts.len() < 2 || !ignores_hosts(&site.launcher),
            "accept tests hosts by name, so --launcher needs {{hosts}}, {{slots}} or {{hostfile}}"
        );
        let per_host = self.launch.ppn.unwrap_or(1);
        ensure!(
            per_host <= MOST_PER_HOST
                && per_host as usize * site.hosts.len() <= MOST_RANKS as usize,
            "--ppn: accept takes at most {MOST_PER_HOST} ranks on a host, and {MOST_RANKS} in all"
        );
        Ok(Plan {
            hosts: site.hosts.clone(),
            this_host: site.driver_host.clone(),
            per_host: self.launch.ppn,
            budget: self
                .budget
                .unwrap_or(BUDGET + self.soak.unwrap_or_default()),
            soak: self.soak.or(self.budget).unwrap_or(SOAK),
            memory: self.memory,
            contract: self
                .contract
                .as_deref()
                .map(read_contract)
                .transpose()?
                .unwrap_or_default(),
            baseline: self.baseline()?,
            template: self.launch.experiment()?,
        })
    }

    fn baseline(&self) -> Result<Option<Acceptance>> {
        let read = |path: &PathBuf| {
            let found = report::Folder::read(path).context("--baseline")?.acceptance;
            found
                .filter(|found| !found.typical.is_empty())
                .with_context(|| {
                    format!(
                        "--baseline {} holds no figures of an acceptance run",
                        path.display()
                    )
                })
        };
        self.baseline.as_ref().map(read).transpose()
    }
}
