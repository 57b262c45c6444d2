//! What is known of one rank.

use std::sync::Arc;

use protocol::frame::{Frame, Source, own_source};
use protocol::guard_event::{Ending, FatalSignal, GuardEvent, HostInfo, Snapshot};
use protocol::position::Position;
use protocol::record::{NoRecord, RankRecord, RecordReport};

use super::abort_lines::Abort;

/// When a rank did something that may have brought the job down.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    /// Counts the lines that the driver has read.
    pub order: u64,
    /// By the clock of the rank's host, which orders ranks of one host only.
    pub clock: Option<f64>,
}

#[derive(Clone, Default)]
pub struct Rank {
    /// As the user named it.
    pub host: Option<String>,
    /// As the guard describes it, and the guard's process there.
    pub guard: Option<(HostInfo, i32)>,
    pub is_launched: bool,
    pub has_started_mpi: bool,
    pub signal: Option<(Moment, FatalSignal)>,
    /// The guard saw the MPI library end the rank.
    pub abort: Option<Moment>,
    /// A line of output said that this rank gave up, and how.
    pub abort_line: Option<(Moment, Abort)>,
    /// The guard saw it exit with an error, or before `MPI_Finalize`.
    pub has_left_early: bool,
    pub ending: Option<(Moment, Ending)>,
    /// It ended after the driver had stopped the job.
    pub was_killed_by_driver: bool,
    pub position: Position,
    pub snapshot: Option<Snapshot>,
    /// When the snapshot arrived.
    pub snapshot_time: f64,
    /// The last record of a user's program's MPI calls, or why there is none.
    pub record: Option<Arc<RankRecord>>,
    pub is_record_outdated: bool,
    pub no_record: Option<NoRecord>,
    /// Since when it has made no progress.
    pub still_since: Option<f64>,
    /// Since when job control has kept it stopped.
    pub stopped_since: Option<f64>,
}

impl Rank {
    pub fn is_running(&self) -> bool {
        self.is_launched && self.ending.is_none()
    }

    /// Exit status 0 after `MPI_Abort` is no good end.
    pub fn ended_well(&self) -> bool {
        matches!(self.ending, Some((_, Ending::Exit(0)))) && self.abort.is_none()
    }

    pub fn call(&self) -> Option<&str> {
        self.position.call.as_deref()
    }

    pub fn stack(&self) -> &[Frame] {
        self.snapshot.as_ref().map_or(&[], |seen| &seen.stack)
    }

    pub fn source(&self) -> Option<&Source> {
        own_source(self.stack())
    }

    pub fn is_computing(&self) -> bool {
        self.stopped_since.is_none() && self.snapshot.as_ref().is_some_and(Snapshot::is_computing)
    }

    /// Takes what the guard said in the line numbered `order`.
    pub fn update(&mut self, now: f64, order: u64, event: GuardEvent) {
        let moment = |at| Moment {
            order,
            clock: Some(at),
        };
        match event {
            GuardEvent::Launched { host, pid } => self.guard = Some((host, pid)),
            GuardEvent::Signalled {
                signal,
                at,
                position,
            } => {
                self.signal = Some((moment(at), signal));
                (self.position, self.snapshot) = (position, None);
            }
            GuardEvent::Survived => {
                (self.signal, self.position, self.snapshot) = Default::default()
            }
            GuardEvent::Aborting { at, position } => {
                self.abort = Some(moment(at));
                (self.position, self.snapshot) = (position, None);
            }
            GuardEvent::Exiting(snapshot) => {
                (self.has_left_early, self.still_since) = (true, None);
                self.keep(now, snapshot);
            }
            GuardEvent::Snapshot(snapshot) => self.keep(now, snapshot),
            GuardEvent::NoProgress { seconds, snapshot } => {
                self.still_since = Some(now - seconds);
                self.keep(now, snapshot);
            }
            GuardEvent::Progress { .. } => self.note_progress(),
            GuardEvent::Record(RecordReport::Taken(record)) => {
                (self.record, self.is_record_outdated) = (Some(record.into()), false)
            }
            GuardEvent::Record(RecordReport::Outdated) => {
                (self.is_record_outdated, self.still_since) = (true, None);
                if !self.has_failed() && !self.has_left_early {
                    (self.position, self.snapshot) = Default::default();
                }
            }
            GuardEvent::Record(RecordReport::Missing(reason)) => {
                (self.record, self.no_record) = (None, Some(reason))
            }
            GuardEvent::Stopped => self.stopped_since = Some(now),
            GuardEvent::Continued => {
                self.stopped_since = None;
                self.note_progress();
            }
            GuardEvent::Ended {
                ending,
                at,
                position,
            } => {
                if ending != Ending::Terminated {
                    self.note_progress();
                }
                if !self.has_failed() && position != Position::default() {
                    self.position = position;
                }
                self.ending = Some((moment(at), ending));
            }
            GuardEvent::NotStarted(_)
            | GuardEvent::Untraced(_)
            | GuardEvent::NeedsPrivilege
            | GuardEvent::ReadInput
            | GuardEvent::Heartbeat
            | GuardEvent::Starved(_) => {}
        }
    }

    fn has_failed(&self) -> bool {
        self.signal.is_some() || self.abort.is_some()
    }

    /// The stack at a failure is worth more than any later one.
    fn keep(&mut self, now: f64, snapshot: Snapshot) {
        self.snapshot_time = now;
        if !self.has_failed() || self.snapshot.is_none() {
            self.position = snapshot.position.clone();
            self.snapshot = Some(snapshot);
        }
    }

    /// The rank is no longer where it was reported to be blocked.
    pub fn note_progress(&mut self) {
        if self.still_since.take().is_some() && !self.has_failed() {
            (self.position, self.snapshot) = Default::default();
        }
    }
}
