//! What the vendor promised. It catches what comparing the hosts with each other cannot: a cluster
//! that is slow all over.

use anyhow::{Result, ensure};
use protocol::acceptance::Metric;
use protocol::probe::Fact;
use serde::Deserialize;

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
    pub fn parse(text: &str) -> Result<Self> {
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
