//! Finds the sizes at which the time of a call jumps, to the byte.
//!
//! Noise only adds time, so each size keeps the best time seen. A rise that the size itself explains
//! fades as an interval is halved, while a jump stays whole down to two neighbouring sizes.

use std::collections::BTreeMap;

/// The two sides of a jump are timed in turn this often.
const CONFIRMATIONS: usize = 8;

/// The same on every rank, so that all take the same path through the search.
pub trait Timer {
    type Error;

    /// The best of a few calls.
    fn call(&mut self, bytes: usize) -> Result<f64, Self::Error>;

    /// The mean of a few barriers.
    fn barrier(&mut self) -> f64;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cliff {
    /// The first slow size.
    pub bytes: usize,
    pub below: f64,
    pub above: f64,
    /// The slowest that barriers ran meanwhile.
    pub barrier: f64,
}

impl Cliff {
    /// Whether a change of protocol or algorithm is no excuse. Those cost a few more messages, and
    /// the barrier gives their price on this machine under its present load.
    pub fn is_grave(&self, at_eager_limit: bool) -> bool {
        let factor = if at_eager_limit { 10.0 } else { 4.0 };
        let extra = self.above - self.below;
        self.above > factor * self.below && extra > 20e-6_f64.max(10.0 * self.barrier)
    }
}

/// Searches between the rising `(bytes, seconds)` of `times`, at multiples of `unit`.
pub fn find<T: Timer>(
    timer: &mut T,
    times: &[(usize, f64)],
    unit: usize,
) -> Result<Vec<Cliff>, T::Error> {
    let best = times.iter().copied().collect();
    let mut search = Search {
        timer,
        best,
        unit,
        cliffs: Vec::new(),
    };
    // An empty call sends nothing at all, so the step up from it means nothing.
    for pair in times.windows(2).filter(|pair| pair[0].0 > 0) {
        search.between(pair[0].0, pair[1].0)?;
    }
    Ok(search.cliffs)
}

struct Search<'a, T> {
    timer: &'a mut T,
    best: BTreeMap<usize, f64>,
    unit: usize,
    cliffs: Vec<Cliff>,
}

impl<T: Timer> Search<'_, T> {
    fn time(&mut self, bytes: usize) -> Result<f64, T::Error> {
        let seconds = self.timer.call(bytes)?;
        let best = self.best.entry(bytes).or_insert(seconds);
        *best = best.min(seconds);
        Ok(seconds)
    }

    fn rises(&self, low: usize, high: usize) -> bool {
        jumps(self.best[&low], self.best[&high])
    }

    fn between(&mut self, low: usize, high: usize) -> Result<(), T::Error> {
        if !self.rises(low, high) {
            return Ok(());
        }
        if high - low <= self.unit {
            return self.confirm(low, high);
        }
        let middle = low + (high - low) / self.unit / 2 * self.unit;
        self.time(middle)?;
        // A middle that noise made slow would hide a jump in the upper half.
        for _ in 0..2 {
            if self.rises(low, middle) {
                self.time(middle)?;
            }
        }
        self.between(low, middle)?;
        self.between(middle, high)
    }

    /// Judges by new timings alone: the machine may have run faster when the old ones were taken.
    fn confirm(&mut self, low: usize, high: usize) -> Result<(), T::Error> {
        let mut cliff = Cliff {
            bytes: high,
            below: f64::MAX,
            above: f64::MAX,
            barrier: 0.0,
        };
        let mut seen = 0;
        for _ in 0..CONFIRMATIONS {
            let (below, above) = (self.time(low)?, self.time(high)?);
            if !self.rises(low, high) {
                return Ok(());
            }
            seen += usize::from(jumps(below, above));
            cliff.below = cliff.below.min(below);
            cliff.above = cliff.above.min(above);
            cliff.barrier = cliff.barrier.max(self.timer.barrier());
        }
        if 2 * seen >= CONFIRMATIONS && jumps(cliff.below, cliff.above) {
            self.cliffs.push(cliff);
        }
        Ok(())
    }
}

/// Less than this is within what cache lines and the barrier's skew do to a call.
fn jumps(below: f64, above: f64) -> bool {
    above > 1.7 * below && above > below + 1e-6
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    /// A network with a latency, a bandwidth and perhaps a jump. Some timings are held up.
    struct Network {
        jump_from: usize,
        noisy_share: f64,
        random: fastrand::Rng,
    }

    impl Timer for Network {
        type Error = Infallible;

        fn call(&mut self, bytes: usize) -> Result<f64, Infallible> {
            let jump = if bytes >= self.jump_from { 6.0 } else { 1.0 };
            let held_up = f64::from(self.random.f64() < self.noisy_share) * 3e-3;
            let seconds = jump * (10e-6 + bytes as f64 / 1e9);
            Ok(seconds * (1.0 + 0.2 * self.random.f64()) + held_up)
        }

        fn barrier(&mut self) -> f64 {
            2e-6
        }
    }

    fn search(seed: u64, jump_from: usize, noisy_share: f64, unit: usize) -> Vec<usize> {
        let random = fastrand::Rng::with_seed(seed);
        let mut network = Network {
            jump_from,
            noisy_share,
            random,
        };
        let times: Vec<_> = (2..22)
            .map(|power| (1 << power, network.call(1 << power).unwrap()))
            .collect();
        let cliffs = find(&mut network, &times, unit).unwrap();
        let grave = cliffs.iter().filter(|cliff| cliff.is_grave(false));
        grave.map(|cliff| cliff.bytes).collect()
    }

    #[test]
    fn a_jump_is_found_to_the_element() {
        for seed in 0..200 {
            let from = fastrand::Rng::with_seed(seed).usize(5..1 << 21);
            assert_eq!(search(seed, from, 0.0, 1), [from]);
            assert_eq!(search(seed, from, 0.0, 4), [from.next_multiple_of(4)]);
        }
    }

    #[test]
    fn protocol_steps_and_load_are_excused() {
        let cliff = Cliff {
            bytes: 6001,
            below: 100e-6,
            above: 500e-6,
            barrier: 20e-6,
        };
        assert!(cliff.is_grave(false));
        assert!(!cliff.is_grave(true));
        assert!(
            !Cliff {
                barrier: 3e-3,
                ..cliff
            }
            .is_grave(false)
        );
        assert!(
            !Cliff {
                below: 1e-6,
                above: 15e-6,
                barrier: 0.2e-6,
                ..cliff
            }
            .is_grave(false)
        );
    }

    #[test]
    fn noise_invents_no_cliff() {
        for seed in 0..2000 {
            assert_eq!(search(seed, usize::MAX, 0.2, 1), [0; 0], "seed {seed}");
        }
    }

    #[test]
    fn noise_seldom_hides_a_cliff() {
        let found = (0..200).filter(|&seed| search(seed, 6001, 0.2, 1) == [6001]);
        assert!(found.count() >= 195);
    }
}
