//! Starts the rank and follows it to its end.

use std::fs::File;
use std::os::fd::{AsFd, IntoRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use itertools::Itertools;
use libc::{c_int, pid_t};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use protocol::event::Event;
use protocol::frame::own_source;
use protocol::guard_args::GuardArgs;
use protocol::guard_event::{Ending, GuardEvent, Snapshot};
use protocol::record::{NoRecord, RankRecord, RankState, RecordReport, Recording};
use telemetry::Sender;
use telemetry::clock::Stopwatch;
use telemetry::status::{PAGE_VARIABLE, Page};

use crate::fault::{self, Fault};
use crate::heartbeat::Heartbeat;
use crate::probe::SNAPSHOT_SIGNAL;
use crate::recording::{News, RecordWatcher};
use crate::sampler::Sampler;
use crate::stack::Stack;
use crate::tracee::{self, Change, Fate, Tracee, signal_name};
use crate::{arch, environment, host, process};

/// How launchers and schedulers end a job.
const TERMINATIONS: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];
/// In seconds.
const NOTABLE_STARVATION: f64 = 0.025;
/// Some runtimes take handled signals by the million; only so many are reported as they strike.
const MOST_HANDLED_REPORTS: u32 = 16;

/// Runs the rank to its end, and gives the status to exit with.
pub fn run(args: &GuardArgs) -> Result<u8> {
    let sender = Sender {
        rank: environment::rank(),
        token: args.token,
    };
    let host = host::host_info();
    let mut command = environment::command(args, &host, sender.rank)
        .inspect_err(|error| report(sender, GuardEvent::NotStarted(error.to_string())))?;
    let page = (!args.foreign).then(|| share_page(&mut command));
    let page = page.transpose()?;
    let report_after = Duration::from_secs_f64(args.report_after);
    let recording = args
        .recording
        .filter(|&recording| recording != Recording::Off);
    let record =
        recording.map(|recording| RecordWatcher::install(&mut command, recording, report_after));

    // Launchers send the user signals to the rank as well, so the guard only has to outlive them.
    let others = [Signal::SIGCHLD, Signal::SIGUSR1, Signal::SIGUSR2];
    let heard: SigSet = itertools::chain!(TERMINATIONS, others, [SNAPSHOT_SIGNAL]).collect();
    heard.thread_block()?;
    let signals = SignalFd::with_flags(&heard, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;

    let heartbeat = Heartbeat::new(args.heartbeat, args.token, &host.name);
    let pid = std::process::id() as pid_t;
    report(sender, GuardEvent::Launched { host, pid });
    if let Some(Err(_)) = record {
        report(
            sender,
            GuardEvent::Record(RecordReport::Missing(NoRecord::NotLoaded)),
        );
    }
    let memory_kills = host::memory_kills();
    let tracee = Tracee::spawn(environment::may_trace(&command), || {
        let error = command.exec();
        let reason = format!("{}: {error}", args.command[0]);
        report(sender, GuardEvent::NotStarted(reason));
    })?;
    if let Some(reason) = &tracee.untraced {
        report(sender, GuardEvent::Untraced(reason.clone()));
    }
    let supervisor = Supervisor {
        args,
        sender,
        tracee,
        signals,
        sampler: Sampler::new(page, report_after),
        record: record.and_then(Result::ok),
        fault: None,
        handled_signals: 0,
        has_aborted: false,
        is_terminated: false,
        is_snapshot_due: false,
        memory_kills,
        peak_bytes: 0,
        lost_child: false,
    };
    Ok(supervisor.watch(heartbeat))
}

/// Makes a status page that the rank inherits. It has no name, so nothing is left behind.
fn share_page(rank: &mut Command) -> Result<&'static Page> {
    let file = File::from(memfd_create("status", MFdFlags::empty())?);
    let page = Page::map(&file)?;
    let path = format!("/proc/self/fd/{}", file.into_raw_fd());
    rank.env(PAGE_VARIABLE, path);
    Ok(page)
}

fn report(sender: Sender, event: GuardEvent) {
    sender.send(&Event::Guard(Box::new(event)));
}

fn wall_clock() -> f64 {
    let time = SystemTime::UNIX_EPOCH.elapsed();
    time.unwrap_or_default().as_secs_f64()
}

struct Supervisor<'a> {
    args: &'a GuardArgs,
    sender: Sender,
    tracee: Tracee,
    signals: SignalFd,
    sampler: Sampler,
    record: Option<RecordWatcher>,
    /// The last fatal signal, until the rank is seen to have survived it.
    fault: Option<Fault>,
    handled_signals: u32,
    /// The record has shown `MPI_Abort` or a fatal error, and all that follows is its effect.
    has_aborted: bool,
    is_terminated: bool,
    is_snapshot_due: bool,
    /// The host's count when the rank started.
    memory_kills: u64,
    peak_bytes: u64,
    /// A descendant was killed outright, which a wrapper script turns into an exit status.
    lost_child: bool,
}

impl Supervisor<'_> {
    fn report(&self, event: GuardEvent) {
        report(self.sender, event);
    }

    fn watch(mut self, mut heartbeat: Heartbeat) -> u8 {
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
            self.listen(if is_stopped {
                tick
            } else {
                due.saturating_sub(now).min(tick)
            });
            if self.is_terminated {
                return self.finish(Fate::Signal(libc::SIGTERM));
            }
            if heartbeat.is_due() {
                self.report(GuardEvent::Heartbeat);
            }
            let now = if is_stopped { now } else { clock.elapsed() };
            if !is_stopped {
                self.look_at_record();
            }
            self.is_snapshot_due |= snapshot_at.take_if(|at| *at <= now).is_some();
            if std::mem::take(&mut self.is_snapshot_due) {
                let snapshot = self.sampler.snapshot(&mut self.tracee);
                self.report(GuardEvent::Snapshot(snapshot));
            }
            if next_sample <= now && !is_stopped {
                self.sample();
                next_sample = clock.elapsed() + period;
            }
        }
    }

    /// Sleeps until a signal comes or `time` is up. A launcher that is gone ends the rank too.
    fn listen(&mut self, time: Duration) {
        let stderr = std::io::stderr();
        let mut watched = [
            PollFd::new(self.signals.as_fd(), PollFlags::POLLIN),
            PollFd::new(stderr.as_fd(), PollFlags::empty()),
        ];
        let time = PollTimeout::try_from(time + Duration::from_millis(1));
        let _ = poll(&mut watched, time.unwrap_or(PollTimeout::MAX));
        self.is_terminated |= watched[1].any() == Some(true);
        while let Ok(Some(signal)) = self.signals.read_signal() {
            let signal = signal.ssi_signo as c_int;
            self.is_terminated |= is_termination(signal);
            self.is_snapshot_due |= signal == SNAPSHOT_SIGNAL as c_int;
        }
    }

    /// A launcher may signal the rank a moment before its guard.
    fn is_terminated_shortly(&mut self) -> bool {
        let deadline = Instant::now() + Duration::from_millis(100);
        while !self.is_terminated && Instant::now() < deadline {
            self.listen(deadline.saturating_duration_since(Instant::now()));
        }
        self.is_terminated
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
            News::Started { size } => self.sender.send(&Event::Started { size }),
            News::Report(news) => self.report(GuardEvent::Record(news)),
            News::Failed(thread, mut record) => {
                let stack = self.sampler.pause_for_stack(&mut self.tracee, thread);
                self.has_aborted = true;
                // As PETSc's handler does. The signal is the cause, and has been reported.
                if stack.is_in_signal_handler && self.fault.is_some() {
                    return self.confirm_fault();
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
        match &self.fault {
            Some(fault) if fault.is_old_and_in_helper() => self.clear_fault(),
            _ => self.review_fault(),
        }
        if let Some(event) = self.sampler.sample(&mut self.tracee) {
            self.report(event);
        }
    }

    /// Clears the fault if its thread has left the signal's handler.
    fn review_fault(&mut self) {
        if let Some(fault) = self.fault.as_ref().filter(|fault| fault.is_caught)
            && self.tracee.pause(fault.thread)
            && !self.sampler.stack_of(fault.thread).is_in_signal_handler
        {
            self.clear_fault();
        }
    }

    fn clear_fault(&mut self) {
        if self.fault.take().is_some_and(|fault| fault.is_reported) {
            self.report(GuardEvent::Survived);
        }
    }

    /// Deals with one change, and gives the rank's fate if that was its end.
    fn follow(&mut self, thread: pid_t, change: Change) -> Option<Fate> {
        self.sampler.activity = self.record.as_ref().and_then(RecordWatcher::activity);
        match change {
            Change::Gone(fate) if thread == self.tracee.root => return Some(fate),
            Change::Gone(Fate::Signal(libc::SIGKILL)) => self.lost_child = true,
            Change::Gone(_) => {}
            Change::Exiting(fate) => {
                self.note_exit(thread, fate);
                tracee::resume(thread, 0);
            }
            Change::Signalled(signal) if fault::FATAL.contains(&signal) => {
                self.note_fatal(thread, signal);
                tracee::resume(thread, signal);
            }
            Change::Signalled(signal) => {
                let is_for_rank = || self.tracee.processes.len() == 1 || process::uses_mpi(thread);
                if is_termination(signal) && is_for_rank() && self.is_terminated_shortly() {
                    // Undelivered, as a handler's MPI_Abort would make an innocent rank look guilty.
                    return Some(Fate::Signal(signal));
                }
                tracee::resume(thread, signal);
            }
        }
        None
    }

    fn note_exit(&mut self, thread: pid_t, fate: Fate) {
        if self
            .fault
            .as_ref()
            .is_some_and(|fault| fault.thread == thread && fault.is_caught)
        {
            match self.sampler.stack_of(thread).is_in_signal_handler {
                true => self.confirm_fault(),
                false => self.clear_fault(),
            }
        }
        if let Some(record) = self
            .record
            .as_mut()
            .filter(|_| self.tracee.processes.contains(&thread))
        {
            record.note_exit(thread, &mut self.sampler.symbols);
        }
        let Fate::Exit(status) = fate else {
            self.peak_bytes = self.peak_bytes.max(process::peak_bytes(thread));
            return;
        };
        let starved = || process::starved_seconds(thread);
        if self.tracee.processes.contains(&thread) && starved() > NOTABLE_STARVATION {
            self.report(GuardEvent::Starved(starved()));
        }
        if !arch::is_ending_process(thread) || !process::uses_mpi(thread) {
            return;
        }
        if self.args.foreign && process::is_cut_off_from_launcher(thread) {
            self.sender.send(&Event::Started { size: 1 });
        }
        let has_crashed = self.fault.as_ref().is_some_and(Fault::is_crash);
        if has_crashed || self.has_aborted || (status == 0 && !process::is_connected(thread)) {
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

    /// The launcher that `MPI_Abort` calls on may end the caller before that can exit.
    fn report_unfinished_abort(&mut self) {
        let worker = self.tracee.worker();
        let stack = self.sampler.pause_for_stack(&mut self.tracee, worker);
        if stack.mpi_call().is_some_and(|call| call == "MPI_Abort") {
            self.report_abort(&stack);
        }
    }

    /// Reports before delivery, because a handler may hide the signal or bring the job down.
    fn note_fatal(&mut self, thread: pid_t, signal: c_int) {
        if self.has_aborted {
            return;
        }
        let new = Fault::new(thread, signal, self.tracee.root);
        let is_in_handler = || self.sampler.stack_of(thread).is_in_signal_handler;
        match &self.fault {
            Some(old) if old.is_crash() => return,
            Some(old) if old.leads_to(&new, is_in_handler) => return self.confirm_fault(),
            _ => self.clear_fault(),
        }
        self.handled_signals += u32::from(new.is_caught);
        let is_news = !new.is_caught || self.handled_signals <= MOST_HANDLED_REPORTS;
        self.fault = Some(new);
        if is_news {
            self.report_fault();
        }
    }

    /// The handler has given up.
    fn confirm_fault(&mut self) {
        self.fault
            .iter_mut()
            .for_each(|fault| fault.is_caught = false);
        self.report_fault();
    }

    /// The fault's thread must be stopped.
    fn report_fault(&mut self) {
        let Some(fault) = self.fault.as_mut().filter(|fault| !fault.is_reported) else {
            return;
        };
        fault.is_reported = true;
        let (at, signal) = (wall_clock(), fault.describe());
        let stack = self.sampler.stack_of(fault.thread);
        let position = self.sampler.position(&stack);
        self.report(GuardEvent::Signalled {
            signal,
            at,
            position,
        });
        let snapshot = self.sampler.describe(&stack);
        self.report(GuardEvent::Snapshot(snapshot));
        let record = self.record.as_mut();
        if let Some(news) = record.and_then(|record| record.at_signal(&mut self.sampler.symbols)) {
            self.report(GuardEvent::Record(news));
        }
    }

    fn finish(mut self, fate: Fate) -> u8 {
        let at = wall_clock();
        let was_killed =
            fate == Fate::Signal(libc::SIGKILL) || (fate != Fate::Exit(0) && self.lost_child);
        let ending = match fate {
            _ if was_killed && host::memory_kills() > self.memory_kills => Ending::OutOfMemory {
                resident_bytes: self.peak_bytes,
            },
            Fate::Exit(status) => Ending::Exit(status),
            _ if self.is_terminated || (was_killed && self.is_terminated_shortly()) => {
                Ending::Terminated
            }
            Fate::Signal(signal) => Ending::Signal(signal_name(signal)),
        };
        match &self.fault {
            Some(fault) if !fault.is_crash() && ending == Ending::Exit(0) => self.clear_fault(),
            Some(_) if ending == Ending::Terminated => self.review_fault(),
            None if ending == Ending::Terminated && !self.has_aborted => {
                self.report_unfinished_abort()
            }
            _ => {}
        }
        if self.args.watch_input && self.sender.rank == 0 && environment::is_input_read() {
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

fn is_termination(signal: c_int) -> bool {
    Signal::try_from(signal).is_ok_and(|signal| TERMINATIONS.contains(&signal))
}
