//! Which hosts start at all, and which differ from the rest of their group.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use itertools::Itertools;
use protocol::experiment::Workload;
use protocol::probe::{CounterKind, Fact, Inventory, Probe, Reading};

use protocol::text::plural;

use super::contract::Contract;
use super::findings::{Findings, Subject};
use super::hosts::HostId;
use super::job::Job;
use super::poll::poll;
use super::scheduler::Scheduler;
use super::sizes::{SIZES, Size};
use super::stats::majority;
use super::{gpus, groups};

pub fn ask(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    name: &str,
    hosts: &[HostId],
) -> Result<BTreeMap<HostId, Inventory>> {
    let job = Job::new(name, Workload::Probe(Probe::Inventory), 1);
    let answers = poll(scheduler, findings, &job, hosts)?.into_iter();
    let inventories = answers.filter_map(|(host, mut answer)| match answer.readings.pop()? {
        Reading::Inventory(inventory) => Some((host, *inventory)),
        _ => None,
    });
    Ok(inventories.collect())
}

pub fn take(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<String> {
    let inventories = ask(scheduler, findings, "inventory", &findings.hosts.usable())?;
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
    groups::assign(scheduler.plan, findings);
    let groups = findings.hosts.by_group(&hosts);
    scheduler.per_host = groups
        .iter()
        .map(|hosts| findings.group_of(hosts[0]).per_host)
        .min()
        .unwrap_or(1);
    for hosts in &groups {
        let contract = findings.group_of(hosts[0]).contract.clone();
        compare_sizes(&contract, findings, hosts);
        gpus::compare_widths(findings, hosts);
        let facts = hosts
            .iter()
            .flat_map(|&host| findings.hosts[host].inventory.facts.keys().copied());
        for fact in facts.collect::<BTreeSet<_>>() {
            compare_fact(&contract, findings, hosts, fact);
        }
    }
    hosts
        .iter()
        .for_each(|&host| fail_uncorrected_errors(findings, host));
    let started = format!(
        "{} of {} started",
        hosts.len(),
        plural(findings.hosts.ids().len(), "host")
    );
    let named = groups.iter().map(|hosts| {
        format!(
            ", {} in group {}",
            hosts.len(),
            findings.group_of(hosts[0]).name
        )
    });
    Ok(started + &named.filter(|_| groups.len() > 1).join(""))
}

/// Those count even if they came before the run.
fn fail_uncorrected_errors(findings: &mut Findings, host: HostId) {
    for (name, counter) in findings.hosts[host].inventory.counters.clone() {
        if counter.kind == CounterKind::Uncorrected && counter.count > 0 {
            findings.fail(
                Subject::Host(host),
                format!("uncorrected errors: {name} is {}", counter.count),
                None,
            );
        }
    }
}

/// Having less than the middle host fails; having more is only a difference.
fn compare_sizes(contract: &Contract, findings: &mut Findings, hosts: &[HostId]) {
    for Size {
        unit,
        tolerance,
        of: size,
        promised,
        ..
    } in SIZES
    {
        let promised = promised(contract);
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
