//! The system's allocator, with a plain error where it fails.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::memory;

pub struct Allocator;

fn checked(pointer: *mut u8, bytes: usize) -> *mut u8 {
    // The error itself needs memory. If there is none for that either, Rust aborts as usual.
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    if pointer.is_null() && !HAS_FAILED.swap(true, Relaxed) {
        memory::exhausted(&format!("no memory for {bytes} more bytes")).abort();
    }
    pointer
}

// SAFETY: every call goes to the system's allocator unchanged, and `checked` does not unwind.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.realloc(pointer, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}
