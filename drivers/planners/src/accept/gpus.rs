//! Missing and degraded GPUs, as far as the PCI bus shows them.

use itertools::Itertools;
use protocol::probe::{Gpu, Inventory};

use super::findings::{Findings, Subject};
use super::hosts::HostId;
use super::stats::majority;

/// The cards whose link is worse than that of the same card in most of the `hosts`, which are of one
/// group: each with its host, its address, and both values. Cards of a model are matched best to best,
/// since a host may have a narrower slot by design, and addresses differ.
fn below_usual(
    findings: &Findings,
    hosts: &[HostId],
    value: fn(&Gpu) -> Option<f64>,
) -> Vec<(HostId, String, f64, f64)> {
    let ranked = |&host: &HostId| {
        let cards = findings.hosts[host].inventory.gpus.iter();
        let cards = cards
            .filter_map(|(address, gpu)| Some((&gpu.model, (address, value(gpu)?))))
            .into_group_map();
        cards.into_iter().flat_map(move |(model, cards)| {
            let best_first = cards
                .into_iter()
                .sorted_by(|a, b| b.1.total_cmp(&a.1))
                .enumerate();
            best_first
                .map(move |(place, (address, value))| ((model, place), (host, address, value)))
        })
    };
    let odd = |cards: Vec<(HostId, &String, f64)>| {
        let values = cards.iter().map(|card| card.2);
        let usual = majority(values.clone().map(f64::to_bits))
            .map(f64::from_bits)
            .or(values.reduce(f64::max));
        let worse = cards.into_iter().filter(move |card| Some(card.2) < usual);
        worse
            .filter_map(move |(host, address, value)| Some((host, address.clone(), value, usual?)))
            .collect_vec()
    };
    let by_place = hosts.iter().flat_map(ranked).into_group_map().into_values();
    by_place
        .flat_map(odd)
        .sorted_by_key(|card| (card.0, card.1.clone()))
        .collect()
}

pub fn compare_widths(findings: &mut Findings, hosts: &[HostId]) {
    for (host, address, lanes, usual) in
        below_usual(findings, hosts, |gpu| gpu.width.map(f64::from))
    {
        let reason = format!(
            "GPU {address} has a link of {lanes} lanes, where the other hosts have {usual}"
        );
        findings.fail(Subject::Host(host), reason, None);
    }
}

/// An idle card may slow its link down, so one fails only if it was behind the others at the start
/// and is no faster at the end.
pub fn compare_speeds<'a>(
    findings: &mut Findings,
    hosts: &[HostId],
    at_end: impl Fn(HostId) -> &'a Inventory,
) {
    for (host, address, speed, usual) in below_usual(findings, hosts, |gpu| gpu.speed) {
        if at_end(host)
            .gpus
            .get(&address)
            .is_some_and(|gpu| gpu.speed < Some(usual))
        {
            let reason = format!(
                "GPU {address} has a link of {speed} GT/s, where the other hosts have {usual}"
            );
            findings.fail(Subject::Host(host), reason, None);
        }
    }
}
