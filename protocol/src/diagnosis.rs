//! What the records of a run's MPI calls show, in a size that does not grow with the ranks.

use serde::{Deserialize, Serialize};

/// A misuse of MPI.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Defect {
    pub kind: DefectKind,
    pub text: String,
    /// `file:line` of each call that the text names, where known.
    pub sources: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DefectKind {
    /// A call writes past the end of its buffer.
    Overrun,
    /// A message is longer than its receive's room.
    Truncation,
    /// Ranks differ in a collective's call, root or operator.
    CollectiveMismatch,
    /// Data arrived other than it was sent.
    Corruption,
    Deadlock,
    InvalidArgument,
    /// A call reads past the end of its buffer, or a longer message would be written there.
    BufferTooSmall,
    BufferChanged,
    BufferOverlap,
    /// The two ends of a message, or the ranks of a collective, differ in types or sizes.
    TypeMismatch,
    /// It would deadlock if sends waited for their receives, or collectives for all ranks.
    ReliesOnBuffering,
    MissingCollective,
    LostMessage,
    LostRequest,
    /// A call before `MPI_Init` or after `MPI_Finalize`, or an exit without the latter.
    Lifecycle,
}

impl DefectKind {
    /// Whether data is certainly damaged, which makes a run `wrong`. The others are only unsafe.
    pub fn corrupts(self) -> bool {
        matches!(
            self,
            Self::Overrun | Self::CollectiveMismatch | Self::Corruption
        )
    }
}

/// The calls of a run that failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WaitGraph {
    /// At most 32; the culprit is alone in the first.
    pub groups: Vec<CallGroup>,
}

/// Ranks that were at one call, or outside MPI after one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallGroup {
    /// Such as "0-2,7".
    pub ranks: String,
    pub count: u32,
    /// The call that the group's first rank was in; `None` outside MPI.
    pub current: Option<CallLine>,
    /// The groups that it waits for, by their place; itself, where its ranks wait for each other.
    pub waits_for: Vec<usize>,
    /// The first rank's operations under way, and its last calls. Oldest first.
    pub pending: Vec<CallLine>,
    pub last_calls: Vec<CallLine>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallLine {
    /// Such as "MPI_Recv".
    pub call: String,
    /// `file:line`, or else the calling function.
    pub place: Option<String>,
    /// Such as "8 doubles from rank 4, tag 9". May be empty.
    pub detail: String,
    /// How many times in a row.
    pub times: u32,
}

/// Where the time of a run that ended well went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// The mean over the ranks.
    pub times: Times,
    /// The longest that any rank took from the end of `MPI_Init` to `MPI_Finalize`.
    pub seconds: f64,
    /// The 10 with the most time, which comes first.
    pub sites: Vec<SiteProfile>,
    pub traffic: TrafficMatrix,
}

/// Seconds from the end of `MPI_Init` to `MPI_Finalize`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Times {
    pub compute: f64,
    pub point_to_point: f64,
    pub collectives: f64,
    pub io: f64,
}

impl Times {
    pub fn in_mpi(&self) -> f64 {
        self.point_to_point + self.collectives + self.io
    }

    pub fn total(&self) -> f64 {
        self.compute + self.in_mpi()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteProfile {
    pub call: String,
    /// `file:line`, or else the calling function.
    pub place: Option<String>,
    /// Over all ranks.
    pub calls: u64,
    /// The mean over all ranks.
    pub seconds: f64,
}

/// Who sends to whom, point to point, in at most 32 rows and columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrafficMatrix {
    /// Rank r belongs to row and column `r / ranks_per_cell`.
    pub ranks_per_cell: u32,
    /// From, to, messages and bytes of each cell that is not empty.
    pub cells: Vec<(u32, u32, u64, u64)>,
}
