//! One test of one pair of hosts.

use std::rc::Rc;

use protocol::acceptance::Metric;
use protocol::probe::Exchange;

use crate::accept::hosts::Link;
use crate::accept::stats::better;

pub const METRICS: [Metric; 3] = [Metric::Loss, Metric::Bandwidth, Metric::Latency];

#[derive(Clone)]
pub struct Sample {
    pub ends: Link,
    pub result: Exchange,
    /// The output folder of its launch, which the launch's many samples share.
    pub evidence: Option<Rc<String>>,
}

/// What an exchange that finished measured.
#[derive(Clone, Copy)]
pub struct Figures {
    /// Only TCP shows it.
    pub loss: Option<f32>,
    pub bandwidth: f32,
    pub latency: f32,
}

impl Figures {
    /// Loss that was not measured counts as none.
    pub fn get(&self, metric: Metric) -> f64 {
        f64::from(match metric {
            Metric::Loss => self.loss.unwrap_or(0.0),
            Metric::Bandwidth => self.bandwidth,
            Metric::Latency => self.latency,
            _ => {
                unreachable!("no pair measures {metric}")
            }
        })
    }

    /// The better of each figure.
    pub fn best(self, other: Self) -> Self {
        let best = |metric| better(metric, self.get(metric), other.get(metric)) as f32;
        Self {
            loss: self.loss.or(other.loss).map(|_| best(Metric::Loss)),
            bandwidth: best(Metric::Bandwidth),
            latency: best(Metric::Latency),
        }
    }
}

impl Sample {
    /// For two hosts whose launch gave nothing.
    pub fn silent(ends: Link, evidence: Option<String>) -> Self {
        Self {
            ends,
            result: Exchange::Silent,
            evidence: evidence.map(Rc::new),
        }
    }

    pub fn is_wrong(&self) -> bool {
        matches!(self.result, Exchange::Wrong { .. })
    }

    pub fn figures(&self) -> Option<Figures> {
        match self.result {
            Exchange::Done {
                latency,
                bandwidth,
                loss,
            } => Some(Figures {
                loss,
                bandwidth,
                latency,
            }),
            _ => None,
        }
    }

    /// Orders samples by how much they tell: wrong data most, then whatever got furthest.
    pub fn weight(&self) -> (u8, u32) {
        match self.result {
            Exchange::Silent => (0, 0),
            Exchange::Stuck { bytes, .. } => (1, bytes),
            Exchange::Done { .. } => (2, 0),
            Exchange::Wrong { .. } => (3, 0),
        }
    }
}
