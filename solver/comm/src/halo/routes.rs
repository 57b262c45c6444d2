//! Who gets which part of a halo, and where the messages lie in memory.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use mpi::ffi::MPI_Comm;

/// What goes to one rank and comes from it. That rank must have a link back.
pub struct Link {
    pub rank: u32,
    /// The parts of the source array that make up the message.
    pub sends: Vec<Range<usize>>,
    pub receives: usize,
}

/// A link's place in the buffers, in words. A message is its values, padding and a checksum.
pub(super) struct Route {
    pub link: Link,
    pub outgoing: Range<usize>,
    pub incoming: Range<usize>,
}

impl Route {
    pub fn peer(&self) -> i32 {
        self.link.rank as i32
    }
}

/// What every method works on.
pub(super) struct Buffers {
    pub communicator: MPI_Comm,
    pub outgoing: Words,
    pub incoming: Words,
}

/// Memory that MPI may hold pointers to.
pub(super) struct Words(pub *mut [u64]);

impl Words {
    pub fn of(memory: &mut Vec<u64>) -> Self {
        let start = memory.as_mut_ptr();
        Self(std::ptr::slice_from_raw_parts_mut(start, memory.len()))
    }

    pub fn at(&self, word: usize) -> *mut c_void {
        self.0.cast::<u64>().wrapping_add(word).cast()
    }

    /// The start and the count of a message.
    pub fn part(&self, words: &Range<usize>) -> (*mut c_void, c_int) {
        (self.at(words.start), int(words.len()))
    }
}

pub(super) fn int(count: usize) -> c_int {
    count.try_into().expect("an MPI count can hold the halo")
}
