//! Each rail by itself. MPI spreads its traffic over all of them, which hides a slow one.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use protocol::acceptance::Metric;
use protocol::probe::Inventory;
use protocol::text::median;

use super::flood::Flood;
use crate::accept::findings::Findings;
use crate::accept::hosts::HostId;
use crate::accept::inventory;
use crate::accept::outliers::{self, Measurements};
use crate::accept::scheduler::Scheduler;
use crate::accept::stats::{RobustStats, majority};
use crate::engine::significance::Significance;

/// The share of a host's traffic that must leave by the rail, for the test to have been of that rail.
const LEAST_SHARE: f64 = 0.75;

/// How each library is told to take one port. Those that a library does not know do no harm.
fn settings(rail: &str) -> BTreeMap<String, String> {
    let settings = match rail.split_once('/') {
        Some((adapter, port)) => vec![
            ("UCX_NET_DEVICES", format!("{adapter}:{port}")),
            (
                "OMPI_MCA_btl_openib_if_include",
                format!("{adapter}:{port}"),
            ),
            ("FI_VERBS_DEVICE_NAME", adapter.into()),
            ("MV2_IBA_HCA", adapter.into()),
        ],
        None => [
            "UCX_NET_DEVICES",
            "OMPI_MCA_btl_tcp_if_include",
            "FI_TCP_IFACE",
            "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE",
        ]
        .map(|name| (name, rail.into()))
        .into(),
    };
    settings
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect()
}

pub fn test(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<String> {
    // A host that the pairs found slow takes part, to show which of its rails is.
    let hosts = findings
        .hosts
        .ids()
        .filter(|&host| findings.hosts[host].has_started && !findings.hosts[host].is_broken);
    let mut tested = Vec::new();
    for hosts in findings.hosts.by_group(&hosts.collect_vec()) {
        let rails_of = |&host: &HostId| {
            findings.hosts[host]
                .inventory
                .rails
                .keys()
                .cloned()
                .collect_vec()
        };
        let rails = majority(hosts.iter().map(rails_of)).unwrap_or_default();
        let (hosts, odd): (Vec<_>, Vec<_>) =
            hosts.into_iter().partition(|host| rails_of(host) == rails);
        if rails.len() > 1 && hosts.len() > 1 {
            if !odd.is_empty() {
                findings.skip(format!(
                    "The rails of {}: their ports have other names",
                    findings.hosts.list(&odd)
                ));
            }
            tested.extend(test_group(scheduler, findings, &hosts, &rails)?);
        }
    }
    Ok(match tested.is_empty() {
        true => "none: no two rails were tested".into(),
        false => findings.medians(tested.into_iter().unique()).join(", "),
    })
}

fn flood(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    metric: Metric,
    rail: &str,
    hosts: &[HostId],
) -> Result<Measurements> {
    let flood = Flood {
        name: format!("flood on rail {rail}"),
        per_host: findings.group_of(hosts[0]).per_host,
        env: settings(rail),
    };
    let mut measured = flood.ring(scheduler, findings, metric, hosts)?;
    // A port that leads to no other host is no rail.
    if measured.values().all(|host| host.figures.is_empty()) {
        measured.clear();
    }
    Ok(measured)
}

fn test_group(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    hosts: &[HostId],
    rails: &[String],
) -> Result<Vec<Metric>> {
    let mut tested = Vec::new();
    for rail in rails {
        let metric = Metric::Rail(rail.parse().map_err(anyhow::Error::msg)?);
        let hosts = hosts
            .iter()
            .copied()
            .filter(|&host| !findings.hosts[host].is_broken)
            .collect_vec();
        let witness = &hosts[..hosts.len().min(1)];
        let before = inventory::ask(scheduler, findings, "port counters", witness)?;
        let mut was_taken = None;
        let measure = |scheduler: &mut Scheduler, findings: &mut Findings, hosts: &[HostId]| {
            let mut measured = flood(scheduler, findings, metric, rail, hosts)?;
            if was_taken.is_none() {
                let after = inventory::ask(scheduler, findings, "port counters", witness)?;
                was_taken = Some(
                    before
                        .values()
                        .zip(after.values())
                        .any(|(then, now)| took(rail, then, now)),
                );
            }
            measured.retain(|_, _| was_taken == Some(true));
            Ok(measured)
        };
        let figures = outliers::test(scheduler, findings, &hosts, measure)?;
        match median(figures.into_values()) {
            Some(usual) => tested.push((rail, RobustStats::exact(metric, usual))),
            None => findings.skip(format!(
                "Rail {rail} by itself: no traffic crossed it, or MPI did not keep to it"
            )),
        }
    }
    compare(scheduler, findings, hosts, &tested)?;
    Ok(tested.iter().map(|rail| rail.1.metric).collect())
}

fn took(rail: &str, then: &Inventory, now: &Inventory) -> bool {
    let sent = |name: &str| {
        let [then, now] =
            [then, now].map(|host| host.rails.get(name).map_or(0, |rail| rail.sent_bytes));
        now.saturating_sub(then) as f64
    };
    sent(rail) > LEAST_SHARE * now.rails.keys().map(|name| sent(name)).sum::<f64>()
}

/// A rail that is slow on every host has no outliers, so it is held to the best rail of the same nominal rate.
fn compare(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    hosts: &[HostId],
    tested: &[(&String, RobustStats)],
) -> Result<()> {
    let nominal = findings.hosts[hosts[0]].inventory.rails.clone();
    let retests = Significance::Low.repeats();
    'rails: for &(rail, mut own) in tested {
        let alike = tested
            .iter()
            .filter(|other| nominal[other.0].rate == nominal[rail].rate);
        let Some(&(fastest, mut best)) = alike.max_by(|a, b| a.1.median.total_cmp(&b.1.median))
        else {
            continue;
        };
        let mut evidence = None;
        for retest in 0..=retests {
            if own.median >= best.loosest_pass_limit() {
                continue 'rails;
            }
            for (name, usual) in [(rail, &mut own), (fastest, &mut best)]
                .into_iter()
                .rev()
                .filter(|_| retest < retests)
            {
                let hosts = hosts
                    .iter()
                    .copied()
                    .filter(|&host| !findings.hosts[host].is_broken)
                    .collect_vec();
                let measured = flood(scheduler, findings, usual.metric, name, &hosts)?;
                usual.median = median(
                    measured
                        .values()
                        .flat_map(|host| &host.figures)
                        .map(|figure| figure.median),
                )
                .unwrap_or(usual.median);
                evidence = measured.into_values().find_map(|host| host.evidence);
            }
        }
        let [slow, fast] = [own, best].map(|usual| usual.metric.show(usual.median));
        let reason = format!(
            "the median host takes in {slow} on it, and {fast} on rail {fastest}; so in each of {} launches",
            retests + 1
        );
        findings.fail_part(format!("rail {rail}"), reason, evidence);
    }
    Ok(())
}
