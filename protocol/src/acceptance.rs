//! What `accept` concluded about a cluster: its `summary.json`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::choices;
pub use crate::metric::Metric;
use crate::probe::{Fact, Gpu};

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
    /// `exclude`, and one end of each bad link.
    #[serde(default)]
    pub exclude_with_links: String,
    /// After `--retest`: the commands that put the healed hosts back to work.
    #[serde(default)]
    pub resume: Vec<String>,
    /// The stages that the user did not choose.
    #[serde(default)]
    pub left_out: Vec<StageName>,
    /// The GPUs that no check exercised.
    #[serde(default)]
    pub untested_gpus: usize,
    #[serde(default)]
    pub groups: Vec<Group>,
    #[serde(default)]
    pub promises: Vec<Promise>,
    #[serde(default)]
    pub inventory: Vec<Hardware>,
    /// Each host's error counters at the end, where they are not zero.
    #[serde(default)]
    pub counters: BTreeMap<String, BTreeMap<String, u64>>,
    #[serde(default)]
    pub trends: Vec<Trend>,
    /// Version 0.1 kept none.
    #[serde(default)]
    pub settings: Option<Settings>,
}

choices! {
    /// In the order in which they run.
    pub enum StageName {
        /// What each host has
        Inventory,
        /// Each host's memory and arithmetic
        Nodes,
        /// Every pair of hosts
        Pairs,
        /// Solves and traffic on all hosts
        Whole,
        /// The file system of --scratch
        Scratch,
        /// The contract's own checks
        Checks,
        /// The network under load
        Fabric,
        /// Each rail by itself
        Rails,
        /// Solves and traffic at awkward host counts
        Counts,
        /// The burn-in
        Soak,
        /// The error counters again
        Counters,
    }
}

/// How the run was asked for. `--retest` and `health` ask for the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Without the values that may be private.
    pub command: String,
    /// The scheduler's number for it.
    pub job: Option<String>,
    pub contract: Option<PathBuf>,
    /// XXH3 of the contract's text.
    pub contract_hash: Option<String>,
    pub baseline: Option<PathBuf>,
    pub scratch: Option<PathBuf>,
    pub per_host: Option<u32>,
    pub budget: Option<Duration>,
    pub soak: Option<Duration>,
    pub memory: Option<f64>,
    /// The run folder that this one retests.
    pub retest: Option<PathBuf>,
}

/// Hosts that are alike, and so are compared with each other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub hosts: Vec<String>,
    pub ranks_per_host: u32,
    pub typical: BTreeMap<Metric, Typical>,
}

/// A key of the contract, and how a group of hosts met it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promise {
    pub key: String,
    /// `None` for one about the whole cluster.
    pub group: Option<String>,
    pub limit: f64,
    /// Whether `limit` is the least allowed, or else the most.
    pub is_floor: bool,
    pub worst_host: Option<String>,
    /// `None` if it was not measured at all.
    pub worst: Option<f64>,
    pub median: Option<f64>,
    pub standing: Standing,
}

impl Promise {
    /// The share of the limit by which the worst host is better than it.
    pub fn margin(&self) -> Option<f64> {
        let above = self.worst? / self.limit - 1.0;
        Some(if self.is_floor { above } else { -above }).filter(|margin| margin.is_finite())
    }
}

/// Hosts whose inventories are the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hardware {
    pub hosts: Vec<String>,
    pub cores: u32,
    pub memory_gib: f64,
    pub gpus: Vec<Gpu>,
    pub ports: Vec<String>,
    pub facts: BTreeMap<Fact, Vec<String>>,
}

/// One figure of one group through the run. Times are seconds from its start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trend {
    pub metric: Metric,
    pub group: String,
    /// The time, and the least, the median and the most over the hosts.
    pub spread: Vec<[f64; 4]>,
    /// The time and the value, for the few hosts that ended worst.
    pub hosts: BTreeMap<String, Vec<(f64, f64)>>,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// One host, the two ends of a link, or none for the cluster as a whole.
    pub hosts: Vec<String>,
    /// The name of the stage that found it.
    pub stage: String,
    pub reason: String,
    /// The output of the launch that shows it, relative to the run folder.
    pub evidence: Option<String>,
    /// With no hosts: the part of the fabric, such as "uplink of switch s2".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    /// The last lines that a site's check printed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

impl Failure {
    /// `n3`, `link n2 - n5`, `rail eth1` or `cluster`.
    pub fn subject(&self) -> String {
        match self.hosts.as_slice() {
            [] => self.part.clone().unwrap_or("cluster".into()),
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
    /// Those that took part, in Slurm's notation.
    #[serde(default)]
    pub hosts: String,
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
