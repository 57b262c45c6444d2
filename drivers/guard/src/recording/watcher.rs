//! Watches a rank's record, and decides when the driver hears of it.

use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use calls::call::Call;
use calls::layout::{Failure, FrameState, Header, Stage};
use calls::reader;
use calls::table::CALLS;
use libc::pid_t;
use protocol::record::{NoRecord, RankRecord, RankState, RecordReport, Recording};
use telemetry::clock::ProgressTimer;

use super::preload::{self, SharedRecord};
use super::{polling, threads};
use crate::preloaded::RECORDER;
use crate::process;
use crate::symbols::Symbols;
use crate::tracee::Tracee;

/// A rank that has made no call for this long is reported.
const FIRST_DELAY: Duration = Duration::from_secs(1);
/// After this many reports that came to nothing, each further one doubles the delay, so that a
/// program with long waits stays quiet.
const EAGER_REPORTS: u32 = 8;
/// A truncated message is told from both ends, so its rank waits until the sender has reported.
const WAIT_FOR_SENDER: Duration = Duration::from_millis(1700);

/// What the record says of a rank's progress.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    /// Changes with every call, apart from polls that find nothing.
    pub progress: u64,
    /// `None` while the rank has not stood still for long enough to be examined.
    pub state: Option<RankState>,
    /// The call that it is in, or polls with.
    pub call: Option<&'static str>,
    pub is_working_beside_mpi: bool,
}

pub enum News {
    Started {
        size: u32,
    },
    Report(RecordReport),
    /// This thread has called `MPI_Abort`, or had a fatal error.
    Failed(pid_t, Box<RankRecord>),
}

pub struct RecordWatcher {
    record: SharedRecord,
    timer: ProgressTimer,
    longest_delay: Duration,
    reports: u32,
    /// The progress and the state that the driver believes.
    reported: Option<(u64, RankState)>,
    /// The time without progress at which the rank is examined next.
    examine_at: Duration,
    polls: u64,
    has_started: bool,
    failed_at: Option<Instant>,
    /// Some process of the rank has run without the recorder.
    was_left_out: bool,
}

impl RecordWatcher {
    /// How often `look` should be called. It does not disturb a rank that makes progress.
    pub const PERIOD: Duration = Duration::from_millis(200);

    /// Sets `rank` up to be recorded. One that stands still is reported within `longest_delay`.
    pub fn install(
        rank: &mut Command,
        recording: Recording,
        longest_delay: Duration,
    ) -> io::Result<Self> {
        Ok(Self {
            record: preload::install(rank, recording)?,
            timer: ProgressTimer::start(Self::PERIOD),
            longest_delay,
            reports: 0,
            reported: None,
            examine_at: Duration::ZERO,
            polls: 0,
            has_started: false,
            failed_at: None,
            was_left_out: false,
        })
    }

    /// The header, if the record is that of the rank's one MPI process, and past `MPI_Init`.
    fn header(&self) -> Option<Header> {
        let header = self.record.header();
        let has_started = matches!(
            Stage::from(header.stage),
            Stage::Running | Stage::Finalizing | Stage::Finalized
        );
        (has_started && header.has_rival == 0).then_some(header)
    }

    /// The threads that are in a call or poll: their frames' places, their numbers and their calls.
    fn callers(&self) -> Vec<(usize, u32, &'static Call)> {
        let record = self.record.view();
        let frames = record
            .frames
            .iter()
            .enumerate()
            .filter(|(_, frame)| FrameState::from(frame.state) != FrameState::Outside);
        let call = |site: u16| CALLS.get(usize::from(record.sites[site.into()].call));
        frames
            .filter_map(|(at, frame)| Some((at, frame.thread, call(frame.site)?)))
            .collect()
    }

    pub fn activity(&self) -> Option<Activity> {
        let progress = self.header()?.progress;
        let state = self
            .reported
            .filter(|reported| reported.0 == progress)
            .map(|reported| reported.1);
        let is_waiting = |call: &&Call| {
            !call.is_poll() || matches!(state, Some(RankState::Blocked | RankState::Idle))
        };
        let callers = self.callers();
        let call = callers
            .iter()
            .map(|caller| caller.2)
            .find(is_waiting)
            .map(|call| call.name);
        let is_working_beside_mpi = state == Some(RankState::Active) && !callers.is_empty();
        Some(Activity {
            progress,
            state,
            call,
            is_working_beside_mpi,
        })
    }

    pub fn look(&mut self, tracee: &mut Tracee, symbols: &mut Symbols) -> Option<News> {
        let raw = self.record.header();
        tracee.mpi_process =
            (raw.process != 0 && raw.has_rival == 0).then_some(raw.process as pid_t);
        if Failure::from(raw.failure) != Failure::None {
            return self.hear_failure(&raw, symbols);
        }
        let Some(header) = self.header() else {
            return self
                .reported
                .take()
                .map(|_| News::Report(RecordReport::Outdated));
        };
        if !std::mem::replace(&mut self.has_started, true) {
            return Some(News::Started {
                size: header.world_size,
            });
        }
        let still_for = self.timer.observe(header.progress);
        if self
            .reported
            .take_if(|reported| reported.0 != header.progress)
            .is_some()
        {
            return Some(News::Report(RecordReport::Outdated));
        }
        let doublings = self.reports.saturating_sub(EAGER_REPORTS).min(8);
        let delay = (FIRST_DELAY * (1 << doublings)).min(self.longest_delay);
        if still_for < delay {
            (self.examine_at, self.polls) = (delay, header.polls);
        }
        if still_for < self.examine_at {
            return None;
        }
        // Examining a rank that polls stops it for a moment.
        self.examine_at = still_for + still_for.min(self.longest_delay);
        let state = self.examine(&header, tracee, symbols);
        let known = self.reported.map(|reported| reported.1);
        if known == Some(state) {
            return None;
        }
        let record = self.read(state, symbols);
        (self.record.header().progress == header.progress).then(|| {
            (self.reported, self.reports) = (Some((header.progress, state)), self.reports + 1);
            News::Report(RecordReport::Taken(record))
        })
    }

    fn examine(
        &mut self,
        header: &Header,
        tracee: &mut Tracee,
        symbols: &mut Symbols,
    ) -> RankState {
        let callers = self.callers();
        let has_polled = std::mem::replace(&mut self.polls, header.polls) != header.polls;
        let others = || {
            let in_mpi = callers.iter().map(|caller| caller.1);
            let excluded: Vec<_> = in_mpi
                .chain(header.library_threads.as_slice().iter().copied())
                .collect();
            threads::state_of_others(header.process as pid_t, &excluded)
        };
        let is_in_call = |frame: usize| {
            FrameState::from(self.record.view().frames[frame].state) == FrameState::Inside
        };
        match (Stage::from(header.stage), &callers[..]) {
            (Stage::Finalizing, _) => RankState::Finalizing,
            (Stage::Finalized, _) => RankState::Finalized,
            (_, []) => RankState::Active,
            // It has died in a call, and its wrapper script lives on.
            _ if process::open(header.process as pid_t).is_none() => RankState::Active,
            // Below MPI_THREAD_MULTIPLE, no other thread may call MPI meanwhile.
            _ if !callers.iter().any(|caller| caller.2.is_poll()) => match header.is_multiple {
                0 => RankState::Blocked,
                _ => others(),
            },
            (_, &[(frame, ..)]) if !has_polled && is_in_call(frame) => RankState::Idle,
            (_, &[(frame, ..)]) => match (
                polling::examine(tracee, symbols, &self.record, frame),
                others(),
            ) {
                (RankState::Active, _) | (_, RankState::Active) => RankState::Active,
                (RankState::Blocked, RankState::Blocked) => RankState::Blocked,
                _ => RankState::Idle,
            },
            _ => RankState::Active,
        }
    }

    fn hear_failure(&mut self, header: &Header, symbols: &mut Symbols) -> Option<News> {
        let Some(failed_at) = self.failed_at else {
            self.failed_at = Some(Instant::now());
            return Some(News::Failed(
                header.failure_thread as pid_t,
                self.read(RankState::Active, symbols),
            ));
        };
        if Failure::from(header.failure) != Failure::Truncation
            || failed_at.elapsed() >= WAIT_FOR_SENDER
        {
            self.record.acknowledge_failure();
        }
        None
    }

    fn read(&self, state: RankState, symbols: &mut Symbols) -> Box<RankRecord> {
        Box::new(reader::read(self.record.view(), state, symbols))
    }

    /// The record as it is now, for a rank that is stopped at a signal.
    pub fn at_signal(&mut self, symbols: &mut Symbols) -> Option<RecordReport> {
        let progress = self.header().filter(|_| self.failed_at.is_none())?.progress;
        self.reported = Some((progress, RankState::Active));
        Some(RecordReport::Taken(self.read(RankState::Active, symbols)))
    }

    /// Learns what it can from a process that is about to exit.
    pub fn note_exit(&mut self, process: pid_t, symbols: &mut Symbols) {
        let writer = self.record.header().process as pid_t;
        if writer == process {
            symbols.read_maps(process);
        } else if writer == 0 {
            let maps = process::maps(process);
            let is_loaded = maps.iter().any(|map| matches!(&map.pathname, procfs::process::MMapPath::Path(path) if RECORDER.is_at(path)));
            self.was_left_out |= !maps.is_empty() && !is_loaded;
        }
    }

    /// The last news of a rank that has ended, or is about to be ended. `has_exited` says that it
    /// did so by itself, with status 0.
    pub fn finish(&mut self, has_exited: bool, symbols: &mut Symbols) -> Vec<News> {
        let raw = self.record.header();
        let stage = Stage::from(raw.stage);
        let started = self
            .header()
            .filter(|_| !self.has_started)
            .map(|header| News::Started {
                size: header.world_size,
            });
        let outdated = self
            .reported
            .filter(|reported| reported.0 != raw.progress)
            .map(|_| RecordReport::Outdated);
        let state = match stage {
            _ if raw.has_rival != 0 => Err(NoRecord::Unsupported),
            Stage::Unsupported => Err(NoRecord::Unsupported),
            Stage::NotStarted if raw.process != 0 => Ok(RankState::Active),
            Stage::NotStarted if self.was_left_out => Err(NoRecord::NotLoaded),
            Stage::NotStarted | Stage::Starting => Err(NoRecord::NeverStartedMpi),
            Stage::Running if has_exited => Ok(RankState::Exited),
            Stage::Running => Ok(self
                .reported
                .filter(|_| outdated.is_none())
                .map_or(RankState::Active, |reported| reported.1)),
            Stage::Finalizing => Ok(RankState::Finalizing),
            Stage::Finalized => Ok(RankState::Finalized),
        };
        let last = match state {
            _ if self.failed_at.is_some() => None,
            Ok(state)
                if self.reported == Some((raw.progress, state))
                    && state != RankState::Finalized =>
            {
                None
            }
            Ok(state) => Some(RecordReport::Taken(self.read(state, symbols))),
            Err(reason) => Some(RecordReport::Missing(reason)),
        };
        started
            .into_iter()
            .chain(outdated.into_iter().chain(last).map(News::Report))
            .collect()
    }
}
