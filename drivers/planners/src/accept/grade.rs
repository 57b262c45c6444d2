//! Holds a host's figure against the contract and the baseline.

use std::fmt::Display;

use itertools::Itertools;
use protocol::acceptance::Metric;

use super::contract::Contract;
use super::findings::{Findings, Subject};
use super::hosts::{Host, HostId};
use super::plan::Plan;
use super::stats::{RobustStats, is_worse};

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
    host: &str,
    value: f64,
    now: &RobustStats,
) -> Option<Shortfall> {
    let metric = now.metric;
    let figure = format!("{} {}", metric.name(), metric.show(value));
    if let Some(bound) = plan
        .contract
        .bound(metric)
        .filter(|&bound| is_worse(metric, value, bound))
    {
        return Some(Shortfall::Certain(format!(
            "{figure}, against {} in the contract",
            metric.show(bound)
        )));
    }
    let baseline = plan.baseline.as_ref()?;
    let typical = baseline.typical.get(&metric)?;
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

/// A promise that nothing measured has not been kept: its hosts are left untested.
pub fn require_promises_measured(contract: &Contract, findings: &mut Findings) {
    for metric in Metric::ALL
        .into_iter()
        .filter(|&metric| contract.bound(metric).is_some())
    {
        require(findings, metric, |host| host.figures.contains_key(&metric));
    }
    for fact in &contract.same {
        let shows_it = |host: &Host| {
            host.inventory
                .facts
                .get(fact)
                .is_some_and(|values| !values.is_empty())
        };
        require(findings, format_args!("same {fact}"), shows_it);
    }
    if contract.port_errors.is_some() {
        require(findings, "port-errors", |host| host.counters_compared);
    }
}

fn require(findings: &mut Findings, promise: impl Display, is_measured: impl Fn(&Host) -> bool) {
    let usable = findings.hosts.usable().into_iter();
    let unmeasured = usable
        .filter(|&host| !is_measured(&findings.hosts[host]))
        .collect_vec();
    findings.leave_untested(unmeasured, |hosts| {
        format!("The contract's {promise} on {hosts}: not measured")
    });
}
