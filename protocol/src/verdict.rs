//! How a run ended.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Pass,
    Slow,
    Stall,
    Wrong,
    Crash,
    Hang,
    NodeLost,
    /// The default, so that nothing passes by omission.
    #[default]
    LaunchFailed,
    /// The workload cannot run at this count. Nothing failed, and nothing was checked.
    Refused,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Slow => "slow",
            Self::Stall => "stall",
            Self::Wrong => "wrong",
            Self::Crash => "crash",
            Self::Hang => "hang",
            Self::NodeLost => "node-lost",
            Self::LaunchFailed => "launch-failed",
            Self::Refused => "refused",
        })
    }
}
