//! What a guard reports about its rank. Guards give facts; the driver judges them.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::frame::Frame;
use crate::position::Position;
use crate::record::RecordReport;

/// Each `at` is in seconds since 1970, by the clock of the rank's host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GuardEvent {
    /// The rank is about to start. `pid` is its guard's.
    Launched { host: HostInfo, pid: i32 },
    /// The program could not be started, for this reason.
    NotStarted(String),
    /// Tracing is forbidden here, so there are no stacks and handled signals go unseen.
    Untraced(String),
    /// The rank failed without running an MPI program, after tracing had cost a setuid one its privilege.
    NeedsPrivilege,
    /// The rank has read its standard input to the end.
    ReadInput,
    /// The host is alive.
    Heartbeat,
    /// A fatal signal is about to be delivered. A snapshot follows.
    Signalled {
        signal: FatalSignal,
        at: f64,
        position: Position,
    },
    /// The rank handled that signal and went on.
    Survived,
    /// The MPI library is ending the rank, as in `MPI_Abort`. A snapshot follows.
    Aborting { at: f64, position: Position },
    /// The rank exits from this place, with an error or before `MPI_Finalize`.
    Exiting(Snapshot),
    /// Where the rank is now.
    Snapshot(Snapshot),
    /// The rank has made no progress for this long.
    NoProgress { seconds: f64, snapshot: Snapshot },
    /// It makes progress again, after this many seconds without.
    Progress { after: f64 },
    /// News of a user's program's record of MPI calls.
    Record(RecordReport),
    /// A signal such as SIGSTOP has stopped the rank.
    Stopped,
    /// SIGCONT has let it go on.
    Continued,
    /// The rank has spent this many seconds ready to run, waiting for a core. Sent only if long.
    Starved(f64),
    Ended {
        ending: Ending,
        at: f64,
        position: Position,
    },
}

/// Where a rank runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostInfo {
    pub name: String,
    /// Identifies the running kernel, which hosts that are containers share.
    pub machine: u32,
    pub cores: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FatalSignal {
    /// Such as "SIGSEGV".
    pub name: String,
    /// The thread that took it, counted from the main thread's 0 in order of creation.
    pub thread: u32,
    pub exhausted: Option<Exhausted>,
}

/// What had run out when a signal struck.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exhausted {
    /// The main thread's stack, of this many bytes.
    Stack(u64),
    /// Another thread's.
    ThreadStack(u64),
    /// The file system of this folder, which held a mapped file.
    FileSystem(String),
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
    /// Ended from outside together with its guard, as launchers and schedulers end a job.
    Terminated,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub position: Position,
    /// Innermost frame first.
    pub stack: Vec<Frame>,
    /// Whether the rank uses a processor or files. One that waits in MPI usually does.
    pub busy: bool,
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
