//! The rank as a traced process, with its threads and whatever it forks.
//!
//! This calls `libc` and not `nix`, whose signal type cannot pass on real-time signals.
#![allow(unsafe_code)]

use std::collections::{HashSet, VecDeque};
use std::io::{self, Read};
use std::time::{Duration, Instant};

use libc::{c_int, pid_t};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{ForkResult, Pid, fork};

use crate::process;

/// Something that happened to one thread. Until it is gone, it waits to be resumed.
pub enum Change {
    Signalled(c_int),
    /// It has just started another program.
    Executed,
    Exiting(Fate),
    Gone(Fate),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Exit(i32),
    Signal(c_int),
}

pub struct Tracee {
    pub root: pid_t,
    /// The root and its living descendants, oldest first.
    pub processes: Vec<pid_t>,
    /// The one that the record shows to have started MPI.
    pub mpi_process: Option<pid_t>,
    /// Why the rank is not traced.
    pub untraced: Option<String>,
    unhandled: VecDeque<(pid_t, c_int)>,
    /// The threads that job control has stopped.
    stopped: HashSet<pid_t>,
}

impl Tracee {
    /// Forks a child that calls `exec` once it is traced. The caller must have one thread.
    pub fn spawn(trace: bool, exec: impl FnOnce()) -> io::Result<Self> {
        let (mut gate, opener) = io::pipe()?;
        // SAFETY: the guard has a single thread, so the child inherits no lock that is held.
        let child = match unsafe { fork() }? {
            ForkResult::Parent { child } => child,
            ForkResult::Child => {
                drop(opener);
                let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
                let _ = gate.read(&mut [0]);
                let _ = SigSet::empty().thread_set_mask();
                exec();
                std::process::exit(127)
            }
        };
        let options = Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACEEXIT
            | Options::PTRACE_O_EXITKILL;
        let untraced = match trace.then(|| ptrace::seize(child, options)) {
            Some(seized) => seized.err().map(|error| error.to_string()),
            None => Some("switched off".into()),
        };
        Ok(Self {
            root: child.as_raw(),
            processes: vec![child.as_raw()],
            mpi_process: None,
            untraced,
            unhandled: VecDeque::new(),
            stopped: HashSet::new(),
        })
    }

    /// The next change that has already happened. Stops of no interest are resumed on the way.
    pub fn next_change(&mut self) -> Option<(pid_t, Change)> {
        loop {
            let (thread, status) = self.unhandled.pop_front().or_else(|| poll_status(-1))?;
            self.stopped.remove(&thread);
            if !libc::WIFSTOPPED(status) {
                self.processes.retain(|&process| process != thread);
                return Some((thread, Change::Gone(fate(status))));
            }
            let signal = libc::WSTOPSIG(status);
            let message = || ptrace::getevent(Pid::from_raw(thread)).ok();
            match status >> 16 {
                0 => return Some((thread, Change::Signalled(signal))),
                libc::PTRACE_EVENT_EXEC => return Some((thread, Change::Executed)),
                libc::PTRACE_EVENT_EXIT => {
                    let status = message().map_or(libc::SIGKILL, |status| status as c_int);
                    return Some((thread, Change::Exiting(fate(status))));
                }
                // Stopped by job control, which must hold until SIGCONT as it would untraced.
                libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                    self.stopped.insert(thread);
                    request(libc::PTRACE_LISTEN as _, thread, 0);
                }
                libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK => {
                    self.processes.extend(message().map(|child| child as pid_t));
                    resume(thread, 0);
                }
                _ => resume(thread, 0),
            }
        }
    }

    /// Stops `thread` until the next call of `next_change`. False if it will not stop soon, as
    /// when it waits for a file server.
    pub fn pause(&mut self, thread: pid_t) -> bool {
        // Registers can be read only while a thread is stopped.
        if ptrace::getregs(Pid::from_raw(thread)).is_ok() {
            return true;
        }
        if ptrace::interrupt(Pid::from_raw(thread)).is_err() {
            return false;
        }
        let deadline = Instant::now() + Duration::from_millis(500);
        while Instant::now() < deadline {
            if let Some((_, status)) = poll_status(thread) {
                self.unhandled.push_back((thread, status));
                return libc::WIFSTOPPED(status);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        false
    }

    /// Lets a thread that `pause` has stopped run one instruction. False if something else has
    /// happened to it, which `next_change` will tell.
    pub fn step(&mut self, thread: pid_t) -> bool {
        const PAUSED: c_int = libc::PTRACE_EVENT_STOP << 8 | libc::SIGTRAP;
        let mut stops = self.unhandled.iter_mut();
        let Some((_, stop)) = stops.find(|stop| stop.0 == thread && stop.1 >> 8 == PAUSED) else {
            return false;
        };
        let pid = Pid::from_raw(thread);
        let Some((_, status)) = ptrace::step(pid, None).ok().and_then(|()| wait(thread, 0)) else {
            return false;
        };
        // A SIGTRAP from a process has a code of zero or less.
        let is_step = libc::WIFSTOPPED(status)
            && status >> 8 == libc::SIGTRAP
            && ptrace::getsiginfo(pid).is_ok_and(|signal| signal.si_code > 0);
        if !is_step {
            *stop = status;
        }
        is_step
    }

    /// The process that does the rank's work, which a wrapper script may have started.
    pub fn worker(&self) -> pid_t {
        if let Some(known) = self
            .mpi_process
            .filter(|known| self.processes.contains(known))
        {
            return known;
        }
        match self.processes[..] {
            [] => self.root,
            [only] => only,
            [.., newest] => {
                let mut all = self.processes.iter().copied();
                all.find(|&each| process::uses_mpi(each)).unwrap_or(newest)
            }
        }
    }

    /// Whether job control has stopped the rank's work.
    pub fn is_stopped(&self) -> bool {
        match self.untraced {
            Some(_) => process::is_stopped(self.root),
            None => !self.stopped.is_empty() && self.stopped.contains(&self.worker()),
        }
    }

    pub fn kill(&self) {
        for &process in &self.processes {
            let _ = kill(Pid::from_raw(process), Signal::SIGKILL);
        }
    }
}

/// Lets a stopped thread go on, delivering `signal` unless that is 0.
pub fn resume(thread: pid_t, signal: c_int) {
    request(libc::PTRACE_CONT as _, thread, signal);
}

/// Failure means that the thread was killed meanwhile, which `waitpid` will tell.
fn request(request: c_int, thread: pid_t, signal: c_int) {
    // SAFETY: the two requests made here take a signal number and touch none of our memory.
    unsafe { libc::ptrace(request as _, thread, 0usize, signal as usize) };
}

fn poll_status(thread: pid_t) -> Option<(pid_t, c_int)> {
    wait(thread, libc::WNOHANG)
}

fn wait(thread: pid_t, flags: c_int) -> Option<(pid_t, c_int)> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for one integer.
    let changed = unsafe { libc::waitpid(thread, &mut status, libc::__WALL | flags) };
    (changed > 0).then_some((changed, status))
}

fn fate(status: c_int) -> Fate {
    match libc::WIFEXITED(status) {
        true => Fate::Exit(libc::WEXITSTATUS(status)),
        false => Fate::Signal(libc::WTERMSIG(status)),
    }
}

pub fn signal_name(signal: c_int) -> String {
    Signal::try_from(signal).map_or_else(|_| format!("signal {signal}"), |known| known.to_string())
}
