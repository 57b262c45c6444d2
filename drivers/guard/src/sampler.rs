//! Samples the rank: whether it makes progress, and where it is.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use libc::pid_t;
use protocol::guard_event::{GuardEvent, Snapshot};
use protocol::position::Position;
use protocol::record::RankState;
use telemetry::clock::ProgressTimer;
use telemetry::status::Page;

use crate::recording::Activity;
use crate::stack::Stack;
use crate::symbols::Symbols;
use crate::tracee::Tracee;
use crate::{host, process};

pub struct Sampler {
    /// `None` for a program that keeps no status page, whose stack has to show its progress.
    page: Option<&'static Page>,
    /// What a user's program's record says, where it keeps one.
    pub activity: Option<Activity>,
    progress: u64,
    pub symbols: Symbols,
    report_after: Duration,
    timer: ProgressTimer,
    /// The time without progress at the last sample.
    still_for: Duration,
    /// That time at the last snapshot which it caused, and whether the rank was computing then.
    examined: Option<(Duration, bool)>,
    usage: Usage,
    unanswered: BTreeSet<IpAddr>,
}

/// What a process has used up to some time.
struct Usage {
    time: Instant,
    processor_seconds: f64,
    bytes: u64,
}

impl Usage {
    fn of(process: pid_t) -> Self {
        Self {
            time: Instant::now(),
            processor_seconds: process::processor_seconds(process),
            bytes: process::transferred_bytes(process),
        }
    }

    /// It has used a tenth of a core, or read and written 100 kB/s.
    fn is_busy_since(&self, earlier: &Self) -> bool {
        let seconds = (self.time - earlier.time).as_secs_f64();
        self.processor_seconds - earlier.processor_seconds > 0.1 * seconds
            || self.bytes.saturating_sub(earlier.bytes) as f64 > 1e5 * seconds
    }
}

/// Reading a stack disturbs the rank; reading a page does not.
fn period(page: Option<&Page>, report_after: Duration) -> Duration {
    let longest = Duration::from_secs(if page.is_some() { 1 } else { 4 });
    (report_after / 8).clamp(Duration::from_millis(25), longest)
}

impl Sampler {
    pub fn new(page: Option<&'static Page>, report_after: Duration) -> Self {
        Self {
            page,
            activity: None,
            progress: 0,
            symbols: Symbols::default(),
            report_after,
            timer: ProgressTimer::start(period(page, report_after)),
            still_for: Duration::ZERO,
            examined: None,
            usage: Usage {
                time: Instant::now(),
                processor_seconds: 0.0,
                bytes: 0,
            },
            unanswered: BTreeSet::new(),
        }
    }

    /// How often `sample` should be called.
    pub fn period(&self) -> Duration {
        period(self.page, self.report_after)
    }

    /// Counts this moment as progress.
    pub fn restart(&mut self) {
        (self.timer, self.examined) = (ProgressTimer::start(self.period()), None);
    }

    /// Gives an event if the rank's progress has ceased or resumed.
    pub fn sample(&mut self, tracee: &mut Tracee) -> Option<GuardEvent> {
        let worker = tracee.worker();
        // Asked first, because reading the stack stops the rank.
        let is_runnable = process::is_runnable(worker);
        let moves = match (self.page, self.activity) {
            (Some(page), _) => page.progress(),
            (None, Some(recorded)) if self.is_told_by(recorded) => recorded.progress,
            (None, _) => self.pause_for_stack(tracee, worker).signature,
        };
        let before = std::mem::replace(&mut self.still_for, self.timer.observe(moves));
        if self.still_for.is_zero() {
            self.usage = Usage::of(worker);
            self.unanswered.clear();
            let after = (before + self.period()).as_secs_f64();
            return self.examined.take().map(|_| GuardEvent::Progress { after });
        }
        let (examined_at, was_computing) = self.examined.unzip();
        if self.still_for < examined_at.unwrap_or_default() + self.report_after {
            return None;
        }
        let known = self.unanswered.len();
        let mut snapshot = self.snapshot(tracee);
        snapshot.busy |= is_runnable;
        // It works between its polls, or in another thread.
        if self
            .activity
            .is_some_and(|recorded| recorded.is_working_beside_mpi)
        {
            (snapshot.busy, snapshot.position.call) = (true, None);
        }
        self.examined = Some((self.still_for, snapshot.is_computing()));
        let is_news =
            was_computing != Some(snapshot.is_computing()) || self.unanswered.len() > known;
        let seconds = self.still_for.as_secs_f64();
        is_news.then_some(GuardEvent::NoProgress { seconds, snapshot })
    }

    /// Whether the rank has made calls, or does nothing but wait in one. Then its stack adds nothing.
    fn is_told_by(&mut self, recorded: Activity) -> bool {
        let has_moved =
            std::mem::replace(&mut self.progress, recorded.progress) != recorded.progress;
        has_moved || matches!(recorded.state, Some(RankState::Blocked | RankState::Idle))
    }

    /// Where the running rank is.
    pub fn snapshot(&mut self, tracee: &mut Tracee) -> Snapshot {
        let worker = tracee.worker();
        let before = std::mem::replace(&mut self.usage, Usage::of(worker));
        let busy = self.usage.is_busy_since(&before) || process::is_runnable(worker);
        self.unanswered.extend(host::unanswered());
        let stack = self.pause_for_stack(tracee, worker);
        Snapshot {
            busy,
            addresses: host::addresses(),
            unanswered: self.unanswered.iter().copied().take(64).collect(),
            ..self.describe(&stack)
        }
    }

    /// Of a thread that is stopped.
    pub fn stack_of(&mut self, thread: pid_t) -> Stack {
        Stack::read(thread, &mut self.symbols).unwrap_or_default()
    }

    pub fn describe(&self, stack: &Stack) -> Snapshot {
        Snapshot {
            position: self.position(stack),
            stack: stack.describe(),
            ..Snapshot::default()
        }
    }

    /// PETSc and HDF5 make MPI calls that only the stack shows.
    pub fn position(&self, stack: &Stack) -> Position {
        let mut position = self.page.map(Page::position).unwrap_or_default();
        position.call = match self.activity {
            Some(Activity {
                call: Some(call), ..
            }) => Some(call.into()),
            _ => position.call.or_else(|| stack.mpi_call()),
        };
        position
    }

    pub fn pause_for_stack(&mut self, tracee: &mut Tracee, thread: pid_t) -> Stack {
        match tracee.pause(thread) {
            true => self.stack_of(thread),
            false => Stack::default(),
        }
    }
}
