//! What `accept` and `doctor` ask of the ranks, and what the ranks answer.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// No probe makes a collective call, so a host that cannot be reached affects only its own answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Probe {
    /// Each rank describes its host, before it starts MPI.
    Inventory,
    /// Each rank streams through this much memory, then solves the default case alone.
    Cores { stream_bytes: u64 },
    /// Each rank solves a case of this size alone.
    Fill { unknowns: u64 },
    /// Ranks are tested in pairs. Each round has a slot of time, after which it is given up.
    Pairs { rounds: Rounds, slot_seconds: f64 },
    /// Rounds of traffic between hosts, each of which has `per_host` ranks.
    Flood {
        rounds: Vec<FloodRound>,
        per_host: u32,
    },
    /// Each rank writes a file of this size into the folder, and reads it back.
    Scratch { folder: String, bytes: u64 },
    /// Each rank runs a command of the site's.
    Check(Box<Check>),
}

/// Pairs of hosts, by their position in the launch. No host is in two of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FloodRound {
    /// Every rank sends to its counterpart as fast as it can, both ways.
    pub flooding: Vec<[u32; 2]>,
    /// Meanwhile the first ranks time small messages.
    pub timing: Vec<[u32; 2]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// For `sh -c`.
    pub command: String,
    /// A regular expression that finds a number in the output.
    pub figure: Option<String>,
    pub timeout_seconds: f64,
    /// The cores that the command may use.
    pub cores: u32,
    /// For a check of pairs: each rank's host and its partner.
    pub pairs: Vec<[String; 2]>,
}

impl Probe {
    pub fn needs_mpi(&self) -> bool {
        !matches!(
            self,
            Self::Inventory | Self::Scratch { .. } | Self::Check(_)
        )
    }

    /// The arguments that ask `shakedown-solver` for this probe.
    pub fn args(&self) -> Vec<String> {
        let json = serde_json::to_string(self).expect("a probe has only string keys");
        vec!["probe".into(), json]
    }

    /// The probe that these arguments of `shakedown-solver` ask for, if any.
    pub fn from_args(args: &[String]) -> Option<Self> {
        match args {
            [command, json] if command == "probe" => serde_json::from_str(json).ok(),
            _ => None,
        }
    }
}

/// The slots that ranks spend, before the first round, on finding who can be reached at all.
pub const CONTACT_SLOTS: u32 = 2;

/// Rounds of disjoint pairs of ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rounds {
    /// These rounds of the tournament in which everyone meets everyone, less some pairs.
    Tournament {
        rounds: Range<u32>,
        skip: Vec<[u32; 2]>,
    },
    Listed(Vec<Vec<[u32; 2]>>),
}

impl Rounds {
    /// The rounds that it takes for all of `ranks` to meet.
    pub fn in_tournament(ranks: u32) -> u32 {
        if ranks < 2 { 0 } else { (ranks - 1) | 1 }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Tournament { rounds, .. } => rounds.len(),
            Self::Listed(rounds) => rounds.len(),
        }
    }

    /// Whom `rank` meets in the round at this position, if anyone.
    pub fn partner(&self, position: usize, rank: u32, ranks: u32) -> Option<u32> {
        let other = |&[a, b]: &[u32; 2]| (a == rank).then_some(b).or((b == rank).then_some(a));
        match self {
            Self::Listed(rounds) => rounds[position].iter().find_map(other),
            Self::Tournament { rounds, skip } => {
                opponent(rounds.start + position as u32, rank, ranks)
                    .filter(|&partner| !skip.iter().any(|pair| other(pair) == Some(partner)))
            }
        }
    }
}

/// The circle method: an odd ring of ranks is folded about one of them, which meets the rank outside the ring.
/// In any one round the pairs span all distances, so a few rounds already cross every switch.
fn opponent(round: u32, rank: u32, ranks: u32) -> Option<u32> {
    let ring = Rounds::in_tournament(ranks);
    let pivot = round % ring;
    let opponent = match rank {
        _ if rank == ring => pivot,
        _ if rank == pivot => ring,
        _ => (2 * pivot + ring - rank) % ring,
    };
    (opponent < ranks).then_some(opponent)
}

/// One rank's answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reading {
    Inventory(Box<Inventory>),
    Core(Box<Core>),
    Pair(PairTest),
    Flood(Vec<FloodResult>),
    Scratch(Box<ScratchResult>),
    Check(Box<CheckResult>),
}

/// What one rank saw of one round of a flood.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FloodResult {
    Idle,
    /// GB/s.
    Received(f32),
    /// The 99th percentile of the one-way time, in microseconds.
    Latency(f32),
    /// The partner did not answer in time.
    Silent,
    /// A message arrived with wrong data.
    Wrong,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScratchResult {
    /// The file system that holds the folder: "lustre at /scratch".
    pub mount: Option<String>,
    /// GB/s of writing and of reading, or what went wrong.
    pub speeds: Result<[f64; 2], String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub end: CheckEnd,
    pub figure: Option<f64>,
    /// The last lines of both outputs.
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckEnd {
    /// As a shell gives it: 128 and the number for a signal.
    Status(i32),
    TimedOut,
}

/// A host as one rank sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// The running kernel's identity. Containers that share cores and memory have the same.
    pub boot_id: String,
    /// Physical cores.
    pub cores: u32,
    /// Those of them that the job may use.
    pub usable_cores: u32,
    /// The logical processors that this rank may run on, as Linux lists them.
    pub allowed_cpus: String,
    pub memory_bytes: u64,
    /// What can be taken without swapping, within the limits of the rank's control groups.
    pub free_bytes: u64,
    /// A fact about ports has a value for each, sorted and without their names, which may differ.
    pub facts: BTreeMap<Fact, Vec<String>>,
    /// The most files that the rank may have open.
    pub open_files: u64,
    /// Port error counters, such as `symbol_error of mlx5_0/1`.
    pub errors: BTreeMap<String, u64>,
    /// The keys of `errors` that stand at their maximum, and so cannot show new errors.
    #[serde(default)]
    pub saturated: BTreeSet<String>,
    /// The ports that are up and in use, such as `eth0` or `mlx5_0/1`.
    #[serde(default)]
    pub ports: BTreeSet<String>,
    /// The ports that MPI could take: those of InfiniBand, or else the fastest of Ethernet.
    #[serde(default)]
    pub rails: BTreeMap<String, Rail>,
    #[serde(default)]
    pub numa_nodes: u32,
    /// By PCI address.
    #[serde(default)]
    pub gpus: BTreeMap<String, Gpu>,
    /// The other error counters, by names such as `ce_count of mc0`.
    #[serde(default)]
    pub counters: BTreeMap<String, Counter>,
    /// The last errors in the kernel's log, by their numbers there. `None` if it may not be read.
    #[serde(default)]
    pub kernel_errors: Option<BTreeMap<u64, String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rail {
    /// As the system words it.
    pub rate: String,
    pub sent_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gpu {
    /// The PCI vendor and device: "10de:20b0".
    pub model: String,
    /// The lanes of its link.
    pub width: Option<u32>,
    /// GT/s.
    pub speed: Option<f64>,
}

/// "10de:20b0 x16 at 16 GT/s".
impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.model)?;
        self.width.map_or(Ok(()), |lanes| write!(f, " x{lanes}"))?;
        self.speed
            .map_or(Ok(()), |speed| write!(f, " at {speed} GT/s"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    pub kind: CounterKind,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CounterKind {
    CorrectedMemory,
    /// In memory or on a GPU's link.
    Uncorrected,
    MachineCheck,
    Throttle,
    /// On a GPU's link.
    CorrectedLink,
}

/// Something that should be alike on all hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fact {
    Cpu,
    Kernel,
    Mpi,
    Petsc,
    LockedMemory,
    Mtu,
    LinkRate,
    Firmware,
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What one rank measured by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Core {
    /// The logical processor that it ended on.
    pub cpu: u32,
    /// Bytes a second in each pass through memory.
    pub stream: Vec<f64>,
    /// Unknowns a second in each solve.
    pub solves: Vec<f64>,
    pub fingerprint: Option<String>,
    pub peak_bytes: u64,
    /// Why an answer is wrong.
    pub failure: Option<String>,
    /// Floating-point operations a second in each burst.
    #[serde(default)]
    pub flops: Vec<f64>,
    /// The share of its time that something else took from a busy loop.
    #[serde(default)]
    pub noise: Option<f64>,
    /// The NUMA node that it is bound to, if to one.
    #[serde(default)]
    pub numa_node: Option<u16>,
    /// Its clock, and the hottest processor sensor, straight after the work.
    #[serde(default)]
    pub megahertz: Option<f64>,
    #[serde(default)]
    pub celsius: Option<f64>,
}

/// One pair's exchange. The lower rank reports it; the higher only if it went badly.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairTest {
    pub rank: u32,
    pub peer: u32,
    /// The position of the round in this launch.
    pub round: u32,
    pub result: Exchange,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exchange {
    Done {
        /// One way, in microseconds.
        latency: f32,
        /// GB/s.
        bandwidth: f32,
        /// The percentage of TCP segments that were lost between the two. Other transports give none.
        loss: Option<f32>,
    },
    /// Not even an empty message arrived.
    Silent,
    /// A message of `bytes` never arrived, although those up to `passed` bytes did.
    Stuck { bytes: u32, passed: u32 },
    /// The reporting rank received a message of `bytes` that is wrong from `offset` on.
    Wrong { bytes: u32, offset: u32 },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tournament_has_every_pair_once_in_disjoint_rounds() {
        for ranks in 2..=41 {
            let rounds = Rounds::Tournament {
                rounds: 0..Rounds::in_tournament(ranks),
                skip: vec![],
            };
            assert_eq!(rounds.count() as u32, ranks - 1 + ranks % 2);
            let mut met = BTreeSet::new();
            for round in 0..rounds.count() {
                for rank in 0..ranks {
                    let Some(partner) = rounds.partner(round, rank, ranks) else {
                        continue;
                    };
                    assert_ne!(partner, rank);
                    assert_eq!(rounds.partner(round, partner, ranks), Some(rank));
                    assert!(met.insert((rank, partner)));
                }
            }
            assert_eq!(met.len() as u32, ranks * (ranks - 1));
        }
    }

    #[test]
    fn a_skipped_pair_leaves_both_ranks_idle() {
        let rounds = Rounds::Tournament {
            rounds: 0..1,
            skip: vec![[1, 2]],
        };
        let partners: Vec<_> = (0..4).map(|rank| rounds.partner(0, rank, 4)).collect();
        assert_eq!(partners, [Some(3), None, None, Some(0)]);
    }
}
