//! The storage of every vector, and entrywise work on vectors.

use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::Pod;
use memmap2::{Advice, MmapMut};

const HUGE_PAGE: usize = 2 << 20;

/// Starts as zeros, on a cache line. A large one sits on huge pages, since faulting small ones in would
/// cost as much as a whole multigrid solve.
pub struct Vector<T> {
    memory: Memory<T>,
    used: Range<usize>,
}

enum Memory<T> {
    Heap(Vec<T>),
    Mapped(MmapMut),
}

impl<T: Pod> Vector<T> {
    pub fn new(len: usize) -> Self {
        let (size, line) = (size_of::<T>(), 64 / size_of::<T>());
        if len * size < HUGE_PAGE / 4 {
            let values = vec![T::zeroed(); len + line];
            let start = values.as_ptr().align_offset(64).min(line);
            return Self {
                memory: Memory::Heap(values),
                used: start..start + len,
            };
        }
        // Arrays that are read side by side must not start in the same cache set.
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let start = MADE.fetch_add(1, Relaxed) % 16 * 69 * line;
        let bytes = ((start + len) * size).next_multiple_of(HUGE_PAGE);
        let pages = MmapMut::map_anon(bytes).unwrap_or_else(|_| {
            comm::memory::exhausted(&format!("no memory for {bytes} more bytes")).abort()
        });
        // A last page that would stay mostly empty is left small. Without huge pages it is only slower.
        _ = pages.advise_range(
            Advice::HugePage,
            0,
            ((start + len) * size + HUGE_PAGE / 4) / HUGE_PAGE * HUGE_PAGE,
        );
        Self {
            memory: Memory::Mapped(pages),
            used: start..start + len,
        }
    }

    /// Makes room for `len` values, keeping none.
    pub fn grow(&mut self, len: usize) {
        if self.used.len() < len {
            *self = Self::new(len);
        }
    }
}

impl<T: Pod> Deref for Vector<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.memory {
            Memory::Heap(values) => &values[self.used.clone()],
            Memory::Mapped(pages) => &bytemuck::cast_slice(pages)[self.used.clone()],
        }
    }
}

impl<T: Pod> DerefMut for Vector<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.memory {
            Memory::Heap(values) => &mut values[self.used.clone()],
            Memory::Mapped(pages) => &mut bytemuck::cast_slice_mut(pages)[self.used.clone()],
        }
    }
}

/// Asks for the cache line that lies `ahead` values after the start of `values`, if there is one.
/// Kernels read memory in bursts, between which the processor's own prefetcher falls idle.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub fn prefetch<T>(values: &[T], ahead: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(values.as_ptr().wrapping_add(ahead).cast());
    }
}

/// Runs `$body` for each entry of some vectors, on all threads and SIMD lanes. In it, each name
/// stands for the entry: a `&mut` before the bar and a value after it.
macro_rules! entrywise {
    ($first:ident $(, $output:ident)* | $($input:ident),* => $body:expr) => {{
        let parts = $crate::threads::parts($first.len(), 1);
        let mut $first = $crate::threads::cut(&mut $first[..], &parts);
        $(let mut $output = $crate::threads::cut(&mut $output[..], &parts);)*
        $(let $input = &$input[..];)*
        let jobs = parts.iter().filter_map(|_part| Some(($first.next()?, $($output.next()?,)* $(&$input[_part.clone()],)*)));
        $crate::threads::run(jobs, move |($first, $($output,)* $($input,)*)| {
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
