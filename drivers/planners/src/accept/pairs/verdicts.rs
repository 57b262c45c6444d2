//! Blames the hosts and links that retests have confirmed, and leaves the other suspects untested.

use std::collections::BTreeMap;

use itertools::Itertools;
use protocol::acceptance::Metric;
use protocol::text::plural;

use super::diagnosis::diagnose;
use super::sample::Figures;
use super::table::{Pair, PairTable};
use super::thresholds::Usual;
use crate::accept::findings::{Findings, Subject};
use crate::accept::grade::against_promises;
use crate::accept::hosts::{HostId, Link, link};
use crate::accept::outliers::not_retested;
use crate::accept::plan::Plan;
use crate::accept::stats::quantile;

fn fail(findings: &mut Findings, subject: Subject, lead: &str, example: &Pair) {
    let (what, evidence) = example.explain();
    match example.is_broken() {
        true => findings.fail_as_broken(subject, format!("{lead}{what}"), evidence),
        false => findings.fail(subject, format!("{lead}{what}"), evidence),
    }
}

/// Gives the bad pairs that no suspect host explains.
pub fn blame_hosts(findings: &mut Findings, table: &PairTable) -> Vec<Link> {
    let nothing_works = table.pairs.len() > 1 && table.pairs.values().all(Pair::is_bad);
    if let Some((ends, pair)) = table
        .pairs
        .iter()
        .find(|(_, pair)| nothing_works && pair.is_confirmed())
    {
        let lead = format!(
            "no pair of hosts works; between {}: ",
            findings.hosts.names(ends).join(" and ")
        );
        fail(findings, Subject::Cluster, &lead, pair);
        for host in findings.hosts.ids() {
            findings.exclude(host);
            (
                findings.hosts[host].is_broken,
                findings.hosts[host].untested,
            ) = (true, true);
        }
        return Vec::new();
    }
    let (diagnosis, mut unconfirmed) = (diagnose(table, &findings.hosts), Vec::new());
    for suspect in diagnosis.hosts {
        let (host, failing) = (suspect.host, suspect.failing_partners);
        let pairs = failing
            .iter()
            .map(|&partner| (partner, &table.pairs[&link(host, partner)]));
        let confirmed = pairs.filter(|(_, pair)| pair.is_confirmed()).collect_vec();
        let example = confirmed.iter().max_by_key(|(_, pair)| pair.retests);
        let Some(&(partner, pair)) = example.filter(|_| confirmed.len() >= failing.len().min(2))
        else {
            unconfirmed.push(host);
            continue;
        };
        let lead = format!(
            "fails with {} of {} good partners. With {}: ",
            failing.len(),
            suspect.partners,
            findings.hosts[partner].name
        );
        fail(findings, Subject::Host(host), &lead, pair);
        findings.exclude(host);
    }
    findings.leave_untested(unconfirmed, not_retested);
    diagnosis.links
}

/// A slow pair is no bad link if one of its hosts has been blamed since.
pub fn blame_links(findings: &mut Findings, table: &PairTable, bad_pairs: Vec<Link>) {
    let mut unconfirmed = Vec::new();
    for ends in bad_pairs {
        let pair = &table.pairs[&ends];
        let is_only_slow = pair.best.is_some() && !pair.is_wrong;
        if findings.bad_links.contains(&ends) || (is_only_slow && !findings.hosts.are_usable(&ends))
        {
            continue;
        } else if pair.is_confirmed() {
            fail(findings, Subject::Link(ends), "", pair);
        } else {
            unconfirmed.extend(ends);
        }
    }
    findings.leave_untested(unconfirmed, not_retested);
}

/// Noise widens the limits at which a pair fails, but not those at which it passes.
pub fn doubt_slow_pairs(findings: &mut Findings, table: &PairTable) {
    let usable = table
        .pairs
        .iter()
        .filter(|(ends, _)| findings.hosts.are_usable(*ends));
    let unproven = usable
        .filter_map(|(ends, pair)| Some((*ends, pair.doubt()?)))
        .collect_vec();
    if let Some((ends, figure)) = unproven.first() {
        let (pairs, example) = (
            plural(unproven.len(), "pair"),
            findings.hosts.names(ends).join(" and "),
        );
        findings.leave_untested(unproven.iter().flat_map(|pair| pair.0), |hosts| {
            format!("{hosts}: {pairs} never came near the usual speed, and the machine is too noisy to tell why. {example} had {figure}")
        });
    }
}

/// Gives each host the median of its pairs, and holds that against the contract and the baseline.
pub fn judge_figures(plan: &Plan, findings: &mut Findings, table: &PairTable, usual: &Usual) {
    let mut by_host: BTreeMap<HostId, Vec<(usize, Figures)>> = BTreeMap::new();
    for (&[a, b], pair) in &table.pairs {
        for (host, partner) in [(a, b), (b, a)] {
            // A bad pair counts only for the host that it was laid on.
            if findings.hosts.is_usable(partner)
                && !(pair.is_bad() && findings.hosts.is_usable(host))
            {
                by_host
                    .entry(host)
                    .or_default()
                    .extend(pair.best.map(|best| (findings.hosts[partner].group, best)));
            }
        }
    }
    for host in findings.hosts.ids() {
        let (pairs, own) = (
            by_host.remove(&host).unwrap_or_default(),
            findings.hosts[host].group,
        );
        // Its pairs within its own group, if it has any.
        let Some(other) = pairs
            .iter()
            .map(|pair| pair.0)
            .min_by_key(|&group| (group != own, group))
        else {
            findings.hosts[host].untested = true;
            continue;
        };
        let pairs = pairs
            .iter()
            .filter(|pair| pair.0 == other)
            .map(|pair| pair.1)
            .collect_vec();
        for usual in usual
            .0
            .get(&[own.min(other), own.max(other)])
            .into_iter()
            .flatten()
        {
            findings.groups[own].noise.insert(usual.metric, usual.noise);
            let measured = pairs
                .iter()
                .filter(|figures| usual.metric != Metric::Loss || figures.loss.is_some());
            let mut values = measured
                .map(|figures| figures.get(usual.metric))
                .collect_vec();
            let Some(median) = quantile(usual.metric, &mut values, 0.5) else {
                continue;
            };
            findings.hosts[host].figures.insert(usual.metric, median);
            let shortfall = against_promises(plan, findings, host, median, usual);
            if let Some(shortfall) = shortfall.filter(|_| findings.hosts.is_usable(host)) {
                shortfall.record(
                    findings,
                    host,
                    &format!("the median of {}", plural(pairs.len(), "pair")),
                    None,
                );
            }
        }
    }
}
