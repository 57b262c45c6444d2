//! What the driver tells a guard, as arguments that pass through any launcher.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::record::Recording;

/// Each field but `command` travels as `--name=value`. Keep to numbers, booleans, plain enums and
/// lists of text, so that a launcher that goes through a shell finds nothing to expand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct GuardArgs {
    /// Unique to the run. It marks the run's events, and finds its guards on a host.
    pub token: u64,
    /// Report a rank that has made no progress for this many seconds.
    pub report_after: f64,
    /// Seconds between a host's heartbeats.
    pub heartbeat: f64,
    /// Take a snapshot of the rank after this many seconds.
    pub snapshot_after: Option<f64>,
    /// The most ranks on any host.
    pub per_host: u32,
    /// The driver's machine. Hosts that turn out to be containers on it share its cores.
    pub machine: Option<u32>,
    /// The ranks of all the jobs that the driver now runs.
    pub ranks_in_flight: u32,
    /// The program is a user's, and keeps no status page.
    pub foreign: bool,
    /// Report if rank 0 reads its standard input.
    pub watch_input: bool,
    /// `None` for a built-in workload.
    pub recording: Option<Recording>,
    /// `NAME=value` to set on the rank, or just the name of a value that the environment carries.
    pub env: Vec<String>,
    #[serde(skip)]
    pub command: Vec<String>,
}

impl GuardArgs {
    /// The arguments after `shakedown guard`.
    pub fn to_words(&self) -> Vec<String> {
        let flags = fields(self).into_iter().flat_map(|(name, value)| {
            let values = match value {
                Value::Null | Value::Bool(false) => Vec::new(),
                Value::Array(values) => values,
                value => vec![value],
            };
            values.into_iter().map(move |value| match value {
                Value::String(text) => format!("--{name}={text}"),
                value => format!("--{name}={value}"),
            })
        });
        let command = self.command.iter().map(|word| escape(word));
        flags.chain(["--".into()]).chain(command).collect()
    }

    pub fn from_words(words: &[String]) -> Result<Self> {
        let end = words.iter().position(|word| word == "--");
        let (flags, command) = end
            .filter(|end| end + 1 < words.len())
            .map(|end| (&words[..end], &words[end + 1..]))
            .context("the guard was given no command")?;
        let mut fields = fields(&Self::default());
        for flag in flags {
            let pair = flag.trim_start_matches('-').split_once('=');
            let (name, text) = pair.with_context(|| format!("the guard was given {flag}"))?;
            match fields.entry(name).or_insert(Value::Null) {
                Value::Array(list) => list.push(text.into()),
                value => *value = serde_json::from_str(text).unwrap_or(text.into()),
            }
        }
        let unescape = |word: &String| word.strip_prefix('%').unwrap_or(word).into();
        Ok(Self {
            command: command.iter().map(unescape).collect(),
            ..serde_json::from_value(fields.into())
                .context("this host has another version of shakedown than the driver's")?
        })
    }
}

fn fields(args: &GuardArgs) -> Map<String, Value> {
    match serde_json::to_value(args) {
        Ok(Value::Object(fields)) => fields,
        _ => unreachable!("a struct becomes an object"),
    }
}

/// Launchers take some words for their own wherever they stand, so those get a `%` in front.
fn escape(word: &str) -> String {
    let is_taken = ["", ":", "-am", "--am", "-tune", "--tune"].contains(&word)
        || (word.starts_with('-') && word.ends_with("mca"))
        || word.starts_with('%');
    format!("{}{word}", if is_taken { "%" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_arguments_arrive_unchanged() {
        let command = ["a b", ":", "", "%d", "--", "--mca"];
        let args = GuardArgs {
            token: u64::MAX,
            snapshot_after: Some(1.5),
            env: vec!["A=b=c d".into(), "B=1".into()],
            command: command.map(String::from).into(),
            ..GuardArgs::default()
        };
        let words = args.to_words();
        assert!(!words.contains(&":".into()));
        assert_eq!(GuardArgs::from_words(&words).unwrap(), args);
    }
}
