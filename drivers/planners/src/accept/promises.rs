//! Each key of the contract beside what was measured.

use std::fmt::Display;

use itertools::{Itertools, chain};
use protocol::acceptance::{Promise, Standing};
use protocol::text::median;

use super::contract::Contract;
use super::findings::Findings;
use super::hosts::{Host, HostId, Tally};
use super::sizes::SIZES;

/// A promise, and each host's value for it.
struct Measured {
    promise: Promise,
    unmeasured: Vec<HostId>,
}

pub fn table(contract: &Contract, findings: &Findings) -> Vec<Promise> {
    all(contract, findings)
        .into_iter()
        .map(|measured| measured.promise)
        .collect()
}

/// A promise that nothing measured has not been kept: its hosts are left untested.
pub fn require_measured(contract: &Contract, findings: &mut Findings) {
    for Measured {
        promise,
        unmeasured,
    } in all(contract, findings)
    {
        findings.leave_untested(unmeasured, |hosts| {
            format!("The contract's {} on {hosts}: not measured", promise.key)
        });
    }
}

fn all(contract: &Contract, findings: &Findings) -> Vec<Measured> {
    let groups = findings.hosts.by_group(&findings.hosts.ids().collect_vec());
    let of_cluster = [
        (
            "bisection-gb-per-s",
            contract.bisection_gb_per_s,
            true,
            findings.bisection,
        ),
        (
            "loaded-latency-us",
            contract.loaded_latency_us,
            false,
            findings.loaded_latency,
        ),
    ];
    let of_cluster = of_cluster
        .into_iter()
        .filter_map(|(key, limit, is_floor, value)| {
            let mut measured = measure(
                findings,
                &findings.hosts.usable(),
                key,
                limit?,
                is_floor,
                |_| value,
            );
            (measured.promise.group, measured.promise.worst_host) = (None, None);
            Some(measured)
        });
    chain!(
        groups.iter().flat_map(|hosts| of_group(findings, hosts)),
        of_cluster
    )
    .collect()
}

fn of_group(findings: &Findings, hosts: &[HostId]) -> Vec<Measured> {
    let contract = &findings.group_of(hosts[0]).contract;
    let figures = contract.bounds().map(|(metric, limit)| {
        let mut measured = measure(
            findings,
            hosts,
            metric,
            limit,
            metric.more_is_better(),
            |host| host.worst(metric),
        );
        measured.promise.median = findings
            .hosts
            .median(metric, hosts)
            .or(measured.promise.median);
        measured
    });
    let sizes = SIZES.iter().filter_map(|size| {
        let of_host = |host: &Host| host.has_started.then(|| (size.of)(&host.inventory));
        Some(measure(
            findings,
            hosts,
            size.key,
            (size.promised)(contract)?,
            true,
            of_host,
        ))
    });
    let tallies = [
        ("port-errors", contract.port_errors, Tally::PortErrors),
        ("memory-errors", contract.memory_errors, Tally::MemoryErrors),
        ("throttles", contract.throttles, Tally::Throttles),
    ];
    let tallies = tallies.into_iter().filter_map(|(key, limit, tally)| {
        Some(measure(
            findings,
            hosts,
            key,
            limit? as f64,
            false,
            |host| Some(*host.rises.get(&tally)? as f64),
        ))
    });
    // The value is the number of different ones.
    let facts = contract.same.iter().map(|fact| {
        let own = |host: &Host| {
            host.inventory
                .facts
                .get(fact)
                .filter(|values| !values.is_empty())
                .cloned()
        };
        let kinds = hosts
            .iter()
            .filter_map(|&host| own(&findings.hosts[host]))
            .unique()
            .count();
        let mut measured = measure(
            findings,
            hosts,
            format!("same {fact}"),
            1.0,
            false,
            |host| own(host).map(|_| kinds as f64),
        );
        (measured.promise.worst_host, measured.promise.median) = (None, None);
        measured
    });
    chain!(figures, sizes, tallies, facts).collect()
}

fn measure(
    findings: &Findings,
    hosts: &[HostId],
    key: impl Display,
    limit: f64,
    is_floor: bool,
    value: impl Fn(&Host) -> Option<f64>,
) -> Measured {
    let values = hosts
        .iter()
        .map(|&host| (host, value(&findings.hosts[host])))
        .collect_vec();
    let known = || {
        values
            .iter()
            .filter_map(|&(host, value)| Some((host, value?)))
    };
    let sign = if is_floor { 1.0 } else { -1.0 };
    let worst = known().min_by(|a, b| (sign * a.1).total_cmp(&(sign * b.1)));
    let promise = Promise {
        key: key.to_string(),
        group: hosts
            .first()
            .map(|&host| findings.group_of(host).name.clone()),
        limit,
        is_floor,
        worst_host: worst.map(|(host, _)| findings.hosts[host].name.clone()),
        worst: worst.map(|(_, value)| value),
        median: median(known().map(|(_, value)| value)),
        standing: match worst {
            Some((_, value)) if sign * value < sign * limit => Standing::Fail,
            Some(_) if known().count() == hosts.len() => Standing::Pass,
            _ => Standing::Untested,
        },
    };
    let unmeasured = values
        .iter()
        .filter(|(host, value)| value.is_none() && findings.hosts.is_usable(*host));
    Measured {
        promise,
        unmeasured: unmeasured.map(|entry| entry.0).collect(),
    }
}
