//! What the run did to each host's error counters, ports and cards, and what its kernel logged.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::{Itertools, chain};
use protocol::probe::{CounterKind, Inventory};
use protocol::text::plural;

use super::contract::Contract;
use super::findings::{Findings, Subject};
use super::hosts::{HostId, Tally};
use super::scheduler::Scheduler;
use super::{gpus, inventory};

/// A sound InfiniBand or PCI link may count a few errors an hour.
const USUAL_LINK_ERRORS: u64 = 10;

const MOST_KERNEL_ERRORS: usize = 10;

/// How far a counter may rise.
pub fn allowance(contract: &Contract, kind: CounterKind) -> u64 {
    match kind {
        CounterKind::CorrectedMemory => contract.memory_errors.unwrap_or(0),
        CounterKind::Uncorrected | CounterKind::MachineCheck => 0,
        CounterKind::Throttle => contract.throttles.unwrap_or(0),
        CounterKind::CorrectedLink => USUAL_LINK_ERRORS,
    }
}

pub fn meaning(kind: CounterKind) -> &'static str {
    match kind {
        CounterKind::CorrectedMemory => "corrected memory errors",
        CounterKind::Uncorrected => "uncorrected errors",
        CounterKind::MachineCheck => "machine checks",
        CounterKind::Throttle => "thermal throttling",
        CounterKind::CorrectedLink => "errors on a GPU's link",
    }
}

pub fn compare(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<String> {
    let after = inventory::ask(
        scheduler,
        findings,
        "error counters",
        &findings.hosts.usable(),
    )?;
    let (mut compared, mut risen) = (0, Vec::new());
    for hosts in findings
        .hosts
        .by_group(&after.keys().copied().collect_vec())
    {
        let mut throttled = Vec::new();
        for &host in &hosts {
            compare_devices(findings, host, &after[&host]);
            for counter in counters(findings, host, &after[&host]) {
                compared += 1;
                let (own, rise) = (
                    &mut findings.hosts[host],
                    counter.now.saturating_sub(counter.then),
                );
                if let Some(tally) = counter.tally {
                    let most = own.rises.entry(tally).or_default();
                    *most = rise.max(*most);
                }
                own.counts
                    .extend((counter.now > 0).then(|| (counter.name.clone(), counter.now)));
                let reason = format!(
                    "{}: {} rose from {} to {} during the run",
                    counter.meaning, counter.name, counter.then, counter.now
                );
                match counter.tally {
                    _ if rise == 0 => {}
                    _ if rise <= counter.allowed => risen.push(host),
                    Some(Tally::Throttles) => throttled.push((host, reason)),
                    _ => findings.fail(Subject::Host(host), reason, None),
                }
            }
        }
        judge_throttling(findings, &hosts, throttled);
        gpus::compare_speeds(findings, &hosts, |host| &after[&host]);
    }
    if !risen.is_empty() {
        let hosts = findings
            .hosts
            .list(&risen.into_iter().sorted().dedup().collect_vec());
        findings.note(format!(
            "{hosts}: error counters rose, but no further than is allowed"
        ));
    }
    show_kernel_errors(findings, &after);
    list_unread(findings, &after);
    Ok(format!("{} compared", plural(compared, "counter")))
}

struct Counter {
    name: String,
    meaning: &'static str,
    tally: Option<Tally>,
    allowed: u64,
    then: u64,
    now: u64,
}

fn counters(findings: &Findings, host: HostId, after: &Inventory) -> Vec<Counter> {
    let (before, contract) = (
        &findings.hosts[host].inventory,
        &findings.group_of(host).contract,
    );
    let of_ports = after.errors.iter().filter_map(|(name, &now)| {
        Some(Counter {
            name: name.clone(),
            meaning: "port errors",
            tally: Some(Tally::PortErrors),
            allowed: if name.contains("down") {
                0
            } else {
                contract.port_errors.unwrap_or(USUAL_LINK_ERRORS)
            },
            then: *before.errors.get(name)?,
            now,
        })
    });
    let others = after.counters.iter().filter_map(|(name, now)| {
        Some(Counter {
            name: name.clone(),
            meaning: meaning(now.kind),
            tally: match now.kind {
                CounterKind::CorrectedMemory => Some(Tally::MemoryErrors),
                CounterKind::Throttle => Some(Tally::Throttles),
                CounterKind::Uncorrected
                | CounterKind::MachineCheck
                | CounterKind::CorrectedLink => None,
            },
            allowed: allowance(contract, now.kind),
            then: before.counters.get(name)?.count,
            now: now.count,
        })
    });
    chain!(of_ports, others).collect()
}

fn compare_devices(findings: &mut Findings, host: HostId, after: &Inventory) {
    let before = &findings.hosts[host].inventory;
    let cards = before
        .gpus
        .iter()
        .filter_map(|(address, then)| match after.gpus.get(address) {
            None => Some(format!("GPU {address} left the bus during the run")),
            Some(now) => (now.width < then.width)
                .then(|| format!("the link of GPU {address} narrowed during the run, to {now}")),
        });
    let reasons = chain!(
        (after.boot_id != before.boot_id).then(|| "rebooted during the run".into()),
        before.ports.difference(&after.ports).map(|port| format!("port {port} went down during the run")),
        after.saturated.iter().map(|name| format!("{name} stands at its maximum, and so cannot show more errors; reset it with perfquery -R")),
        cards
    );
    for reason in reasons.collect_vec() {
        findings.fail(Subject::Host(host), reason, None);
    }
}

/// Some machines are built to run into their thermal limit. Only a contract can fail those.
fn judge_throttling(findings: &mut Findings, hosts: &[HostId], throttled: Vec<(HostId, String)>) {
    let names = throttled.iter().map(|entry| entry.0).dedup().collect_vec();
    if 2 * names.len() > hosts.len() && findings.group_of(hosts[0]).contract.throttles.is_none() {
        let list = findings.hosts.list(&names);
        return findings.note(format!("{list}: most hosts were throttled for heat during the run; throttles = 0 in a contract fails them"));
    }
    for (host, reason) in throttled {
        findings.fail(Subject::Host(host), reason, None);
    }
}

fn show_kernel_errors(findings: &mut Findings, after: &BTreeMap<HostId, Inventory>) {
    let mut hosts_of: BTreeMap<&String, Vec<HostId>> = BTreeMap::new();
    for (&host, now) in after {
        if let (Some(then), Some(now)) = (
            &findings.hosts[host].inventory.kernel_errors,
            &now.kernel_errors,
        ) {
            let new = now
                .iter()
                .filter(|(number, _)| Some(*number) > then.keys().last());
            new.map(|(_, text)| text)
                .unique()
                .for_each(|text| hosts_of.entry(text).or_default().push(host));
        }
    }
    for (text, hosts) in hosts_of.iter().take(MOST_KERNEL_ERRORS) {
        findings.note(format!(
            "{}: the kernel logged during the run: {text}",
            findings.hosts.list(hosts)
        ));
    }
    if hosts_of.len() > MOST_KERNEL_ERRORS {
        let hosts = hosts_of
            .values()
            .skip(MOST_KERNEL_ERRORS)
            .flatten()
            .copied()
            .sorted()
            .dedup()
            .collect_vec();
        findings.note(format!(
            "{}: the kernel logged more errors; see dmesg",
            findings.hosts.list(&hosts)
        ));
    }
}

fn list_unread(findings: &mut Findings, after: &BTreeMap<HostId, Inventory>) {
    let unread = |host: &Inventory| {
        let lacks = |kind| !host.counters.values().any(|counter| counter.kind == kind);
        let sources = [
            ("port error counters", host.errors.is_empty()),
            ("memory error counts", lacks(CounterKind::CorrectedMemory)),
            ("machine checks", lacks(CounterKind::MachineCheck)),
            ("throttle counts", lacks(CounterKind::Throttle)),
            ("the kernel's log", host.kernel_errors.is_none()),
        ];
        sources
            .iter()
            .filter(|source| source.1)
            .map(|source| source.0)
            .join(", ")
    };
    let by_sources = after
        .keys()
        .copied()
        .into_group_map_by(|host| unread(&after[host]));
    for (sources, hosts) in by_sources
        .into_iter()
        .filter(|entry| !entry.0.is_empty())
        .sorted()
    {
        findings.skip(format!(
            "What the system does not show on {}: {sources}",
            findings.hosts.list(&hosts)
        ));
    }
}
