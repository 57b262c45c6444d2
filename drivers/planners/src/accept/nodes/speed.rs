//! Each host's memory bandwidth, floating-point rate and solve rate, and what else its ranks see.

use anyhow::Result;
use itertools::{Itertools, chain};
use protocol::acceptance::Metric;
use protocol::experiment::Workload;
use protocol::probe::{Core, Probe};

use super::memory::most_bytes;
use super::solves::{cores, solve_on};
use crate::accept::findings::Findings;
use crate::accept::hosts::{Host, HostId};
use crate::accept::job::Job;
use crate::accept::outliers::{Measured, Measurements};
use crate::accept::poll::Answer;
use crate::accept::scheduler::Scheduler;
use crate::accept::stats::RobustStats;

/// Several times the cache that any core has to itself.
pub const STREAM_BYTES: u64 = 192 << 20;

pub fn stream_bytes(scheduler: &Scheduler, findings: &Findings) -> u64 {
    most_bytes(scheduler, findings).clamp(3 << 20, STREAM_BYTES)
}

/// `hosts` are of one group.
pub fn measure(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    hosts: &[HostId],
) -> Result<Measurements> {
    let probe = Probe::Cores {
        stream_bytes: stream_bytes(scheduler, findings),
    };
    let job = Job::new(
        "known solve",
        Workload::Probe(probe),
        findings.group_of(hosts[0]).per_host,
    );
    let (hosts, start) = (
        hosts.iter().copied().sorted().collect_vec(),
        scheduler.elapsed(),
    );
    let answers = solve_on(scheduler, findings, &job, &hosts)?;
    if scheduler.launch_time.is_zero() {
        scheduler.launch_time = (scheduler.elapsed() - start).min(scheduler.plan.budget / 30);
    }
    let measured = |(host, answer): (HostId, Answer)| {
        let measured = Measured {
            figures: figures(&findings.hosts[host], &cores(&answer).collect_vec()),
            evidence: answer.evidence,
            ..Measured::default()
        };
        (host, measured)
    };
    Ok(answers.into_iter().map(measured).collect())
}

fn figures(host: &Host, ranks: &[&Core]) -> Vec<RobustStats> {
    let sum = |a, b| a + b;
    let mut by_node = ranks
        .iter()
        .copied()
        .into_group_map_by(|core| core.numa_node);
    if host.inventory.numa_nodes < 2 || by_node.contains_key(&None) {
        by_node.clear();
    }
    let nodes = by_node.into_iter().sorted_by_key(|node| node.0);
    let nodes = nodes.map(|(node, ranks)| {
        over_ranks(Metric::Numa(node?), &ranks, |core| &core.stream, 1e9, sum)
    });
    let reading = |metric, of_rank: fn(&Core) -> Option<f64>, pick: fn(f64, f64) -> f64| {
        let value = ranks.iter().filter_map(|core| of_rank(core)).reduce(pick)?;
        Some(RobustStats::exact(metric, value))
    };
    let whole = [
        over_ranks(
            Metric::MemoryBandwidth,
            ranks,
            |core| &core.stream,
            1e9,
            sum,
        ),
        over_ranks(Metric::SolveRate, ranks, |core| &core.solves, 1e6, f64::min),
        over_ranks(Metric::Flops, ranks, |core| &core.flops, 1e9, sum),
        reading(Metric::Noise, |core| Some(100.0 * core.noise?), f64::max),
        reading(Metric::Clock, |core| core.megahertz, f64::min),
        reading(Metric::Temperature, |core| core.celsius, f64::max),
    ];
    chain!(whole, nodes).flatten().collect()
}

/// The ranks' medians combined, with the noise among their own repeats.
fn over_ranks(
    metric: Metric,
    ranks: &[&Core],
    repeats: fn(&Core) -> &Vec<f64>,
    unit: f64,
    combine: fn(f64, f64) -> f64,
) -> Option<RobustStats> {
    let ranks = ranks
        .iter()
        .map(|core| RobustStats::of(metric, repeats(core).iter().copied()));
    let ranks: Vec<_> = ranks.collect::<Option<_>>()?;
    Some(RobustStats {
        metric,
        median: ranks.iter().map(|rank| rank.median).reduce(combine)? / unit,
        noise: ranks.iter().map(|rank| rank.noise).sum::<f64>() / ranks.len() as f64,
    })
}
