//! A thread that watches the rank's progress, so that a wait is noticed while it lasts, and so that
//! the timed loops read no clock of their own for it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use procfs::process::Process;
use protocol::traffic::{Finding, FindingKind, Form, Pattern, Traffic};
use telemetry::clock::{ProgressTimer, Stopwatch};
use telemetry::status;

use crate::allowance::Allowance;
use crate::update::{Listener, Update};

const TICK: Duration = Duration::from_millis(50);

/// What is being sent.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub pattern: Pattern,
    pub form: Form,
    pub bytes: usize,
    /// The largest size below this one that came through.
    pub passed: Option<usize>,
}

impl Place {
    pub fn start(pattern: Pattern, form: Form) -> Self {
        Self {
            pattern,
            form,
            bytes: 0,
            passed: None,
        }
    }

    /// Whether this is the same form of the same pattern as `other`, at no smaller a size.
    pub fn covers(&self, other: Self) -> bool {
        (self.pattern, self.form) == (other.pattern, other.form) && self.bytes >= other.bytes
    }

    pub fn finding(&self, kind: FindingKind, what: String) -> Finding {
        Finding {
            kind,
            pattern: self.pattern,
            form: self.form,
            bytes: self.bytes as u64,
            fails: true,
            seconds: None,
            rank: None,
            peer: None,
            call: None,
            what,
        }
    }
}

pub struct Stall {
    pub finding: Finding,
    /// It was in one of the pattern's own calls, rather than waiting for the others afterwards.
    pub timed: bool,
}

struct State {
    place: Option<(Place, Allowance)>,
    longest: Option<Stall>,
    clock: Stopwatch,
}

pub struct Watchdog {
    state: Mutex<State>,
    /// The rank is in the pattern's own calls.
    pub timing: AtomicBool,
    /// The current batch may have to make new connections.
    pub may_connect: AtomicBool,
}

impl Watchdog {
    pub fn new() -> Self {
        let state = State {
            place: None,
            longest: None,
            clock: Stopwatch::start(TICK),
        };
        Self {
            state: Mutex::new(state),
            timing: AtomicBool::new(false),
            may_connect: AtomicBool::new(false),
        }
    }

    /// The time since the start, less that for which the rank was suspended.
    pub fn running_time(&self) -> Duration {
        self.state().clock.elapsed()
    }

    pub fn enter(&self, place: Place, allowance: Allowance) {
        let name = place.form.of(place.pattern);
        let mut phase = format!("{name} of {} bytes", place.bytes);
        // The names of the other forms leave no room for this in the status page.
        let passed = place.passed.filter(|_| place.form == Form::Plain);
        phase.extend(passed.map(|bytes| format!(" ({bytes} passed)")));
        status::phase(&phase);
        self.state().place = Some((place, allowance));
    }

    /// For the work between sizes: making communicators and files, and mapping and freeing memory.
    pub fn between(&self, place: Place) {
        status::phase(&format!("setting up {}", place.pattern));
        let allowance = Allowance::fixed(Duration::from_secs(10));
        self.state().place = Some((place, allowance));
    }

    /// The longest stall since the last time this was asked.
    pub fn take_stall(&self) -> Option<Stall> {
        self.state().longest.take()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    /// Watches until the other end of `alive` is dropped.
    pub fn run(&self, traffic: &Traffic, alive: Receiver<()>, listener: Listener) {
        let (mut timer, mut told) = (ProgressTimer::start(TICK), Duration::ZERO);
        // The signs of progress that this thread has given to the guard.
        let mut own_moves = 0;
        while alive.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            let still = timer.observe(status::moves().wrapping_sub(own_moves));
            if !still.is_zero() && is_half_suspended() {
                self.state().clock.skip();
                status::progress();
                continue;
            }
            let mut state = self.state();
            state.clock.elapsed();
            let Some((place, allowance)) = state.place.filter(|_| !still.is_zero()) else {
                told = Duration::ZERO;
                continue;
            };
            let connecting = u32::from(self.may_connect.load(Relaxed)) * allowance.connecting;
            let moving = allowance.moving + connecting;
            if still < moving {
                // A guard cannot know that this call is a large one.
                status::progress();
                own_moves += 1;
                continue;
            }
            let timed = self.timing.load(Relaxed);
            let excess = still - moving;
            let excess = if timed {
                excess
            } else {
                excess.saturating_sub(allowance.waiting)
            };
            if excess >= traffic.hang_after() && !telemetry::is_guarded() {
                return listener(Update::Hung(no_progress(FindingKind::Hang, place, still)));
            }
            if excess < traffic.stall_after() {
                continue;
            }
            let finding = no_progress(FindingKind::Stall, place, still);
            if still > 4 * told {
                told = still;
                listener(Update::Waiting(finding.clone()));
            }
            let longest = state.longest.as_ref();
            if longest.is_none_or(|stall| stall.finding.seconds < finding.seconds) {
                state.longest = Some(Stall { finding, timed });
            }
        }
    }
}

/// SIGSTOP stops only one thread of a traced rank until its guard passes it on, which a stopped guard
/// cannot. A running guard also stops that thread, to read its stack, and that is no suspension.
fn is_half_suspended() -> bool {
    let state = |process: Process| process.stat().map(|stat| stat.state);
    let guard = || Process::new(Process::myself()?.status()?.tracerpid);
    matches!(Process::myself().and_then(state), Ok('t'))
        && matches!(guard().and_then(state), Ok('T'))
}

fn no_progress(kind: FindingKind, place: Place, still: Duration) -> Finding {
    let (seconds, position) = (still.as_secs_f64(), status::position());
    let mut what = format!("no progress for {seconds:.1} s");
    what.extend(position.call.iter().map(|call| format!(" in {call}")));
    let passed = place.passed.filter(|_| kind == FindingKind::Hang);
    what.extend(passed.map(|bytes| format!("; {bytes} bytes passed")));
    Finding {
        seconds: Some(seconds),
        call: position.call,
        ..place.finding(kind, what)
    }
}
