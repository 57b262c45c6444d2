//! Every pair of hosts, in rounds of disjoint pairs, and then the suspects again.

mod diagnosis;
mod heat_map;
mod peak_bandwidth;
mod probes;
mod retests;
mod sample;
mod switches;
mod table;
mod thresholds;
mod tournament;
mod verdicts;

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::{Itertools, chain};
use protocol::acceptance::{Coverage, Metric};

use super::findings::Findings;
use super::scheduler::Scheduler;
use table::PairTable;
use thresholds::{Usual, class};
use tournament::Tournament;

pub fn test(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<String> {
    let (usable, all) = (findings.hosts.usable(), findings.hosts.ids().len() as u64);
    let total = all * (all - 1) / 2;
    findings.record.pairs = Coverage::of(0, total);
    if let [only] = *usable {
        findings.skip("The network: it takes two hosts");
        findings.hosts[only].untested |= total > 0;
        return Ok("nothing to test on one host".into());
    } else if usable.len() == 2 {
        findings.skip("Whether the one link is slow, or which end is at fault: that takes a third host or a contract");
    }

    // Whatever ends the launches early, the samples so far are still judged.
    let mut tournament = Tournament::default();
    let played = tournament.play_all(scheduler, findings, usable);
    let usual = Usual::of(&findings.hosts, &tournament.samples);
    let thresholds = usual
        .0
        .keys()
        .map(|&class| (class, usual.thresholds(findings, class, &[])));
    let thresholds: BTreeMap<_, _> = thresholds.collect();
    let mut table = PairTable::default();
    for sample in tournament.samples {
        table.add(&sample, &thresholds[&class(&findings.hosts, sample.ends)]);
    }
    let mut retested = played.and_then(|()| retests::run(scheduler, findings, &mut table, &usual));
    let tested = table.pairs.len() as u64;
    findings.record.pairs = Coverage::of(tested, total);
    findings.record.pair_map = heat_map::of(&findings.hosts, &table);

    switches::blame(findings, &mut table);
    let bad_pairs = verdicts::blame_hosts(findings, &table);
    for group in 0..findings.groups.len() {
        retested = retested
            .and_then(|()| peak_bandwidth::test(scheduler, findings, &table, &bad_pairs, group));
    }
    verdicts::blame_links(findings, &table, bad_pairs);
    verdicts::doubt_slow_pairs(findings, &table);
    verdicts::judge_figures(scheduler.plan, findings, &table, &usual);

    let percent = (findings.record.pairs.share * 1000.0).floor() / 10.0;
    if tested < total {
        findings.skip(format!(
            "{} of {total} pairs of hosts: {percent}% were covered",
            total - tested
        ));
    }
    retested?;
    let covered = format!("{tested} of {total} pairs ({percent}%)");
    Ok(chain!(
        [covered],
        findings.medians([Metric::Bandwidth, Metric::Latency])
    )
    .join(", "))
}
