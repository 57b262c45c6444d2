//! Measures each host's speed and its link between the runs of the soak, and at its end.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use protocol::acceptance::Metric;
use protocol::text::{duration, median};

use super::findings::Findings;
use super::hosts::HostId;
use super::scheduler::Scheduler;
use super::stats::{RobustStats, is_compared, is_worse};
use super::{fabric, nodes, outliers};
use crate::engine::significance::Significance;

/// Measurements take at most a fifth of the soak, and a long one has this many.
const LOAD_FOR_EACH: u32 = 4;
const MOST_MEASUREMENTS: u32 = 24;
/// The journal holds every core's reading, so a very large cluster is measured less often.
const MOST_READINGS: u32 = 1_000_000;

/// Hosts on one machine all slow down this much when it has other work.
const SLOWDOWN_WHEN_SHARING: f64 = 5.0;

/// So much hotter, or noisier, than the median host is worth a note.
const NOTABLE: [(Metric, f64); 2] = [(Metric::Temperature, 15.0), (Metric::Noise, 5.0)];

pub struct BurnIn {
    pub count: u32,
    /// Of one measurement of every host.
    pub cost: Duration,
    last: Duration,
}

impl BurnIn {
    pub fn new(scheduler: &Scheduler, findings: &Findings) -> Self {
        Self {
            count: 0,
            cost: scheduler.launch_time * 2 * findings.groups.len() as u32,
            last: scheduler.elapsed(),
        }
    }

    /// `length` is that of the whole soak.
    pub fn measure_if_due(
        &mut self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
        length: Duration,
    ) -> Result<()> {
        let hosts = findings.hosts.usable().into_iter();
        let cores: u32 = hosts.map(|host| findings.group_of(host).cores).sum();
        let measurements = (MOST_READINGS / cores.max(1)).clamp(1, MOST_MEASUREMENTS);
        let interval = (length / measurements).max(self.cost * LOAD_FOR_EACH);
        let has_no_start = findings.hosts.iter().all(|host| host.history.is_empty());
        match has_no_start || scheduler.elapsed() >= self.last + interval {
            true => self.measure(scheduler, findings),
            false => Ok(()),
        }
    }

    fn measure(&mut self, scheduler: &mut Scheduler, findings: &mut Findings) -> Result<()> {
        let (start, launches) = (scheduler.elapsed(), scheduler.launches);
        let failures = findings.record.failures.len();
        for group in findings.hosts.by_group(&findings.hosts.usable()) {
            for measure in [nodes::measure, fabric::all_cores] {
                let hosts = group
                    .iter()
                    .copied()
                    .filter(|&host| !findings.hosts[host].failed)
                    .collect_vec();
                let figures = outliers::judge(scheduler, findings, &hosts, measure)?;
                findings.hosts.add_to_history(scheduler.elapsed(), &figures);
            }
        }
        for failure in &mut findings.record.failures[failures..] {
            failure.reason = format!(
                "in the soak, {} after the start: {}",
                duration(start.as_secs_f64()),
                failure.reason
            );
        }
        (self.count, self.last) = (self.count + 1, scheduler.elapsed());
        // Retests are no part of the usual cost.
        self.cost = (self.last - start) * 2 * findings.groups.len() as u32
            / (scheduler.launches - launches).max(1);
        Ok(())
    }

    /// Hosts that all slowed down alike have no outliers, so they are held to their own first figures.
    pub fn finish(&mut self, scheduler: &mut Scheduler, findings: &mut Findings) -> Result<()> {
        for _ in 0..=Significance::Low.repeats() {
            self.measure(scheduler, findings)?;
            if slowdowns(findings).is_empty() {
                break;
            }
        }
        for (hosts, what) in slowdowns(findings) {
            findings.leave_untested(hosts, |hosts| {
                format!("{hosts}: {what}. No host stayed fast, so the cause may be heat, power or other work")
            });
        }
        note_odd_readings(findings);
        Ok(())
    }
}

fn slowdowns(findings: &Findings) -> Vec<(Vec<HostId>, String)> {
    let sound = findings
        .hosts
        .usable()
        .into_iter()
        .filter(|&host| !findings.hosts[host].failed);
    let of_group = |hosts: Vec<HostId>| {
        let any = &findings.hosts[hosts[0]];
        let what = any
            .history
            .keys()
            .filter(|&&metric| is_compared(metric))
            .find_map(|&metric| {
                let histories = || {
                    hosts
                        .iter()
                        .filter_map(|&host| findings.hosts[host].history.get(&metric))
                };
                let first = median(histories().filter_map(|history| Some(history.first()?.1)))?;
                let last = median(histories().filter_map(|history| Some(history.last()?.1)))?;
                let limit = match any.sharers {
                    1 => RobustStats::exact(metric, first).loosest_pass_limit(),
                    _ => first / SLOWDOWN_WHEN_SHARING,
                };
                let [from, to] = [first, last].map(|value| metric.show(value));
                is_worse(metric, last, limit)
                    .then(|| format!("{} fell from {from} to {to} during the soak", metric.name()))
            });
        Some((hosts, what?))
    };
    findings
        .hosts
        .by_group(&sound.collect_vec())
        .into_iter()
        .filter_map(of_group)
        .collect()
}

fn note_odd_readings(findings: &mut Findings) {
    for (hosts, (metric, gap)) in findings
        .hosts
        .by_group(&findings.hosts.usable())
        .into_iter()
        .cartesian_product(NOTABLE)
    {
        // A host's typical reading, since one alone may be chance.
        let reading = |&host: &HostId| {
            median(
                findings.hosts[host]
                    .history
                    .get(&metric)?
                    .iter()
                    .map(|point| point.1),
            )
        };
        let Some(usual) = median(hosts.iter().filter_map(reading))
            .filter(|_| findings.hosts[hosts[0]].sharers == 1)
        else {
            continue;
        };
        let odd = hosts
            .iter()
            .copied()
            .filter(|host| reading(host) > Some(usual + gap))
            .collect_vec();
        if !odd.is_empty() {
            let [above, usual] = [usual + gap, usual].map(|value| metric.show(value));
            findings.note(format!(
                "{}: {} above {above}, where the median host has {usual}",
                findings.hosts.list(&odd),
                metric.name()
            ));
        }
    }
}
