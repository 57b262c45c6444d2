//! The hosts under test, and what is known of each.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use itertools::{Itertools, chain};
use protocol::acceptance::Metric;
use protocol::probe::Inventory;
use protocol::text::median;

use super::contract::Contract;
use super::stats::worse;

/// A position in the host list.
pub type HostId = u32;

/// Two hosts, the lower first.
pub type Link = [HostId; 2];

pub fn link(a: HostId, b: HostId) -> Link {
    [a.min(b), a.max(b)]
}

pub type Figures = BTreeMap<(HostId, Metric), f64>;

pub fn memory_gib(inventory: &Inventory) -> f64 {
    (inventory.memory_bytes as f64 / f64::from(1 << 30) * 10.0).round() / 10.0
}

/// Hosts that are alike, and so are compared with each other.
#[derive(Default)]
pub struct Group {
    pub name: String,
    pub contract: Contract,
    /// The cores of each host that the job may use, and the ranks that it gets.
    pub cores: u32,
    pub per_host: u32,
    /// How much each figure varied when it was first measured.
    pub noise: BTreeMap<Metric, f64>,
}

/// The kinds of counter that a contract has a key for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tally {
    PortErrors,
    MemoryErrors,
    Throttles,
}

#[derive(Default)]
pub struct Host {
    pub name: String,
    pub has_started: bool,
    pub inventory: Inventory,
    /// How many of the hosts run on this one's kernel, itself included.
    pub sharers: u32,
    pub figures: BTreeMap<Metric, f64>,
    /// The seconds since the start, and the figure then.
    pub history: BTreeMap<Metric, Vec<(f64, f64)>>,
    /// A position in `Findings::groups`.
    pub group: usize,
    pub switch: Option<String>,
    /// Its counters at the end, and the most that one of each kind rose.
    pub counts: BTreeMap<String, u64>,
    pub rises: BTreeMap<Tally, u64>,
    pub gpus_exercised: bool,
    pub failed: bool,
    /// It stops jobs or corrupts their data.
    pub is_broken: bool,
    /// The stage after which it is left out, since it would spoil the others' results.
    pub excluded_in: Option<String>,
    /// Missed a test that every host must pass.
    pub untested: bool,
}

impl Host {
    /// Its worst figure at any time.
    pub fn worst(&self, metric: Metric) -> Option<f64> {
        let history = self
            .history
            .get(&metric)
            .into_iter()
            .flatten()
            .map(|point| point.1);
        chain!(self.figures.get(&metric).copied(), history).reduce(|a, b| worse(metric, a, b))
    }
}

pub struct Hosts {
    all: Vec<Host>,
    ids: BTreeMap<String, HostId>,
}

impl Index<HostId> for Hosts {
    type Output = Host;

    fn index(&self, id: HostId) -> &Host {
        &self.all[id as usize]
    }
}

impl IndexMut<HostId> for Hosts {
    fn index_mut(&mut self, id: HostId) -> &mut Host {
        &mut self.all[id as usize]
    }
}

impl Hosts {
    pub fn new(names: &[String]) -> Self {
        let host = |name: &String| Host {
            name: name.clone(),
            ..Host::default()
        };
        Self {
            all: names.iter().map(host).collect(),
            ids: names.iter().cloned().zip(0..).collect(),
        }
    }

    pub fn ids(&self) -> std::ops::Range<HostId> {
        0..self.all.len() as HostId
    }

    pub fn iter(&self) -> impl Iterator<Item = &Host> {
        self.all.iter()
    }

    pub fn id(&self, name: &str) -> Option<HostId> {
        self.ids.get(name).copied()
    }

    pub fn names(&self, ids: &[HostId]) -> Vec<String> {
        ids.iter().map(|&id| self[id].name.clone()).collect()
    }

    /// In Slurm's notation.
    pub fn list(&self, ids: &[HostId]) -> String {
        protocol::lists::compress(ids.iter().map(|&id| self[id].name.as_str()))
    }

    /// `ids`, divided into their groups.
    pub fn by_group(&self, ids: &[HostId]) -> Vec<Vec<HostId>> {
        let groups = ids.iter().copied().into_group_map_by(|&id| self[id].group);
        groups.into_iter().sorted().map(|group| group.1).collect()
    }

    pub fn median(&self, metric: Metric, ids: &[HostId]) -> Option<f64> {
        median(
            ids.iter()
                .filter_map(|&id| self[id].figures.get(&metric).copied()),
        )
    }

    pub fn add_to_history(&mut self, time: Duration, figures: &Figures) {
        for (&(id, metric), &value) in figures {
            self[id]
                .history
                .entry(metric)
                .or_default()
                .push((time.as_secs_f64(), value));
        }
    }

    /// Of two switches, no test can tell whose uplink it is.
    pub fn uplink(&self, switch: &str) -> String {
        let switches = self.iter().filter_map(|host| host.switch.as_ref()).unique();
        match switches.sorted().collect_tuple() {
            Some((a, b)) => format!("uplink between switches {a} and {b}"),
            None => format!("uplink of switch {switch}"),
        }
    }

    pub fn is_usable(&self, id: HostId) -> bool {
        self[id].excluded_in.is_none()
    }

    pub fn are_usable(&self, ids: &[HostId]) -> bool {
        ids.iter().all(|&id| self.is_usable(id))
    }

    pub fn usable(&self) -> Vec<HostId> {
        self.ids().filter(|&id| self.is_usable(id)).collect()
    }
}
