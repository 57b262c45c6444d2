//! What `shakedown isolate` found: the contents of `isolation.json`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::experiment::{Experiment, RunId};
use crate::outcome::Signature;

/// The name of the record in a run folder.
pub const FILE: &str = "isolation.json";
/// The reproducer beside it.
pub const SCRIPT: &str = "repro.sh";
/// The reproducer in C, where the library is at fault.
pub const PROGRAM: &str = "repro.c";
/// The version of the record's format.
pub const VERSION: u32 = 1;

/// An isolation as the journal keeps it: the finding, and the cases that its commands are written from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Isolated {
    pub isolation: Isolation,
    pub smallest: Option<Reproducer>,
    pub nearest_passing: Option<Experiment>,
    /// The text of `repro.c`.
    #[serde(default)]
    pub program: Option<String>,
    /// What the MPI library says of how it was built.
    #[serde(default)]
    pub library_build: String,
    /// The path of `shakedown`, and the library settings of the shell that it ran in.
    #[serde(default)]
    pub driver: String,
    #[serde(default)]
    pub shell: BTreeMap<String, String>,
}

/// The smallest case that was seen to fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reproducer {
    pub experiment: Experiment,
    /// How often to run it, so that a failure that comes and goes shows.
    pub repeats: u32,
    /// A passing count to run beside it, if it fails only in comparison with one.
    pub reference_ranks: Option<u32>,
    pub signature: Signature,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Isolation {
    pub version: u32,
    /// The run of the sweep that was examined.
    pub run: RunId,
    /// Its failure, in one line.
    pub failure: String,
    /// Only what the experiments established; empty when they established nothing.
    pub follows: Vec<Factor>,
    /// The hosts to blame, or the two ends of the link.
    pub hosts: Vec<String>,
    /// The smallest message that fails, where one byte less passes.
    pub bytes: Option<u64>,
    /// The finding in plain words, a sentence or two an entry.
    pub finding: Vec<String>,
    pub passes_with: Vec<Workaround>,
    /// The evidence, in the order in which it was begun. The first row is the original.
    pub experiments: Vec<Row>,
    /// The command of `repro.sh`: the smallest case that was seen to fail.
    pub reproducer: Option<String>,
    /// A command that passes and differs from the failing one as little as was found.
    pub nearest_passing: Option<String>,
    /// Why the experiments stopped early, if they did.
    pub unfinished: Option<String>,
    pub launches: u32,
    /// The kernel, and the libraries that the workload links.
    pub versions: Vec<String>,
}

impl Isolation {
    /// Whether there is anything to act on.
    pub fn has_finding(&self) -> bool {
        !self.follows.is_empty() || !self.passes_with.is_empty()
    }
}

/// Something that a failure can follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Factor {
    Application,
    Host,
    Link,
    MpiLibrary,
    MpiIo,
    OneSided,
    ReductionOperator,
    Transport,
    RegistrationCache,
    CollectiveAlgorithm,
    MessageSize,
    Partition,
    Placement,
    RankCount,
}

impl Factor {
    /// "rank count".
    pub fn in_words(self) -> String {
        match self {
            Self::MpiLibrary => "MPI library".into(),
            Self::MpiIo => "MPI-IO layer".into(),
            Self::OneSided => "one-sided layer".into(),
            _ => self.to_string().replace('-', " "),
        }
    }
}

impl fmt::Display for Factor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One change with which the failing case passes. It may only have changed the timing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Workaround {
    pub name: String,
    /// Variables to set on every rank.
    pub env: BTreeMap<String, String>,
    /// Flags of `shakedown sweep`, for a change that is not made through the environment.
    pub flags: Vec<String>,
    /// Runs made with the change; none of them failed.
    pub runs: u32,
    /// Their median time.
    pub seconds: f64,
    /// Time with the change over time without it, at the nearest count that passes both ways.
    pub time_ratio: Option<f64>,
}

impl Workaround {
    /// What the change costs, in words.
    pub fn cost(&self) -> String {
        match self.time_ratio {
            Some(ratio) => format!("{:.3} s, {ratio:.2} times the time without", self.seconds),
            None => format!("{:.3} s", self.seconds),
        }
    }
}

/// One experiment, with all its repeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The question that it belongs to, such as "hosts".
    pub topic: String,
    /// How it differs from the original.
    pub change: String,
    #[serde(flatten)]
    pub tally: Tally,
    pub reading: Reading,
    /// Whether the library reported that it took the setting; `None` where it cannot say.
    pub took_effect: Option<bool>,
    /// The last failure that was not the one examined.
    pub other_failure: Option<String>,
}

/// How the repeats of one experiment ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Runs that failed as the original did.
    pub failed: u32,
    pub passed: u32,
    /// Runs that failed in another way. They count for neither side.
    pub differed: u32,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.failed + self.passed + self.differed;
        write!(f, "{} of {runs}", self.failed)
    }
}

/// What an experiment's repeats show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reading {
    /// The same failure was seen.
    Fails,
    /// So many clean runs that luck is no explanation.
    Passes,
    /// Clean, but too few runs to rest a finding on.
    NotSeen,
    /// It fails in another way, so it says nothing about this failure.
    Differs,
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fails => "fails",
            Self::Passes => "passes",
            Self::NotSeen => "not seen",
            Self::Differs => "fails differently",
        })
    }
}
