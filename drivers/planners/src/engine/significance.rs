//! How many repeats confirm a result.
//!
//! One failure proves that a change does not help, so experiments stop at their first. Clean runs
//! only make luck unlikely, and how unlikely depends on how often the unchanged case fails.

use protocol::isolation::Tally;

/// How unlikely it must be that a difference between a suspect and its control is luck.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Significance {
    /// 1 in 20: for what is already suspect, where each run is dear.
    Low,
    /// 1 in 500: for the one candidate that a search has left.
    Medium,
    /// 1 in 50,000: for one of some forty changes, each with its own chance to be lucky.
    High,
}

impl Significance {
    /// Whether `clean` runs in a row differ significantly from `control`.
    pub fn is_reached(self, control: Tally, clean: u32) -> bool {
        let odds = match self {
            Self::Low => 20.0,
            Self::Medium => 500.0,
            Self::High => 50_000.0,
        };
        p_value(control, clean) * odds <= 1.0 + 1e-9
    }

    /// How often a suspect must do worse than a control that runs beside it, the first time included.
    pub fn repeats(self) -> u32 {
        let is_enough = |&runs: &u32| {
            let always_worse = Tally {
                failed: runs,
                ..Tally::default()
            };
            self.is_reached(always_worse, runs)
        };
        (1..)
            .find(is_enough)
            .expect("the p-value falls with each run")
    }

    pub fn stricter(self) -> Self {
        match self {
            Self::Low => Self::Medium,
            Self::Medium | Self::High => Self::High,
        }
    }
}

/// The chance that an unchanged case gives `clean` passes in a row: Fisher's exact test, one-sided.
/// Unlike a power of the observed rate, it allows for that rate being itself an estimate.
fn p_value(control: Tally, clean: u32) -> f64 {
    let runs = control.failed + control.passed;
    (0..control.failed)
        .map(|i| f64::from(runs - i) / f64::from(runs + clean - i))
        .product()
}

/// How many runs show a failure 49 times in 50, if it strikes as often as in `control`.
pub fn runs_to_see(control: Tally) -> u32 {
    let miss = f64::from(control.passed) / f64::from(control.passed + control.failed);
    (0.02_f64.ln() / miss.ln()).ceil().max(1.0) as u32
}

/// Whether the failure rate is known well enough to plan with. Each further failure of the control
/// saves clean runs in every later experiment, and saves more the rarer the failure is.
pub fn rate_is_known(control: Tally) -> bool {
    control.failed >= if control.passed == 0 { 5 } else { 10 }
}

/// The highest failure rate that `clean` passes in a row leave open, at 95% confidence.
pub fn rate_not_excluded(clean: u32) -> f64 {
    1.0 - 0.05_f64.powf(1.0 / f64::from(clean))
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
    fn the_p_value_is_the_hypergeometric_tail() {
        assert!((p_value(tally(5, 0), 5) - 1.0 / 252.0).abs() < 1e-15);
        // C(10, 3) / C(30, 3)
        assert!((p_value(tally(3, 7), 20) - 120.0 / 4060.0).abs() < 1e-15);
        assert_eq!(p_value(tally(0, 9), 1000), 1.0);
    }

    #[test]
    fn repeats_follow_from_the_odds() {
        assert_eq!(
            [Significance::Low, Significance::Medium].map(Significance::repeats),
            [3, 6]
        );
        assert_eq!([tally(5, 0), tally(3, 7)].map(runs_to_see), [1, 11]);
    }

    #[test]
    fn twenty_clean_runs_leave_a_rate_of_fourteen_percent_open() {
        assert!((rate_not_excluded(20) - 0.139).abs() < 1e-3);
    }

    #[test]
    fn a_useless_change_is_significant_no_more_often_than_promised() {
        let mut random = fastrand::Rng::with_seed(7);
        for rate in [0.1, 0.3, 0.6, 0.9] {
            let mut lucky = 0;
            for _ in 0..10_000 {
                let mut control = Tally::default();
                while !rate_is_known(control) {
                    match random.f64() < rate {
                        true => control.failed += 1,
                        false => control.passed += 1,
                    }
                }
                let clean = (0..).take_while(|_| random.f64() >= rate).count() as u32;
                lucky += u32::from(Significance::Medium.is_reached(control, clean));
            }
            assert!(
                lucky <= 30,
                "{lucky} in 10,000 at a rate of {rate}; about 20 are allowed"
            );
        }
    }
}
