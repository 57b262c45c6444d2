//! Holds a host's figure against the contract and the baseline.

use protocol::acceptance::Group;

use super::findings::{Findings, Subject};
use super::hosts::HostId;
use super::plan::Plan;
use super::stats::{RobustStats, is_compared, is_worse};

/// Why a figure does not pass.
pub enum Shortfall {
    Certain(String),
    /// The figure is poor, but the machine is so noisy that a sound host could give it.
    WithinNoise(String),
}

impl Shortfall {
    /// `basis` says what the figure is, such as "the median of 7 pairs".
    pub fn record(
        self,
        findings: &mut Findings,
        host: HostId,
        basis: &str,
        evidence: Option<String>,
    ) {
        match self {
            Self::Certain(what) => findings.fail(Subject::Host(host), format!("{what}; {basis}"), evidence),
            Self::WithinNoise(what) => findings.leave_untested([host], |host| {
                format!("{host}: {what}; {basis}. The machine is too noisy to tell whether the host is slow")
            }),
        }
    }
}

/// How a host's figure breaks the contract or falls behind the baseline, if it does.
pub fn against_promises(
    plan: &Plan,
    findings: &Findings,
    host: HostId,
    value: f64,
    now: &RobustStats,
) -> Option<Shortfall> {
    let (metric, group, host) = (
        now.metric,
        findings.group_of(host),
        &findings.hosts[host].name,
    );
    let figure = format!("{} {}", metric.name(), metric.show(value));
    if let Some(bound) = group
        .contract
        .bound(metric)
        .filter(|&bound| is_worse(metric, value, bound))
    {
        return Some(Shortfall::Certain(format!(
            "{figure}, against {} in the contract",
            metric.show(bound)
        )));
    }
    let baseline = plan.baseline.as_ref().filter(|_| is_compared(metric))?;
    let is_its_group = |then: &&Group| then.hosts.contains(host) || then.name == group.name;
    let typical = match baseline
        .groups
        .iter()
        .filter(is_its_group)
        .max_by_key(|then| then.hosts.contains(host))
    {
        Some(then) => then.typical.get(&metric)?,
        None if baseline.groups.len() > 1 => return None,
        None => baseline.typical.get(&metric)?,
    };
    let own = baseline
        .figures
        .get(host)
        .and_then(|figures| figures.get(&metric));
    let then = RobustStats {
        metric,
        median: *own.unwrap_or(&typical.median),
        noise: typical.noise.hypot(now.noise),
    };
    let beyond = |limit: f64| {
        let [was, shown] = [then.median, limit].map(|value| metric.show(value));
        is_worse(metric, value, limit)
            .then(|| format!("{figure}, against {was} in the baseline (limit {shown})"))
    };
    let certain = beyond(then.limit()).map(Shortfall::Certain);
    certain.or_else(|| beyond(then.pass_limit()).map(Shortfall::WithinNoise))
}
