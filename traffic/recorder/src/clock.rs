//! Times calls, in nanoseconds.
#![allow(unsafe_code)]

use libc::{CLOCK_MONOTONIC, CLOCK_MONOTONIC_COARSE, clockid_t};

/// A site's first calls are all timed exactly. That doubles the cost of recording them, so later
/// ones are timed in ways that are right on average.
const EXACT_CALLS: u64 = 1 << 14;
/// A prime, so that the sample does not keep step with the program's loops.
const SAMPLE_EVERY: u64 = 61;

#[derive(Clone, Copy)]
pub enum Clock {
    Exact,
    /// The kernel's tick, which misses no long wait.
    Coarse,
    /// One call stands for those that are not timed, which suits calls that never wait.
    Sample,
    Stopped,
}

impl Clock {
    /// The clock for a site whose call may wait, after this many calls.
    #[inline(always)]
    pub fn for_waiting(calls: u64) -> Self {
        if calls < EXACT_CALLS {
            Self::Exact
        } else {
            Self::Coarse
        }
    }

    #[inline(always)]
    pub fn for_starting(calls: u64) -> Self {
        match calls {
            ..EXACT_CALLS => Self::Exact,
            _ if calls.is_multiple_of(SAMPLE_EVERY) => Self::Sample,
            _ => Self::Stopped,
        }
    }

    #[inline(always)]
    pub fn read(self) -> u64 {
        match self {
            Self::Exact => read(CLOCK_MONOTONIC),
            Self::Coarse => read(CLOCK_MONOTONIC_COARSE),
            Self::Sample => read(CLOCK_MONOTONIC).wrapping_mul(SAMPLE_EVERY),
            Self::Stopped => 0,
        }
    }
}

#[inline(always)]
fn read(clock: clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it writes only `time`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
