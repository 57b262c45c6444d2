//! What a run of traffic measured and found.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Form, Pattern};
use crate::verdict::Verdict;

/// The results of some patterns. A guarded run reports in parts, which `extend` joins, so that
/// a hang costs only the results of the pattern that hung.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measured {
    pub ranks: u32,
    pub nodes: u32,
    /// Some host ran more ranks than it has cores, so the times say little about the network.
    pub oversubscribed: bool,
    pub findings: Vec<Finding>,
    pub skipped: Vec<Skipped>,
    pub curves: Vec<Curve>,
}

/// One form of one pattern over rising sizes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub pattern: Pattern,
    pub form: Form,
    pub points: Vec<Point>,
}

/// One size. Calls are timed in batches, and times are seconds a call (one way, for ping-pong).
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// Of one message; of the largest, where they differ.
    pub bytes: u64,
    /// All of them were checked.
    pub calls: u64,
    /// The median batch, on the slowest rank.
    pub median: f64,
    /// The worst batch, on the slowest rank.
    pub worst: f64,
    /// The median batch, on the fastest rank.
    pub fastest_rank: f64,
    /// The median batch, averaged over the ranks.
    pub mean_rank: f64,
}

/// In rising order of gravity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    Cliff,
    Stall,
    /// Only without a guard; under one, the driver judges hangs.
    Hang,
    Wrong,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub pattern: Pattern,
    pub form: Form,
    /// The smallest affected size.
    pub bytes: u64,
    /// False for an ordinary protocol step, which is only information.
    pub fails: bool,
    /// The length of a stall, or the time of a call just above a cliff.
    pub seconds: Option<f64>,
    /// The rank that received the wrong data, or that stood still longest.
    pub rank: Option<u32>,
    /// The sender of the wrong data.
    pub peer: Option<u32>,
    pub call: Option<String>,
    /// The rest, in words.
    pub what: String,
}

/// Sizes that were not run, from `bytes` upward.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub pattern: Pattern,
    pub form: Form,
    pub bytes: u64,
    pub why: String,
}

impl Measured {
    pub fn extend(&mut self, part: Self) {
        (self.ranks, self.nodes) = (part.ranks, part.nodes);
        self.oversubscribed |= part.oversubscribed;
        self.findings.extend(part.findings);
        self.skipped.extend(part.skipped);
        self.curves.extend(part.curves);
    }

    /// The first of the gravest findings that fail the run.
    pub fn failure(&self) -> Option<&Finding> {
        let failures = self.findings.iter().filter(|finding| finding.fails);
        failures.rev().max_by_key(|finding| finding.kind)
    }

    /// Of a whole run, with all its parts joined.
    pub fn verdict(&self) -> Verdict {
        match self.failure().map(|finding| finding.kind) {
            None if self.curves.is_empty() => Verdict::Refused,
            None => Verdict::Pass,
            Some(FindingKind::Cliff) => Verdict::Slow,
            Some(FindingKind::Stall) => Verdict::Stall,
            Some(FindingKind::Hang) => Verdict::Hang,
            Some(FindingKind::Wrong) => Verdict::Wrong,
        }
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Form {
    /// "gather", or "gather (in-place)".
    pub fn of(self, pattern: Pattern) -> String {
        match self {
            Self::Plain => pattern.to_string(),
            form => format!("{pattern} ({form})"),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.form.of(self.pattern);
        write!(f, "{name} at {} bytes: {}", self.bytes, self.what)
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.form.of(self.pattern);
        match self.bytes {
            0 => write!(f, "{name}: {}", self.why),
            bytes => write!(f, "{name} from {bytes} bytes: {}", self.why),
        }
    }
}
