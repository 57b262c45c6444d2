//! Why a run failed, and what limits its evidence, for code that must tell cases apart.

use serde::{Deserialize, Serialize};

/// What `Outcome::explanation` says in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    // Of `launch-failed`.
    /// The workload refused its input.
    BadInput,
    /// The user's `--before` failed.
    Before,
    LauncherNotStarted,
    /// A rank's program could not be started, or ended before MPI had.
    ProgramNotStarted,
    /// A setuid program, such as a container runtime, cannot run traced.
    NeedsPrivilege,
    TooFewRanks,
    /// A rank was started twice, or one beyond the count.
    WrongRanks,
    /// The launcher belongs to another MPI library than the program.
    WrongWorldSize,
    /// The ranks were not put on the hosts that were asked for.
    WrongHosts,

    // Of `crash`.
    Signal,
    /// `MPI_Abort`, or an error for which a library ended the job.
    Abort,
    ExitStatus,
    OutOfMemory,
    /// A rank exited with status 0 while others still needed it.
    EarlyExit,
    /// The job ended badly, and no rank was seen to fail.
    Killed,
    /// A built-in workload ended without reporting its result.
    NoResult,

    // Of `wrong`.
    /// A user's program has a defect that corrupts data; see `Outcome::defects`.
    Defect,
    /// A message, a reduction or a solution failed the workload's own check.
    WrongData,
    /// The user's `--check` failed, or did not end.
    Check,
    /// A number of `--value` or `--time` is missing, not finite, or unlike that of the other counts.
    Value,

    // Of the other verdicts.
    HostLost,
    /// The record of a user's program proves it.
    Deadlock,
    /// The same, unless a poll loop were to give up or a thread to wake.
    LikelyDeadlock,
    /// The record shows legal calls that the library has not completed.
    LibraryStandstill,
    NoProgress,
    Timeout,
    /// The workload cannot run at this count.
    Refused,
    /// What traffic measured, such as a cliff.
    Measurement,
    /// The user or the scheduler ended the run.
    Interrupted,
}

/// What one of `Evidence::notes` says in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Caveat {
    /// Tracing was forbidden or switched off.
    Untraced,
    /// The launcher had to be killed after the job had ended.
    LauncherLingered,
    /// The job was suspended for a while, so its time means nothing.
    Suspended,
    /// No rank of a user's program started MPI.
    NoMpi,
    /// Some rank's MPI calls could not be recorded.
    NotRecorded,
    /// The trace that was asked for is missing, or lacks some calls.
    IncompleteTrace,
}
