//! The flags of `shakedown comm`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use protocol::parse::{duration, share};
use protocol::traffic::{Form, Pattern, Sizes, Traffic};

use crate::case::CaseFlags;
use crate::choice::choice;

#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct TrafficArgs {
    /// The patterns to run; IMB's benchmark names work too [default: all]
    #[arg(value_name = "PATTERN", value_delimiter = ',', value_parser = choice::<Pattern>())]
    patterns: Vec<Pattern>,
    /// Message sizes, doubling from MIN to MAX, such as 8..64k; or one size [default: 0..4M]
    #[arg(long, value_name = "MIN..MAX")]
    bytes: Option<Sizes>,
    /// The ways to make each call [default: all; huge only when --bytes is not given]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = choice::<Form>())]
    forms: Vec<Form>,
    /// Checked rounds at each size [default: 3 to 15, as time allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    rounds: Option<u32>,
    /// Go through the patterns again and again for this long: a soak
    #[arg(long, value_name = "T", value_parser = duration)]
    duration: Option<Duration>,
    /// Time without progress that counts as a stall; large messages get longer [default: 2s]
    #[arg(long, value_name = "T", value_parser = duration)]
    stall_after: Option<Duration>,
    /// Time without progress that ends the run as a hang [default: 10m]
    #[arg(long, value_name = "T", value_parser = duration)]
    hang_after: Option<Duration>,
    /// The share of each host's free memory that buffers may take [default: 0.25]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    memory: Option<f64>,
    /// Where the file pattern writes; every rank must see it [default: the working folder]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Also make the few legal calls that Open MPI 4.1 fails on healthy machines
    #[arg(long)]
    strict: bool,
    /// Do not look for latency cliffs
    #[arg(long)]
    no_cliffs: bool,
    #[command(flatten)]
    case: CaseFlags,
}

impl From<TrafficArgs> for Traffic {
    fn from(args: TrafficArgs) -> Self {
        Self {
            patterns: args.patterns,
            bytes: args.bytes,
            forms: args.forms,
            rounds: args.rounds,
            duration: args.duration,
            stall_after: args.stall_after,
            hang_after: args.hang_after,
            memory: args.memory,
            scratch: args.scratch,
            strict: args.strict,
            no_cliffs: args.no_cliffs,
            case: args.case.0,
        }
    }
}

#[derive(Args, Clone, Debug)]
#[command(
    about = None,
    long_about = None,
    after_help = "The flags of `solve` that shape its mesh and partition also shape the halo pattern, and
--halo chooses its MPI calls. --threads sets the busy threads of the threads pattern.

Examples:
  mpirun -n 8 shakedown comm
  mpirun -n 64 shakedown comm gather bcast --bytes 1k..64k --json result.json"
)]
pub struct CommArgs {
    /// Write the verdict, the findings and every measurement
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Print tables as the Intel MPI Benchmarks do
    #[arg(long)]
    pub imb: bool,
    #[command(flatten)]
    traffic: TrafficArgs,
}

impl CommArgs {
    pub fn traffic(&self) -> Traffic {
        self.traffic.clone().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse<'a>(words: impl IntoIterator<Item = &'a str>) -> Traffic {
        crate::nested::parse::<TrafficArgs>(words).unwrap().into()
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
    fn times_read_as_in_every_other_command() {
        let traffic = parse(["--duration", "10M", "--stall-after", "5"]);
        assert_eq!(traffic.duration, Some(Duration::from_secs(600)));
        assert_eq!(traffic.stall_after(), Duration::from_secs(5));
    }
}
