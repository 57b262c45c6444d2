//! A rank's threads. Only the first one calls MPI.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

static IS_POLLING: AtomicBool = AtomicBool::new(false);
static THREADS: AtomicUsize = AtomicUsize::new(1);

/// Waking another thread takes longer than this much work, in vector entries.
const WORTH_A_THREAD: usize = 8192;

pub fn start(threads: usize) -> Result<(), String> {
    if threads > 1 && mpi::environment::threading_support() < mpi::Threading::Funneled {
        return Err(
            "--threads needs MPI_THREAD_FUNNELED, which this MPI library does not provide".into(),
        );
    }
    if threads > 1 && THREADS.swap(threads, Relaxed) == 1 {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .use_current_thread()
            .build_global()
            .map_err(|error| format!("--threads: {error}"))?;
    }
    Ok(())
}

/// While this lives the threads poll for work, as MPI ranks do: waking one takes longer than many jobs.
pub struct Polling(());

impl Polling {
    pub fn start() -> Self {
        if THREADS.load(Relaxed) > 1 && !IS_POLLING.swap(true, Relaxed) {
            rayon::spawn_broadcast(|thread| {
                while thread.index() > 0 && IS_POLLING.load(Relaxed) {
                    rayon::yield_now();
                    std::thread::yield_now();
                }
            });
        }
        Self(())
    }
}

impl Drop for Polling {
    fn drop(&mut self) {
        IS_POLLING.store(false, Relaxed);
    }
}

/// Cuts `0..len` into a part for each thread that `len * weight` entries of work deserve.
pub fn parts(len: usize, weight: usize) -> Vec<Range<usize>> {
    let count = (len * weight / WORTH_A_THREAD).clamp(1, THREADS.load(Relaxed));
    (0..count)
        .map(|part| len * part / count..len * (part + 1) / count)
        .collect()
}

/// Gives the i-th job to the i-th thread, so that each keeps meeting the same memory.
pub fn run<J: Send, R: Send>(
    jobs: impl IntoIterator<Item = J>,
    work: impl Fn(J) -> R + Sync,
) -> Vec<R> {
    let jobs: Vec<_> = jobs.into_iter().map(|job| Mutex::new(Some(job))).collect();
    let run = |index: usize| jobs.get(index)?.lock().ok()?.take().map(&work);
    if jobs.len() < 2 {
        return run(0).into_iter().collect();
    }
    let unfinished = AtomicUsize::new(THREADS.load(Relaxed));
    let results = rayon::broadcast(|thread| {
        let result = run(thread.index());
        unfinished.fetch_sub(1, Relaxed);
        while thread.index() == 0 && IS_POLLING.load(Relaxed) && unfinished.load(Relaxed) > 0 {
            std::thread::yield_now();
        }
        result
    });
    results.into_iter().flatten().collect()
}

/// Runs `work` once on every thread.
pub fn on_each<R: Send>(work: impl Fn() -> R + Sync) -> Vec<R> {
    run(0..THREADS.load(Relaxed), |_| work())
}

/// Cuts `values` at the same places as `parts`, which follow each other from zero.
pub fn cut<'a, T>(
    mut values: &'a mut [T],
    parts: &[Range<usize>],
) -> impl Iterator<Item = &'a mut [T]> {
    parts.iter().map(move |part| take(&mut values, part.len()))
}

/// Takes the first `len` values off `spare`.
pub fn take<'a, T>(spare: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    spare
        .split_off_mut(..len)
        .expect("enough room was set aside")
}
