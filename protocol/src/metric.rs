//! The quantities that `accept` measures on each host.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::choices;
use crate::text::digits;

/// Its key carries the unit, and is the same in a contract and in `summary.json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Metric {
    MemoryBandwidth,
    SolveRate,
    Latency,
    Bandwidth,
    Loss,
    Flops,
    /// The memory bandwidth of one NUMA node.
    Numa(u16),
    Noise,
    Clock,
    Temperature,
    /// What a host takes in when all cores of its partner send.
    Injection,
    /// The same on one rail.
    Rail(Name),
    ScratchWrite,
    ScratchRead,
    /// The figure of a site's own check.
    Check(Name, Better),
}

choices! {
    pub enum Better { Higher, Lower }
}

impl Metric {
    /// Those that have a key in a contract.
    pub const PROMISABLE: [Self; 11] = [
        Self::MemoryBandwidth,
        Self::SolveRate,
        Self::Latency,
        Self::Bandwidth,
        Self::Loss,
        Self::Flops,
        Self::Noise,
        Self::Temperature,
        Self::Injection,
        Self::ScratchWrite,
        Self::ScratchRead,
    ];

    pub fn name(self) -> String {
        match self {
            Self::MemoryBandwidth => "memory bandwidth".into(),
            Self::SolveRate => "slowest core's solve".into(),
            Self::Latency => "latency".into(),
            Self::Bandwidth => "bandwidth".into(),
            Self::Loss => "packet loss".into(),
            Self::Flops => "floating-point rate".into(),
            Self::Numa(node) => format!("memory bandwidth of NUMA node {node}"),
            Self::Noise => "system noise".into(),
            Self::Clock => "clock".into(),
            Self::Temperature => "temperature".into(),
            Self::Injection => "all-core bandwidth".into(),
            Self::Rail(name) => format!("rail {name}"),
            Self::ScratchWrite => "scratch writing".into(),
            Self::ScratchRead => "scratch reading".into(),
            Self::Check(name, _) => format!("check {name}"),
        }
    }

    pub fn more_is_better(self) -> bool {
        !matches!(
            self,
            Self::Latency
                | Self::Loss
                | Self::Noise
                | Self::Temperature
                | Self::Check(_, Better::Lower)
        )
    }

    /// The value to three digits, with its unit.
    pub fn show(self, value: f64) -> String {
        let (value, unit) = match self {
            Self::MemoryBandwidth
            | Self::Bandwidth
            | Self::Numa(_)
            | Self::Injection
            | Self::Rail(_)
            | Self::ScratchWrite
            | Self::ScratchRead => match value < 1.0 {
                true => (value * 1e3, " MB/s"),
                false => (value, " GB/s"),
            },
            Self::SolveRate => (value, "M unknowns/s"),
            Self::Latency => (value, " us"),
            Self::Loss | Self::Noise => (value, "%"),
            Self::Flops => (value, " GFLOP/s"),
            Self::Clock => (value, " MHz"),
            Self::Temperature => (value, " C"),
            Self::Check(..) if value != 0.0 && value.abs() < 1e-3 => return format!("{value:.2e}"),
            Self::Check(..) => return digits(value),
        };
        let decimals = [100.0, 10.0].iter().filter(|&&tens| value < tens).count();
        format!("{value:.decimals$}{unit}")
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MemoryBandwidth => "memory-gb-per-s",
            Self::SolveRate => "solve-munknowns-per-s",
            Self::Latency => "latency-us",
            Self::Bandwidth => "bandwidth-gb-per-s",
            Self::Loss => "loss-percent",
            Self::Flops => "gflop-per-s",
            Self::Noise => "noise-percent",
            Self::Clock => "clock-mhz",
            Self::Temperature => "temperature-celsius",
            Self::Injection => "all-core-gb-per-s",
            Self::ScratchWrite => "scratch-write-gb-per-s",
            Self::ScratchRead => "scratch-read-gb-per-s",
            Self::Numa(node) => return write!(f, "numa-gb-per-s:{node}"),
            Self::Rail(name) => return write!(f, "rail-gb-per-s:{name}"),
            Self::Check(name, better) => return write!(f, "check:{name}:{better}"),
        })
    }
}

impl From<Metric> for String {
    fn from(metric: Metric) -> Self {
        metric.to_string()
    }
}

impl TryFrom<String> for Metric {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        let known = match key.split(':').collect::<Vec<_>>()[..] {
            ["numa-gb-per-s", node] => node.parse().ok().map(Self::Numa),
            ["rail-gb-per-s", name] => Some(Self::Rail(name.parse()?)),
            ["check", name, better] => Some(Self::Check(name.parse()?, better.parse()?)),
            _ => {
                let mut plain = Self::PROMISABLE.into_iter().chain([Self::Clock]);
                plain.find(|metric| metric.to_string() == key)
            }
        };
        known.ok_or_else(|| format!("{key:?} names no figure"))
    }
}

/// The name of a check or a rail. It is short, so that a metric can be copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Name([u8; Self::LONGEST]);

impl Name {
    const LONGEST: usize = 40;
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !(1..=Self::LONGEST).contains(&text.len())
            || text.contains(|c: char| c == ':' || c.is_control())
        {
            return Err(format!(
                "a name has 1 to {} bytes and no colon",
                Self::LONGEST
            ));
        }
        let mut bytes = [0; Self::LONGEST];
        bytes[..text.len()].copy_from_slice(text.as_bytes());
        Ok(Self(bytes))
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_reads_back() {
        let name = "mlx5_0/1".parse().unwrap();
        let others = [
            Metric::Clock,
            Metric::Numa(3),
            Metric::Rail(name),
            Metric::Check(name, Better::Lower),
        ];
        for metric in Metric::PROMISABLE.into_iter().chain(others) {
            assert_eq!(Metric::try_from(metric.to_string()), Ok(metric));
        }
    }
}
