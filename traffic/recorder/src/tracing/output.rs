//! The stream's file. It is mapped, so what was written outlives a crash or a SIGKILL.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use calls::stream::{FULL, HEADER_BYTES, write_number};

/// More than the calls that a trace can hold.
const MOST_BYTES: usize = 1 << 30;

/// Kept free for the record that says that the stream is full.
const RESERVE: usize = 16;

pub struct Output {
    file: File,
    start: *mut u8,
    /// Both count the header.
    length: usize,
    allocated: usize,
    /// Where the last record starts.
    last: usize,
    is_full: bool,
}

pub fn write_list(record: &mut Vec<u8>, list: impl ExactSizeIterator<Item = i64>) {
    write_number(record, list.len() as i64);
    list.for_each(|number| write_number(record, number));
}

impl Output {
    pub fn create(path: &Path) -> Option<Self> {
        let file = File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .open(path)
            .ok()?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping, at an address that the kernel chooses. It is never unmapped.
        let start = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                MOST_BYTES,
                access,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        };
        let mut output = Self {
            file,
            start: (start != libc::MAP_FAILED).then_some(start.cast())?,
            length: HEADER_BYTES,
            allocated: 0,
            last: HEADER_BYTES,
            is_full: false,
        };
        output.grow(HEADER_BYTES + RESERVE).then_some(output)
    }

    /// The disk's blocks are taken now, since a write to a mapped hole on a full disk is a SIGBUS.
    #[cold]
    fn grow(&mut self, needed: usize) -> bool {
        let size = needed.next_power_of_two().max(1 << 16);
        // SAFETY: the file is open, and the call touches no memory of ours.
        let has_grown = size <= MOST_BYTES
            && unsafe { libc::posix_fallocate(self.file.as_raw_fd(), 0, size as _) } == 0;
        self.allocated = if has_grown { size } else { self.allocated };
        has_grown
    }

    #[inline]
    pub fn append(&mut self, record: &[u8]) {
        let needed = self.length + record.len() + RESERVE;
        if self.is_full {
            return;
        } else if needed > self.allocated && !self.grow(needed) {
            let mut full = Vec::new();
            [FULL, 0]
                .into_iter()
                .for_each(|number| write_number(&mut full, number));
            self.is_full = true;
            return self.write(&full);
        }
        self.write(record);
    }

    #[inline]
    fn write(&mut self, record: &[u8]) {
        // SAFETY: `append` has seen to it that this much of the mapping has a file beneath it.
        unsafe {
            self.start
                .add(self.length)
                .copy_from_nonoverlapping(record.as_ptr(), record.len())
        };
        self.last = self.length;
        self.set_length(self.length + record.len());
    }

    /// Takes back the last record if it is this one. Another thread may have written since.
    #[inline]
    pub fn take_back(&mut self, tag: i64) -> bool {
        // SAFETY: these bytes have been written.
        let mut last = unsafe {
            std::slice::from_raw_parts(self.start.add(self.last), self.length - self.last)
        };
        let is_last = calls::stream::read_number(&mut last) == Some(tag);
        if is_last {
            self.set_length(self.last);
        }
        is_last
    }

    #[inline]
    fn set_length(&mut self, length: usize) {
        self.length = length;
        // SAFETY: the header is the first word of the mapping, and only this process writes it.
        let header = unsafe { AtomicU64::from_ptr(self.start.cast()) };
        header.store(((length - HEADER_BYTES) as u64).to_le(), Release);
    }
}
