//! Finds the hosts of a group whose figures fall short, whatever measures them.
//!
//! Every host is measured once, and each suspect again beside good hosts. Noise only ever slows a
//! host, so one good result clears it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use itertools::Itertools;
use protocol::acceptance::Metric;

use super::findings::{Findings, Subject};
use super::grade::{Shortfall, against_promises};
use super::hosts::{Figures, HostId};
use super::plan::Plan;
use super::scheduler::Scheduler;
use super::stats::{MOST_NOISE, RobustStats, better, is_compared, is_worse, quantile, worse};
use crate::engine::significance::Significance;

const FEWEST_CONTROLS: usize = 3;

/// Hosts on one machine take its cores from each other, however steady each looks.
const NOISE_WHEN_SHARING: f64 = 0.15;

/// What one launch showed of one host.
#[derive(Clone, Default)]
pub struct Measured {
    /// Each with the noise among the host's own repeats.
    pub figures: Vec<RobustStats>,
    /// Why it has none, where a partner may be the cause.
    pub error: Option<String>,
    pub output: String,
    pub evidence: Option<String>,
}

pub type Measurements = BTreeMap<HostId, Measured>;

/// Measures hosts. One that tests pairs pairs each host with its neighbours in the list.
pub trait Measure: FnMut(&mut Scheduler, &mut Findings, &[HostId]) -> Result<Measurements> {}
impl<F: FnMut(&mut Scheduler, &mut Findings, &[HostId]) -> Result<Measurements>> Measure for F {}

/// What a host is suspected of: a poor figure, or else an error.
type Suspicion = (HostId, Option<Metric>);

/// Like `judge`, and keeps the figures as the hosts' own.
pub fn test(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    hosts: &[HostId],
    measure: impl Measure,
) -> Result<Figures> {
    let figures = judge(scheduler, findings, hosts, measure)?;
    for (&(host, metric), &value) in &figures {
        findings.hosts[host].figures.insert(metric, value);
    }
    Ok(figures)
}

/// `hosts` are of one group.
pub fn judge(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    hosts: &[HostId],
    mut measure: impl Measure,
) -> Result<Figures> {
    let Some(&any) = hosts.first() else {
        return Ok(Figures::new());
    };
    let by_switch = hosts
        .iter()
        .copied()
        .sorted_by_key(|&host| &findings.hosts[host].switch)
        .collect_vec();
    let first = measure(scheduler, findings, &by_switch)?;
    let is_sharing = findings.hosts[any].sharers > 1;
    let figures = first.values().flat_map(|measured| &measured.figures);
    let usual = figures
        .map(|figure| figure.metric)
        .unique()
        .filter_map(|metric| {
            let is_ours = !matches!(metric, Metric::Check(..));
            let least = if is_sharing && is_ours {
                NOISE_WHEN_SHARING
            } else {
                0.0
            };
            Some((
                metric,
                over_hosts(metric, first.values())?.with_noise_of_at_least(least),
            ))
        });
    let mut comparison = Comparison {
        plan: scheduler.plan,
        usual: usual.collect(),
        best: Figures::new(),
    };
    let noises = &mut findings.groups[findings.hosts[any].group].noise;
    for (&metric, usual) in &comparison.usual {
        noises.entry(metric).or_insert(usual.noise);
    }

    let mut suspects = BTreeMap::new();
    for (&host, measured) in &first {
        for metric in measured
            .figures
            .iter()
            .map(|figure| Some(figure.metric))
            .chain([None])
        {
            let found = comparison.shortfall(findings, (host, metric), measured, None);
            suspects.extend(found.map(|found| {
                (
                    (host, metric),
                    (found, measured.output.clone(), measured.evidence.clone()),
                )
            }));
        }
    }
    let suspect_hosts: BTreeSet<_> = suspects.keys().map(|suspicion| suspicion.0).collect();
    let good = by_switch
        .iter()
        .copied()
        .filter(|host| first.contains_key(host) && !suspect_hosts.contains(host));
    let good = good.collect_vec();
    // Each suspect is the slowest of many hosts, so its first launch counts for nothing.
    let retests = Significance::Low.repeats();
    for _ in 0..retests {
        suspects.retain(|&(host, _), _| !findings.hosts[host].is_broken);
        let slow = suspects
            .keys()
            .map(|suspicion| suspicion.0)
            .dedup()
            .collect_vec();
        if slow.is_empty() {
            break;
        }
        let again = measure(
            scheduler,
            findings,
            &beside_controls(findings, &slow, &good),
        );
        let again = again.inspect_err(|_| findings.leave_untested(slow, not_retested))?;
        let beside = comparison.of_controls(&good, &first, &again);
        suspects.retain(|&(host, metric), kept| {
            let Some(measured) = again.get(&host) else {
                findings
                    .leave_untested((!findings.hosts[host].failed).then_some(host), not_retested);
                return false;
            };
            let controls = metric.and_then(|metric| beside.get(&metric).copied());
            let found = comparison.shortfall(findings, (host, metric), measured, controls);
            found
                .map(|found| *kept = (found, measured.output.clone(), measured.evidence.clone()))
                .is_some()
        });
    }
    for ((host, metric), (shortfall, output, evidence)) in suspects {
        match (metric, shortfall) {
            (None, Shortfall::Certain(error)) => {
                let reason = format!("{error}; in each of {} launches", retests + 1);
                findings.fail_with_output(Subject::Host(host), reason, evidence, output);
            }
            (_, shortfall) => shortfall.record(
                findings,
                host,
                &format!("its best of {} launches", retests + 1),
                evidence,
            ),
        }
    }
    Ok(comparison.best)
}

pub fn not_retested(hosts: String) -> String {
    format!("{hosts}: suspect, but not retested beside good hosts")
}

/// Each suspect between two good hosts, from its own switch if that has any. Each of those has a good
/// neighbour too, so that a test of pairs still shows what good hosts reach.
fn beside_controls(findings: &Findings, suspects: &[HostId], good: &[HostId]) -> Vec<HostId> {
    let mut free = good
        .iter()
        .copied()
        .filter(|&host| !findings.hosts[host].is_broken)
        .collect_vec();
    let mut order = Vec::new();
    for &suspect in suspects {
        order.push(suspect);
        for _ in 0..free.len().min(2) {
            let near = free
                .iter()
                .position(|&host| findings.hosts[host].switch == findings.hosts[suspect].switch);
            order.push(free.remove(near.unwrap_or(0)));
        }
    }
    let lacking = FEWEST_CONTROLS.saturating_sub(order.len() - suspects.len());
    order.extend(free.into_iter().take(lacking));
    order
}

struct Comparison<'a> {
    plan: &'a Plan,
    /// Over all hosts, in the first launch.
    usual: BTreeMap<Metric, RobustStats>,
    best: Figures,
}

impl Comparison<'_> {
    /// What the good hosts reached in a retest. How far they moved since the `first` launch is noise too.
    fn of_controls(
        &self,
        good: &[HostId],
        first: &Measurements,
        again: &Measurements,
    ) -> BTreeMap<Metric, RobustStats> {
        let of_metric = |&metric: &Metric| {
            let value =
                |launch: &Measurements, host| Some(figure(metric, launch.get(host)?)?.median);
            let moves = good
                .iter()
                .filter_map(|host| Some(value(again, host)? / value(first, host)?));
            let drift = RobustStats::of(metric, moves)?.noise;
            let now = over_hosts(metric, good.iter().filter_map(|host| again.get(host)))?;
            Some((
                metric,
                now.with_noise_of_at_least(if drift.is_nan() {
                    0.0
                } else {
                    drift.min(MOST_NOISE)
                }),
            ))
        };
        self.usual.keys().filter_map(of_metric).collect()
    }

    /// Holds the host's best figure so far against the first launch, against the hosts that ran
    /// `beside` it this time, and against the contract and the baseline.
    fn shortfall(
        &mut self,
        findings: &Findings,
        (host, metric): Suspicion,
        measured: &Measured,
        beside: Option<RobustStats>,
    ) -> Option<Shortfall> {
        let Some((metric, own)) =
            metric.and_then(|metric| Some((metric, figure(metric, measured)?)))
        else {
            return measured.error.clone().map(Shortfall::Certain);
        };
        let (usual, value) = (self.usual[&metric], own.median);
        let best = self.best.entry((host, metric)).or_insert(value);
        *best = better(metric, *best, value);
        let promised = against_promises(self.plan, findings, host, *best, &usual);
        if !is_compared(metric) {
            return promised;
        }
        let beside = beside.unwrap_or(usual);
        let limit = worse(metric, usual.limit(), beside.limit());
        // Only hosts of the same launch were slowed alike, so only they can vouch for it.
        let is_unproven = is_worse(metric, value, beside.pass_limit());
        match promised {
            _ if is_worse(metric, *best, limit) => {
                Some(Shortfall::Certain(usual.describe(*best, limit)))
            }
            None if is_unproven => Some(Shortfall::WithinNoise(
                beside.describe(value, beside.pass_limit()),
            )),
            promised => promised,
        }
    }
}

fn figure(metric: Metric, measured: &Measured) -> Option<&RobustStats> {
    measured
        .figures
        .iter()
        .find(|figure| figure.metric == metric)
}

fn over_hosts<'a>(
    metric: Metric,
    hosts: impl Iterator<Item = &'a Measured>,
) -> Option<RobustStats> {
    let figures = hosts.filter_map(|measured| figure(metric, measured));
    let (medians, mut noises): (Vec<_>, Vec<_>) =
        figures.map(|own| (own.median, own.noise)).unzip();
    Some(
        RobustStats::of(metric, medians)?.with_noise_of_at_least(quantile(
            metric,
            &mut noises,
            0.5,
        )?),
    )
}

/// Each host's best figure with any partner. It has an error only if it had one with all of them.
pub fn best_of_partners(samples: Vec<([HostId; 2], Measured)>) -> Measurements {
    let by_host = samples
        .iter()
        .flat_map(|(ends, sample)| ends.map(|host| (host, sample)));
    let best = |(host, samples): (HostId, Vec<&Measured>)| {
        let figures = samples
            .iter()
            .flat_map(|sample| &sample.figures)
            .collect_vec();
        let best = figures.first().and_then(|&&RobustStats { metric, .. }| {
            let spread = RobustStats::of(metric, figures.iter().map(|figure| figure.median))?;
            // Of two, the median is the better. The other may be slow through the partner's fault, so
            // a check, which has a narrow tolerance, takes its noise from the other hosts alone.
            let most = if matches!(metric, Metric::Check(..)) {
                0.0
            } else {
                NOISE_WHEN_SHARING
            };
            Some(RobustStats {
                noise: spread.noise.min(most),
                ..spread
            })
        });
        let measured = Measured {
            figures: best.into_iter().collect(),
            error: samples[0]
                .error
                .clone()
                .filter(|_| samples.iter().all(|sample| sample.error.is_some())),
            output: samples[0].output.clone(),
            evidence: samples[0].evidence.clone(),
        };
        (host, measured)
    };
    by_host.into_group_map().into_iter().map(best).collect()
}
