//! The flags that every campaign shares.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use flags::choice::choice;
use launch::folder::RunFolder;
use protocol::experiment::{Binding, Experiment, Limits, Mapping, Placement};
use protocol::journal::{Campaign, FILE_NAME, Header, Site};
use protocol::lists::Hosts;
use protocol::parse::{duration, setting};
use protocol::secret::looks_secret;

/// The most ranks that a known launcher is asked to put on one host.
pub const MOST_PER_HOST: u32 = 4096;

#[derive(Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Launching", about = None, long_about = None)]
pub struct LaunchArgs {
    #[arg(
        long,
        value_name = "LIST",
        value_parser = hosts,
        help = "n1,n2 or n[1-8], or a hostfile [default: the scheduler's allocation, else this machine]"
    )]
    pub hosts: Option<Hosts>,
    /// Ranks on each host
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub ppn: Option<u32>,
    /// How ranks are dealt to hosts [default: block]
    #[arg(long, alias = "map", value_parser = choice::<Mapping>())]
    pub placement: Option<Mapping>,
    /// What each rank is bound to [default: the launcher's choice]
    #[arg(long, value_parser = choice::<Binding>())]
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
    pub fn survey(&self) -> Result<Site> {
        launch::cluster::survey(self.launcher.as_deref(), self.hosts.clone())
    }

    /// A new run folder, or the one to resume.
    pub fn folder(&self, campaign: Campaign, site: Site) -> Result<RunFolder> {
        let out = self.out.as_deref();
        let Some(path) = out.filter(|out| self.resume && out.join(FILE_NAME).exists()) else {
            return RunFolder::create(out, Header::new(campaign, site));
        };
        let folder = RunFolder::open(path)?;
        let found = folder.journal().header.campaign;
        ensure!(
            found == campaign,
            "{} was made by {found}, not by {campaign}",
            path.display()
        );
        Ok(folder)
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

/// Parses `--hosts`: a list, or the name of a hostfile.
pub fn hosts(text: &str) -> Result<Hosts, String> {
    let path = Path::new(text);
    let is_path = text.contains('/') && !text.contains(char::is_whitespace);
    let is_text_file = path
        .extension()
        .is_some_and(|end| end == "txt" || end == "csv");
    if !is_path && path.is_file() && text.ends_with(|c: char| c.is_ascii_digit()) {
        // A file named like n1 may well be that host's log.
        return Err(format!(
            "that is also a file here; write ./{text} for the file, or {text}, with the comma, for the host"
        ));
    }
    let list = match is_path || is_text_file || path.is_file() {
        true => hostfile(path).map_err(|error| format!("cannot read that hostfile: {error}"))?,
        // On one line, n1:4,n2:2 asks for a layout, which a sweep over counts cannot keep.
        false if text.contains(':') && !text.contains('\n') => return text.parse(),
        false => text.into(),
    };
    let hosts = Hosts::typed(&list)?;
    if Hosts::gives_slots(&list) {
        launch::console::say(
            "Note: only the names in --hosts are used; --ppn gives the ranks on each host",
        );
    }
    Ok(hosts)
}

fn hostfile(path: &Path) -> Result<String> {
    const MOST_BYTES: u64 = 64 << 20;
    let text = std::io::read_to_string(File::open(path)?.take(MOST_BYTES))?;
    ensure!(text.len() < MOST_BYTES as usize, "it is larger than 64 MiB");
    Ok(text)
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
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "n1 slots=2 # new\nn2 slots=2\n").unwrap();
        assert_eq!(hosts(file.path().to_str().unwrap()), hosts("n1,n2"));
        assert!(hosts("missing.txt").unwrap_err().contains("cannot read"));
        assert!(hosts("Cargo.toml").is_err());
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
