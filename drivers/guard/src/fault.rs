//! A signal that is fatal unless the program handles it.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use libc::{c_int, pid_t};
use nix::sys::statvfs::statvfs;
use nix::unistd::Pid;
use procfs::process::{LimitValue, MMPermissions, MMapPath, MemoryMap};
use protocol::guard_event::{Exhausted, FatalSignal};

use crate::tracee::signal_name;
use crate::{arch, process};

pub const FATAL: [c_int; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGABRT,
    libc::SIGSYS,
    libc::SIGTRAP,
];

/// How far below its stack pointer a function may touch memory.
const BELOW_STACK_POINTER: u64 = 1 << 16;

pub struct Fault {
    pub thread: pid_t,
    /// It has a handler, which has not been seen to give up.
    pub is_caught: bool,
    pub is_reported: bool,
    signal: c_int,
    instruction: Option<u64>,
    since: Instant,
    /// It struck a child that is no MPI process, whose death the rank may ignore.
    is_in_helper: bool,
}

impl Fault {
    /// `thread` is stopped, and about to take `signal`.
    pub fn new(thread: pid_t, signal: c_int, root: pid_t) -> Self {
        let status = process::status(thread);
        let (caught, process) = status.map_or((0, root), |status| (status.sigcgt, status.tgid));
        Self {
            thread,
            is_caught: process::has_signal(caught, signal),
            is_reported: false,
            signal,
            instruction: arch::registers(thread).map(|registers| registers.0),
            since: Instant::now(),
            is_in_helper: process != root && !process::uses_mpi(thread),
        }
    }

    /// Whether the rank has failed, whatever its exit status will be.
    pub fn is_crash(&self) -> bool {
        !self.is_caught && !self.is_in_helper
    }

    /// A rank that outlives its helper by a second did not depend on it.
    pub fn is_old_and_in_helper(&self) -> bool {
        self.is_in_helper && self.since.elapsed() > Duration::from_secs(1)
    }

    /// Whether `next` is this signal's handler giving up: it aborts, or it restores the default
    /// action and returns to the same instruction.
    pub fn leads_to(&self, next: &Self, is_in_handler: impl FnOnce() -> bool) -> bool {
        // A handler runs with its signal blocked. Asking this first spares most unwinding.
        let is_blocked = || {
            process::status(self.thread)
                .is_some_and(|now| process::has_signal(now.sigblk, self.signal))
        };
        let is_repeated = !next.is_caught && next.instruction == self.instruction;
        next.thread == self.thread
            && (is_repeated || ((!next.is_caught || is_blocked()) && is_in_handler()))
    }

    /// The thread must still be stopped at the signal.
    pub fn describe(&self) -> FatalSignal {
        let threads = process::open(self.thread).and_then(|process| process.tasks().ok());
        let mut threads = threads.into_iter().flatten().flatten();
        FatalSignal {
            name: signal_name(self.signal),
            thread: threads
                .position(|task| task.tid == self.thread)
                .unwrap_or(0) as u32,
            exhausted: self.exhausted(),
        }
    }

    fn exhausted(&self) -> Option<Exhausted> {
        let details = nix::sys::ptrace::getsiginfo(Pid::from_raw(self.thread)).ok();
        // The codes of signals that another process sent are not positive.
        let details = details.filter(|it| it.si_signo == self.signal && it.si_code > 0)?;
        // SAFETY: the kernel gives an address with each of the fatal signals that it raises itself.
        let address = unsafe { details.si_addr() } as u64;
        let maps = process::maps(self.thread);
        match self.signal {
            libc::SIGSEGV => self.overflowed_stack(&maps, address),
            libc::SIGBUS => full_file_system(process::mapping(&maps, address)?),
            _ => None,
        }
    }

    /// The stack pointer has passed the end of the stack, and the fault lies between the two.
    fn overflowed_stack(&self, maps: &[MemoryMap], address: u64) -> Option<Exhausted> {
        let pointer = arch::registers(self.thread)?.1.sp();
        let is_writable = |map: &&MemoryMap| map.perms.contains(MMPermissions::WRITE);
        let lowest = pointer.saturating_sub(BELOW_STACK_POINTER);
        let stack = maps
            .iter()
            .filter(is_writable)
            .find(|map| map.address.1 > pointer.max(address))?;
        if !(lowest..stack.address.0).contains(&address)
            || pointer > stack.address.0 + BELOW_STACK_POINTER
        {
            return None;
        }
        if stack.pathname != MMapPath::Stack {
            return Some(Exhausted::ThreadStack(stack.address.1 - stack.address.0));
        }
        match process::open(self.thread)?
            .limits()
            .ok()?
            .max_stack_size
            .soft_limit
        {
            LimitValue::Value(limit) => Some(Exhausted::Stack(limit)),
            LimitValue::Unlimited => None,
        }
    }
}

fn full_file_system(map: &MemoryMap) -> Option<Exhausted> {
    let MMapPath::Path(file) = &map.pathname else {
        return None;
    };
    let folder = file.parent()?;
    let is_full = statvfs(folder).ok()?.blocks_available() == 0;
    is_full.then(|| Exhausted::FileSystem(folder.display().to_string()))
}
