//! What ranks and their guards tell the driver, through the launcher's output forwarding.

use serde::{Deserialize, Serialize};

use crate::guard_event::GuardEvent;
use crate::solved::Solved;

/// Set by the guard to its rank's number. Without it nobody listens.
pub const RANK_VARIABLE: &str = "SHAKEDOWN_RANK";
/// Set by the guard to the run's token, which marks the rank's events.
pub const TOKEN_VARIABLE: &str = "SHAKEDOWN_RUN";

/// Variants that the verdict does not depend on reach planners and reports in `Outcome::events`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// From every rank, once MPI has started: the size of its world.
    Started { size: u32 },
    /// From rank 0, for each finished solve.
    Solved(Box<Solved>),
    /// From rank 0, for each form of each traffic pattern.
    Measured(Box<crate::traffic::Measured>),
    /// From rank 0, once all ranks have come to the end of a trace.
    Replayed,
    /// From a rank that saw wrong data.
    Wrong(Wrong),
    /// From a workload that timed a stall by itself.
    Stalled(Stalled),
    /// From rank 0: the input is bad, and this is why.
    Refused(String),
    /// From a rank that `accept` or `doctor` asked something.
    Probed(crate::probe::Reading),
    /// From a guard, about its rank.
    Guard(Box<GuardEvent>),
}

/// A check that failed. Ranks are world ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wrong {
    /// The rank that noticed.
    pub rank: u32,
    /// The rank to blame, where the check can tell.
    pub culprit: Option<u32>,
    /// The other end of the message, as seen from the culprit.
    pub peer: Option<u32>,
    pub call: Option<String>,
    /// A clause such as "the halo from rank 3 to rank 5 failed its checksum in iteration 41".
    pub what: String,
}

/// A wait that ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stalled {
    pub seconds: f64,
    pub culprit: Option<u32>,
    pub call: Option<String>,
    /// A clause such as "gather of 8192 bytes stood still for 7 s".
    pub what: String,
}
