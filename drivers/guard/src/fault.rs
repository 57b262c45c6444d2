//! Follows a fatal signal until it is clear whether the program survived it.

use std::time::{Duration, Instant};

use libc::{c_int, pid_t};

use super::vitals::{self, Status};

pub const FATAL: [c_int; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGABRT,
    libc::SIGSYS,
    libc::SIGTRAP,
];

pub struct Fault {
    pub thread: pid_t,
    signal: c_int,
    since: Instant,
    is_caught: bool,
    /// It struck a child that is no MPI process, whose death the rank may shrug off.
    in_helper: bool,
}

impl Fault {
    pub fn new(thread: pid_t, signal: c_int, root: pid_t) -> Self {
        Self {
            thread,
            signal,
            since: Instant::now(),
            is_caught: Status::of(thread).catches(signal),
            in_helper: Status::of(thread).process() != Some(root) && !vitals::uses_mpi(thread),
        }
    }

    pub fn is_being_handled(&self) -> bool {
        Status::of(self.thread).blocks(self.signal)
    }

    pub fn is_out_of_handler(&self) -> bool {
        let status = Status::of(self.thread);
        self.is_caught && status.is_alive() && !status.blocks(self.signal)
    }

    /// Just after delivery the thread may not have entered its handler yet.
    pub fn has_returned_from_handler(&self) -> bool {
        self.since.elapsed() > Duration::from_millis(100) && self.is_out_of_handler()
    }

    /// Asked from time to time while the rank lives.
    pub fn is_survived(&self) -> bool {
        self.since.elapsed() > Duration::from_secs(1)
            && (self.in_helper || self.has_returned_from_handler())
    }

    /// Asked when the rank exits with status 0. A handler may be left by a jump that keeps the
    /// signal blocked, which shows only in the program living on.
    pub fn is_forgiven(&self) -> bool {
        self.in_helper || (self.is_caught && self.since.elapsed() > Duration::from_secs(10))
    }
}
