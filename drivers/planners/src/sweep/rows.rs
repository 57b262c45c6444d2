//! The rows of a sweep's table, as experiments.

use itertools::iproduct;
use protocol::experiment::{Experiment, Placement, Purpose};
use protocol::journal::SweepPlan;

/// One variant at one count, once.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub variant: &'a Experiment,
    pub placement: &'a Placement,
    pub repeat: u32,
}

impl<'a> Row<'a> {
    pub fn all(plan: &'a SweepPlan) -> Vec<Self> {
        let rows = iproduct!(0..plan.repeat, &plan.variants, &plan.placements);
        rows.map(|(repeat, variant, placement)| Self {
            variant,
            placement,
            repeat,
        })
        .collect()
    }

    pub fn can_share_a_launch_with(&self, other: &Self) -> bool {
        (self.repeat, &self.variant.variant) == (other.repeat, &other.variant.variant)
    }

    /// With no host named yet.
    pub fn experiment(&self) -> Experiment {
        Experiment {
            purpose: Purpose::Count {
                repeat: self.repeat,
            },
            placement: self.placement.clone(),
            ..self.variant.clone()
        }
    }
}

/// The hosts that a sweep may use.
pub enum Pool {
    ThisMachine,
    /// Those that are not known to be lost.
    Hosts(Vec<String>),
}

impl Pool {
    pub fn new(hosts: Vec<String>) -> Self {
        match hosts.is_empty() {
            true => Self::ThisMachine,
            false => Self::Hosts(hosts),
        }
    }

    /// Puts the experiment on the first hosts, or says how many are left where those are too few.
    pub fn place(&self, experiment: &mut Experiment) -> Result<(), usize> {
        let placement = &mut experiment.placement;
        if let Self::Hosts(hosts) = self {
            let wanted = match placement.per_host {
                Some(_) => placement.hosts_needed(),
                None => hosts.len().clamp(1, placement.ranks as usize),
            };
            placement.hosts = hosts.get(..wanted).ok_or(hosts.len())?.into();
        }
        Ok(())
    }

    pub fn remove(&mut self, lost: &[String]) {
        if let Self::Hosts(hosts) = self {
            hosts.retain(|host| !lost.contains(host));
        }
    }
}
