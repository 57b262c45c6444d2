//! Which hosts start at all, which differ from the rest, and whose ports count errors.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use itertools::Itertools;
use protocol::experiment::Workload;
use protocol::probe::{Fact, Inventory, Probe, Reading};

use protocol::text::plural;

use super::contract::Contract;
use super::findings::{Findings, Subject};
use super::hosts::HostId;
use super::job::Job;
use super::poll::poll;
use super::scheduler::Scheduler;

const GIB: f64 = (1u64 << 30) as f64;

/// Firmware and the kernel reserve a little more on some hosts; a missing module takes far more.
const MEMORY_TOLERANCE: f64 = 0.02;

/// A sound InfiniBand link may count a few symbol errors an hour.
const USUAL_PORT_ERRORS: u64 = 10;

fn ask(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    name: &str,
) -> Result<BTreeMap<HostId, Inventory>> {
    let job = Job::new(name, Workload::Probe(Probe::Inventory), 1);
    let answers = poll(scheduler, findings, &job, &findings.hosts.usable())?.into_iter();
    let inventories = answers.filter_map(|(host, mut answer)| match answer.readings.pop()? {
        Reading::Inventory(inventory) => Some((host, *inventory)),
        _ => None,
    });
    Ok(inventories.collect())
}

pub fn take(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<String> {
    let inventories = ask(scheduler, findings, "inventory")?;
    let sharers = inventories
        .values()
        .counts_by(|inventory| inventory.boot_id.clone());
    for (id, inventory) in inventories {
        let host = &mut findings.hosts[id];
        host.has_started = true;
        host.sharers = sharers[&inventory.boot_id] as u32;
        host.inventory = inventory;
    }
    let hosts = findings.hosts.usable();
    let sharing = hosts
        .iter()
        .filter(|&&host| findings.hosts[host].sharers > 1)
        .count();
    if sharing > 0 {
        findings.note(format!("{sharing} hosts share a machine with others, so its cores and memory were divided among them"));
    }
    let own_cores =
        |&host: &HostId| findings.hosts[host].inventory.usable_cores / findings.hosts[host].sharers;
    let usual_cores = majority(hosts.iter().map(own_cores)).or(hosts.iter().map(own_cores).min());
    scheduler.per_host = scheduler
        .plan
        .per_host
        .unwrap_or(usual_cores.unwrap_or(1).max(1));
    compare_sizes(&scheduler.plan.contract, findings, &hosts);
    let facts: BTreeSet<Fact> = hosts
        .iter()
        .flat_map(|&host| findings.hosts[host].inventory.facts.keys().copied())
        .collect();
    for fact in facts {
        compare_fact(&scheduler.plan.contract, findings, &hosts, fact);
    }
    Ok(format!(
        "{} of {} started",
        hosts.len(),
        plural(findings.hosts.ids().len(), "host")
    ))
}

/// The value that more than half have.
fn majority<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let runs = values.into_iter().sorted().dedup_with_count().collect_vec();
    let total: usize = runs.iter().map(|run| run.0).sum();
    runs.into_iter()
        .find(|run| 2 * run.0 > total)
        .map(|run| run.1)
}

/// Having less than the middle host fails; having more is only a difference.
fn compare_sizes(contract: &Contract, findings: &mut Findings, hosts: &[HostId]) {
    let cores: fn(&Inventory) -> f64 = |inventory| inventory.cores.into();
    let memory: fn(&Inventory) -> f64 =
        |inventory| (inventory.memory_bytes as f64 / GIB * 10.0).round() / 10.0;
    let sizes = [
        ("cores", cores, 0.0, contract.cores.map(f64::from)),
        (
            "GiB of memory",
            memory,
            MEMORY_TOLERANCE,
            contract.memory_gib,
        ),
    ];
    for (unit, size, tolerance, promised) in sizes {
        let values = hosts
            .iter()
            .map(|&host| size(&findings.hosts[host].inventory))
            .collect_vec();
        let Some(middle) = values
            .iter()
            .copied()
            .sorted_by(f64::total_cmp)
            .nth(values.len().saturating_sub(1) / 2)
        else {
            return;
        };
        let mut larger = Vec::new();
        for (&host, value) in hosts.iter().zip(values) {
            if let Some(promised) = promised.filter(|&promised| value < promised) {
                findings.fail(
                    Subject::Host(host),
                    format!("has {value} {unit}, against {promised} in the contract"),
                    None,
                );
            } else if value < middle * (1.0 - tolerance) {
                findings.fail(
                    Subject::Host(host),
                    format!("has {value} {unit}, where most hosts have {middle}"),
                    None,
                );
            } else if value > middle * (1.0 + tolerance) {
                larger.push(host);
            }
        }
        if !larger.is_empty() {
            findings.note(format!(
                "{}: more than the usual {middle} {unit}",
                findings.hosts.list(&larger)
            ));
        }
    }
}

/// A host fails if it lacks a port like those of most hosts, or differs where the contract forbids.
fn compare_fact(contract: &Contract, findings: &mut Findings, hosts: &[HostId], fact: Fact) {
    let of = |&host: &HostId| {
        findings.hosts[host]
            .inventory
            .facts
            .get(&fact)
            .cloned()
            .unwrap_or_default()
    };
    let usual = majority(hosts.iter().map(of));
    let kinds: BTreeMap<_, _> = hosts
        .iter()
        .copied()
        .into_group_map_by(of)
        .into_iter()
        .collect();
    let show = |values: &[String]| {
        if values.is_empty() {
            "none".into()
        } else {
            values.join(", ")
        }
    };
    let must_match = contract.same.contains(&fact);
    let Some(usual) = usual else {
        let kinds = kinds
            .iter()
            .map(|(values, hosts)| format!("{} on {}", show(values), findings.hosts.list(hosts)));
        let text = format!("The hosts differ in {fact}: {}", kinds.take(8).join("; "));
        return if must_match {
            findings.fail(Subject::Cluster, text, None)
        } else {
            findings.note(text)
        };
    };
    for (values, odd) in kinds.into_iter().filter(|(values, _)| *values != usual) {
        let text = format!(
            "{fact} is {}, where most hosts have {}",
            show(&values),
            show(&usual)
        );
        let ports = |values: &[String], kind| values.iter().filter(|&value| value == kind).count();
        let lacks_a_port = matches!(fact, Fact::Mtu | Fact::LinkRate)
            && usual
                .iter()
                .any(|kind| ports(&values, kind) < ports(&usual, kind));
        if must_match || lacks_a_port {
            odd.iter()
                .for_each(|&host| findings.fail(Subject::Host(host), text.clone(), None));
        } else {
            findings.note(format!("{}: {text}", findings.hosts.list(&odd)));
        }
    }
}

/// Takes the inventory again, to see what the traffic did to the error counters.
pub fn compare_counters(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<String> {
    let allowed = scheduler
        .plan
        .contract
        .port_errors
        .unwrap_or(USUAL_PORT_ERRORS);
    let (mut counters, mut risen) = (0, Vec::new());
    for (host, after) in ask(scheduler, findings, "error counters")? {
        let before = findings.hosts[host].inventory.clone();
        if after.boot_id != before.boot_id {
            findings.fail(Subject::Host(host), "rebooted during the run".into(), None);
        }
        for port in before.ports.difference(&after.ports) {
            findings.fail(
                Subject::Host(host),
                format!("port {port} went down during the run"),
                None,
            );
        }
        for name in &after.saturated {
            let reason = format!(
                "{name} stands at its maximum, and so cannot show more errors; reset it with perfquery -R"
            );
            findings.fail(Subject::Host(host), reason, None);
        }
        for (name, &now) in &after.errors {
            let Some(&then) = before.errors.get(name) else {
                continue;
            };
            counters += 1;
            findings.hosts[host].counters_compared = true;
            if now.saturating_sub(then) > if name.contains("down") { 0 } else { allowed } {
                findings.fail(
                    Subject::Host(host),
                    format!("{name} rose from {then} to {now} during the run"),
                    None,
                );
            } else if now > then {
                risen.push(host);
            }
        }
    }
    risen.dedup();
    if !risen.is_empty() {
        findings.note(format!(
            "{}: error counters rose, each by {allowed} at most",
            findings.hosts.list(&risen)
        ));
    }
    if counters == 0 {
        findings.skip("Port error counters: no host shows any");
    }
    Ok(format!(
        "{} compared",
        plural(counters, "port error counter")
    ))
}
