//! Whether the bad pairs are those of one switch.

use itertools::Itertools;

use super::table::{Pair, PairTable};
use crate::accept::findings::Findings;
use crate::accept::hosts::{HostId, Link};

fn are_mostly_bad<'a>(pairs: impl Iterator<Item = &'a Pair>) -> bool {
    pairs
        .map(|pair| if pair.is_bad() { 1 } else { -1 })
        .sum::<i32>()
        > 0
}

/// Names each switch whose hosts fail with most others, and takes its pairs out of the table.
pub fn blame(findings: &mut Findings, table: &mut PairTable) {
    if table.pairs.values().all(Pair::is_bad) || !table.pairs.values().any(Pair::is_bad) {
        return;
    }
    let usable = findings.hosts.usable().into_iter();
    let switches = usable
        .filter_map(|host| Some((findings.hosts[host].switch.clone()?, host)))
        .into_group_map();
    let mut switches = switches
        .into_iter()
        .filter(|(_, hosts)| hosts.len() > 1)
        .sorted()
        .collect_vec();
    loop {
        // A bad switch spoils part of every other's pairs, so the worst goes first.
        let severities = switches.iter().map(|(_, hosts)| severity(table, hosts));
        let Some((_, worst)) = severities
            .zip(0..)
            .filter_map(|(severity, index)| Some((severity?, index)))
            .max()
        else {
            return;
        };
        let (switch, hosts) = switches.remove(worst);
        fail(findings, table, &switch, &hosts);
    }
}

fn with_ends_in<'a>(
    table: &'a PairTable,
    hosts: &'a [HostId],
    count: usize,
) -> impl Iterator<Item = (&'a Link, &'a Pair)> + Clone {
    let is_in = |host: &&HostId| hosts.binary_search(host).is_ok();
    table
        .pairs
        .iter()
        .filter(move |(ends, _)| ends.iter().filter(is_in).count() == count)
}

/// `None` unless every host fails with most partners beyond the switch, and retests have confirmed two such pairs.
/// Where only some do, those hosts are at fault.
fn severity(table: &PairTable, hosts: &[HostId]) -> Option<(bool, usize)> {
    let crossing = with_ends_in(table, hosts, 1).collect_vec();
    let fails = |host: &HostId| {
        are_mostly_bad(
            crossing
                .iter()
                .filter(|(ends, _)| ends.contains(host))
                .map(|entry| entry.1),
        )
    };
    let bad = crossing.iter().filter(|(_, pair)| pair.is_bad());
    let is_suspect =
        hosts.iter().all(fails) && bad.clone().filter(|(_, pair)| pair.is_confirmed()).count() > 1;
    let is_bad_inside = || are_mostly_bad(with_ends_in(table, hosts, 2).map(|entry| entry.1));
    is_suspect.then(|| (is_bad_inside(), 1000 * bad.count() / crossing.len()))
}

fn fail(findings: &mut Findings, table: &mut PairTable, switch: &str, hosts: &[HostId]) {
    let crossing = with_ends_in(table, hosts, 1).collect_vec();
    let bad = crossing
        .iter()
        .filter(|(_, pair)| pair.is_bad())
        .collect_vec();
    let &&(ends, example) = bad
        .iter()
        .max_by_key(|(_, pair)| pair.retests)
        .expect("it has bad pairs");
    let (what, evidence) = example.explain();
    let (list, between) = (
        findings.hosts.list(hosts),
        findings.hosts.names(ends).join(" and "),
    );
    let lead = format!(
        "{} of {} pairs between {list} and the other hosts are bad",
        bad.len(),
        crossing.len()
    );
    if are_mostly_bad(with_ends_in(table, hosts, 2).map(|entry| entry.1)) {
        let reason = format!("{lead}, and so are most among them. Between {between}: {what}");
        findings.fail_part(format!("switch {switch}"), reason, evidence);
        hosts.iter().for_each(|&host| findings.exclude(host));
        findings.leave_untested(hosts.iter().copied(), |hosts| {
            format!("{hosts}: they are on the bad switch {switch}")
        });
    } else {
        let reason = format!("{lead}, but not those among them. Between {between}: {what}");
        findings.fail_part(findings.hosts.uplink(switch), reason, evidence);
        findings
            .kept_apart
            .extend(crossing.iter().map(|entry| *entry.0));
    }
    let crossing = crossing.into_iter().map(|entry| *entry.0).collect_vec();
    crossing
        .iter()
        .for_each(|ends| drop(table.pairs.remove(ends)));
}
