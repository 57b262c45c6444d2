//! Half of the hosts against the other half, and the uplinks that this traffic crosses.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use itertools::Itertools;
use protocol::acceptance::Metric;
use protocol::text::{median, percent, plural};

use super::flood::{Flood, Flooded, MOST_HOSTS, Round};
use crate::accept::findings::{Findings, Subject};
use crate::accept::hosts::{HostId, Hosts, Link, link};
use crate::accept::scheduler::Scheduler;
use crate::engine::significance::Significance;

/// Static routes make a sound fat tree lose up to a third of its bandwidth to chance collisions.
const LEAST_SHARE: f64 = 0.55;

/// One pair in so many times small messages while the others flood.
const TIMING_EVERY: usize = 8;

/// The rounds of a launch.
const INSIDE: usize = 0;
const ACROSS: usize = 1;
const TIMING: usize = 2;

/// What crossed one switch's uplink, in GB/s each way.
struct Uplink {
    pairs: usize,
    carried: f64,
    /// What the same hosts reach with a neighbour on their own switch.
    offered: f64,
}

impl Uplink {
    fn share(&self) -> f64 {
        self.carried / self.offered
    }
}

/// Gives the figures for the stage's summary.
pub fn test(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<Vec<String>> {
    let sound = findings
        .hosts
        .usable()
        .into_iter()
        .filter(|&host| !findings.hosts[host].failed)
        .collect_vec();
    let hosts = findings.connected(sound.iter().copied().take(MOST_HOSTS));
    if sound.len() > MOST_HOSTS {
        findings.skip(format!("The bisection beyond the first {MOST_HOSTS} hosts"));
    }
    let across = pairs_across(&findings.hosts, &hosts);
    if across.len() < 2 {
        findings.skip("The bisection, and latency under load: they take two pairs of sound hosts");
        return Ok(Vec::new());
    }
    let by_switch = hosts
        .iter()
        .copied()
        .into_group_map_by(|&host| findings.hosts[host].switch.clone());
    let inside = by_switch
        .into_values()
        .sorted()
        .flat_map(|hosts| hosts.into_iter().tuples().map(|(a, b)| link(a, b)));
    let timing = across.iter().copied().step_by(TIMING_EVERY).collect_vec();
    let others = across
        .iter()
        .copied()
        .filter(|ends| !timing.contains(ends))
        .collect();
    let rounds = [
        Round {
            flooding: inside.collect(),
            ..Round::default()
        },
        Round {
            flooding: across,
            ..Round::default()
        },
        Round {
            flooding: others,
            timing,
        },
    ];
    let flood = Flood {
        name: "bisection".into(),
        per_host: scheduler.per_host,
        env: BTreeMap::new(),
    };

    // As for a host, one good launch clears an uplink or keeps a promise.
    let (contract, launches) = (&scheduler.plan.contract, Significance::Low.repeats() + 1);
    let (mut narrow, mut evidence): (Option<BTreeMap<String, String>>, _) = (None, None);
    for _ in 0..launches {
        let flooded = flood.launch(scheduler, findings, &rounds)?;
        let rates = rounds[ACROSS]
            .flooding
            .iter()
            .map(|&ends| flooded.bandwidth(ACROSS, ends));
        let total = rates.sum::<Option<f64>>();
        let latency = median(
            rounds[TIMING]
                .timing
                .iter()
                .filter_map(|&ends| flooded.latency(TIMING, ends)),
        );
        findings.bisection = findings.bisection.into_iter().chain(total).reduce(f64::max);
        findings.loaded_latency = findings
            .loaded_latency
            .into_iter()
            .chain(latency)
            .reduce(f64::min);
        if !findings.hosts.are_usable(&hosts) || total.is_none() {
            findings.skip("The bisection and the uplinks: a launch gave no result");
            return Ok(Vec::new());
        }
        let mut now = narrow_uplinks(
            &uplinks(&findings.hosts, &rounds, &flooded),
            contract.oversubscription,
        );
        now.retain(|switch, _| {
            narrow
                .as_ref()
                .is_none_or(|so_far| so_far.contains_key(switch))
        });
        let is_settled = now.is_empty() && broken_promises(scheduler, findings).is_empty();
        (narrow, evidence) = (Some(now), flooded.evidence);
        if is_settled {
            break;
        }
    }
    for (switch, what) in narrow
        .into_iter()
        .flatten()
        .unique_by(|(switch, _)| findings.hosts.uplink(switch))
        .collect_vec()
    {
        findings.fail_part(
            findings.hosts.uplink(&switch),
            format!("{what}; so in each of {launches} launches"),
            evidence.clone(),
        );
    }
    for what in broken_promises(scheduler, findings) {
        findings.fail(
            Subject::Cluster,
            format!("{what}; the best of {launches} launches"),
            evidence.clone(),
        );
    }
    if hosts
        .iter()
        .all(|&host| findings.hosts[host].switch.is_none())
    {
        findings.skip("Each switch's uplink: neither Slurm's topology nor the contract says which hosts share a switch");
    }
    let pairs = plural(rounds[ACROSS].flooding.len(), "pair");
    let bisection = findings
        .bisection
        .map(|rate| format!("bisection {} over {pairs}", Metric::Bandwidth.show(rate)));
    let latency = findings
        .loaded_latency
        .map(|time| format!("latency under load {}", Metric::Latency.show(time)));
    Ok(bisection.into_iter().chain(latency).collect())
}

fn broken_promises(scheduler: &Scheduler, findings: &Findings) -> Vec<String> {
    let contract = &scheduler.plan.contract;
    let narrow = findings
        .bisection
        .zip(contract.bisection_gb_per_s)
        .filter(|(rate, floor)| rate < floor);
    let late = findings
        .loaded_latency
        .zip(contract.loaded_latency_us)
        .filter(|(time, most)| time > most);
    let describe = |(name, metric, broken): (&str, Metric, Option<(f64, f64)>)| {
        let (value, bound) = broken?;
        Some(format!(
            "{name} {}, against {} in the contract",
            metric.show(value),
            metric.show(bound)
        ))
    };
    let promises = [
        ("bisection", Metric::Bandwidth, narrow),
        ("latency under load", Metric::Latency, late),
    ];
    promises.into_iter().filter_map(describe).collect()
}

/// Pairs each host with one on another switch, spreading a switch's partners over all the others.
/// With no second switch, the first half meets the second.
fn pairs_across(all: &Hosts, hosts: &[HostId]) -> Vec<Link> {
    if hosts.iter().map(|&host| &all[host].switch).all_equal() {
        let (first, second) = hosts.split_at(hosts.len() / 2);
        return first
            .iter()
            .zip(second)
            .map(|(&a, &b)| link(a, b))
            .collect();
    }
    let shuffled = hosts.iter().copied().sorted_by_key(|host| {
        host.wrapping_mul(0x9e37_79b9)
            .rotate_left(13)
            .wrapping_mul(0x85eb_ca6b)
    });
    let (mut waiting, mut pairs) = (Vec::<HostId>::new(), Vec::new());
    for host in shuffled {
        // All that wait are on one switch.
        match waiting.pop_if(|other| all[*other].switch != all[host].switch) {
            Some(other) => pairs.push(link(host, other)),
            None => waiting.push(host),
        }
    }
    pairs
}

fn uplinks(all: &Hosts, rounds: &[Round], flooded: &Flooded) -> BTreeMap<String, Uplink> {
    let inside = rounds[INSIDE]
        .flooding
        .iter()
        .filter_map(|&ends| Some((ends, flooded.bandwidth(INSIDE, ends)?)));
    let by_group = inside
        .flat_map(|(ends, rate)| ends.map(|host| (all[host].group, rate)))
        .into_group_map();
    let usual: HashMap<_, _> = by_group
        .into_iter()
        .filter_map(|(group, rates)| Some((group, median(rates)?)))
        .collect();
    let mut uplinks = BTreeMap::new();
    for &ends in &rounds[ACROSS].flooding {
        let offered = ends
            .iter()
            .filter_map(|&host| usual.get(&all[host].group).copied())
            .reduce(f64::min);
        let switches = ends.map(|host| &all[host].switch);
        if let Some((carried, offered)) = flooded
            .bandwidth(ACROSS, ends)
            .zip(offered)
            .filter(|_| switches[0] != switches[1])
        {
            for switch in switches.into_iter().flatten() {
                let uplink = uplinks.entry(switch.clone()).or_insert(Uplink {
                    pairs: 0,
                    carried: 0.0,
                    offered: 0.0,
                });
                uplink.pairs += 1;
                uplink.carried += carried;
                uplink.offered += offered;
            }
        }
    }
    uplinks
}

/// Holds each uplink to the contract's oversubscription, or else to the other uplinks. Of two switches
/// both carry the same traffic, so they are held to what their hosts offer.
fn narrow_uplinks(
    uplinks: &BTreeMap<String, Uplink>,
    oversubscription: Option<f64>,
) -> BTreeMap<String, String> {
    let objection = |(switch, own): (&String, &Uplink)| {
        // An uplink that fewer hosts loaded has shown only that it carries that much.
        let others = uplinks.iter().filter(|other| other.0 != switch);
        let others = others.map(|(_, other)| other.share().min(other.carried / own.offered));
        let (expected, basis) = match (oversubscription, median(others)) {
            (Some(ratio), _) => (
                1.0 / ratio,
                format!(
                    "the contract's oversubscription gives {}",
                    percent(1.0 / ratio)
                ),
            ),
            (None, Some(usual)) if uplinks.len() > 2 => (
                usual.min(1.0),
                format!("the other uplinks give {}", percent(usual)),
            ),
            (None, _) => (
                1.0,
                "if it is built so, give oversubscription in the contract".into(),
            ),
        };
        let what = format!(
            "it carries {} for {} at once, {} of what they reach within a switch ({basis})",
            Metric::Bandwidth.show(own.carried),
            plural(own.pairs, "pair"),
            percent(own.share())
        );
        (own.pairs > 1 && own.share() < LEAST_SHARE * expected).then(|| (switch.clone(), what))
    };
    uplinks.iter().filter_map(objection).collect()
}
