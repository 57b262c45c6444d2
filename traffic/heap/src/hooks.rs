//! The allocator's functions. Each goes on to the next library that has it.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::blocks;

/// Calls the next definition of a function; `None` while `dlsym` itself is allocating.
macro_rules! next {
    ($name:literal($($argument:expr),*)) => {{
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        call(&NEXT, $name, &[$($argument),*])
    }};
}

#[inline]
fn call(next: &AtomicUsize, name: &CStr, arguments: &[usize]) -> Option<usize> {
    if next.load(Relaxed) == 0 {
        next.store(find(name)?, Relaxed);
    }
    let word = |at: usize| arguments.get(at).copied().unwrap_or(0);
    type Function = Option<unsafe extern "C" fn(usize, usize, usize) -> usize>;
    // SAFETY: the function gets the program's own arguments, and C ignores further ones.
    unsafe {
        std::mem::transmute::<usize, Function>(next.load(Relaxed))
            .map(|next| next(word(0), word(1), word(2)))
    }
}

/// Older C libraries allocate in `dlsym`, and make do if that fails.
#[cold]
fn find(name: &CStr) -> Option<usize> {
    // Thread-local storage would go through AddressSanitizer, which allocates before it is ready.
    static SEARCHER: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the call only gives a number.
    let thread = unsafe { libc::pthread_self() } as usize;
    if SEARCHER.swap(thread, Relaxed) == thread {
        return None;
    }
    // SAFETY: the name is a C string.
    let function = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
    SEARCHER.store(0, Relaxed);
    Some(function as usize)
}

fn noted(block: Option<usize>, size: usize) -> usize {
    blocks::add(block.unwrap_or(0), size);
    block.unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> usize {
    noted(next!(c"malloc"(size)), size)
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> usize {
    noted(next!(c"calloc"(count, size)), count.wrapping_mul(size))
}

#[unsafe(no_mangle)]
extern "C" fn realloc(block: usize, size: usize) -> usize {
    blocks::remove(block);
    noted(next!(c"realloc"(block, size)), size)
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> usize {
    noted(next!(c"aligned_alloc"(alignment, size)), size)
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, size: usize) -> usize {
    noted(next!(c"memalign"(alignment, size)), size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(block: *mut usize, alignment: usize, size: usize) -> c_int {
    let status = next!(c"posix_memalign"(block as usize, alignment, size))
        .map_or(libc::ENOMEM, |status| status as c_int);
    if status == 0 {
        // SAFETY: the allocator has just written there.
        blocks::add(unsafe { *block }, size);
    }
    status
}

#[unsafe(no_mangle)]
extern "C" fn free(block: usize) {
    blocks::remove(block);
    next!(c"free"(block));
}

/// A program that asks may use all of the answer.
#[unsafe(no_mangle)]
extern "C" fn malloc_usable_size(block: usize) -> usize {
    blocks::remove(block);
    next!(c"malloc_usable_size"(block)).unwrap_or(0)
}

/// Gives the start of the block that holds `address`, and its size; or zero.
#[unsafe(no_mangle)]
extern "C" fn shakedown_heap_block(address: usize, size: &mut usize) -> usize {
    let block = blocks::find(address).unwrap_or_default();
    *size = block.len();
    block.start
}
