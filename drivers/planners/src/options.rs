//! The flags that every campaign shares.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use protocol::experiment::{Binding, Experiment, Limits, Mapping, Placement};
use protocol::secret::looks_secret;

use protocol::lists::Hosts;
pub use protocol::parse::{duration, setting};

/// The most ranks that a known launcher is asked to put on one host.
pub const MOST_PER_HOST: u32 = 4096;

#[derive(Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Launching", about = None, long_about = None)]
pub struct LaunchArgs {
    #[arg(
        long,
        value_name = "LIST",
        value_parser = hosts,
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
    #[arg(long, value_name = "NAME", value_parser = launcher)]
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
    pub fn survey(&self) -> Result<protocol::journal::Site> {
        launch::cluster::survey(self.launcher.as_deref(), self.hosts.clone())
    }

    /// What these flags say of every experiment. The workload, ranks and hosts are left to fill.
    pub fn experiment(&self) -> Result<Experiment> {
        Ok(Experiment {
            placement: Placement {
                per_host: self.ppn,
                mapping: self.placement.unwrap_or_default(),
                binding: self.bind,
                ..Placement::default()
            },
            env: self.env.iter().cloned().collect(),
            launcher_args: launcher_words("--launcher-args", &self.launcher_args.join(" "))?,
            limits: Limits {
                stall_after: self.stall_after,
                hang_after: self.hang_after,
                timeout: self.timeout,
                ..Limits::default()
            },
            ..Experiment::default()
        })
    }
}

fn hosts(text: &str) -> Result<Hosts, String> {
    // A file named like n1 is more likely that host's log than a list.
    match Path::new(text).is_file() && !text.ends_with(|c: char| c.is_ascii_digit()) {
        true => Err(format!(
            "that is a file; give its names as --hosts \"$(cat {text})\", or a host of that name as --hosts {text},"
        )),
        false => text.parse(),
    }
}

/// Parses `--launcher`. A path may hold anything; only a template has words.
pub fn launcher(text: &str) -> Result<String> {
    if text.contains('{') {
        launcher_words("--launcher", text)?;
    }
    Ok(text.into())
}

/// Splits text for a launcher into words. They are stored, so they must set nothing secret.
pub fn launcher_words(flag: &str, text: &str) -> Result<Vec<String>> {
    let words = shlex::split(text).with_context(|| format!("{flag} has an unclosed quote"))?;
    let parts = words.iter().flat_map(|word| word.split([',', ' ']));
    let joined = parts.map(|part| match part.split_once('=') {
        Some((flag, value)) if flag.starts_with('-') => setting(value),
        _ => setting(part),
    });
    // Hydra takes a name and its value as two words.
    let apart = words
        .windows(3)
        .filter(|words| ["env", "genv"].contains(&words[0].trim_start_matches('-')))
        .map(|words| setting(&format!("{}={}", words[1], words[2])));
    let mut settings = joined.chain(apart).flatten();
    match settings.find(|(name, value)| !value.starts_with('$') && looks_secret(name, value)) {
        Some((name, _)) => bail!("{flag} is stored, and {name} looks secret; give it with --env"),
        None => Ok(words),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_hosts_is_not_taken_for_a_host() {
        assert!(hosts("Cargo.toml").unwrap_err().contains("$(cat "));
        assert_eq!(hosts("Cargo.toml,"), Ok(Hosts(vec!["Cargo.toml".into()])));
    }

    #[test]
    fn no_way_of_setting_a_secret_gets_into_a_launchers_words() {
        for text in [
            "-x A_TOKEN=x",
            "--export=A_TOKEN=x",
            "--export=ALL,A_TOKEN=x",
            "-genv A_TOKEN x",
            "-c 'A_TOKEN=x run'",
        ] {
            assert!(launcher_words("", text).is_err(), "{text}");
            assert!(
                launcher(&format!("run {{ranks}} {text}")).is_err(),
                "{text}"
            );
        }
        for text in [
            "-x A_TOKEN",
            "-genv UCX_TLS tcp --auth=munge",
            "A_TOKEN=$A_TOKEN",
        ] {
            assert!(launcher_words("", text).is_ok(), "{text}");
        }
    }
}
