//! A rank's record of its MPI calls, as its guard reports it.

use serde::{Deserialize, Serialize};

use crate::diagnosis::{DefectKind, Times};

/// What the recorder does in a user's program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recording {
    Off,
    /// Cheaply, and in bounded memory.
    #[default]
    Calls,
    /// It also makes the costly checks.
    Verify,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RecordReport {
    /// The record of a rank that stands still, fails or has ended.
    Taken(Box<RankRecord>),
    /// The rank has moved since.
    Outdated,
    /// The rank ended with nothing recorded.
    Missing(NoRecord),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoRecord {
    NeverStartedMpi,
    /// As in a static program.
    NotLoaded,
    /// An MPI library, or a way to start it, that the recorder does not know; or several MPI
    /// processes in one rank.
    Unsupported,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RankRecord {
    /// The rank in `MPI_COMM_WORLD`, which a launcher's own numbering need not be.
    pub rank: u32,
    pub state: RankState,
    pub failure: Option<Failure>,
    /// Operations and waits name their site by its place here.
    pub sites: Vec<Site>,
    /// One for each thread that is in MPI or polls.
    pub waits: Vec<Wait>,
    /// Operations under way, oldest first.
    pub pending: Vec<Operation>,
    /// Oldest first.
    pub recent: Vec<Operation>,
    pub buckets: Vec<MessageBucket>,
    /// Some messages went uncounted, so the buckets prove nothing.
    pub has_gaps: bool,
    pub comms: Vec<Comm>,
    pub defects: Vec<Misuse>,
    /// When verifying a program with one thread in MPI: its first operations.
    pub log: Vec<Operation>,
    pub times: Times,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RankState {
    /// Some thread is outside MPI, or could be woken there.
    #[default]
    Active,
    /// Only MPI can let it go on: it is in a blocking call, or in a loop that only a poll can end.
    Blocked,
    /// It does no work, but polls in a loop that could end by itself, or has threads that could wake.
    Idle,
    Finalizing,
    Finalized,
    /// It ended without `MPI_Finalize`.
    Exited,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub site: usize,
    pub cause: FailureCause,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureCause {
    /// `MPI_Abort`, with its code.
    Abort(i32),
    /// Errors that the library treats as fatal, in its own words.
    Truncation(String),
    Error(String),
}

/// What a rank has seen by itself that the MPI standard forbids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Misuse {
    pub kind: DefectKind,
    /// Reads on from "On rank 3, ".
    pub text: String,
    pub sites: Vec<usize>,
}

/// A place in the program that makes one MPI call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub call: String,
    /// `file:line`.
    pub source: Option<String>,
    pub function: Option<String>,
    pub calls: u64,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wait {
    pub site: usize,
    /// Places in `pending`.
    pub operations: Vec<usize>,
    /// It also waits for something that the record does not follow.
    pub has_untracked: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Operation {
    pub site: usize,
    pub action: Action,
    /// The same on all members of the communicator, window or file.
    pub comm: u64,
    /// The message, a receive's room, or one block of a collective.
    pub data: Data,
}

/// Ranks are those of `MPI_COMM_WORLD`, and `None` is a wildcard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    #[default]
    Other,
    /// `number` counts the sends in its bucket, from 1.
    Send {
        to: u32,
        tag: i32,
        number: u32,
    },
    Receive {
        from: Option<u32>,
        tag: Option<i32>,
    },
    /// A receive that has completed, with its message as the data.
    Received {
        from: u32,
        tag: i32,
        by_wildcard: bool,
    },
    Probe {
        from: Option<u32>,
        tag: Option<i32>,
    },
    /// `number` counts the collectives on its communicator, from 1.
    Collective {
        number: u32,
        root: Option<u32>,
        operator: Option<String>,
    },
    /// In the log only: the rank waited for the operation at this place.
    Await(usize),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Data {
    pub bytes: u64,
    /// A place in the table of predefined types, and the size of one.
    pub element: (u8, u32),
    /// Sums of hashes, where known: of the elements' types, and of the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<u64>,
}

/// The messages to and from one peer whose communicator and tag hash alike.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MessageBucket {
    pub peer: u32,
    pub bucket: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent: Option<Tally>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub received: Option<Tally>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub messages: u64,
    /// The sum of the hashes of their communicators and tags.
    pub keys: u64,
    pub total: Data,
    /// Left out of a large run's older buckets, and of receives that were not verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<Operation>,
}

/// A communicator, window or file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Comm {
    pub id: u64,
    pub members: u32,
    /// How many collectives the rank has entered, and the last few.
    pub collectives: u32,
    pub recent: Vec<Operation>,
    /// Sums over its collectives. That of their calls, roots and operators is equal on all members.
    /// Those of their sizes and, when verifying, their data cancel over all members.
    pub agreement: u64,
    pub sizes: u64,
    pub balance: Option<u64>,
}
