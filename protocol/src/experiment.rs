//! An experiment: a workload, a placement and an environment. Planners make them, a runner runs them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::case::Case;
use crate::choices;
use crate::named_value::NamedValue;
use crate::probe::Probe;
use crate::record::Recording;
use crate::text::plural;
use crate::traffic::Traffic;

/// Numbers the launches of a run folder, from 1.
pub type RunId = u32;

pub const MOST_RANKS: u32 = 10_000_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Experiment {
    pub purpose: Purpose,
    /// The name of the variant, in a sweep over several.
    pub variant: Option<String>,
    pub workload: Workload,
    pub placement: Placement,
    /// Set on every rank. Values that look secret are withheld from the journal.
    pub env: BTreeMap<String, String>,
    /// As `--launcher` takes it; `None` is the runner's own.
    pub launcher: Option<String>,
    pub launcher_args: Vec<String>,
    /// Another build of `shakedown-solver`; `None` is the one beside `shakedown`.
    pub solver: Option<PathBuf>,
    pub limits: Limits,
}

impl Experiment {
    /// "tcp, 16 ranks on 4 nodes".
    pub fn title(&self) -> String {
        let variant = self.variant.as_ref().map(|name| format!("{name}, "));
        let ranks = variant.unwrap_or_default() + &plural(self.placement.ranks, "rank");
        match self.placement.nodes() {
            1 => ranks,
            nodes => format!("{ranks} on {nodes} nodes"),
        }
    }
}

/// Why a planner asked for an experiment. Reports group runs by it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// One row of a sweep. Repeats count from 0.
    Count { repeat: u32 },
    /// Repeats an earlier run to confirm what it showed.
    Confirm { of: RunId },
    /// The job that carries the counts of `--one-launch`. Each count gets a run of its own too.
    Carrier,
    /// A step of another planner, in its own words.
    Step(String),
}

impl Purpose {
    /// Which repeat of its count a run is; 0 outside a sweep's rows.
    pub fn repeat(&self) -> u32 {
        match *self {
            Self::Count { repeat } => repeat,
            _ => 0,
        }
    }
}

impl Default for Purpose {
    fn default() -> Self {
        Self::Count { repeat: 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// `shakedown-solver solve`.
    Solve(Box<Case>),
    /// The solve at each count in turn, on the first ranks of one job.
    Solves { case: Box<Case>, counts: Vec<u32> },
    /// `shakedown-solver comm`.
    Comm(Box<Traffic>),
    /// A question of `accept` or `doctor`.
    Probe(Probe),
    /// `shakedown-solver replay` of the trace in this file, at the trace's own count.
    Replay(PathBuf),
    /// Any program, unmodified.
    Program(Box<Program>),
}

impl Default for Workload {
    fn default() -> Self {
        Self::Solve(Box::default())
    }
}

/// `{ranks}`, `{nodes}`, `{ppn}`, `{repeat}`, `{run}` and `{dir}` are filled into commands and paths.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Program {
    pub command: Vec<String>,
    /// A file for its standard input.
    pub stdin: Option<String>,
    /// Files and folders to copy into each run's working folder.
    pub copy: Vec<String>,
    /// A shell command that runs, untimed, before each launch.
    pub before: Option<String>,
    /// A regular expression for output that means "not at this count".
    pub refused: Option<String>,
    pub values: Vec<NamedValue>,
    /// How far a value may lie from its reference, relative to that.
    pub value_rtol: Option<f64>,
    /// The rank count whose values are the reference; `None` is what most counts agree on.
    pub value_reference: Option<u32>,
    /// Its work grows with the count.
    pub weak: bool,
    /// A regular expression for its own timer, in seconds.
    pub time: Option<String>,
    /// A shell command that gets the program's output as its input, and fails if that is wrong.
    pub check: Option<String>,
    /// The working folder, made if missing; `None` is the driver's.
    pub workdir: Option<String>,
    pub recording: Recording,
    /// Keep every call, in the run's folder.
    pub trace: bool,
}

impl Program {
    /// `workdir`, or a folder of the run's own where there are files to copy.
    pub fn working_folder(&self) -> Option<&str> {
        let own = (!self.copy.is_empty()).then_some("{dir}/work");
        self.workdir.as_deref().or(own)
    }

    pub fn value_rtol(&self) -> f64 {
        self.value_rtol.unwrap_or(1e-6)
    }

    /// Whether anything judges its answer.
    pub fn is_checked(&self) -> bool {
        self.check.is_some() || !self.values.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    pub ranks: u32,
    /// In order. Empty means this machine.
    pub hosts: Vec<String>,
    /// Fill each host with this many ranks in turn; `None` spreads them evenly.
    pub per_host: Option<u32>,
    pub mapping: Mapping,
    /// `None` leaves it to the launcher, unless the hosts are oversubscribed.
    pub binding: Option<Binding>,
}

choices! {
    pub enum Mapping {
        /// Consecutive ranks share a host
        Block,
        /// Ranks are dealt to the hosts in turn
        Cyclic,
    }

    pub enum Binding { None, Core, Socket }
}

#[expect(
    clippy::derivable_impls,
    reason = "choices! takes no attribute on a variant"
)]
impl Default for Mapping {
    fn default() -> Self {
        Self::Block
    }
}

impl Placement {
    /// `ranks` on this machine.
    pub fn local(ranks: u32) -> Self {
        Self {
            ranks,
            ..Self::default()
        }
    }

    /// `per_host` ranks on each of `hosts`.
    pub fn on(hosts: Vec<String>, per_host: u32) -> Self {
        Self {
            ranks: per_host * hosts.len().max(1) as u32,
            hosts,
            per_host: Some(per_host),
            ..Self::default()
        }
    }

    /// The hosts that get ranks, with how many each. Empty on this machine.
    pub fn shares(&self) -> Vec<(&str, u32)> {
        let hosts = self.hosts.len() as u32;
        let share = |index: u32| match self.per_host {
            Some(each) if each.saturating_mul(hosts) >= self.ranks => {
                each.min(self.ranks.saturating_sub(index.saturating_mul(each)))
            }
            _ => self.ranks / hosts + u32::from(index < self.ranks % hosts),
        };
        let shares = self.hosts.iter().map(String::as_str).zip((0..).map(share));
        shares.take_while(|&(_, ranks)| ranks > 0).collect()
    }

    /// How many hosts it takes to give each at most `per_host` ranks.
    pub fn hosts_needed(&self) -> usize {
        self.per_host.map_or(1, |each| self.ranks.div_ceil(each)) as usize
    }

    pub fn nodes(&self) -> u32 {
        self.shares().len().max(1) as u32
    }

    /// The most ranks that any host gets.
    pub fn most_per_host(&self) -> u32 {
        self.shares().first().map_or(self.ranks, |share| share.1)
    }

    /// The host of each rank. Empty on this machine.
    pub fn host_of_each_rank(&self) -> Vec<&str> {
        let shares = self.shares().into_iter();
        let slots = shares.flat_map(|(host, ranks)| (0..ranks).map(move |slot| (slot, host)));
        let mut slots: Vec<_> = slots.collect();
        if self.mapping == Mapping::Cyclic {
            slots.sort_by_key(|&(slot, _)| slot);
        }
        slots.into_iter().map(|(_, host)| host).collect()
    }
}

/// When to give up. `None` is the default, which never ends a user's program that still works.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// Time without progress that is recorded as a stall.
    pub stall_after: Option<Duration>,
    /// Time without progress that ends the run.
    pub hang_after: Option<Duration>,
    /// For the whole run.
    pub timeout: Option<Duration>,
    /// The timeout is the end of the campaign's budget, so reaching it says nothing about the machine.
    pub timeout_is_budget: bool,
    /// The longest that this workload has taken to pass, from which a hang limit can be drawn.
    pub longest_pass: Option<Duration>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_fill_or_spread_in_blocks_or_in_turn() {
        let layout = |ranks, per_host, mapping| {
            let hosts = ["a", "b", "c"].map(String::from).into();
            let placement = Placement {
                hosts,
                per_host,
                mapping,
                ..Placement::local(ranks)
            };
            placement.host_of_each_rank().concat()
        };
        assert_eq!(layout(2, None, Mapping::Block), "ab");
        assert_eq!(layout(7, None, Mapping::Block), "aaabbcc");
        assert_eq!(layout(5, Some(4), Mapping::Block), "aaaab");
        assert_eq!(layout(7, Some(3), Mapping::Cyclic), "abcabab");
    }
}
