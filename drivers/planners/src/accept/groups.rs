//! Which hosts are alike, and which share a switch.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use protocol::probe::Fact;
use protocol::text::plural;

use super::contract::{Contract, GroupContract, Members};
use super::findings::Findings;
use super::hosts::{Group, HostId, Hosts};
use super::plan::Plan;
use super::stats::majority;

/// With fewer hosts there is no majority to hold one against.
const FEWEST_TO_COMPARE: usize = 3;

/// The contract's groups come first. Slurm's features divide the other hosts.
pub fn assign(plan: &Plan, findings: &mut Findings) {
    let (mut rest, mut groups) = (findings.hosts.ids().collect_vec(), Vec::new());
    for group in &plan.contract.group {
        let members;
        (members, rest) = rest
            .into_iter()
            .partition(|&host| is_member(plan, group, &findings.hosts[host].name));
        match Vec::is_empty(&members) {
            true if plan.earlier.is_some() => {}
            true => findings.skip(format!(
                "The contract's group {}: none of its hosts took part",
                group.name
            )),
            false => groups.push((group.name.clone(), &group.contract, members)),
        }
    }
    let unnamed = if groups.is_empty() { "all" } else { "others" };
    let featured = by_features(plan, &findings.hosts, &rest);
    let is_divided = featured.len() > 1;
    for (features, members) in featured {
        let name = if is_divided && !features.is_empty() {
            features
        } else {
            unnamed.into()
        };
        groups.push((name, &plan.contract, members));
    }
    let are_several = groups.len() > 1;
    findings.groups.clear();
    for (name, contract, members) in groups {
        if are_several && members.len() < FEWEST_TO_COMPARE {
            findings.skip(format!(
                "How group {name} compares with its like: it has only {}, so only a contract or a baseline judges its speed",
                plural(members.len(), "host")
            ));
        }
        add(plan, findings, name, contract, &members);
    }
    for (switch, names) in plan.switches() {
        for host in names
            .iter()
            .filter_map(|name| findings.hosts.id(name))
            .collect_vec()
        {
            findings.hosts[host].switch.get_or_insert(switch.clone());
        }
    }
}

fn is_member(plan: &Plan, group: &GroupContract, host: &String) -> bool {
    match &group.members {
        Members::Hosts(hosts) => hosts.contains(host),
        Members::Feature(feature) => match plan.features.get(host) {
            Some(own) => own.contains(feature),
            // As in `health`, which does not ask Slurm.
            None => {
                let mut earlier = plan.baseline.iter().flat_map(|baseline| &baseline.groups);
                earlier.any(|then| then.name == group.name && then.hosts.contains(host))
            }
        },
    }
}

fn add(
    plan: &Plan,
    findings: &mut Findings,
    name: String,
    contract: &Contract,
    members: &[HostId],
) {
    let started = members
        .iter()
        .map(|&host| &findings.hosts[host])
        .filter(|host| host.has_started);
    let cores = started
        .map(|host| host.inventory.usable_cores / host.sharers)
        .collect_vec();
    let cores = majority(cores.iter().copied())
        .or(cores.iter().copied().min())
        .unwrap_or(1)
        .max(1);
    members
        .iter()
        .for_each(|&host| findings.hosts[host].group = findings.groups.len());
    findings.groups.push(Group {
        name,
        contract: contract.clone(),
        cores,
        per_host: plan.per_host.unwrap_or(cores),
        noise: BTreeMap::new(),
    });
}

/// Features also name racks and owners. So those that only one host has do not count, and hosts with
/// other features but the same hardware stay together. Gives each part the features that it shares.
fn by_features(plan: &Plan, all: &Hosts, hosts: &[HostId]) -> Vec<(String, Vec<HostId>)> {
    let own = |&host: &HostId| plan.features.get(&all[host].name).into_iter().flatten();
    let holders = plan.features.values().flatten().counts();
    let features =
        |host: &HostId| BTreeSet::from_iter(own(host).filter(|feature| holders[feature] > 1));
    let hardware = |&host: &HostId| {
        let has = &all[host].inventory;
        // Hosts with the same modules report slightly different sizes.
        let memory = (4.0 * (has.memory_bytes as f64).log2()).round() as i64;
        let gpus = has.gpus.values().map(|gpu| &gpu.model).collect_vec();
        (
            has.cores,
            memory,
            gpus,
            has.facts.get(&Fact::Cpu),
            has.facts.get(&Fact::LinkRate),
        )
    };
    let sets = hosts
        .iter()
        .copied()
        .into_group_map_by(features)
        .into_values();
    let kinds = sets.into_group_map_by(|members| majority(members.iter().map(hardware)));
    let kinds = kinds
        .into_values()
        .map(|sets| sets.concat().into_iter().sorted().collect_vec());
    let named = |members: Vec<HostId>| {
        let shared = members.iter().map(features).reduce(|a, b| &a & &b);
        (shared.into_iter().flatten().join("+"), members)
    };
    kinds.sorted().map(named).collect()
}
