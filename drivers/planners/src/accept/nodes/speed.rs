//! Each host's memory bandwidth and solve rate. Noise only ever slows a host, so one good result
//! clears it.

use anyhow::Result;
use itertools::Itertools;
use protocol::acceptance::Metric;
use protocol::experiment::Workload;
use protocol::probe::{Core, Probe};

use super::memory::most_bytes;
use super::solves::{cores, solve_on};
use crate::accept::findings::Findings;
use crate::accept::grade::{Shortfall, against_promises};
use crate::accept::hosts::{Host, HostId};
use crate::accept::job::Job;
use crate::accept::plan::Plan;
use crate::accept::poll::Answer;
use crate::accept::scheduler::Scheduler;
use crate::accept::stats::{RobustStats, better, is_worse, quantile, worse};
use crate::engine::significance::Significance;

pub const METRICS: [Metric; 2] = [Metric::MemoryBandwidth, Metric::SolveRate];

/// Several times the cache that any core has to itself.
const STREAM_BYTES: u64 = 192 << 20;

struct Suspect {
    host: HostId,
    usual: RobustStats,
    shortfall: Shortfall,
    evidence: Option<String>,
}

/// Measures every host, then the slow ones again beside as many good ones.
pub fn test(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<()> {
    let stream_bytes = most_bytes(scheduler, &findings.hosts).clamp(3 << 20, STREAM_BYTES);
    if stream_bytes < STREAM_BYTES / 4 {
        let size = stream_bytes >> 20;
        findings.note(format!(
            "Memory bandwidth was measured on only {size} MiB a rank, which caches may hold"
        ));
    }
    let job = Job::new(
        "known solve",
        Workload::Probe(Probe::Cores { stream_bytes }),
        scheduler.per_host,
    );
    let (plan, start) = (scheduler.plan, scheduler.elapsed());
    let answers = solve_on(scheduler, findings, &job, &findings.hosts.usable())?;
    scheduler.launch_time = (scheduler.elapsed() - start).min(plan.budget / 30);

    let mut suspects = Vec::new();
    for usual in METRICS
        .into_iter()
        .filter_map(|metric| over_hosts(metric, answers.values()))
    {
        findings
            .record
            .typical
            .insert(usual.metric, usual.typical());
        for (&id, answer) in &answers {
            suspects.extend(judge(
                plan,
                (id, &mut findings.hosts[id]),
                answer,
                usual,
                usual,
            ));
        }
    }
    let is_suspect = suspects.iter().map(|suspect| suspect.host).counts();
    let good = answers
        .keys()
        .copied()
        .filter(|host| !is_suspect.contains_key(host))
        .collect_vec();
    // Each suspect is the slowest of many hosts, so its first launch counts for nothing.
    let retests = Significance::Low.repeats();
    for _ in 0..retests {
        let slow = suspects
            .iter()
            .map(|suspect| suspect.host)
            .unique()
            .collect_vec();
        if slow.is_empty() {
            break;
        }
        let controls = &good[..good.len().min(slow.len().max(3))];
        let hosts = slow
            .iter()
            .chain(controls)
            .copied()
            .filter(|&host| findings.hosts.is_usable(host))
            .sorted()
            .collect_vec();
        let answers = solve_on(scheduler, findings, &job, &hosts)?;
        let again = |Suspect { host, usual, .. }| {
            let now = over_hosts(
                usual.metric,
                controls.iter().filter_map(|host| answers.get(host)),
            );
            judge(
                plan,
                (host, &mut findings.hosts[host]),
                answers.get(&host)?,
                usual,
                now.unwrap_or(usual),
            )
        };
        suspects = suspects.into_iter().filter_map(again).collect();
    }
    let basis = format!("its best of {} launches", retests + 1);
    for suspect in suspects {
        suspect
            .shortfall
            .record(findings, suspect.host, &basis, suspect.evidence);
    }
    Ok(())
}

/// Records the host's best figure so far, and holds it against the first launch's `usual` figure,
/// against the hosts that ran `beside` it this time, and against the contract and the baseline.
fn judge(
    plan: &Plan,
    (id, host): (HostId, &mut Host),
    answer: &Answer,
    usual: RobustStats,
    beside: RobustStats,
) -> Option<Suspect> {
    let (metric, value) = (usual.metric, of_host(usual.metric, answer)?.median);
    let best = host
        .figures
        .get(&metric)
        .map_or(value, |&best| better(metric, best, value));
    host.figures.insert(metric, best);
    let limit = worse(metric, usual.limit(), beside.limit());
    // Only hosts of the same launch were slowed alike, so only they can vouch for it.
    let is_unproven = is_worse(metric, value, beside.pass_limit());
    let shortfall = match against_promises(plan, &host.name, best, &usual) {
        _ if is_worse(metric, best, limit) => Shortfall::Certain(usual.describe(best, limit)),
        None if is_unproven => Shortfall::WithinNoise(beside.describe(value, beside.pass_limit())),
        promised => promised?,
    };
    Some(Suspect {
        host: id,
        usual,
        shortfall,
        evidence: answer.evidence.clone(),
    })
}

/// A host's figure in one launch, with the noise among its ranks' own repeats.
fn of_host(metric: Metric, answer: &Answer) -> Option<RobustStats> {
    let is_stream = metric == Metric::MemoryBandwidth;
    let of_rank = |core: &Core| {
        RobustStats::of(
            metric,
            if is_stream {
                &core.stream
            } else {
                &core.solves
            }
            .iter()
            .copied(),
        )
    };
    let ranks: Vec<_> = cores(answer).map(of_rank).collect::<Option<_>>()?;
    let medians = ranks.iter().map(|rank| rank.median);
    let median = if is_stream {
        medians.sum::<f64>() / 1e9
    } else {
        medians.reduce(f64::min)? / 1e6
    };
    let noise = ranks.iter().map(|rank| rank.noise).sum::<f64>() / ranks.len() as f64;
    Some(RobustStats {
        metric,
        median,
        noise,
    })
}

fn over_hosts<'a>(
    metric: Metric,
    answers: impl Iterator<Item = &'a Answer>,
) -> Option<RobustStats> {
    let hosts = answers.filter_map(|answer| of_host(metric, answer));
    let (medians, mut noises): (Vec<_>, Vec<_>) =
        hosts.map(|host| (host.median, host.noise)).unzip();
    Some(
        RobustStats::of(metric, medians)?.with_noise_of_at_least(quantile(
            metric,
            &mut noises,
            0.5,
        )?),
    )
}
