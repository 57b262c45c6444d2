//! What the vendor promised, and what an earlier run measured. Both catch what comparing the hosts
//! with each other cannot: a cluster that is slow all over.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use protocol::acceptance::Metric;
use protocol::probe::Fact;
use serde::Deserialize;

use super::Plan;
use super::norm::{Norm, is_worse};
use super::session::{Host, Session};

const LARGEST_FILE: u64 = 1 << 20;

/// Every key is optional. Speeds and sizes are floors; the rest are ceilings.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Contract {
    pub memory_gb_per_s: Option<f64>,
    pub solve_munknowns_per_s: Option<f64>,
    pub bandwidth_gb_per_s: Option<f64>,
    pub latency_us: Option<f64>,
    pub loss_percent: Option<f64>,
    pub cores: Option<u32>,
    pub memory_gib: Option<f64>,
    /// How far an error counter may rise during the run.
    pub port_errors: Option<u64>,
    /// Facts in which any difference from the other hosts is a failure.
    pub same: Vec<Fact>,
}

impl Contract {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let mut text = String::new();
            File::open(path)?
                .take(LARGEST_FILE + 1)
                .read_to_string(&mut text)?;
            ensure!(
                text.len() as u64 <= LARGEST_FILE,
                "a contract is at most 1 MiB"
            );
            Self::parse(&text)
        };
        read().with_context(|| format!("--contract {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let contract: Self = toml::from_str(text)?;
        ensure!(
            contract != Self::default(),
            "it promises nothing: give a key such as latency-us"
        );
        let bounds = Metric::ALL.map(|metric| (metric.to_string(), contract.bound(metric)));
        for (key, bound) in bounds
            .into_iter()
            .chain([("memory-gib".into(), contract.memory_gib)])
        {
            ensure!(
                bound.is_none_or(|bound| bound.is_finite() && bound >= 0.0),
                "{key} must be a number from 0 up"
            );
        }
        Ok(contract)
    }

    pub fn bound(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::MemoryBandwidth => self.memory_gb_per_s,
            Metric::SolveRate => self.solve_munknowns_per_s,
            Metric::Bandwidth => self.bandwidth_gb_per_s,
            Metric::Latency => self.latency_us,
            Metric::Loss => self.loss_percent,
        }
    }
}

/// Why a host's figure breaks the contract or falls behind the baseline, if it does.
pub fn shortfall(plan: &Plan, host: &str, value: f64, now: &Norm) -> Option<String> {
    let metric = now.metric;
    let figure = || format!("{} {}", metric.name(), metric.show(value));
    if let Some(bound) = plan
        .contract
        .bound(metric)
        .filter(|&bound| is_worse(metric, value, bound))
    {
        return Some(format!(
            "{}, against {} in the contract",
            figure(),
            metric.show(bound)
        ));
    }
    let baseline = plan.baseline.as_ref()?;
    let typical = baseline.typical.get(&metric)?;
    let own = baseline
        .figures
        .get(host)
        .and_then(|figures| figures.get(&metric));
    let then = Norm {
        metric,
        median: *own.unwrap_or(&typical.median),
        noise: typical.noise.hypot(now.noise),
    };
    is_worse(metric, value, then.limit()).then(|| {
        let (was, limit) = (metric.show(then.median), metric.show(then.limit()));
        format!(
            "{}, against {was} in the baseline (limit {limit})",
            figure()
        )
    })
}

/// A promise that nothing measured has not been kept: its hosts are left untested.
pub fn note_unmeasured(session: &mut Session) {
    let contract = &session.plan.contract;
    for metric in Metric::ALL {
        if contract.bound(metric).is_some() {
            require(session, metric, |host| host.figures.contains_key(&metric));
        }
    }
    for fact in &contract.same {
        require(session, format_args!("same {fact}"), |host| {
            host.inventory
                .facts
                .get(fact)
                .is_some_and(|values| !values.is_empty())
        });
    }
    if contract.port_errors.is_some() {
        require(session, "port-errors", |host| host.counters_compared);
    }
}

fn require(session: &mut Session, promise: impl Display, is_measured: impl Fn(&Host) -> bool) {
    let mut hosts = session.usable();
    hosts.retain(|&host| !is_measured(session.host(host)));
    for &host in &hosts {
        session.host_mut(host).untested = true;
    }
    if !hosts.is_empty() {
        let hosts = session.list(&hosts);
        session.skip(format!("The contract's {promise} on {hosts}: not measured"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_contract_reads_the_same_however_it_was_saved() {
        let plain = Contract::parse("latency-us = 2.0\nsame = [\"kernel\"]\n").unwrap();
        assert_eq!(plain.bound(Metric::Latency), Some(2.0));
        let saved = "\u{feff}# promised\r\n  latency-us=2  \r\nsame = ['kernel',]";
        assert_eq!(Contract::parse(saved).unwrap(), plain);
    }

    #[test]
    fn each_metric_is_its_own_key() {
        for metric in Metric::ALL {
            let contract = Contract::parse(&format!("{metric} = 7")).unwrap();
            assert_eq!(
                Metric::ALL.map(|each| contract.bound(each)),
                Metric::ALL.map(|each| (each == metric).then_some(7.0))
            );
        }
    }

    #[test]
    fn a_bound_that_could_never_fail_is_refused() {
        for (text, word) in [
            ("# cut off\n", "promises nothing"),
            ("latency = 2", "latency-us"),
            ("latency-us = nan", "latency-us"),
            ("memory-gib = -1", "memory-gib"),
            ("same = ['bios']", "kernel"),
        ] {
            let error = Contract::parse(text).unwrap_err().to_string();
            assert!(error.contains(word), "{error}");
        }
    }
}
