//! What the driver tells a guard, as arguments that pass through any launcher.

use std::time::Duration;

use clap::Args;

use protocol::parse::{duration, setting};

#[derive(Args, Clone, Debug, Default, PartialEq)]
#[command(about = None, long_about = None)]
pub struct Orders {
    /// Report a rank that has not moved for this long
    #[arg(long, value_parser = duration)]
    pub quiet: Duration,
    /// Time between a host's heartbeats
    #[arg(long, value_parser = duration)]
    pub beat: Option<Duration>,
    /// The most ranks on any host
    #[arg(long)]
    pub per_host: u32,
    /// Report where the rank stands after this long
    #[arg(long, value_parser = duration)]
    pub look_after: Option<Duration>,
    /// Names the run, so that its guards can be found if the launcher loses them
    #[arg(long)]
    pub token: Option<String>,
    /// The driver's machine; hosts that turn out to be containers on it share its cores
    #[arg(long, requires = "ranks_in_flight")]
    pub machine: Option<String>,
    /// The ranks of all the jobs that the driver now runs
    #[arg(long)]
    pub ranks_in_flight: Option<u32>,
    /// The program keeps no status page
    #[arg(long)]
    pub foreign: bool,
    #[arg(long, value_parser = setting)]
    pub env: Vec<(String, String)>,
    #[arg(last = true, required = true, value_parser = unshield)]
    pub command: Vec<String>,
}

impl Orders {
    /// The arguments after `shakedown guard`.
    pub fn to_args(&self) -> Vec<String> {
        let seconds = |time: Duration| time.as_secs_f64().max(0.001).to_string();
        let valued = [
            ("quiet", Some(seconds(self.quiet))),
            ("beat", self.beat.map(seconds)),
            ("per-host", Some(self.per_host.to_string())),
            ("look-after", self.look_after.map(seconds)),
            ("token", self.token.clone()),
            ("machine", self.machine.clone()),
            (
                "ranks-in-flight",
                self.ranks_in_flight.map(|n| n.to_string()),
            ),
        ];
        let env = self.env.iter();
        let env = env.map(|(name, value)| ("env", Some(format!("{name}={value}"))));
        let valued = valued.into_iter().chain(env);
        valued
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)))
            .chain(self.foreign.then(|| "--foreign".into()))
            .chain(["--".into()])
            .chain(self.command.iter().map(|word| shield(word)))
            .collect()
    }
}

/// Launchers take some words for their own wherever they stand, so those get a `%` in front.
fn shield(word: &str) -> String {
    let is_taken = ["", ":", "-am", "--am", "-tune", "--tune"].contains(&word)
        || (word.starts_with('-') && word.ends_with("mca"))
        || word.starts_with('%');
    format!("{}{word}", if is_taken { "%" } else { "" })
}

fn unshield(word: &str) -> Result<String, std::convert::Infallible> {
    Ok(word.strip_prefix('%').unwrap_or(word).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(clap::Parser)]
    struct Guard {
        #[command(flatten)]
        orders: Orders,
    }

    #[test]
    fn awkward_arguments_arrive_unchanged() {
        let orders = Orders {
            quiet: Duration::from_millis(1500),
            env: vec![("A".into(), "b=c d".into())],
            command: ["a b", ":", "", "%d", "--", "--mca"]
                .map(String::from)
                .into(),
            ..Orders::default()
        };
        let words = orders.to_args();
        assert!(!words.contains(&":".into()));
        let words = ["guard".into()].into_iter().chain(words);
        assert_eq!(<Guard as clap::Parser>::parse_from(words).orders, orders);
    }
}
