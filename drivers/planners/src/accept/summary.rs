//! The findings as an `Acceptance`.

use std::collections::BTreeMap;

use itertools::Itertools;
use protocol::acceptance::{
    Acceptance, ClusterVerdict, Group, Hardware, Metric, Standing, Trend, Typical, VERSION,
};
use protocol::text::median;

use super::findings::Findings;
use super::hosts::{Host, HostId, Link, memory_gib};
use super::plan::Plan;
use super::{advice, promises, retest};

/// The hosts that a plot over time draws by name.
const MOST_LINES: usize = 6;

/// How far the stages have come.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// A stage that every host must pass is still to finish.
    Partial,
    Complete,
    /// The launcher does not work, which says nothing about any host.
    NothingLaunched,
}

pub fn summarise(plan: &Plan, findings: &Findings, progress: Progress) -> Acceptance {
    let standing = |host: &Host| match progress {
        Progress::Partial | Progress::Complete if host.failed => Standing::Fail,
        Progress::Complete if !host.untested => Standing::Pass,
        _ => Standing::Untested,
    };
    let (all, ids) = (&findings.hosts, findings.hosts.ids().collect_vec());
    let (names, groups) = (
        |ends: &Link| ends.map(|host| all[host].name.clone()),
        all.by_group(&ids),
    );
    let group = |hosts: &Vec<HostId>| Group {
        name: findings.group_of(hosts[0]).name.clone(),
        hosts: all.names(hosts),
        ranks_per_host: findings.group_of(hosts[0]).per_host,
        typical: typical(findings, hosts),
    };
    let counted = all.iter().filter(|host| !host.counts.is_empty());
    let mut found = Acceptance {
        version: VERSION,
        hosts: all
            .iter()
            .map(|host| (host.name.clone(), standing(host)))
            .collect(),
        bad_links: findings.bad_links.iter().map(names).collect(),
        figures: all
            .iter()
            .map(|host| (host.name.clone(), host.figures.clone()))
            .collect(),
        typical: typical(findings, &ids),
        left_out: plan.left_out.clone(),
        untested_gpus: all
            .iter()
            .filter(|host| !host.gpus_exercised)
            .map(|host| host.inventory.gpus.len())
            .sum(),
        groups: groups.iter().map(group).collect(),
        promises: promises::table(&plan.contract, findings),
        inventory: inventory(findings),
        counters: counted
            .map(|host| (host.name.clone(), host.counts.clone()))
            .collect(),
        trends: groups
            .iter()
            .flat_map(|hosts| trends(findings, hosts))
            .collect(),
        settings: Some(plan.settings.clone()),
        ..findings.record.clone()
    };
    found.not_tested.extend(gaps(findings));
    if progress == Progress::NothingLaunched {
        found.failures = found.failures.pop().into_iter().collect();
        found
            .failures
            .iter_mut()
            .for_each(|failure| failure.hosts.clear());
        found.verdict = ClusterVerdict::LaunchFailed;
        return found;
    }
    if let Some(earlier) = &plan.earlier {
        retest::merge(earlier, &mut found);
    }
    advice::conclude(&mut found);
    found
}

/// The median of the hosts' figures, which is the one that every report shows.
fn typical(findings: &Findings, hosts: &[HostId]) -> BTreeMap<Metric, Typical> {
    let groups = hosts
        .iter()
        .map(|&host| findings.hosts[host].group)
        .unique();
    let noises = groups.flat_map(|group| findings.groups[group].noise.clone());
    let typical = |(metric, noise)| {
        Some((
            metric,
            Typical {
                median: findings.hosts.median(metric, hosts)?,
                noise,
            },
        ))
    };
    noises
        .filter(|(_, noise)| noise.is_finite())
        .filter_map(typical)
        .collect()
}

fn gaps(findings: &Findings) -> Vec<String> {
    let all = &findings.hosts;
    let left = all
        .ids()
        .filter_map(|host| Some((all[host].excluded_in.clone()?, host)))
        .into_group_map();
    let left = left.into_iter().sorted_by_key(|(_, hosts)| hosts[0]).map(|(stage, hosts)| {
        format!("{} after the {stage} stage: left out, to keep the others' results sound. See which hosts each stage had", all.list(&hosts))
    });
    let idle = all
        .ids()
        .filter(|&host| !all[host].gpus_exercised && !all[host].inventory.gpus.is_empty());
    let idle = Some(all.list(&idle.collect_vec())).filter(|hosts| !hosts.is_empty());
    let idle = idle.map(|hosts| {
        format!("The GPUs of {hosts}: only listed. A [[check]] with gpus = true exercises them")
    });
    left.chain(idle).collect()
}

fn inventory(findings: &Findings) -> Vec<Hardware> {
    let mut kinds: Vec<Hardware> = Vec::new();
    for host in findings.hosts.iter().filter(|host| host.has_started) {
        let has = &host.inventory;
        let own = Hardware {
            hosts: vec![host.name.clone()],
            cores: has.cores,
            memory_gib: memory_gib(has),
            gpus: has.gpus.values().cloned().collect(),
            ports: has.ports.iter().cloned().collect(),
            facts: has.facts.clone(),
        };
        let is_alike = |kind: &&mut Hardware| {
            (
                kind.cores,
                kind.memory_gib,
                &kind.gpus,
                &kind.ports,
                &kind.facts,
            ) == (own.cores, own.memory_gib, &own.gpus, &own.ports, &own.facts)
        };
        match kinds.iter_mut().find(is_alike) {
            Some(kind) => kind.hosts.extend(own.hosts),
            None => kinds.push(own),
        }
    }
    kinds
}

fn trends(findings: &Findings, hosts: &[HostId]) -> Vec<Trend> {
    let histories = hosts.iter().flat_map(|&host| {
        let host = &findings.hosts[host];
        host.history
            .iter()
            .map(move |(&metric, points)| (metric, (host, points)))
    });
    type History<'a> = (&'a Host, &'a Vec<(f64, f64)>);
    let trend = |(metric, histories): (Metric, Vec<History>)| {
        let points = histories.iter().flat_map(|history| history.1);
        let by_time = points
            .map(|&(time, value)| (time.to_bits(), value))
            .into_group_map();
        let spread = by_time
            .into_iter()
            .sorted_by_key(|entry| entry.0)
            .filter_map(|(time, values)| {
                let (least, most) = values.iter().copied().minmax().into_option()?;
                Some([f64::from_bits(time), least, median(values)?, most])
            });
        let sign = if metric.more_is_better() { 1.0 } else { -1.0 };
        let end = |points: &[(f64, f64)]| points.last().map_or(0.0, |point| sign * point.1);
        let worst = histories.iter().k_smallest_by(MOST_LINES, |a, b| {
            b.0.failed
                .cmp(&a.0.failed)
                .then(end(a.1).total_cmp(&end(b.1)))
        });
        Trend {
            metric,
            group: findings.group_of(hosts[0]).name.clone(),
            spread: spread.collect(),
            hosts: worst
                .map(|(host, points)| (host.name.clone(), points.to_vec()))
                .collect(),
        }
    };
    let by_metric = histories
        .into_group_map()
        .into_iter()
        .sorted_by_key(|entry| entry.0);
    by_metric
        .map(trend)
        .filter(|trend| trend.spread.len() > 1)
        .collect()
}
