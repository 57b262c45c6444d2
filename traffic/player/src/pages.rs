//! Message buffers, mapped straight from the kernel so that their addresses are ours to keep.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::{Deref, DerefMut};
use std::{io, ptr, slice};

/// Untouched pages cost nothing. One mapping of this size serves most runs from start to end,
/// so that only the remap pattern puts new pages at an old address.
const ORDINARY: usize = 128 << 20;

pub struct Pages {
    start: *mut c_void,
    length: usize,
}

fn map(address: *mut c_void, length: usize) -> io::Result<*mut c_void> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: without MAP_FIXED a new mapping replaces nothing.
    match unsafe { libc::mmap(address, length, access, flags, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        start => Ok(start),
    }
}

impl Pages {
    pub fn new() -> Self {
        Self {
            start: ptr::dangling_mut(),
            length: 0,
        }
    }

    /// Makes room for `bytes`, and gives back what an earlier, larger need took.
    pub fn fit(&mut self, bytes: usize) -> io::Result<()> {
        let length = bytes.max(ORDINARY);
        if length != self.length {
            *self = Self {
                start: map(ptr::null_mut(), length)?,
                length,
            };
        }
        if length > 8 * ORDINARY {
            // SAFETY: advice on our own mapping. It only makes first touches quicker.
            unsafe { libc::madvise(self.start, length, libc::MADV_HUGEPAGE) };
        }
        Ok(())
    }

    /// Puts new pages at the same address. A registration cache that misses the `munmap` goes on
    /// sending from, or receiving into, the old ones.
    pub fn remap(&mut self) {
        let Self { start, length } = *self;
        drop(std::mem::replace(self, Self::new()));
        // The address is only a hint, because another thread may have taken it meanwhile.
        let start = map(start, length).expect("as much memory was mapped a moment ago");
        *self = Self { start, length };
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if self.length > 0 {
            // SAFETY: the mapping is ours, and no borrow of it outlives `self`.
            unsafe { libc::munmap(self.start, self.length) };
        }
    }
}

impl Deref for Pages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `length` bytes are mapped at `start`, and the kernel zeroed them.
        unsafe { slice::from_raw_parts(self.start.cast(), self.length) }
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `self` is borrowed uniquely.
        unsafe { slice::from_raw_parts_mut(self.start.cast(), self.length) }
    }
}
