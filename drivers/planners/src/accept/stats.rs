//! The usual value of a quantity and its limits, worked out so that a few wild values change nothing.

use itertools::Itertools;
use protocol::acceptance::Metric;

/// How many standard deviations from the median a value must lie to be suspect.
const DEVIATIONS: f64 = 3.0;

/// However noisy the machine, a value passes only within this many times the tolerance.
const MOST_SLACK: f64 = 1.5;

/// The most noise that is believed of a few controls. More would excuse any speed.
pub const MOST_NOISE: f64 = 0.3;

/// The median absolute deviation of a normal distribution, in standard deviations.
const MAD_OF_NORMAL: f64 = 0.6745;

/// The median and the spread of a quantity. Speeds err by factors, so both are of logarithms.
#[derive(Clone, Copy, Debug)]
pub struct RobustStats {
    pub metric: Metric,
    pub median: f64,
    pub noise: f64,
}

impl RobustStats {
    pub fn of(metric: Metric, values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().collect();
        let median = quantile(metric, &mut values, 0.5)?;
        for value in &mut values {
            *value = ((*value + offset(metric)) / (median + offset(metric)))
                .ln()
                .abs();
        }
        let middle = values.len() / 2;
        let noise = *values.select_nth_unstable_by(middle, f64::total_cmp).1 / MAD_OF_NORMAL;
        Some(Self {
            metric,
            median,
            noise,
        })
    }

    /// One value, with nothing known of its noise.
    pub fn exact(metric: Metric, median: f64) -> Self {
        Self {
            metric,
            median,
            noise: 0.0,
        }
    }

    pub fn with_noise_of_at_least(self, noise: f64) -> Self {
        Self {
            noise: self.noise.max(noise),
            ..self
        }
    }

    /// A value beyond this fails: the tolerance away from the median, or further where noise demands.
    pub fn limit(&self) -> f64 {
        self.worse_by(self.margin())
    }

    /// A value within this passes. Between it and the `limit`, noise leaves the question open.
    pub fn pass_limit(&self) -> f64 {
        self.worse_by(self.margin().min(MOST_SLACK * tolerance(self.metric)))
    }

    /// The `pass_limit` on the noisiest machine.
    pub fn loosest_pass_limit(&self) -> f64 {
        self.worse_by(MOST_SLACK * tolerance(self.metric))
    }

    fn margin(&self) -> f64 {
        (DEVIATIONS * self.noise).exp().max(tolerance(self.metric))
    }

    fn worse_by(&self, margin: f64) -> f64 {
        let factor = if self.metric.more_is_better() {
            1.0 / margin
        } else {
            margin
        };
        (self.median + offset(self.metric)) * factor - offset(self.metric)
    }

    /// "bandwidth 1.2 GB/s (limit 9.5 GB/s; good hosts had 11.9 GB/s in that test)".
    pub fn describe(&self, value: f64, limit: f64) -> String {
        let [value, usual, limit] =
            [value, self.median, limit].map(|number| self.metric.show(number));
        format!(
            "{} {value} (limit {limit}; good hosts had {usual} in that test)",
            self.metric.name()
        )
    }
}

/// Whether hosts are held to each other and to a baseline in it. The others vary too much between
/// sound hosts, so only a contract judges them.
pub fn is_compared(metric: Metric) -> bool {
    !matches!(metric, Metric::Noise | Metric::Clock | Metric::Temperature)
}

/// The value that more than half have.
pub fn majority<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let runs = values.into_iter().sorted().dedup_with_count().collect_vec();
    let total: usize = runs.iter().map(|run| run.0).sum();
    runs.into_iter()
        .find(|run| 2 * run.0 > total)
        .map(|run| run.1)
}

/// The factor by which sound hardware may differ, however quiet the measurements are.
fn tolerance(metric: Metric) -> f64 {
    match metric {
        Metric::MemoryBandwidth | Metric::Numa(_) | Metric::Check(..) => 1.0 / 0.9,
        Metric::SolveRate
        | Metric::Bandwidth
        | Metric::Flops
        | Metric::Injection
        | Metric::Rail(_) => 1.0 / 0.8,
        Metric::ScratchWrite | Metric::ScratchRead => 3.0,
        Metric::Noise | Metric::Clock | Metric::Temperature => f64::INFINITY,
        // Paths cross different numbers of switches.
        Metric::Latency => 2.0,
        Metric::Loss => 3.0,
    }
}

/// What is added before taking a ratio, for a quantity whose healthy value is zero.
fn offset(metric: Metric) -> f64 {
    if metric == Metric::Loss {
        0.1
    } else {
        f64::MIN_POSITIVE
    }
}

pub fn is_worse(metric: Metric, value: f64, than: f64) -> bool {
    if metric.more_is_better() {
        value < than
    } else {
        value > than
    }
}

pub fn worse(metric: Metric, a: f64, b: f64) -> f64 {
    if is_worse(metric, a, b) { a } else { b }
}

pub fn better(metric: Metric, a: f64, b: f64) -> f64 {
    if is_worse(metric, a, b) { b } else { a }
}

/// The value that lies `share` of the way from the best to the worst; the better one of two.
pub fn quantile(metric: Metric, values: &mut [f64], share: f64) -> Option<f64> {
    let position = (values.len().checked_sub(1)? as f64 * share) as usize;
    let best_first = |a: &f64, b: &f64| {
        if metric.more_is_better() {
            b.total_cmp(a)
        } else {
            a.total_cmp(b)
        }
    };
    Some(*values.select_nth_unstable_by(position, best_first).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_third_of_the_values_can_be_anything() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut values: Vec<f64> = (0..20).map(|_| 100.0 + random.f64()).collect();
            values.extend((0..10).map(|_| 10f64.powf(random.f64() * 12.0 - 6.0)));
            let limit = RobustStats::of(Metric::Bandwidth, values).unwrap().limit();
            assert!((80.0..81.0).contains(&limit), "seed {seed}: {limit}");
        }
    }

    #[test]
    fn noise_widens_the_limit_in_the_bad_direction() {
        let noisy = [1.0, 2.0, 4.0, 8.0, 16.0];
        assert!(RobustStats::of(Metric::Bandwidth, noisy).unwrap().limit() < 1.0);
        let latency = RobustStats::of(Metric::Latency, noisy).unwrap();
        assert!(latency.limit() > 16.0);
        assert!((latency.pass_limit() - 12.0).abs() < 1e-9);
    }

    #[test]
    fn a_quantity_that_is_all_zeros_has_a_finite_limit() {
        let limit = RobustStats::of(Metric::Loss, [0.0; 5]).unwrap().limit();
        assert!((limit - 0.2).abs() < 1e-12);
        assert!(RobustStats::of(Metric::Loss, []).is_none());
    }
}
