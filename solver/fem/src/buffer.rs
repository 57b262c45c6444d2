//! Arrays of zeros that start on a cache line and, when large, sit on huge pages.

use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::Pod;
use memmap2::{Advice, MmapMut};

const HUGE_PAGE: usize = 2 << 20;

/// Faulting small pages in would cost as much as a whole multigrid solve.
pub struct Buffer<T> {
    memory: Memory<T>,
    used: Range<usize>,
}

enum Memory<T> {
    Heap(Vec<T>),
    Mapped(MmapMut),
}

impl<T: Pod> Buffer<T> {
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
        let pages = MmapMut::map_anon(bytes)
            .unwrap_or_else(|error| panic!("no memory for {bytes} more bytes: {error}"));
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

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.memory {
            Memory::Heap(values) => &values[self.used.clone()],
            Memory::Mapped(pages) => &bytemuck::cast_slice(pages)[self.used.clone()],
        }
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.memory {
            Memory::Heap(values) => &mut values[self.used.clone()],
            Memory::Mapped(pages) => &mut bytemuck::cast_slice_mut(pages)[self.used.clone()],
        }
    }
}

/// Takes the first `len` values off `spare`.
pub fn take<'a, T>(spare: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    spare
        .split_off_mut(..len)
        .expect("enough room was set aside")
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
