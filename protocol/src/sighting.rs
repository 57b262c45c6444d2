//! What a guard sees of its rank.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::position::Position;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sighting {
    /// The rank is about to start.
    Launched(Seat),
    /// The program could not be started.
    Unstartable(String),
    /// Tracing is forbidden here, so there are no stacks and handled signals go unseen.
    Untraced(String),
    /// The host is alive.
    Heartbeat,
    /// A fatal signal is about to be delivered. `at` is seconds since 1970 on the rank's host.
    Signalled {
        signal: String,
        at: f64,
        position: Position,
    },
    /// The rank handled that signal and went on.
    Survived,
    /// Where the rank stands, at a signal or near the time limit.
    Seen(Snapshot),
    /// The rank has not moved for this long.
    Stuck { seconds: f64, snapshot: Snapshot },
    /// The rank has spent this many seconds ready to run, waiting for a core. Told only if long.
    Starved(f64),
    /// It moves again.
    Resumed,
    Ended {
        ending: Ending,
        at: f64,
        position: Position,
    },
}

/// Where a rank runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub host: String,
    /// Identifies the running kernel, which hosts that are containers share.
    pub machine: String,
    pub cores: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Exit(i32),
    Signal(String),
    /// Killed by the kernel while it held this much.
    OutOfMemory {
        resident_bytes: u64,
    },
    /// Ended by the launcher, which blames nobody.
    Dismissed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub position: Position,
    /// Innermost frame first.
    pub stack: Vec<String>,
    /// Whether the rank uses a processor. One that waits in MPI usually does.
    pub busy: bool,
    /// Whether the stack passes through the MPI library's own code.
    pub in_library: bool,
    /// The addresses of the rank's host, and those that do not answer it.
    pub addresses: Vec<IpAddr>,
    pub unanswered: Vec<IpAddr>,
}

impl Snapshot {
    /// Whether the rank is doing work of its own, however long that takes.
    pub fn is_computing(&self) -> bool {
        self.busy && self.position.call.is_none()
    }
}
