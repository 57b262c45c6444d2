//! `shakedown audit`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use launch::cluster::Cluster;
use launch::console;
use planners::audit::{self, Plan};
use protocol::experiment::{Experiment, Placement};
use protocol::journal::{Campaign, Site, SweepPlan};
use protocol::lists::Counts;
use protocol::outcome::Verdict;
use protocol::parse::duration;
use protocol::runner::{Interrupted, Runner};

use crate::files::FolderFiles;
use crate::launch_args::LaunchArgs;
use crate::libraries;
use crate::output::print;
use crate::plan::check_room;

/// Every rank reads all ranks' calls, and some calls have an argument for each rank.
const MOST_RANKS: u32 = 256;

#[derive(Args)]
#[command(after_help = "Examples:
  shakedown audit --ranks 1-6 --budget 5m
  shakedown audit --hosts 'n[1-4]' --ranks 2-16 --budget 1h --seed 7")]
pub struct AuditArgs {
    /// Rank counts
    #[arg(long, value_name = "LIST", default_value = "1-4")]
    ranks: Counts,
    /// The time to spend
    #[arg(long, value_name = "T", value_parser = duration, default_value = "5m")]
    budget: Duration,
    /// Another seed gives other programs [default: 1, or that of the audit that is resumed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    launch: LaunchArgs,
}

pub fn run(args: &AuditArgs) -> Result<ExitCode> {
    let Counts(counts) = &args.ranks;
    ensure!(
        counts.iter().all(|&count| count <= MOST_RANKS),
        "--ranks: an audit takes at most {MOST_RANKS}"
    );
    let (site, template) = (args.launch.survey()?, args.launch.experiment()?);
    let placements = placements(counts, &template, &site)?;
    let table = libraries::switch_table(&[])?;
    launch::programs::solver()?;
    let folder = args.launch.folder(Campaign::Audit, site)?;
    let (path, earlier) = (folder.path().to_path_buf(), folder.journal().audit.as_ref());
    console::say(&format!("Run folder: {}", path.display()));

    let plan = Plan {
        placements,
        template: template.clone(),
        budget: args.budget,
        seed: args.seed.or(earlier.map(|audit| audit.seed)).unwrap_or(1),
        switches: &|calls| libraries::switches(&table, &template, calls),
        files: &FolderFiles {
            folder: std::path::absolute(&path)?,
            compiler: libraries::tool(&libraries::linked(&template), "mpicc"),
        },
    };
    let mut cluster = Cluster::new(folder)?;
    let finished = audit::run(&mut cluster, &plan)?.finished;
    let found = report::finish(&path)?.journal.audit.unwrap_or_default();
    let page = path.join(report::PAGE);
    print(format!(
        "\n{}Report: {}\n",
        report::audit::render(&found, &path),
        page.display()
    ))?;
    ensure!(finished, Interrupted);
    let mut outcomes = cluster.journal().runs.iter().flat_map(|run| &run.outcome);
    Ok(ExitCode::from(match () {
        () if found.passed() => 0,
        () if outcomes.all(|outcome| outcome.verdict == Verdict::LaunchFailed) => 3,
        () => 1,
    }))
}

/// Those that a sweep over the same counts would have.
fn placements(counts: &[u32], template: &Experiment, site: &Site) -> Result<Vec<Placement>> {
    let at = |&ranks| Placement {
        ranks,
        ..template.placement.clone()
    };
    let sweep = SweepPlan {
        variants: vec![template.clone()],
        placements: counts.iter().map(at).collect(),
        repeat: 1,
        one_launch: false,
    };
    check_room(&sweep, site)?;
    let launches = planners::sweep::launches(&sweep, site.hosts.clone());
    Ok(launches
        .into_iter()
        .map(|launch| launch.placement)
        .collect())
}
