//! The flags that every campaign shares.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use records::experiment::{Binding, Experiment, Limits, Mapping, Placement};
use records::secret::looks_secret;

use crate::lists::Hosts;

#[derive(Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Launching", about = None, long_about = None)]
pub struct LaunchArgs {
    #[arg(
        long,
        value_name = "LIST",
        help = "n1,n2 or n[1-8] [default: the scheduler's allocation, else this machine]"
    )]
    pub hosts: Option<Hosts>,
    /// Ranks on each host
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub ppn: Option<u32>,
    /// How ranks are dealt to hosts [default: block]
    #[arg(long, alias = "map")]
    pub placement: Option<Mapping>,
    /// What each rank is bound to [default: the launcher's choice]
    #[arg(long)]
    pub bind: Option<Binding>,
    /// auto, openmpi, hydra, slurm, the path of one, or a template such as "aprun -n {ranks}" [default: auto]
    #[arg(long, value_name = "NAME")]
    pub launcher: Option<String>,
    /// More arguments for the launcher
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    pub launcher_args: Vec<String>,
    /// Set on every rank; repeatable. Stored for replay, unless it looks secret
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub env: Vec<(String, String)>,
    /// Time without progress that is recorded as a stall [default: 30s; none for your own program]
    #[arg(long, value_name = "T", value_parser = duration)]
    pub stall_after: Option<Duration>,
    /// Time without progress that ends the run [default: 10m; for your own program, drawn from its passing runs]
    #[arg(long, value_name = "T", value_parser = duration)]
    pub hang_after: Option<Duration>,
    /// Limit for one run
    #[arg(long, value_name = "T", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// The run folder [default: a new one, named by the time]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Continue the run folder that --out names
    #[arg(long, requires = "out")]
    pub resume: bool,
}

impl LaunchArgs {
    /// What these flags say of every experiment. The workload, ranks and hosts are left to fill.
    pub fn experiment(&self) -> Result<Experiment> {
        let launcher_args = shlex::split(&self.launcher_args.join(" "))
            .context("--launcher-args has an unclosed quote")?;
        let mut settings = launcher_args
            .iter()
            .flat_map(|word| word.split(','))
            .flat_map(setting);
        if let Some((name, _)) = settings.find(|(name, value)| looks_secret(name, value)) {
            bail!("--launcher-args are stored, and {name} looks secret; give it with --env");
        }
        Ok(Experiment {
            placement: Placement {
                per_host: self.ppn,
                mapping: self.placement.unwrap_or_default(),
                binding: self.bind,
                ..Placement::default()
            },
            env: self.env.iter().cloned().collect(),
            launcher_args,
            limits: Limits {
                stall_after: self.stall_after,
                hang_after: self.hang_after,
                timeout: self.timeout,
                longest_pass: None,
            },
            ..Experiment::default()
        })
    }
}

/// Parses `2s`, `1.5m`, `1h 30m`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.filter(|time| (Duration::from_millis(1)..=YEAR).contains(time))
        .ok_or_else(|| "a time looks like 500ms, 2s, 10m or 1h, from 1ms to a year".into())
}

/// Parses `KEY=VALUE`.
pub fn setting(text: &str) -> Result<(String, String), String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match text.split_once('=') {
        Some((name, value)) if is_name(name) => Ok((name.into(), value.into())),
        _ => Err("a setting looks like KEY=VALUE".into()),
    }
}
