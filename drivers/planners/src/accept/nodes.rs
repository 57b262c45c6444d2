//! Every node at once. Each rank works alone, so that what goes wrong points to its own host.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use protocol::acceptance::Metric;
use protocol::experiment::Workload;
use protocol::probe::{Core, Probe, Reading};

use super::contract::shortfall;
use super::cover::{Answer, cover};
use super::inventory::majority;
use super::job::Job;
use super::norm::{Norm, better, is_worse, quantile, worse};
use super::session::{HostId, Session};
use protocol::text::plural;

pub const FILL: &str = "memory-filling solve";

const METRICS: [Metric; 2] = [Metric::MemoryBandwidth, Metric::SolveRate];

/// The most that the default solve takes for an unknown, and that a rank takes besides.
const BYTES_AN_UNKNOWN: u64 = 128;
const BYTES_A_RANK: u64 = 64 << 20;

/// Several times the cache that any core has to itself.
const STREAM_BYTES: u64 = 192 << 20;

/// A host is slow only if it is slow in the first launch and in this many more.
const RETESTS: usize = 3;

/// The share of the budget that the filling solve may take.
const FILL_SHARE: f64 = 0.2;

/// How much slower for each unknown a solve is expected to be once it has left the caches.
const OUT_OF_CACHE: f64 = 2.0;

pub fn test(session: &mut Session) -> Result<String> {
    speed(session)?;
    let filled = fill(session)?;
    let figure = |metric: Metric| {
        Some(format!(
            "{} {}",
            metric.name(),
            metric.show(session.found.typical.get(&metric)?.median)
        ))
    };
    let ranks = format!("{} a host", plural(session.per_host as usize, "rank"));
    Ok([Some(ranks)]
        .into_iter()
        .chain(METRICS.map(figure))
        .chain([filled])
        .flatten()
        .join(", "))
}

/// The memory that each rank of a host may fill.
fn room(session: &Session, host: HostId) -> u64 {
    let host = session.host(host);
    let free = host.inventory.free_bytes / u64::from(host.sharers * session.per_host);
    ((free as f64 * session.plan.memory) as u64).min(free.saturating_sub(BYTES_A_RANK))
}

/// The most unknowns that a rank can take on any host.
pub fn most_unknowns(session: &Session) -> u64 {
    let rooms = session.usable().into_iter().map(|host| room(session, host));
    rooms.min().unwrap_or(0) / BYTES_AN_UNKNOWN
}

fn cores(answer: &Answer) -> impl Iterator<Item = &Core> {
    answer.readings.iter().filter_map(|reading| match reading {
        Reading::Core(core) => Some(&**core),
        _ => None,
    })
}

/// Launches a probe in which every rank solves the same case. Returns the hosts that got it right.
fn solve_on(
    session: &mut Session,
    job: &Job,
    hosts: &[HostId],
) -> Result<BTreeMap<HostId, Answer>> {
    let mut answers = cover(session, job, hosts)?;
    let sound = || {
        answers
            .values()
            .flat_map(cores)
            .filter(|core| core.failure.is_none())
    };
    let fingerprints = || sound().map(|core| core.fingerprint.as_deref().unwrap_or("none"));
    let usual = majority(fingerprints());
    if usual.is_none() && sound().next().is_some() {
        let reason = format!(
            "the ranks disagree on the {}: fingerprints {}",
            job.name,
            fingerprints().unique().take(4).join(", ")
        );
        session.fail(
            &[],
            reason,
            answers
                .values()
                .next()
                .and_then(|answer| answer.evidence.clone()),
        );
    }
    for (&host, answer) in &answers {
        let complaint = |core: &Core| {
            let own = core.fingerprint.as_deref().unwrap_or("none");
            let differs = || {
                usual
                    .filter(|&usual| usual != own)
                    .map(|usual| format!("fingerprint {own}, where most ranks have {usual}"))
            };
            Some((core.cpu, core.failure.clone().or_else(differs)?))
        };
        let wrong = cores(answer).filter_map(complaint).collect_vec();
        if let Some((cpu, why)) = wrong.first() {
            let reason = format!(
                "{} of {} got the {} wrong; on processor {cpu}: {why}",
                wrong.len(),
                plural(job.per_host as usize, "rank"),
                job.name
            );
            session.fail(&[host], reason, answer.evidence.clone());
            session.host_mut(host).dropped = true;
        }
    }
    answers.retain(|&host, _| session.is_usable(host));
    Ok(answers)
}

/// A host's figure in one launch, with the noise among its ranks' own repeats.
fn figure(metric: Metric, answer: &Answer) -> Option<Norm> {
    let is_stream = metric == Metric::MemoryBandwidth;
    let repeats = |core: &Core| {
        Norm::of(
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
    let ranks: Vec<_> = cores(answer).map(repeats).collect::<Option<_>>()?;
    let medians = ranks.iter().map(|rank| rank.median);
    let median = if is_stream {
        medians.sum::<f64>() / 1e9
    } else {
        medians.reduce(f64::min)? / 1e6
    };
    let noise = ranks.iter().map(|rank| rank.noise).sum::<f64>() / ranks.len() as f64;
    Some(Norm {
        metric,
        median,
        noise,
    })
}

fn norm<'a>(metric: Metric, answers: impl Iterator<Item = &'a Answer>) -> Option<Norm> {
    let (medians, mut noises): (Vec<_>, Vec<_>) = answers
        .filter_map(|answer| figure(metric, answer))
        .map(|host| (host.median, host.noise))
        .unzip();
    Some(Norm::of(metric, medians)?.with_noise_of_at_least(quantile(metric, &mut noises, 0.5)?))
}

struct Suspect {
    host: HostId,
    norm: Norm,
    reason: String,
    evidence: Option<String>,
}

/// Measures every host, then the slow ones again beside as many good ones. Noise only ever slows
/// a host, so one good result clears it.
fn speed(session: &mut Session) -> Result<()> {
    let hosts = session.usable();
    let mut rooms = hosts.iter().map(|&host| room(session, host)).sorted();
    let stream_bytes = rooms.next().unwrap_or(0).clamp(3 << 20, STREAM_BYTES);
    if stream_bytes < STREAM_BYTES / 4 {
        session.note(format!(
            "Memory bandwidth was measured on only {} MiB a rank, which caches may hold",
            stream_bytes >> 20
        ));
    }
    let job = Job::new(
        "known solve",
        Workload::Probe(Probe::Cores { stream_bytes }),
        session.per_host,
    );
    let start = session.elapsed();
    let answers = solve_on(session, &job, &hosts)?;
    session.launch_time = (session.elapsed() - start).min(session.plan.budget / 30);
    let mut suspects = Vec::new();
    for norm in METRICS
        .into_iter()
        .filter_map(|metric| norm(metric, answers.values()))
    {
        session.found.typical.insert(norm.metric, norm.typical());
        suspects.extend(
            answers
                .iter()
                .filter_map(|(&host, answer)| judge(session, host, answer, norm, norm.limit())),
        );
    }
    let is_suspect = suspects.iter().map(|suspect| suspect.host).counts();
    let good = answers
        .keys()
        .copied()
        .filter(|host| !is_suspect.contains_key(host))
        .collect_vec();
    for _ in 0..RETESTS {
        let accused = suspects
            .iter()
            .map(|suspect| suspect.host)
            .unique()
            .collect_vec();
        if accused.is_empty() {
            break;
        }
        let controls = &good[..good.len().min(accused.len().max(3))];
        let hosts = accused
            .iter()
            .chain(controls)
            .copied()
            .filter(|&host| session.is_usable(host))
            .sorted()
            .collect_vec();
        let answers = solve_on(session, &job, &hosts)?;
        let beside = METRICS
            .map(|metric| norm(metric, controls.iter().filter_map(|host| answers.get(host))));
        let again = |Suspect { host, norm, .. }| {
            let now = beside
                .iter()
                .flatten()
                .filter(|now| now.metric == norm.metric);
            let limit = now.fold(norm.limit(), |limit, now| {
                worse(norm.metric, limit, now.limit())
            });
            judge(session, host, answers.get(&host)?, norm, limit)
        };
        suspects = suspects.into_iter().filter_map(again).collect();
    }
    for Suspect {
        host,
        reason,
        evidence,
        ..
    } in suspects
    {
        session.fail(
            &[host],
            format!("{reason}; its best of {} launches", RETESTS + 1),
            evidence,
        );
    }
    Ok(())
}

/// Records the host's best figure so far, and holds it against the limit, contract and baseline.
fn judge(
    session: &mut Session,
    host: HostId,
    answer: &Answer,
    norm: Norm,
    limit: f64,
) -> Option<Suspect> {
    let (metric, value) = (norm.metric, figure(norm.metric, answer)?.median);
    let best = session
        .host_mut(host)
        .figures
        .entry(metric)
        .or_insert(value);
    *best = better(metric, *best, value);
    let best = *best;
    let reason = if is_worse(metric, best, limit) {
        norm.complaint(best, limit)
    } else {
        shortfall(session.plan, &session.host(host).name, best, &norm)?
    };
    Some(Suspect {
        host,
        norm,
        reason,
        evidence: answer.evidence.clone(),
    })
}

/// Hosts with much the same room solve the same case, so that their fingerprints compare.
fn fill(session: &mut Session) -> Result<Option<String>> {
    let by_room = session
        .usable()
        .into_iter()
        .map(|host| (room(session, host) / BYTES_AN_UNKNOWN, host));
    let mut classes: Vec<(u64, Vec<HostId>)> = Vec::new();
    for (unknowns, host) in by_room.sorted() {
        match classes.last_mut() {
            Some((least, hosts)) if unknowns <= *least + *least / 4 => hosts.push(host),
            _ => classes.push((unknowns, vec![host])),
        }
    }
    let Some(rate) = session
        .found
        .typical
        .get(&Metric::SolveRate)
        .map(|rate| rate.median * 1e6 / OUT_OF_CACHE)
    else {
        return Ok(None);
    };
    let time = (session.plan.budget.as_secs_f64() * FILL_SHARE)
        .min(session.time_left().as_secs_f64() / 3.0);
    let affordable = (rate * time / classes.len() as f64) as u64;
    let mut peaks = Vec::new();
    for (unknowns, mut hosts) in classes {
        hosts.sort_unstable();
        if unknowns < 1000 {
            session.skip(format!(
                "The {FILL} on {}: too little memory is free",
                session.list(&hosts)
            ));
            continue;
        }
        if affordable < unknowns * 3 / 4 {
            let percent = 100.0 * session.plan.memory * affordable as f64 / unknowns as f64;
            session.skip(format!("Most of the memory of {}: the budget left time to fill only {percent:.1}% of what is free", session.list(&hosts)));
        }
        let unknowns = unknowns.min(affordable).max(1000);
        let quiet = Duration::from_secs_f64(unknowns as f64 / rate);
        let job = Job {
            quiet,
            ..Job::new(
                FILL,
                Workload::Probe(Probe::Fill { unknowns }),
                session.per_host,
            )
        };
        let answers = solve_on(session, &job, &hosts)?;
        peaks.extend(
            answers
                .values()
                .map(|answer| cores(answer).map(|core| core.peak_bytes).sum::<u64>()),
        );
    }
    Ok(peaks
        .into_iter()
        .min()
        .map(|bytes| format!("{} MiB filled", bytes >> 20)))
}
