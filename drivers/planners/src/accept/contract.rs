//! What the vendor promised. It catches what comparing the hosts with each other cannot: a cluster
//! that is slow all over.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, chain};
use protocol::lists::Hosts;
use protocol::metric::{Better, Metric, Name};
use protocol::probe::Fact;
use serde::{Deserialize, Deserializer, de};
use toml::{Table, Value};

/// Every key is optional. Speeds and sizes are floors; the rest are ceilings.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Contract {
    pub memory_gb_per_s: Option<f64>,
    pub solve_munknowns_per_s: Option<f64>,
    pub gflop_per_s: Option<f64>,
    pub noise_percent: Option<f64>,
    pub temperature_celsius: Option<f64>,
    pub bandwidth_gb_per_s: Option<f64>,
    pub all_core_gb_per_s: Option<f64>,
    pub latency_us: Option<f64>,
    pub loss_percent: Option<f64>,
    pub scratch_write_gb_per_s: Option<f64>,
    pub scratch_read_gb_per_s: Option<f64>,
    pub cores: Option<u32>,
    pub memory_gib: Option<f64>,
    pub gpus: Option<u32>,
    /// How far a counter of each kind may rise during the run.
    pub port_errors: Option<u64>,
    pub memory_errors: Option<u64>,
    pub throttles: Option<u64>,
    /// Facts in which any difference from the other hosts is a failure.
    pub same: Vec<Fact>,
    pub check: Vec<SiteCheck>,

    pub bisection_gb_per_s: Option<f64>,
    pub loaded_latency_us: Option<f64>,
    /// How many times more a switch's hosts can send than its uplink is built to carry.
    pub oversubscription: Option<f64>,
    /// The hosts of each leaf switch, where Slurm does not know them.
    #[serde(deserialize_with = "host_lists")]
    pub switches: BTreeMap<String, Vec<String>>,
    /// `parse` fills them in, since each inherits the keys above.
    #[serde(deserialize_with = "skipped")]
    pub group: Vec<GroupContract>,
}

/// The keys that a group cannot have.
const OF_THE_CLUSTER: [&str; 5] = [
    "bisection-gb-per-s",
    "loaded-latency-us",
    "oversubscription",
    "switches",
    "group",
];

#[derive(Clone, Debug, PartialEq)]
pub struct GroupContract {
    pub name: String,
    pub members: Members,
    pub contract: Contract,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Members {
    Hosts(Vec<String>),
    /// One of Slurm's.
    Feature(String),
}

/// A command of the site's own.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SiteCheck {
    pub name: Name,
    pub command: String,
    /// A regular expression that finds a number in the output.
    pub figure: Option<String>,
    pub better: Option<Better>,
    /// The worst figure allowed.
    pub limit: Option<f64>,
    #[serde(default)]
    pub on: Target,
    /// Whether it exercises the GPUs.
    #[serde(default)]
    pub gpus: bool,
    #[serde(default, deserialize_with = "duration")]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    #[default]
    Hosts,
    Pairs,
}

impl SiteCheck {
    /// `None` if only its status counts.
    pub fn metric(&self) -> Option<Metric> {
        Some(Metric::Check(self.name, self.better?))
    }

    fn validate(&self) -> Result<()> {
        ensure!(!self.command.trim().is_empty(), "its command is empty");
        ensure!(
            self.figure.is_some() == self.better.is_some(),
            "figure goes with better = \"higher\" or \"lower\""
        );
        ensure!(
            self.limit.is_none() || self.figure.is_some(),
            "a limit needs a figure"
        );
        Ok(())
    }
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    let text = match Value::deserialize(input)? {
        Value::String(text) => text,
        seconds => seconds.to_string(),
    };
    protocol::parse::duration(&text)
        .map(Some)
        .map_err(de::Error::custom)
}

fn host_lists<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, Vec<String>>, D::Error> {
    let expand = |(name, list): (String, String)| {
        Ok((name, Hosts::typed(&list).map_err(de::Error::custom)?.0))
    };
    BTreeMap::deserialize(input)?
        .into_iter()
        .map(expand)
        .collect()
}

fn skipped<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<GroupContract>, D::Error> {
    Vec::<Table>::deserialize(input).map(|_| Vec::new())
}

impl Contract {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut contract, mut shared): (Self, Table) =
            (toml::from_str(text)?, toml::from_str(text)?);
        contract.validate()?;
        let groups: Vec<Table> = shared
            .remove("group")
            .map_or(Ok(Vec::new()), Value::try_into)?;
        for (own, number) in groups.into_iter().zip(1..) {
            let group = GroupContract::parse(own, shared.clone());
            contract
                .group
                .push(group.with_context(|| format!("[[group]] number {number}"))?);
        }
        ensure!(
            contract != Self::default(),
            "it promises nothing: give a key such as latency-us"
        );
        if let Some(name) = contract
            .group
            .iter()
            .map(|group| &group.name)
            .duplicates()
            .next()
        {
            bail!("two groups are named {name}");
        }
        let named = contract
            .group
            .iter()
            .flat_map(|group| match &group.members {
                Members::Hosts(hosts) => hosts.as_slice(),
                Members::Feature(_) => &[],
            });
        if let Some(host) = chain!(
            named.duplicates(),
            contract.switches.values().flatten().duplicates()
        )
        .next()
        {
            bail!("{host} is in two groups, or on two switches");
        }
        Ok(contract)
    }

    fn validate(&self) -> Result<()> {
        let others = [
            ("memory-gib", self.memory_gib),
            ("bisection-gb-per-s", self.bisection_gb_per_s),
            ("loaded-latency-us", self.loaded_latency_us),
        ];
        let others = others
            .into_iter()
            .filter_map(|(key, bound)| Some((key.to_string(), bound?)));
        for (key, bound) in self
            .bounds()
            .map(|(metric, bound)| (metric.to_string(), bound))
            .chain(others)
        {
            ensure!(
                bound.is_finite() && bound >= 0.0,
                "{key} must be a number from 0 up"
            );
        }
        ensure!(
            self.oversubscription
                .is_none_or(|ratio| ratio.is_finite() && ratio >= 1.0),
            "oversubscription must be a number from 1 up"
        );
        if let Some(name) = self
            .check
            .iter()
            .map(|check| check.name)
            .duplicates()
            .next()
        {
            bail!("two checks are named {name}");
        }
        let validate = |check: &SiteCheck| {
            check
                .validate()
                .with_context(|| format!("check {}", check.name))
        };
        self.check.iter().try_for_each(validate)
    }

    /// Those of the groups too.
    pub fn all_checks(&self) -> impl Iterator<Item = &SiteCheck> {
        chain!(
            &self.check,
            self.group.iter().flat_map(|group| &group.contract.check)
        )
    }

    pub fn bounds(&self) -> impl Iterator<Item = (Metric, f64)> {
        let metrics = chain!(
            Metric::PROMISABLE,
            self.check.iter().filter_map(SiteCheck::metric)
        );
        metrics.filter_map(|metric| Some((metric, self.bound(metric)?)))
    }

    pub fn bound(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::MemoryBandwidth => self.memory_gb_per_s,
            Metric::SolveRate => self.solve_munknowns_per_s,
            Metric::Bandwidth => self.bandwidth_gb_per_s,
            Metric::Latency => self.latency_us,
            Metric::Loss => self.loss_percent,
            Metric::Flops => self.gflop_per_s,
            Metric::Noise => self.noise_percent,
            Metric::Temperature => self.temperature_celsius,
            Metric::Injection => self.all_core_gb_per_s,
            Metric::ScratchWrite => self.scratch_write_gb_per_s,
            Metric::ScratchRead => self.scratch_read_gb_per_s,
            Metric::Check(name, _) => self.check.iter().find(|check| check.name == name)?.limit,
            Metric::Numa(_) | Metric::Clock | Metric::Rail(_) => None,
        }
    }
}

impl GroupContract {
    /// A group's keys replace the `shared` ones, and its checks join them.
    fn parse(mut own: Table, mut shared: Table) -> Result<Self> {
        let mut text = |key| {
            own.remove(key)
                .map(Value::try_into::<String>)
                .transpose()
                .context(key)
        };
        let name = text("name")?.context("it needs a name")?;
        let members = match (text("hosts")?, text("feature")?) {
            (Some(list), None) => {
                Members::Hosts(Hosts::typed(&list).map_err(anyhow::Error::msg)?.0)
            }
            (None, Some(feature)) => Members::Feature(feature),
            _ => bail!("it needs either hosts or feature"),
        };
        for (key, value) in own {
            ensure!(
                !OF_THE_CLUSTER.contains(&key.as_str()),
                "{key} is about the whole cluster; put it at the top"
            );
            match (shared.get_mut(&key), value) {
                (Some(Value::Array(checks)), Value::Array(more)) if key == "check" => {
                    checks.extend(more)
                }
                (_, value) => drop(shared.insert(key, value)),
            }
        }
        let contract: Contract = shared.try_into()?;
        contract.validate()?;
        Ok(Self {
            name,
            members,
            contract,
        })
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
        for metric in Metric::PROMISABLE {
            let contract = Contract::parse(&format!("{metric} = 7")).unwrap();
            assert_eq!(
                Metric::PROMISABLE.map(|each| contract.bound(each)),
                Metric::PROMISABLE.map(|each| (each == metric).then_some(7.0))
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
