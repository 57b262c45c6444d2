//! The hosts under test, and what is known of each.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use protocol::acceptance::Metric;
use protocol::probe::Inventory;

/// A position in the host list.
pub type HostId = u32;

/// Two hosts, the lower first.
pub type Link = [HostId; 2];

pub fn link(a: HostId, b: HostId) -> Link {
    [a.min(b), a.max(b)]
}

#[derive(Default)]
pub struct Host {
    pub name: String,
    pub has_started: bool,
    pub inventory: Inventory,
    /// How many of the hosts run on this one's kernel, itself included.
    pub sharers: u32,
    pub figures: BTreeMap<Metric, f64>,
    pub counters_compared: bool,
    pub failed: bool,
    /// Left out from now on, since it would spoil the others' results.
    pub excluded: bool,
    /// Missed a test that every host must pass.
    pub untested: bool,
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

    pub fn is_usable(&self, id: HostId) -> bool {
        !self[id].excluded
    }

    pub fn are_usable(&self, ids: &[HostId]) -> bool {
        ids.iter().all(|&id| self.is_usable(id))
    }

    pub fn usable(&self) -> Vec<HostId> {
        self.ids().filter(|&id| self.is_usable(id)).collect()
    }
}
