//! How many clean runs it takes to believe that a change cured a failure.
//!
//! One failure proves that a change is no cure, so experiments stop at their first. Clean runs only
//! make luck unlikely, and how unlikely depends on how often the original fails.

use protocol::isolation::Tally;

/// How strong the evidence for "passes" has to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bar {
    /// Enough to choose the next step of a search, whose result is then put to a real test.
    /// Each level asks for as many runs again.
    Steer(u32),
    /// A finding that is the one candidate left by a search.
    Single,
    /// A finding that is one of some forty changes tried, each with its own chance to be lucky.
    AmongMany,
}

impl Bar {
    /// Whether `clean` runs without a failure clear this bar.
    pub fn is_cleared(self, original: Tally, clean: u32) -> bool {
        match self {
            Self::Steer(level) => {
                let escape =
                    f64::from(original.passed) / f64::from(original.passed + original.failed);
                clean >= level && escape.powf(f64::from(clean) / f64::from(level)) <= 0.02
            }
            Self::Single => luck(original, clean) <= 1.0 / 500.0,
            Self::AmongMany => luck(original, clean) <= 1.0 / 50_000.0,
        }
    }
}

/// The chance that an unchanged case gives `clean` passes in a row: Fisher's exact test, one-sided.
/// Unlike a power of the observed rate, it allows for that rate being itself an estimate.
pub fn luck(original: Tally, clean: u32) -> f64 {
    let runs = original.failed + original.passed;
    (0..original.failed)
        .map(|i| f64::from(runs - i) / f64::from(runs + clean - i))
        .product()
}

/// Whether the failure rate is known well enough to plan with. Each further failure of the original
/// saves clean runs in every later experiment, and saves more the rarer the failure is.
pub fn rate_is_known(original: Tally) -> bool {
    original.failed >= if original.passed == 0 { 5 } else { 10 }
}

/// The highest failure rate that `clean` passes in a row leave open, at 95% confidence.
pub fn rate_not_excluded(clean: u32) -> f64 {
    1.0 - 0.05_f64.powf(1.0 / f64::from(clean))
}

/// The least value in `low + 1..=high` for which `holds`, given that it does not at `low` and does at `high`.
pub fn bisect<E>(
    mut low: u64,
    mut high: u64,
    mut holds: impl FnMut(u64) -> Result<bool, E>,
) -> Result<u64, E> {
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        *(if holds(middle)? { &mut high } else { &mut low }) = middle;
    }
    Ok(high)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(failed: u32, passed: u32) -> Tally {
        Tally {
            failed,
            passed,
            differed: 0,
        }
    }

    #[test]
    fn luck_is_the_hypergeometric_tail() {
        assert!((luck(tally(5, 0), 5) - 1.0 / 252.0).abs() < 1e-15);
        // C(10, 3) / C(30, 3)
        assert!((luck(tally(3, 7), 20) - 120.0 / 4060.0).abs() < 1e-15);
        assert_eq!(luck(tally(0, 9), 1000), 1.0);
    }

    #[test]
    fn twenty_clean_runs_leave_a_rate_of_fourteen_percent_open() {
        assert!((rate_not_excluded(20) - 0.139).abs() < 1e-3);
    }

    #[test]
    fn a_useless_change_clears_the_bar_no_more_often_than_it_promises() {
        let mut random = fastrand::Rng::with_seed(7);
        for rate in [0.1, 0.3, 0.6, 0.9] {
            let mut lucky = 0;
            for _ in 0..10_000 {
                let mut original = Tally::default();
                while !rate_is_known(original) {
                    *(if random.f64() < rate {
                        &mut original.failed
                    } else {
                        &mut original.passed
                    }) += 1;
                }
                let clean = (0..).take_while(|_| random.f64() >= rate).count() as u32;
                lucky += u32::from(Bar::Single.is_cleared(original, clean));
            }
            assert!(
                lucky <= 30,
                "{lucky} in 10,000 at a rate of {rate}; about 20 are allowed"
            );
        }
    }

    #[test]
    fn bisection_finds_every_threshold() {
        for threshold in 1..=40 {
            assert_eq!(
                bisect(0, 40, |x| Ok::<_, ()>(x >= threshold)),
                Ok(threshold)
            );
        }
    }
}
