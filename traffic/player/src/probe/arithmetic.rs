//! One core's floating-point rate, and how much of its time the system takes away.

use std::hint::black_box;
use std::time::{Duration, Instant};

use protocol::probe::Core;
use pulp::{Arch, Simd, WithSimd};
use telemetry::status;

const TIME: Duration = Duration::from_millis(150);

/// Enough independent sums to keep two multiply-add units busy, and few enough to stay in registers.
const CHAINS: usize = 12;
/// A burst takes some 50 us, far less than a time slice.
const STEPS: usize = 20_000;

/// A burst that takes this many times the usual was interrupted. A change of clock does less.
const INTERRUPTED: f64 = 1.5;

/// Gives the operations that it did.
struct Burst;

impl WithSimd for Burst {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let [factor, term] = black_box([0.5, 1.0]).map(|value| simd.splat_f64s(value));
        let mut sums = black_box([term; CHAINS]);
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f64s(*sum, factor, term);
            }
        }
        black_box(sums);
        2 * STEPS * size_of_val(&sums) / size_of::<f64>()
    }
}

pub fn measure(core: &mut Core) {
    status::phase("floating-point rate");
    let (arch, start, mut seconds) = (Arch::new(), Instant::now(), Vec::new());
    while start.elapsed() < TIME || seconds.is_empty() {
        let burst = Instant::now();
        let operations = arch.dispatch(Burst);
        let time = burst.elapsed().as_secs_f64();
        core.flops.push(operations as f64 / time);
        seconds.push(time);
    }
    core.noise = share_lost(&seconds);
}

fn share_lost(seconds: &[f64]) -> Option<f64> {
    let usual = protocol::text::median(seconds.iter().copied())?;
    let interrupted = seconds.iter().filter(|&&time| time > INTERRUPTED * usual);
    Some(interrupted.fold(0.0, |lost, time| lost + time - usual) / seconds.iter().sum::<f64>())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_interruptions_are_noise() {
        assert_eq!(super::share_lost(&[1.0, 1.2, 0.9]), Some(0.0));
        assert_eq!(super::share_lost(&[1.0, 1.0, 1.0, 5.0]), Some(0.5));
    }
}
