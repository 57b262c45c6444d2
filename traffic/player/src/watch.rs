//! A thread that watches the rank's progress, so that a wait is noticed while it lasts, and so that
//! the timed loops read no clock of their own for it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use protocol::traffic::{Finding, FindingKind, Form, Pattern, Traffic};
use telemetry::status;

use super::{News, Tell};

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

/// How much longer than `--stall-after` a healthy rank may stand still.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grace {
    /// In any call, for the sake of its size.
    pub moving: Duration,
    /// Between batches, while other ranks finish theirs.
    pub waiting: Duration,
}

pub struct Stall {
    pub finding: Finding,
    /// It was in one of the pattern's own calls, rather than waiting for the others afterwards.
    pub timed: bool,
}

#[derive(Default)]
struct State {
    place: Option<(Place, Grace)>,
    longest: Option<Stall>,
}

#[derive(Default)]
pub struct Watch {
    state: Mutex<State>,
    pub timing: AtomicBool,
}

impl Watch {
    pub fn enter(&self, place: Place, grace: Grace) {
        let name = place.form.of(place.pattern);
        let mut phase = format!("{name} of {} bytes", place.bytes);
        // The names of the other forms leave no room for this in the status page.
        let passed = place.passed.filter(|_| place.form == Form::Plain);
        phase.extend(passed.map(|bytes| format!(" ({bytes} passed)")));
        status::phase(&phase);
        self.state().place = Some((place, grace));
    }

    /// For the work between sizes: making communicators and files, and mapping and freeing memory.
    pub fn between(&self, place: Place) {
        status::phase(&format!("setting up {}", place.pattern));
        let grace = Grace {
            moving: Duration::from_secs(10),
            ..Grace::default()
        };
        self.state().place = Some((place, grace));
    }

    /// The longest stall since the last time this was asked.
    pub fn take_stall(&self) -> Option<Stall> {
        self.state().longest.take()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    /// Watches until the other end of `alive` is dropped.
    pub fn keep(&self, traffic: &Traffic, alive: Receiver<()>, tell: Tell) {
        let (mut seen, mut looked) = (status::moves(), Instant::now());
        let (mut still, mut told) = (Duration::ZERO, Duration::ZERO);
        while alive.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            // Time for which the whole process was suspended is nobody's stall.
            still += looked.elapsed().min(4 * TICK);
            looked = Instant::now();
            let mut state = self.state();
            let Some((place, grace)) = state.place.filter(|_| status::moves() == seen) else {
                (seen, still, told) = (status::moves(), Duration::ZERO, Duration::ZERO);
                continue;
            };
            if still < grace.moving {
                // A guard cannot know that this call is a large one.
                status::progress();
                seen = status::moves();
                continue;
            }
            let timed = self.timing.load(Relaxed);
            let excess = still - grace.moving;
            let excess = if timed {
                excess
            } else {
                excess.saturating_sub(grace.waiting)
            };
            if excess >= traffic.hang_after() && !telemetry::is_guarded() {
                return tell(News::Hung(standstill(FindingKind::Hang, place, still)));
            }
            if excess < traffic.stall_after() {
                continue;
            }
            let finding = standstill(FindingKind::Stall, place, still);
            if still > 4 * told {
                told = still;
                tell(News::Waiting(finding.clone()));
            }
            let longest = state.longest.as_ref();
            if longest.is_none_or(|stall| stall.finding.seconds < finding.seconds) {
                state.longest = Some(Stall { finding, timed });
            }
        }
    }
}

fn standstill(kind: FindingKind, place: Place, still: Duration) -> Finding {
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
