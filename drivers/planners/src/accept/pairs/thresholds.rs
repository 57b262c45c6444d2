//! The usual figures of a pair, and the limits that each sample is held to.

use std::collections::BTreeMap;

use itertools::Itertools;
use protocol::acceptance::Metric;
use protocol::probe::Exchange;

use super::sample::{Figures, METRICS, Sample};
use crate::accept::contract::Contract;
use crate::accept::findings::Findings;
use crate::accept::hosts::{HostId, Hosts, Link};
use crate::accept::stats::{MOST_NOISE, RobustStats, better, is_worse, quantile, worse};

/// The groups of a pair's two hosts, the lower first. Only pairs of one class are compared.
pub type Class = [usize; 2];

pub fn class(hosts: &Hosts, [a, b]: Link) -> Class {
    let (a, b) = (hosts[a].group, hosts[b].group);
    [a.min(b), a.max(b)]
}

/// The usual figures of each class of pairs.
pub struct Usual(pub BTreeMap<Class, Vec<RobustStats>>);

impl Usual {
    pub fn of(hosts: &Hosts, samples: &[Sample]) -> Self {
        let classes = samples
            .iter()
            .into_group_map_by(|sample| class(hosts, sample.ends));
        Self(
            classes
                .into_iter()
                .map(|(class, samples)| (class, usual(&samples)))
                .collect(),
        )
    }

    /// A group's promises hold between its own hosts.
    pub fn thresholds(
        &self,
        findings: &Findings,
        class @ [a, b]: Class,
        controls: &[Sample],
    ) -> Thresholds {
        let contract = (a == b).then(|| &findings.groups[a].contract);
        Thresholds::new(
            contract,
            self.0.get(&class).map_or(&[], Vec::as_slice),
            controls,
        )
    }
}

/// The statistics of each metric among the better half of the hosts. Three bad hosts in eight spoil
/// most of the pairs, so the median of all pairs would be a bad one.
fn usual(samples: &[&Sample]) -> Vec<RobustStats> {
    let of_metric = |metric: Metric| {
        let values = || {
            samples
                .iter()
                .filter_map(|sample| Some((sample.ends, sample.figures()?.get(metric))))
        };
        let mut by_host =
            vec![Vec::new(); samples.iter().map(|sample| sample.ends[1]).max()? as usize + 1];
        for (ends, value) in values() {
            ends.iter()
                .for_each(|&host| by_host[host as usize].push(value));
        }
        let best_quartiles = by_host
            .iter_mut()
            .map(|values| quantile(metric, values, 0.25))
            .collect_vec();
        let cutoff = quantile(
            metric,
            &mut best_quartiles.iter().flatten().copied().collect_vec(),
            0.6,
        )?;
        let is_good = |host: &HostId| {
            best_quartiles[*host as usize].is_some_and(|own| !is_worse(metric, own, cutoff))
        };
        let among_good = values().filter(|(ends, _)| ends.iter().all(is_good));
        RobustStats::of(metric, among_good.map(|(_, value)| value))
            .or_else(|| RobustStats::of(metric, values().map(|(_, value)| value)))
    };
    METRICS.into_iter().filter_map(of_metric).collect()
}

struct Threshold {
    usual: RobustStats,
    /// The good pairs of the same launch.
    beside: RobustStats,
    /// A sample beyond this is bad.
    limit: f64,
}

/// One for each metric that is judged.
pub struct Thresholds(Vec<Threshold>);

impl Thresholds {
    /// `controls` are samples of good pairs from the same launch. If they were slow too, the whole
    /// machine was busy, and the limits give way. A contract's bound counts if the usual pair meets it.
    fn new(contract: Option<&Contract>, usual: &[RobustStats], controls: &[Sample]) -> Self {
        let threshold = |usual: &RobustStats| {
            let metric = usual.metric;
            let now = RobustStats::of(
                metric,
                controls
                    .iter()
                    .filter_map(|sample| Some(sample.figures()?.get(metric))),
            );
            let now = now.map(|now| RobustStats {
                noise: now.noise.min(MOST_NOISE).max(usual.noise),
                ..now
            });
            let beside = now.unwrap_or(*usual);
            let limit = worse(metric, beside.limit(), usual.limit());
            let promised = contract
                .and_then(|contract| contract.bound(metric))
                .filter(|&bound| !is_worse(metric, usual.median, bound));
            let limit = promised.map_or(limit, |bound| better(metric, bound, limit));
            Threshold {
                usual: *usual,
                beside,
                limit,
            }
        };
        Self(usual.iter().map(threshold).collect())
    }

    /// For a launch with no control: a pair is only slow beside one that is not.
    pub fn ignore_speed(&mut self) {
        let speeds = self
            .0
            .iter_mut()
            .filter(|each| each.usual.metric != Metric::Loss);
        speeds.for_each(|speed| speed.limit = worse(speed.usual.metric, 0.0, f64::INFINITY));
    }

    fn exceeded(&self, figures: Figures) -> impl Iterator<Item = &Threshold> {
        self.0.iter().filter(move |Threshold { usual, limit, .. }| {
            is_worse(usual.metric, figures.get(usual.metric), *limit)
        })
    }

    pub fn is_lossy(&self, figures: Figures) -> bool {
        self.exceeded(figures)
            .any(|each| each.usual.metric == Metric::Loss)
    }

    /// A figure that is too poor to pass, even if noise could explain it.
    pub fn doubt(&self, figures: Figures) -> Option<String> {
        self.0.iter().find_map(|Threshold { beside, .. }| {
            let (value, limit) = (figures.get(beside.metric), beside.pass_limit());
            is_worse(beside.metric, value, limit).then(|| beside.describe(value, limit))
        })
    }

    /// What is wrong with a sample, if anything.
    pub fn objection(&self, sample: &Sample) -> Option<String> {
        match sample.result {
            Exchange::Silent => Some("no message arrives".into()),
            Exchange::Stuck { bytes, passed } if passed < bytes => Some(format!(
                "messages of {passed} bytes arrive but those of {bytes} do not"
            )),
            Exchange::Stuck { bytes, .. } => {
                Some(format!("messages of {bytes} bytes stop arriving"))
            }
            Exchange::Wrong { bytes, offset } => Some(format!(
                "wrong data from byte {offset} of a message of {bytes} bytes"
            )),
            Exchange::Done { .. } => {
                let figures = sample.figures()?;
                let exceeded = self
                    .exceeded(figures)
                    .map(|Threshold { usual, limit, .. }| {
                        usual.describe(figures.get(usual.metric), *limit)
                    });
                exceeded.reduce(|all, next| format!("{all} and {next}"))
            }
        }
    }
}
