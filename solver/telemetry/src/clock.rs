//! A clock that leaves out the time for which this process was suspended.

use std::time::{Duration, Instant};

/// How late a reading may come on a busy machine before the delay counts as a suspension.
const SLACK: Duration = Duration::from_millis(400);

/// No signal announces SIGSTOP or a frozen control group, so a suspension is recognised
/// afterwards, as a gap between two readings.
pub struct Stopwatch {
    period: Duration,
    last_reading: Instant,
    elapsed: Duration,
    suspended: Duration,
}

impl Stopwatch {
    /// The caller promises to read it at least once every `period`.
    pub fn start(period: Duration) -> Self {
        Self {
            period,
            last_reading: Instant::now(),
            elapsed: Duration::ZERO,
            suspended: Duration::ZERO,
        }
    }

    /// The time since the start, less suspensions.
    pub fn elapsed(&mut self) -> Duration {
        let gap = self.lap();
        let is_suspension = gap > self.period + SLACK;
        let counted = if is_suspension { self.period } else { gap };
        self.elapsed += counted;
        self.suspended += gap - counted;
        self.elapsed
    }

    /// Counts the time since the last reading as a suspension.
    pub fn skip(&mut self) {
        let gap = self.lap();
        self.suspended += gap;
    }

    /// All that was left out, up to the last reading.
    pub fn suspended(&self) -> Duration {
        self.suspended
    }

    fn lap(&mut self) -> Duration {
        let now = Instant::now();
        now - std::mem::replace(&mut self.last_reading, now)
    }
}

/// Times how long a rank has gone without progress.
pub struct ProgressTimer {
    clock: Stopwatch,
    moves: u64,
    moved_at: Duration,
}

impl ProgressTimer {
    /// The caller promises to observe at least once every `period`.
    pub fn start(period: Duration) -> Self {
        Self {
            clock: Stopwatch::start(period),
            moves: 0,
            moved_at: Duration::ZERO,
        }
    }

    /// The time since `moves` last changed, less suspensions. Zero if it has just changed.
    pub fn observe(&mut self, moves: u64) -> Duration {
        let now = self.clock.elapsed();
        if std::mem::replace(&mut self.moves, moves) != moves {
            self.moved_at = now;
        }
        now - self.moved_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_between_readings_does_not_count() {
        let mut clock = Stopwatch::start(Duration::from_secs(60));
        clock.last_reading -= Duration::from_secs(2);
        let before = clock.elapsed();
        clock.period = Duration::from_secs(1);
        clock.last_reading -= Duration::from_secs(2);
        assert!(before >= Duration::from_secs(2));
        assert_eq!(clock.elapsed(), before + clock.period);
        assert!(clock.suspended() >= Duration::from_secs(1));
    }
}
