//! The status page: where a rank is, in memory that it shares with its guard.
//!
//! Each function costs a few plain stores. Without a guard they go to a page that nobody reads.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use protocol::position::Position;

/// Holds the path of the page that the guard made for its rank.
pub const PAGE_VARIABLE: &str = "SHAKEDOWN_STATUS";

static PAGE: LazyLock<&Page> = LazyLock::new(|| {
    let shared = std::env::var_os(PAGE_VARIABLE)
        .and_then(|path| File::options().read(true).write(true).open(path).ok())
        .and_then(|file| Page::map(&file).ok());
    shared.unwrap_or_else(|| Box::leak(Box::default()))
});

/// Names the phase, such as "set-up" or "gather of 8192 bytes". The first 64 bytes are kept.
#[inline]
pub fn phase(name: &str) {
    PAGE.phase.set(name);
    PAGE.iteration.store(0, Relaxed);
    progress();
}

/// Sets the iteration or round within the phase.
#[inline]
pub fn iteration(number: u64) {
    PAGE.iteration.store(number.wrapping_add(1), Relaxed);
    progress();
}

/// Shows that long work between MPI calls is moving.
#[inline]
pub fn progress() {
    let count = &PAGE.progress;
    count.store(count.load(Relaxed).wrapping_add(1), Relaxed);
}

/// Marks the rank as inside an MPI call, such as "MPI_Waitall", until the result is dropped.
/// `peer` is the world rank that it waits for, where there is one. Calls do not nest.
#[inline]
pub fn call(name: &str, peer: Option<u32>) -> Call {
    PAGE.call.set(name);
    let call = Call(());
    call.waits_for(peer);
    progress();
    call
}

/// An MPI call in progress.
#[must_use = "the call is marked only while this lives"]
pub struct Call(());

impl Call {
    #[inline]
    pub fn waits_for(&self, peer: Option<u32>) {
        let word = peer.map_or(0, |peer| u64::from(peer) + 1);
        PAGE.peer.store(word, Relaxed);
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        PAGE.call.0[0].store(0, Relaxed);
        self.waits_for(None);
        progress();
    }
}

/// Changes whenever this rank moves.
pub fn moves() -> u64 {
    PAGE.progress()
}

/// Where this rank is now.
pub fn position() -> Position {
    PAGE.position()
}

/// Numbers are stored plus one, so that a page of zeros says "unknown".
#[derive(Default)]
#[repr(C)]
pub struct Page {
    progress: AtomicU64,
    iteration: AtomicU64,
    peer: AtomicU64,
    call: Text<4>,
    phase: Text<8>,
}

impl Page {
    /// Maps `file` as a page for the rest of the process's life.
    pub fn map(file: &File) -> io::Result<&'static Self> {
        file.set_len(size_of::<Self>() as u64)?;
        let mapping = Box::leak(Box::new(memmap2::MmapRaw::map_raw(file)?));
        // SAFETY: the mapping is page-aligned, as long as a `Page` and never unmapped. A `Page`
        // holds only atomics, for which any bits and any concurrent writer are valid.
        Ok(unsafe { &*mapping.as_ptr().cast() })
    }

    /// Changes whenever the rank moves.
    pub fn progress(&self) -> u64 {
        self.progress.load(Relaxed)
    }

    pub fn position(&self) -> Position {
        let number = |word: &AtomicU64| word.load(Relaxed).checked_sub(1);
        Position {
            phase: self.phase.get(),
            iteration: number(&self.iteration),
            call: self.call.get(),
            peer: number(&self.peer).map(|peer| peer as u32),
        }
    }
}

#[repr(C)]
struct Text<const WORDS: usize>([AtomicU64; WORDS]);

impl<const WORDS: usize> Default for Text<WORDS> {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; WORDS])
    }
}

impl<const WORDS: usize> Text<WORDS> {
    #[inline]
    fn set(&self, text: &str) {
        let mut words = [[0; 8]; WORDS];
        let length = text.len().min(8 * WORDS);
        words.as_flattened_mut()[..length].copy_from_slice(&text.as_bytes()[..length]);
        for (slot, word) in self.0.iter().zip(words) {
            slot.store(u64::from_ne_bytes(word), Relaxed);
        }
    }

    fn get(&self) -> Option<String> {
        let bytes = self.0.iter().flat_map(|w| w.load(Relaxed).to_ne_bytes());
        let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_call_is_shown_only_while_it_lasts() {
        super::phase("solve");
        super::iteration(41);
        let call = super::call("MPI_Waitall", Some(0));
        assert_eq!(super::position().peer, Some(0));
        let inside = super::position().to_string();
        assert_eq!(inside, " in MPI_Waitall, solve, iteration 41");
        drop(call);
        assert_eq!(super::position().to_string(), " in solve, iteration 41");
    }
}
