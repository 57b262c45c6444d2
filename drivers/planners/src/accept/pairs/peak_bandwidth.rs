//! Finds a host whose link is slow by less than the noise of any one pair.
//!
//! When all pairs talk at once they slow each other, by chance. But a sound host sometimes gets
//! its full speed, and a limited one never does.

use anyhow::Result;
use itertools::Itertools;
use protocol::acceptance::Metric::Bandwidth;

use super::probes::{self, MOST_LISTED};
use super::sample::Sample;
use super::table::PairTable;
use super::thresholds::class;
use crate::accept::findings::{Findings, Subject};
use crate::accept::hosts::{HostId, Link, link};
use crate::accept::scheduler::Scheduler;
use crate::accept::stats::{RobustStats, quantile};
use crate::engine::significance::Significance;

/// The samples of each pair in each retest.
const SAMPLES: usize = 3;

/// A suspect and two good hosts. Their three pairs can only take turns, so none slows another.
type Triangle = [HostId; 3];

/// A peak has no noise, so only the tolerance lies between it and the limit.
fn peak(median: f64) -> RobustStats {
    RobustStats::exact(Bandwidth, median)
}

pub fn test(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    table: &PairTable,
    bad_pairs: &[Link],
    group: usize,
) -> Result<()> {
    let mut by_host = vec![Vec::new(); findings.hosts.ids().len()];
    for (ends, pair) in table
        .pairs
        .iter()
        .filter(|(ends, pair)| !pair.is_bad() && findings.hosts.are_usable(*ends))
        .filter(|(ends, _)| class(&findings.hosts, **ends) == [group; 2])
    {
        ends.iter().for_each(|&host| {
            by_host[host as usize].extend(pair.best.map(|best| best.get(Bandwidth)))
        });
    }
    let peaks = (0..)
        .zip(&mut by_host)
        .filter_map(|(host, values)| Some((host, quantile(Bandwidth, values, 0.25)?)))
        .collect_vec();
    let Some(usual) = quantile(
        Bandwidth,
        &mut peaks.iter().map(|peak| peak.1).collect_vec(),
        0.5,
    ) else {
        return Ok(());
    };
    let limit = peak(usual).limit();
    let (suspects, mut good): (Vec<_>, Vec<_>) = peaks.into_iter().partition(|peak| peak.1 < limit);
    good.retain(|(host, _)| {
        !bad_pairs
            .iter()
            .chain(&findings.bad_links)
            .any(|ends| ends.contains(host))
    });
    let side_by_side = (good.len() / 2).clamp(1, MOST_LISTED / (3 * SAMPLES));
    for suspects in suspects.chunks(side_by_side) {
        let partners = good.iter().map(|peak| peak.0).tuples();
        let mut triangles = suspects
            .iter()
            .zip(partners)
            .map(|(suspect, (a, b))| [suspect.0, a, b])
            .collect_vec();
        let mut samples = Vec::new();
        for _ in 0..Significance::Low.repeats() {
            if !triangles.is_empty() {
                samples.extend(retest(scheduler, findings, &triangles)?);
            }
            triangles.retain(|triangle| {
                findings.hosts.are_usable(triangle)
                    && of_suspect(triangle, &samples).all(|value| value < limit)
            });
        }
        triangles
            .iter()
            .for_each(|triangle| judge(findings, triangle, &samples));
    }
    Ok(())
}

fn retest(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    triangles: &[Triangle],
) -> Result<Vec<Sample>> {
    let round = |turn: usize| {
        triangles
            .iter()
            .map(|corners| [corners[turn % 3], corners[(turn + 1) % 3]])
            .collect()
    };
    let launched = probes::retest(
        scheduler,
        findings,
        &(0..3 * SAMPLES).map(round).collect_vec(),
    )?;
    launched.record_if_failed(findings);
    for sample in launched.samples.iter().filter(|sample| sample.is_wrong()) {
        if !findings.bad_links.contains(&sample.ends) {
            let reason = "a message arrived with wrong data while its speed was measured again";
            findings.fail_as_broken(
                Subject::Link(sample.ends),
                reason.into(),
                sample.evidence.as_deref().cloned(),
            );
        }
    }
    Ok(launched.samples)
}

fn between(samples: &[Sample], a: HostId, b: HostId) -> impl Iterator<Item = f64> {
    let own = samples
        .iter()
        .filter(move |sample| sample.ends == link(a, b));
    own.filter_map(|sample| Some(sample.figures()?.get(Bandwidth)))
}

fn of_suspect(&[suspect, a, b]: &Triangle, samples: &[Sample]) -> impl Iterator<Item = f64> {
    between(samples, suspect, a).chain(between(samples, suspect, b))
}

/// Fails the suspect if its best sample falls short of what the two others reach with each other.
fn judge(findings: &mut Findings, triangle @ &[suspect, a, b]: &Triangle, samples: &[Sample]) {
    let others = quantile(Bandwidth, &mut between(samples, a, b).collect_vec(), 0.25).map(peak);
    let best = of_suspect(triangle, samples).reduce(f64::max);
    if let Some((best, others)) = best
        .zip(others)
        .filter(|(best, others)| *best < others.limit())
    {
        let (count, partners) = (
            of_suspect(triangle, samples).count(),
            findings.hosts.names(&[a, b]).join(" and "),
        );
        let reason = format!(
            "{}; the best of {count} tries alone with {partners}",
            others.describe(best, others.limit())
        );
        let evidence = samples
            .last()
            .and_then(|sample| sample.evidence.as_deref().cloned());
        findings.fail(Subject::Host(suspect), reason, evidence);
        findings.exclude(suspect);
    }
}
