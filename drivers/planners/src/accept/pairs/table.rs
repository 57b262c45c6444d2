//! What is known of each pair of hosts.

use std::collections::BTreeMap;

use protocol::probe::Exchange;

use super::sample::{Figures, Sample};
use super::thresholds::Thresholds;
use crate::accept::hosts::Link;
use crate::engine::significance::Significance;

#[derive(Default)]
pub struct Pair {
    samples: u32,
    bad_samples: u32,
    /// The launches that it was singled out for.
    pub retests: u32,
    /// Some retest went well.
    is_cleared: bool,
    /// Some sample lost packets or timed out, as opposed to being merely slow.
    has_lost_data: bool,
    pub is_wrong: bool,
    is_proven: bool,
    doubt: Option<Box<str>>,
    pub best: Option<Figures>,
    worst: Option<Box<Worst>>,
}

/// The most telling of a pair's bad samples.
struct Worst {
    sample: Sample,
    objection: String,
    /// Other bad samples ended otherwise.
    varies: bool,
}

impl Pair {
    /// Wrong data is never forgiven. Anything else must keep happening.
    pub fn is_bad(&self) -> bool {
        self.is_wrong
            || (!self.is_cleared && self.bad_samples > 0 && 2 * self.bad_samples >= self.samples)
    }

    /// Whether it can stop or spoil a job, and not only slow it down.
    pub fn is_broken(&self) -> bool {
        self.is_wrong || self.has_lost_data
    }

    /// The more that noise could explain, the more retests it takes.
    pub fn has_enough_retests(&self) -> bool {
        let doubts = u32::from(!self.has_lost_data) + u32::from(self.bad_samples < self.samples);
        self.retests
            >= if self.is_wrong {
                1
            } else {
                Significance::Low.repeats() - 1 + doubts
            }
    }

    pub fn is_confirmed(&self) -> bool {
        self.is_wrong || self.has_enough_retests()
    }

    /// For a pair that is not bad, but has had no sample good enough to pass: the last one's shortfall.
    pub fn doubt(&self) -> Option<&str> {
        self.doubt
            .as_deref()
            .filter(|_| !self.is_proven && !self.is_bad())
    }

    /// What went wrong with a bad pair, and the folder that shows it.
    pub fn explain(&self) -> (String, Option<String>) {
        let worst = self.worst.as_ref().expect("a bad pair has a bad sample");
        let what = match worst.sample.result {
            Exchange::Silent | Exchange::Stuck { .. } if worst.varies => {
                "messages stop arriving at varying sizes, as on a link that loses packets".into()
            }
            Exchange::Stuck {
                passed: 256..=8192, ..
            } => format!("{}, as when a port's MTU is too small", worst.objection),
            _ => worst.objection.clone(),
        };
        let text = format!(
            "{what}; {} of {} tries were bad",
            self.bad_samples, self.samples
        );
        (text, worst.sample.evidence.as_deref().cloned())
    }
}

#[derive(Default)]
pub struct PairTable {
    pub pairs: BTreeMap<Link, Pair>,
}

impl PairTable {
    pub fn add(&mut self, sample: &Sample, thresholds: &Thresholds) {
        let pair = self.pairs.entry(sample.ends).or_default();
        pair.samples += 1;
        pair.best = pair
            .best
            .into_iter()
            .chain(sample.figures())
            .reduce(Figures::best);
        match sample.figures().map(|figures| thresholds.doubt(figures)) {
            Some(None) => pair.is_proven = true,
            Some(Some(doubt)) => pair.doubt = Some(doubt.into()),
            None => {}
        }
        let Some(objection) = thresholds.objection(sample) else {
            return;
        };
        pair.bad_samples += 1;
        pair.has_lost_data |= sample
            .figures()
            .is_none_or(|figures| thresholds.is_lossy(figures));
        pair.is_wrong |= sample.is_wrong();
        let varies = pair
            .worst
            .as_ref()
            .is_some_and(|old| old.varies || old.sample.result != sample.result);
        match &mut pair.worst {
            Some(old) if old.sample.weight() > sample.weight() => old.varies = varies,
            worst => {
                *worst = Some(Box::new(Worst {
                    sample: sample.clone(),
                    objection,
                    varies,
                }))
            }
        }
    }

    /// Adds the samples of one pair in one launch.
    pub fn add_retest(&mut self, samples: &[Sample], thresholds: &Thresholds) {
        samples
            .iter()
            .for_each(|sample| self.add(sample, thresholds));
        let good = samples
            .iter()
            .filter(|sample| thresholds.objection(sample).is_none())
            .count();
        let pair = self.pairs.entry(samples[0].ends).or_default();
        pair.retests += 1;
        // A lossy link has lucky samples, but a slow one is never fast.
        pair.is_cleared |= good
            > if pair.has_lost_data {
                samples.len() / 2
            } else {
                0
            };
    }
}
