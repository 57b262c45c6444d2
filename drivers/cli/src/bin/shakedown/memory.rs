//! Ends the program with a plain error where Rust would abort for want of memory.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

#[global_allocator]
static ALLOCATOR: Checked = Checked;

struct Checked;

fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        let message = b"error: out of memory; raise `ulimit -v`, or use a host with more\n";
        let _ = nix::unistd::write(std::io::stderr(), message);
        // SAFETY: it ends the process at once, and runs no code that could allocate.
        unsafe { nix::libc::_exit(2) }
    }
    block
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Checked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the system allocator's conditions.
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        checked(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
