//! What one rank can test by itself: its path to memory, and its arithmetic.

use std::hint::black_box;
use std::time::{Duration, Instant};

use protocol::case::{Case, Count};
use protocol::probe::{Core, Reading};
use protocol::solved::Solved;
use telemetry::status;

use super::report::report;
use super::{arithmetic, sensors};

/// Each measurement repeats for this long, so that the ranks of a host overlap.
const LEAST_TIME: Duration = Duration::from_millis(300);
const FEWEST_REPEATS: usize = 3;
const MOST_KEPT: usize = 16;

/// Measures memory bandwidth and arithmetic, then repeats the default solve, whose fingerprint is known.
pub fn measure_core<E>(
    stream_bytes: u64,
    mut solve_alone: impl FnMut(&Case) -> Result<Solved, E>,
) -> Result<(), E> {
    let mut core = Core::default();
    stream(&mut core, stream_bytes as usize / (3 * size_of::<f64>()));
    arithmetic::measure(&mut core);
    let start = Instant::now();
    while core.failure.is_none()
        && (core.solves.len() < FEWEST_REPEATS || start.elapsed() < LEAST_TIME)
    {
        note(&mut core, solve_alone(&Case::default())?);
    }
    sensors::add_readings(&mut core);
    finish(core);
    Ok(())
}

/// Solves one large case, to use memory that small ones never touch.
pub fn fill<E>(
    unknowns: u64,
    solve_alone: impl FnOnce(&Case) -> Result<Solved, E>,
) -> Result<(), E> {
    let mut core = Core::default();
    note(
        &mut core,
        solve_alone(&Case {
            unknowns: Some(Count(unknowns)),
            ..Case::default()
        })?,
    );
    finish(core);
    Ok(())
}

/// STREAM's triad, counted as STREAM counts it: two reads and one write.
fn stream(core: &mut Core, length: usize) {
    status::phase("memory bandwidth");
    let [mut a, b, c] = [0.5, 1.0, 2.0].map(|value: f64| vec![value; length]);
    let start = Instant::now();
    while core.stream.len() < FEWEST_REPEATS || start.elapsed() < LEAST_TIME {
        let pass = Instant::now();
        for ((a, b), c) in a.iter_mut().zip(black_box(&b)).zip(&c) {
            *a = b + 3.0 * c;
        }
        black_box(&mut a);
        core.stream
            .push((3 * size_of_val(a.as_slice())) as f64 / pass.elapsed().as_secs_f64());
        status::progress();
    }
    core.failure = a
        .iter()
        .find(|&&sum| sum != 7.0)
        .map(|sum| format!("1 + 3 * 2 came back from memory as {sum}"));
}

fn note(core: &mut Core, solved: Solved) {
    core.solves
        .push(solved.unknowns as f64 / (solved.seconds.setup + solved.seconds.solve));
    core.fingerprint = solved.fingerprint;
    core.peak_bytes = solved.peak_bytes;
    core.failure = solved.failure;
}

fn finish(mut core: Core) {
    for rates in [&mut core.stream, &mut core.solves, &mut core.flops] {
        *rates = rates
            .iter()
            .step_by(rates.len().div_ceil(MOST_KEPT).max(1))
            .map(|rate| rate.round())
            .collect();
    }
    core.cpu = nix::sched::sched_getcpu().unwrap_or(0) as u32;
    report(Reading::Core(Box::new(core)));
}
