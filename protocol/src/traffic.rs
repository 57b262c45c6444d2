//! `shakedown comm`: which traffic to send, and what came of it.

mod measured;
mod names;
mod sizes;

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::case::Case;
pub use measured::{Curve, Finding, FindingKind, Measured, Point, Skipped};
pub use names::{Form, Pattern};
pub use sizes::Sizes;

/// One struct serves as flags and in the journal. The methods give the defaults.
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[command(about = None, long_about = None)]
pub struct Traffic {
    /// The patterns to run; IMB's benchmark names work too [default: all]
    #[arg(value_name = "PATTERN", value_delimiter = ',', ignore_case = true)]
    pub patterns: Vec<Pattern>,
    /// Message sizes, doubling from MIN to MAX, such as 8..64k; or one size [default: 0..4M]
    #[arg(long, value_name = "MIN..MAX")]
    pub bytes: Option<Sizes>,
    /// The ways to make each call [default: all; huge only when --bytes is not given]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    pub forms: Vec<Form>,
    /// Checked rounds at each size [default: 3 to 15, as time allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub rounds: Option<u32>,
    /// Go through the patterns again and again for this long: a soak
    #[arg(long, value_name = "T", value_parser = positive_time)]
    pub duration: Option<Duration>,
    /// Time without progress that counts as a stall; large messages get longer [default: 2s]
    #[arg(long, value_name = "T", value_parser = positive_time)]
    pub stall_after: Option<Duration>,
    /// Time without progress that ends the run as a hang [default: 10m]
    #[arg(long, value_name = "T", value_parser = positive_time)]
    pub hang_after: Option<Duration>,
    /// The share of each host's free memory that buffers may take [default: 0.25]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub memory: Option<f64>,
    /// Where the file pattern writes; every rank must see it [default: the working folder]
    #[arg(long, value_name = "DIR")]
    pub scratch: Option<PathBuf>,
    /// Also make the few legal calls that Open MPI 4.1 fails on healthy machines
    #[arg(long)]
    pub strict: bool,
    /// Do not look for latency cliffs
    #[arg(long)]
    pub no_cliffs: bool,
    /// The solve whose neighbours the halo pattern takes.
    #[command(flatten)]
    pub case: Case,
}

/// The command line of `shakedown comm`.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct CommArgs {
    /// Write the verdict, the findings and every measurement
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Print tables as the Intel MPI Benchmarks do
    #[arg(long)]
    pub imb: bool,
    #[command(flatten)]
    pub traffic: Traffic,
}

impl Traffic {
    /// These patterns, with default settings.
    pub fn of(patterns: &[Pattern]) -> Self {
        Self {
            patterns: patterns.to_vec(),
            ..Self::default()
        }
    }

    /// The patterns to run, each once, with `all` spelt out.
    pub fn patterns(&self) -> Vec<Pattern> {
        let asked = match self.patterns.as_slice() {
            [] => &[Pattern::All],
            named => named,
        };
        let mut patterns = Vec::new();
        for pattern in asked.iter().flat_map(|pattern| pattern.members()) {
            if !patterns.contains(&pattern) {
                patterns.push(pattern);
            }
        }
        patterns
    }

    /// The forms to run. `huge` sets its own size, so `--bytes` leaves it out unless it is named.
    pub fn forms(&self) -> Vec<Form> {
        let wanted = |form: &Form| match self.forms.as_slice() {
            [] => *form != Form::Huge || self.bytes.is_none(),
            named => named.contains(form),
        };
        let all = Form::value_variants().iter().copied();
        all.filter(wanted).collect()
    }

    pub fn sizes(&self) -> Sizes {
        self.bytes.unwrap_or(Sizes {
            min: 0,
            max: 4 << 20,
        })
    }

    pub fn stall_after(&self) -> Duration {
        self.stall_after.unwrap_or(Duration::from_secs(2))
    }

    pub fn hang_after(&self) -> Duration {
        self.hang_after.unwrap_or(Duration::from_secs(600))
    }

    pub fn memory(&self) -> f64 {
        self.memory.unwrap_or(0.25)
    }

    /// The arguments that give this traffic to `shakedown comm`.
    pub fn to_args(&self) -> Vec<String> {
        fn flag(name: &str, value: Option<impl ToString>) -> Option<String> {
            value.map(|value| format!("--{name}={}", value.to_string().replace(' ', "")))
        }
        let time = |name, time: Option<Duration>| flag(name, time.map(humantime::format_duration));
        let flags = [
            flag("bytes", self.bytes),
            flag("rounds", self.rounds),
            time("duration", self.duration),
            time("stall-after", self.stall_after),
            time("hang-after", self.hang_after),
            flag("memory", self.memory),
            (self.scratch.as_ref()).map(|folder| format!("--scratch={}", folder.display())),
            self.strict.then(|| "--strict".into()),
            self.no_cliffs.then(|| "--no-cliffs".into()),
        ];
        (self.patterns.iter().map(Pattern::to_string))
            .chain(self.forms.iter().map(|form| format!("--forms={form}")))
            .chain(flags.into_iter().flatten())
            .chain(self.case.to_args())
            .collect()
    }
}

/// What follows `comm:` in a workload: `gather`, `gather,bcast` or `all`.
impl FromStr for Traffic {
    type Err = String;

    fn from_str(names: &str) -> Result<Self, String> {
        let patterns: Result<Vec<_>, _> = names.split(',').map(str::parse).collect();
        Ok(Self::of(&patterns?))
    }
}

fn positive_time(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Err("the time must be more than zero".into()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn share(text: &str) -> Result<f64, String> {
    let share = text.trim().parse().ok();
    share
        .filter(|&share| share > 0.0 && share <= 0.9)
        .ok_or_else(|| "a share is more than 0 and at most 0.9".into())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        comm: CommArgs,
    }

    fn parse<'a>(args: impl IntoIterator<Item = &'a str>) -> Traffic {
        let line = Line::try_parse_from(["comm"].into_iter().chain(args));
        line.unwrap().comm.traffic
    }

    #[test]
    fn arguments_and_json_round_trip() {
        let line = "PingPong,Reduce_scatter file --bytes 8..6k --forms burst,in-place --rounds 4 \
            --duration 90s --stall-after 1500ms --hang-after 2m --memory 0.5 --strict --no-cliffs --cells 5";
        let traffic = parse(line.split_whitespace().chain(["--scratch", "a b"]));
        assert_eq!(traffic.patterns[1], Pattern::ReduceScatter);
        assert_eq!(parse(traffic.to_args().iter().map(String::as_str)), traffic);
        let json = serde_json::to_string(&traffic).unwrap();
        assert_eq!(serde_json::from_str::<Traffic>(&json).unwrap(), traffic);
    }

    #[test]
    fn all_names_every_pattern_once() {
        let patterns = "gather, all".parse::<Traffic>().unwrap().patterns();
        assert_eq!(patterns[..2], [Pattern::Gather, Pattern::Pingpong]);
        assert_eq!(patterns.len(), Pattern::value_variants().len() - 1);
        assert!("gater".parse::<Traffic>().unwrap_err().contains("gatherv"));
    }
}
