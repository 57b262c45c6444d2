//! The guard: a small process that starts one rank, traces it, and reports what it sees.
//!
//! A crashed process is a poor witness and a launcher's exit status says little, so the driver
//! judges by these reports. A healthy rank causes two or three, and its host a heartbeat now and then.

mod fault;
mod observer;
mod orders;
mod reap;
mod stack;
mod surroundings;
mod tracee;
mod vitals;

use std::fs::File;
use std::os::fd::{AsFd, IntoRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use libc::{c_int, pid_t};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use protocol::event::{Event, RANK_VARIABLE};
use protocol::sighting::{Ending, Sighting};
use telemetry::status::{PAGE_VARIABLE, Page};

use fault::Fault;
use observer::Observer;
pub use orders::Orders;
pub use reap::{ANSWER, reap};
pub use surroundings::RANK_VARIABLES;
use tracee::{Change, Fate, Tracee, signal_name};
use vitals::Status;
pub use vitals::{processes, seat};

/// Set to 0 for programs that cannot run traced, such as debuggers and leak sanitizers.
const TRACE_VARIABLE: &str = "SHAKEDOWN_TRACE";
/// How launchers end a job.
const DISMISSALS: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];
/// In seconds.
const NOTABLE_STARVATION: f64 = 0.025;
/// Some runtimes take handled signals by the million; only so many are reported.
const MOST_HANDLED_REPORTS: u32 = 16;

/// Runs the rank to its end, and gives the status to exit with.
pub fn run(orders: &Orders) -> Result<u8> {
    let rank = surroundings::rank();
    let seat = seat();
    let mut command = Command::new(&orders.command[0]);
    surroundings::give_way_if_crowded(orders, &seat, &mut command);
    command
        .args(&orders.command[1..])
        .envs(orders.env.iter().cloned());
    command.env(RANK_VARIABLE, rank.to_string());
    let page = (!orders.foreign)
        .then(|| share_page(&mut command))
        .transpose()?;

    // Launchers send the user signals to the rank as well, so the guard only has to outlive them.
    let others = [Signal::SIGCHLD, Signal::SIGUSR1, Signal::SIGUSR2];
    let heard: SigSet = DISMISSALS.into_iter().chain(others).collect();
    heard.thread_block()?;
    let signals = SignalFd::with_flags(&heard, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;

    report(rank, Sighting::Launched(seat));
    let memory_kills = vitals::memory_kills();
    let trace = !orders.env.contains(&(TRACE_VARIABLE.into(), "0".into()));
    let tracee = Tracee::spawn(trace, || {
        let error = command.exec();
        report(
            rank,
            Sighting::Unstartable(format!("{}: {error}", orders.command[0])),
        );
    })?;
    if let Some(reason) = &tracee.untraced {
        report(rank, Sighting::Untraced(reason.clone()));
    }
    let guard = Guard {
        orders,
        rank,
        tracee,
        signals,
        observer: Observer::new(page, orders.quiet),
        fault: None,
        handled: 0,
        is_dismissed: false,
        memory_kills,
        peak_bytes: 0,
        lost_child: false,
    };
    Ok(guard.watch())
}

/// Makes a status page that the rank inherits. It has no name, so nothing is left behind.
fn share_page(rank: &mut Command) -> Result<&'static Page> {
    let file = File::from(memfd_create("status", MFdFlags::empty())?);
    let page = Page::map(&file)?;
    rank.env(
        PAGE_VARIABLE,
        format!("/proc/self/fd/{}", file.into_raw_fd()),
    );
    Ok(page)
}

fn report(rank: u32, sighting: Sighting) {
    telemetry::send(rank, &Event::Guard(Box::new(sighting)));
}

fn wall_clock() -> f64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0.0, |time| time.as_secs_f64())
}

struct Guard<'a> {
    orders: &'a Orders,
    rank: u32,
    tracee: Tracee,
    signals: SignalFd,
    observer: Observer,
    /// The reported signal that the rank has not been seen to survive.
    fault: Option<Fault>,
    handled: u32,
    is_dismissed: bool,
    /// The host's count when the rank started.
    memory_kills: u64,
    peak_bytes: u64,
    /// A descendant was killed outright, which a wrapper script turns into an exit status.
    lost_child: bool,
}

impl Guard<'_> {
    fn watch(mut self) -> u8 {
        let start = Instant::now();
        let mut next_sample = start + self.observer.period();
        let mut look = self.orders.look_after.map(|after| start + after);
        // A host's guards take turns, so that heartbeats grow with hosts and not with ranks.
        let (turn, turns) =
            surroundings::local_rank().map_or((0, 1), |turn| (turn, self.orders.per_host));
        let mut next_beat = self.orders.beat.map(|beat| start + beat * (turn + 1));
        loop {
            while let Some((thread, change)) = self.tracee.next_change() {
                if let Some(fate) = self.follow(thread, change) {
                    return self.finish(fate);
                }
            }
            let due = [look, next_beat]
                .into_iter()
                .flatten()
                .fold(next_sample, Instant::min);
            self.listen(due.saturating_duration_since(Instant::now()));
            if self.is_dismissed {
                return self.finish(Fate::Signal(libc::SIGTERM));
            }
            let now = Instant::now();
            if next_beat.take_if(|due| *due <= now).is_some() {
                report(self.rank, Sighting::Heartbeat);
                next_beat = self.orders.beat.map(|beat| now + beat * turns.max(1));
            }
            if look.take_if(|due| *due <= now).is_some() {
                report(
                    self.rank,
                    Sighting::Seen(self.observer.look(&mut self.tracee)),
                );
            }
            if next_sample <= now {
                self.sample();
                next_sample = Instant::now() + self.observer.period();
            }
        }
    }

    /// Sleeps until a signal comes or `time` is up. A launcher that is gone dismisses too.
    fn listen(&mut self, time: Duration) {
        let stderr = std::io::stderr();
        let mut watched = [
            PollFd::new(self.signals.as_fd(), PollFlags::POLLIN),
            PollFd::new(stderr.as_fd(), PollFlags::empty()),
        ];
        let time = PollTimeout::try_from(time + Duration::from_millis(1));
        let _ = poll(&mut watched, time.unwrap_or(PollTimeout::MAX));
        self.is_dismissed |= watched[1].any() == Some(true);
        while let Ok(Some(signal)) = self.signals.read_signal() {
            self.is_dismissed |= is_dismissal(signal.ssi_signo as c_int);
        }
    }

    /// A launcher may signal the rank a moment before its guard.
    fn is_dismissed_shortly(&mut self) -> bool {
        let deadline = Instant::now() + Duration::from_millis(100);
        while !self.is_dismissed && Instant::now() < deadline {
            self.listen(deadline.saturating_duration_since(Instant::now()));
        }
        self.is_dismissed
    }

    fn sample(&mut self) {
        self.clear_fault_if(Fault::is_survived);
        if let Some(sighting) = self.observer.sample(&mut self.tracee) {
            report(self.rank, sighting);
        }
    }

    fn clear_fault_if(&mut self, is_over: impl FnOnce(&Fault) -> bool) {
        if self.fault.take_if(|fault| is_over(fault)).is_some() {
            report(self.rank, Sighting::Survived);
        }
    }

    /// Deals with one change, and gives the rank's fate if that was its end.
    fn follow(&mut self, thread: pid_t, change: Change) -> Option<Fate> {
        match change {
            Change::Gone(fate) if thread == self.tracee.root => return Some(fate),
            Change::Gone(Fate::Signal(libc::SIGKILL)) => self.lost_child = true,
            Change::Gone(_) => {}
            Change::Exiting(fate) => {
                self.note_exit(thread, fate);
                tracee::resume(thread, 0);
            }
            Change::Signalled(signal) => {
                let is_for_rank = self.tracee.processes.len() == 1 || vitals::uses_mpi(thread);
                if fault::FATAL.contains(&signal) {
                    self.note_fatal(thread, signal);
                } else if is_dismissal(signal) && is_for_rank && self.is_dismissed_shortly() {
                    // Undelivered, as a handler's MPI_Abort would make an innocent rank look guilty.
                    return Some(Fate::Signal(signal));
                }
                tracee::resume(thread, signal);
            }
        }
        None
    }

    fn note_exit(&mut self, thread: pid_t, fate: Fate) {
        let Fate::Exit(status) = fate else {
            self.peak_bytes = self.peak_bytes.max(Status::of(thread).peak_bytes());
            return;
        };
        self.clear_fault_if(|fault| fault.thread == thread && fault.is_out_of_handler());
        if !self.tracee.processes.contains(&thread) {
            return;
        }
        let starved = vitals::starved_seconds(thread);
        if starved > NOTABLE_STARVATION {
            report(self.rank, Sighting::Starved(starved));
        }
        if !self.orders.foreign {
            return;
        }
        if vitals::is_cut_off_from_launcher(thread) {
            telemetry::send(self.rank, &Event::Started { size: 1 });
        }
        if status != 0 && self.fault.is_none() && vitals::uses_mpi(thread) {
            // The stack shows where the program gave up.
            let (_, stack) = self.observer.look_at_stopped(thread);
            report(self.rank, Sighting::Resumed);
            report(self.rank, Sighting::Seen(self.observer.snapshot(&stack)));
        }
    }

    /// Reports before delivery, because a handler may hide the signal or bring the job down.
    fn note_fatal(&mut self, thread: pid_t, signal: c_int) {
        if self.fault.as_ref().is_some_and(Fault::is_being_handled) {
            return;
        }
        if Status::of(thread).catches(signal) {
            self.handled += 1;
            if self.handled > MOST_HANDLED_REPORTS {
                return self.clear_fault_if(|_| true);
            }
        }
        let at = wall_clock();
        let (position, stack) = self.observer.look_at_stopped(thread);
        let name = signal_name(signal);
        report(
            self.rank,
            Sighting::Signalled {
                signal: name,
                at,
                position,
            },
        );
        report(self.rank, Sighting::Seen(self.observer.snapshot(&stack)));
        self.fault = Some(Fault::new(thread, signal, self.tracee.root));
    }

    fn finish(mut self, fate: Fate) -> u8 {
        let at = wall_clock();
        let was_killed =
            fate == Fate::Signal(libc::SIGKILL) || (fate != Fate::Exit(0) && self.lost_child);
        let ending = match fate {
            _ if was_killed && vitals::memory_kills() > self.memory_kills => Ending::OutOfMemory {
                resident_bytes: self.peak_bytes,
            },
            Fate::Exit(status) => Ending::Exit(status),
            _ if self.is_dismissed || (was_killed && self.is_dismissed_shortly()) => {
                Ending::Dismissed
            }
            Fate::Signal(signal) => Ending::Signal(signal_name(signal)),
        };
        match ending {
            Ending::Exit(0) => self.clear_fault_if(Fault::is_forgiven),
            Ending::Dismissed => self.clear_fault_if(Fault::has_returned_from_handler),
            _ => {}
        }
        let position = self.observer.position();
        report(
            self.rank,
            Sighting::Ended {
                ending,
                at,
                position,
            },
        );
        self.tracee.kill();
        match fate {
            Fate::Exit(status) => status as u8,
            Fate::Signal(signal) => 128 + signal as u8,
        }
    }
}

fn is_dismissal(signal: c_int) -> bool {
    DISMISSALS
        .iter()
        .any(|&dismissal| dismissal as c_int == signal)
}
