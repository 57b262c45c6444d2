//! What `accept` concluded about a cluster: its `summary.json`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The version of this format.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    pub version: u32,
    pub verdict: ClusterVerdict,
    pub hosts: BTreeMap<String, Standing>,
    /// A bad link fails the cluster, not its two hosts.
    pub bad_links: Vec<[String; 2]>,
    pub failures: Vec<Failure>,
    /// Worth knowing, but no reason to fail.
    pub notes: Vec<String>,
    /// What was left out, and why.
    pub not_tested: Vec<String>,
    /// The hosts that failed, in Slurm's notation.
    pub exclude: String,
    /// Commands for the administrator. Shakedown never runs them.
    pub drain: Vec<String>,
    pub stages: Vec<Stage>,
    pub pairs: Coverage,
    /// The middle host's figures.
    pub typical: BTreeMap<Metric, Typical>,
    /// Each host's figures. Those of the network are medians over its pairs.
    pub figures: BTreeMap<String, BTreeMap<Metric, f64>>,
    pub pair_map: PairMap,
    /// The user or the scheduler stopped the run.
    pub interrupted: bool,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClusterVerdict {
    Pass,
    Fail,
    /// Nothing failed, but some host was not fully tested.
    #[default]
    Incomplete,
    /// No host started a rank.
    LaunchFailed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Pass,
    Fail,
    Untested,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// One host, the two ends of a link, or none for the cluster as a whole.
    pub hosts: Vec<String>,
    /// The name of the stage that found it.
    pub stage: String,
    pub reason: String,
    /// The output of the launch that shows it, relative to the run folder.
    pub evidence: Option<String>,
}

impl Failure {
    /// `n3`, `link n2 - n5` or `cluster`.
    pub fn subject(&self) -> String {
        match self.hosts.as_slice() {
            [] => "cluster".into(),
            [host] => host.clone(),
            ends => format!("link {}", ends.join(" - ")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    pub launches: u32,
    pub seconds: f64,
    /// What it covered, in one line.
    pub summary: String,
}

/// How many pairs of hosts were tried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub tested: u64,
    pub total: u64,
    /// `tested` over `total`; 1 when there are no pairs.
    pub share: f64,
}

impl Coverage {
    pub fn of(tested: u64, total: u64) -> Self {
        let share = if total == 0 {
            1.0
        } else {
            tested as f64 / total as f64
        };
        Self {
            tested,
            total,
            share,
        }
    }
}

/// A quantity that hosts are judged by. The names carry the units, and are the keys of a contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Metric {
    #[serde(rename = "memory-gb-per-s")]
    MemoryBandwidth,
    #[serde(rename = "solve-munknowns-per-s")]
    SolveRate,
    #[serde(rename = "latency-us")]
    Latency,
    #[serde(rename = "bandwidth-gb-per-s")]
    Bandwidth,
    #[serde(rename = "loss-percent")]
    Loss,
}

impl Metric {
    pub const ALL: [Self; 5] = [
        Self::MemoryBandwidth,
        Self::SolveRate,
        Self::Latency,
        Self::Bandwidth,
        Self::Loss,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::MemoryBandwidth => "memory bandwidth",
            Self::SolveRate => "slowest core's solve",
            Self::Latency => "latency",
            Self::Bandwidth => "bandwidth",
            Self::Loss => "packet loss",
        }
    }

    pub fn more_is_better(self) -> bool {
        !matches!(self, Self::Latency | Self::Loss)
    }

    /// The value to three digits, with its unit.
    pub fn show(self, value: f64) -> String {
        let (value, unit) = match self {
            Self::MemoryBandwidth | Self::Bandwidth if value < 1.0 => (value * 1e3, " MB/s"),
            Self::MemoryBandwidth | Self::Bandwidth => (value, " GB/s"),
            Self::SolveRate => (value, "M unknowns/s"),
            Self::Latency => (value, " us"),
            Self::Loss => (value, "%"),
        };
        let decimals = [100.0, 10.0].iter().filter(|&&tens| value < tens).count();
        format!("{value:.decimals$}{unit}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Typical {
    pub median: f64,
    /// The robust standard deviation of the logarithm: 0.05 is about 5%.
    pub noise: f64,
}

/// The pairs as a square picture. On a large cluster a row stands for several neighbouring hosts,
/// and a cell for the worst of their pairs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PairMap {
    /// A host name, or a range of them, for each row and column.
    pub labels: Vec<String>,
    /// Symmetric; `None` where no pair was tried.
    pub cells: Vec<Vec<Option<PairCell>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairCell {
    /// GB/s; `None` if no large message arrived.
    pub bandwidth: Option<f32>,
    /// Microseconds; `None` if no message arrived.
    pub latency: Option<f32>,
    pub bad: bool,
}

impl fmt::Display for ClusterVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
