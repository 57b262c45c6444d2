//! A rank's threads. Only the first one calls MPI.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

static IS_POLLING: AtomicBool = AtomicBool::new(false);
static THREADS: AtomicUsize = AtomicUsize::new(1);

/// Less work than this, in vector entries, is done sooner than another thread wakes.
const WORTH_A_THREAD: usize = 8192;

pub fn start(threads: usize) -> Result<(), rayon::ThreadPoolBuildError> {
    if threads > 1 && THREADS.swap(threads, Relaxed) == 1 {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .use_current_thread()
            .build_global()?;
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

/// Cuts `values` at the same places as `parts`, which follow each other from zero.
pub fn cut<'a, T>(
    mut values: &'a mut [T],
    parts: &[Range<usize>],
) -> impl Iterator<Item = &'a mut [T]> {
    parts
        .iter()
        .map(move |part| crate::buffer::take(&mut values, part.len()))
}

/// Runs `$body` for each entry of some vectors, on all threads and SIMD lanes. In it, each name
/// stands for the entry: a `&mut` before the bar and a value after it.
macro_rules! entrywise {
    ($first:ident $(, $output:ident)* | $($input:ident),* => $body:expr) => {{
        let parts = $crate::team::parts($first.len(), 1);
        let mut $first = $crate::team::cut(&mut $first[..], &parts);
        $(let mut $output = $crate::team::cut(&mut $output[..], &parts);)*
        $(let $input = &$input[..];)*
        let jobs = parts.iter().filter_map(|_part| Some(($first.next()?, $($output.next()?,)* $(&$input[_part.clone()],)*)));
        $crate::team::run(jobs, move |($first, $($output,)* $($input,)*)| {
            let len = $first.len();
            $(let $output = &mut $output[..len];)*
            $(let $input = &$input[..len];)*
            kernels::on_lanes!(|_: f64| for index in 0..len {
                let ($first, $($output,)* $($input,)*) = (&mut $first[index], $(&mut $output[index],)* $($input[index],)*);
                $body;
            })
        });
    }};
}
pub(crate) use entrywise;
