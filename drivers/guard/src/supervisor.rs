//! Follows the rank to its end.

use std::time::Duration;

use itertools::Itertools;
use libc::pid_t;
use protocol::event::Event;
use protocol::frame::own_source;
use protocol::guard_args::GuardArgs;
use protocol::guard_event::{Ending, GuardEvent, Snapshot};
use protocol::record::{RankRecord, RankState, RecordReport};
use telemetry::clock::Stopwatch;

use crate::fault;
use crate::fault_tracker::FaultTracker;
use crate::heartbeat::Heartbeat;
use crate::inbox::{Inbox, is_termination};
use crate::recording::{News, RecordWatcher};
use crate::reporter::{Reporter, wall_clock};
use crate::sampler::Sampler;
use crate::stack::Stack;
use crate::tracee::{self, Change, Fate, Tracee, signal_name};
use crate::{arch, environment, host, process};

/// In seconds.
const NOTABLE_STARVATION: f64 = 0.025;

pub struct Supervisor<'a> {
    pub args: &'a GuardArgs,
    pub reporter: Reporter,
    pub tracee: Tracee,
    pub inbox: Inbox,
    pub sampler: Sampler,
    pub record: Option<RecordWatcher>,
    pub faults: FaultTracker,
    /// The host's count when the rank started.
    pub memory_kills: u64,
    pub history: History,
}

/// What has happened so far that bears on how the rank's end is read.
#[derive(Default)]
pub struct History {
    /// The record has shown `MPI_Abort` or a fatal error, and all that follows is its effect.
    has_aborted: bool,
    peak_bytes: u64,
    /// A descendant was killed outright, which a wrapper script turns into an exit status.
    has_lost_child: bool,
    /// Of the last MPI process to end, which a wrapper script may hide.
    mpi_fate: Option<Fate>,
    /// A setuid program has run without its privilege.
    has_lacked_privilege: bool,
}

impl Supervisor<'_> {
    fn report(&self, event: GuardEvent) {
        self.reporter.report(event);
    }

    /// Gives the status to exit with.
    pub fn watch(mut self, mut heartbeat: Heartbeat) -> u8 {
        let period = self.sampler.period();
        let longest_tick = if self.record.is_some() {
            RecordWatcher::PERIOD
        } else {
            Duration::from_millis(500)
        };
        let tick = period.min(longest_tick);
        let (mut clock, mut next_sample) = (Stopwatch::start(tick), period);
        let mut snapshot_at = self.args.snapshot_after.map(Duration::from_secs_f64);
        let mut was_stopped = false;
        loop {
            while let Some((thread, change)) = self.tracee.next_change() {
                if let Some(fate) = self.follow(thread, change) {
                    return self.finish(fate);
                }
            }
            let is_stopped = self.tracee.is_stopped();
            if was_stopped {
                clock.skip();
            }
            match (std::mem::replace(&mut was_stopped, is_stopped), is_stopped) {
                (false, true) => self.report(GuardEvent::Stopped),
                (true, false) => {
                    self.sampler.restart();
                    self.report(GuardEvent::Continued);
                }
                _ => {}
            }
            let now = clock.elapsed();
            let due = snapshot_at.map_or(next_sample, |at| at.min(next_sample));
            self.inbox.listen(if is_stopped {
                tick
            } else {
                due.saturating_sub(now).min(tick)
            });
            if self.inbox.is_terminated {
                return self.finish(Fate::Signal(libc::SIGTERM));
            }
            if heartbeat.is_due() {
                self.report(GuardEvent::Heartbeat);
            }
            let now = if is_stopped { now } else { clock.elapsed() };
            if !is_stopped {
                self.look_at_record();
            }
            self.inbox.is_snapshot_due |= snapshot_at.take_if(|at| *at <= now).is_some();
            if std::mem::take(&mut self.inbox.is_snapshot_due) {
                let snapshot = self.sampler.snapshot(&mut self.tracee);
                self.report(GuardEvent::Snapshot(snapshot));
            }
            if next_sample <= now && !is_stopped {
                self.sample();
                next_sample = clock.elapsed() + period;
            }
        }
    }

    fn look_at_record(&mut self) {
        let Some(record) = &mut self.record else {
            return;
        };
        let news = record.look(&mut self.tracee, &mut self.sampler.symbols);
        self.sampler.activity = record.activity();
        match news {
            Some(News::Report(RecordReport::Taken(mut record)))
                if record.state != RankState::Active =>
            {
                let snapshot = self.sampler.snapshot(&mut self.tracee);
                name_current_call(&mut record, &snapshot);
                self.report(GuardEvent::Record(RecordReport::Taken(record)));
                self.report(GuardEvent::Snapshot(snapshot));
            }
            news => news.into_iter().for_each(|news| self.tell(news)),
        }
    }

    fn tell(&mut self, news: News) {
        match news {
            News::Started { size } => self.reporter.0.send(&Event::Started { size }),
            News::Report(news) => self.report(GuardEvent::Record(news)),
            News::Failed(thread, mut record) => {
                let stack = self.sampler.pause_for_stack(&mut self.tracee, thread);
                self.history.has_aborted = true;
                // As PETSc's handler does. The signal is the cause, and has been reported.
                if stack.is_in_signal_handler && self.faults.is_pending() {
                    if self.faults.confirm(&mut self.sampler) {
                        self.report_record_at_signal();
                    }
                    return;
                }
                let mut snapshot = self.sampler.describe(&stack);
                let site = record
                    .failure
                    .as_ref()
                    .and_then(|failure| record.sites.get(failure.site));
                snapshot.position.call = site.map(|site| site.call.clone());
                name_current_call(&mut record, &snapshot);
                let (at, position) = (wall_clock(), snapshot.position.clone());
                self.report(GuardEvent::Record(RecordReport::Taken(record)));
                self.report(GuardEvent::Aborting { at, position });
                self.report(GuardEvent::Snapshot(snapshot));
            }
        }
    }

    fn sample(&mut self) {
        self.faults.review(&mut self.tracee, &mut self.sampler);
        if let Some(event) = self.sampler.sample(&mut self.tracee) {
            self.report(event);
        }
    }

    /// Deals with one change, and gives the rank's fate if that was its end.
    fn follow(&mut self, thread: pid_t, change: Change) -> Option<Fate> {
        self.sampler.activity = self.record.as_ref().and_then(RecordWatcher::activity);
        match change {
            Change::Gone(fate) if thread == self.tracee.root => return Some(fate),
            Change::Gone(Fate::Signal(libc::SIGKILL)) => self.history.has_lost_child = true,
            Change::Gone(_) => {}
            Change::Executed => {
                self.history.has_lacked_privilege |= process::lacks_privilege(thread);
                tracee::resume(thread, 0);
            }
            Change::Exiting(fate) => {
                self.note_exit(thread, fate);
                tracee::resume(thread, 0);
            }
            Change::Signalled(signal) if fault::FATAL.contains(&signal) => {
                if !self.history.has_aborted
                    && self.faults.note_signal(thread, signal, &mut self.sampler)
                {
                    self.report_record_at_signal();
                }
                tracee::resume(thread, signal);
            }
            Change::Signalled(signal) => {
                let is_for_rank = || self.tracee.processes.len() == 1 || process::uses_mpi(thread);
                if is_termination(signal) && is_for_rank() && self.inbox.is_terminated_shortly() {
                    // Undelivered, as a handler's MPI_Abort would make an innocent rank look guilty.
                    return Some(Fate::Signal(signal));
                }
                tracee::resume(thread, signal);
            }
        }
        None
    }

    fn report_record_at_signal(&mut self) {
        let record = self.record.as_mut();
        if let Some(news) = record.and_then(|record| record.at_signal(&mut self.sampler.symbols)) {
            self.report(GuardEvent::Record(news));
        }
    }

    fn note_exit(&mut self, thread: pid_t, fate: Fate) {
        if self.faults.note_exit(thread, &mut self.sampler) {
            self.report_record_at_signal();
        }
        if let Some(record) = self
            .record
            .as_mut()
            .filter(|_| self.tracee.processes.contains(&thread))
        {
            record.note_exit(thread, &mut self.sampler.symbols);
        }
        if self.tracee.processes.contains(&thread) && process::uses_mpi(thread) {
            self.history.mpi_fate = Some(fate);
        }
        let Fate::Exit(status) = fate else {
            self.history.peak_bytes = self.history.peak_bytes.max(process::peak_bytes(thread));
            return;
        };
        let starved = || process::starved_seconds(thread);
        if self.tracee.processes.contains(&thread) && starved() > NOTABLE_STARVATION {
            self.report(GuardEvent::Starved(starved()));
        }
        if !arch::is_ending_process(thread)
            || !process::uses_mpi(thread)
            || process::is_forked_from_rank(thread)
        {
            return;
        }
        if self.args.foreign && process::is_cut_off_from_launcher(thread) {
            self.reporter.0.send(&Event::Started { size: 1 });
        }
        let has_crashed = self.faults.has_crashed();
        if has_crashed
            || self.history.has_aborted
            || (status == 0 && !process::is_connected(thread))
        {
            return;
        }
        let stack = self.sampler.stack_of(thread);
        if stack.is_in_mpi_library() {
            self.report_abort(&stack);
        } else if self.args.foreign {
            let snapshot = self.sampler.describe(&stack);
            self.report(GuardEvent::Exiting(snapshot));
        }
    }

    fn report_abort(&self, stack: &Stack) {
        let (at, position) = (wall_clock(), self.sampler.position(stack));
        self.report(GuardEvent::Aborting { at, position });
        self.report(GuardEvent::Snapshot(self.sampler.describe(stack)));
    }

    /// `MPI_Abort` asks the launcher to end the job, which may end this rank before it can exit.
    fn report_unfinished_abort(&mut self) {
        let worker = self.tracee.worker();
        let stack = self.sampler.pause_for_stack(&mut self.tracee, worker);
        if stack.mpi_call().is_some_and(|call| call == "MPI_Abort") {
            self.report_abort(&stack);
        }
    }

    fn finish(mut self, fate: Fate) -> u8 {
        let at = wall_clock();
        let fate = match (fate, self.history.mpi_fate) {
            (Fate::Exit(0), Some(hidden @ (Fate::Exit(_) | Fate::Signal(libc::SIGKILL))))
                if self.args.foreign =>
            {
                hidden
            }
            _ => fate,
        };
        let was_killed = fate == Fate::Signal(libc::SIGKILL)
            || (fate != Fate::Exit(0) && self.history.has_lost_child);
        let ending = match fate {
            _ if was_killed && host::memory_kills() > self.memory_kills => Ending::OutOfMemory {
                resident_bytes: self.history.peak_bytes,
            },
            Fate::Exit(status) => Ending::Exit(status),
            _ if self.inbox.is_terminated || (was_killed && self.inbox.is_terminated_shortly()) => {
                Ending::Terminated
            }
            Fate::Signal(signal) => Ending::Signal(signal_name(signal)),
        };
        match ending {
            Ending::Exit(0) => self.faults.forgive_unless_crash(),
            Ending::Exit(_)
                if self.history.has_lacked_privilege && self.history.mpi_fate.is_none() =>
            {
                self.report(GuardEvent::NeedsPrivilege);
            }
            Ending::Terminated => {
                self.faults.review(&mut self.tracee, &mut self.sampler);
                if !self.faults.has_crashed() && !self.history.has_aborted {
                    self.report_unfinished_abort();
                }
            }
            _ => {}
        }
        if self.args.watch_input && self.reporter.0.rank == 0 && environment::is_input_read() {
            self.report(GuardEvent::ReadInput);
        }
        if let Some(mut record) = self.record.take() {
            let news = record.finish(ending == Ending::Exit(0), &mut self.sampler.symbols);
            news.into_iter().for_each(|news| self.tell(news));
            self.sampler.activity = record.activity();
        }
        let position = self.sampler.position(&Default::default());
        self.report(GuardEvent::Ended {
            ending,
            at,
            position,
        });
        self.tracee.kill();
        match fate {
            Fate::Exit(status) => status as u8,
            Fate::Signal(signal) => 128 + signal as u8,
        }
    }
}

/// A call that a library such as PETSc makes for the program gets the program's line, from the stack.
fn name_current_call(record: &mut RankRecord, snapshot: &Snapshot) {
    let failed = record.failure.as_ref().map(|failure| failure.site);
    let current = failed.or(record.waits.iter().exactly_one().ok().map(|wait| wait.site));
    if let Some(site) = current
        .and_then(|site| record.sites.get_mut(site))
        .filter(|site| site.source.is_none())
    {
        site.source = own_source(&snapshot.stack).map(ToString::to_string);
    }
}
