//! Follows each fatal signal until it is clear whether the program survived it.
//!
//! A signal is reported before delivery, because a handler may hide it or bring the job down. It is
//! taken back once its thread is seen outside the handler.

use libc::{c_int, pid_t};
use protocol::guard_event::GuardEvent;

use crate::fault::Fault;
use crate::reporter::{Reporter, wall_clock};
use crate::sampler::Sampler;
use crate::tracee::Tracee;

/// Some runtimes take handled signals by the million; only so many are reported as they strike.
const MOST_HANDLED_REPORTS: u32 = 16;

pub struct FaultTracker {
    reporter: Reporter,
    root: pid_t,
    /// The last fatal signal, until the rank is seen to have survived it.
    fault: Option<Fault>,
    handled_signals: u32,
}

impl FaultTracker {
    pub fn new(reporter: Reporter, root: pid_t) -> Self {
        Self {
            reporter,
            root,
            fault: None,
            handled_signals: 0,
        }
    }

    pub fn is_pending(&self) -> bool {
        self.fault.is_some()
    }

    pub fn has_crashed(&self) -> bool {
        self.fault.as_ref().is_some_and(Fault::is_crash)
    }

    /// `thread` is about to take `signal`. True if that led to a report.
    pub fn note_signal(&mut self, thread: pid_t, signal: c_int, sampler: &mut Sampler) -> bool {
        let new = Fault::new(thread, signal, self.root);
        let is_in_handler = || sampler.stack_of(thread).is_in_signal_handler;
        match &self.fault {
            Some(old) if old.is_crash() => return false,
            Some(old) if old.leads_to(&new, is_in_handler) => return self.confirm(sampler),
            _ => self.clear(),
        }
        self.handled_signals = self.handled_signals.saturating_add(new.is_caught.into());
        let is_news = !new.is_caught || self.handled_signals <= MOST_HANDLED_REPORTS;
        self.fault = Some(new);
        is_news && self.report(sampler)
    }

    /// `thread` is about to exit. True if that led to a report.
    pub fn note_exit(&mut self, thread: pid_t, sampler: &mut Sampler) -> bool {
        if self
            .fault
            .as_ref()
            .is_some_and(|fault| fault.thread == thread && fault.is_caught)
        {
            if sampler.stack_of(thread).is_in_signal_handler {
                return self.confirm(sampler);
            }
            self.clear();
        }
        false
    }

    /// Called from time to time while the rank lives.
    pub fn review(&mut self, tracee: &mut Tracee, sampler: &mut Sampler) {
        let mut has_left_handler =
            |thread| tracee.pause(thread) && !sampler.stack_of(thread).is_in_signal_handler;
        let is_survived = |fault: &Fault| {
            fault.is_old_and_in_helper() || (fault.is_caught && has_left_handler(fault.thread))
        };
        if self.fault.as_ref().is_some_and(is_survived) {
            self.clear();
        }
    }

    /// Called when the rank has exited with status 0.
    pub fn forgive_unless_crash(&mut self) {
        if !self.has_crashed() {
            self.clear();
        }
    }

    fn clear(&mut self) {
        if self.fault.take().is_some_and(|fault| fault.is_reported) {
            self.reporter.report(GuardEvent::Survived);
        }
    }

    /// The handler has given up. True if that led to a report.
    pub fn confirm(&mut self, sampler: &mut Sampler) -> bool {
        self.fault
            .iter_mut()
            .for_each(|fault| fault.is_caught = false);
        self.report(sampler)
    }

    /// The fault's thread must be stopped. False if it was reported before.
    fn report(&mut self, sampler: &mut Sampler) -> bool {
        let Some(fault) = self.fault.as_mut().filter(|fault| !fault.is_reported) else {
            return false;
        };
        fault.is_reported = true;
        let (at, signal) = (wall_clock(), fault.describe());
        let stack = sampler.stack_of(fault.thread);
        let position = sampler.position(&stack);
        self.reporter.report(GuardEvent::Signalled {
            signal,
            at,
            position,
        });
        self.reporter
            .report(GuardEvent::Snapshot(sampler.describe(&stack)));
        true
    }
}
