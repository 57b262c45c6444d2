//! The live blocks, in two tables without locks. A block may push another out of them, which costs
//! a check and never causes a false one.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

const INDEX_BITS: u32 = 18;
const SIZE_BITS: u32 = 38;
/// Blocks start at multiples of 16, below 2^48.
const ALIGNMENT_BITS: u32 = 4;
const ADDRESS_BITS: u32 = 48;

/// By a block's start: the rest of that address, and the block's size.
static SIZES: [AtomicU64; 1 << INDEX_BITS] = [const { AtomicU64::new(0) }; _];
/// By level and address: the start of a block that may lie there. A block of up to 2^level bytes
/// touches at most two stretches of that length.
static HINTS: [AtomicUsize; 1 << 16] = [const { AtomicUsize::new(0) }; _];

/// A block's entry in `SIZES`, and the part of its address that the entry must hold.
fn entry(start: usize) -> Option<(&'static AtomicU64, u64)> {
    let is_usual =
        start != 0 && start.trailing_zeros() >= ALIGNMENT_BITS && start >> ADDRESS_BITS == 0;
    let rest = start >> (ALIGNMENT_BITS + INDEX_BITS);
    let index = ((start >> ALIGNMENT_BITS) ^ rest.wrapping_mul(0x9e37)) % SIZES.len();
    is_usual.then_some((&SIZES[index], rest as u64))
}

fn hint(level: u32, address: usize) -> &'static AtomicUsize {
    &HINTS[((address >> level) + level as usize * 0x9e37) % HINTS.len()]
}

pub fn add(start: usize, size: usize) {
    let Some((entry, rest)) = entry(start).filter(|_| size > 0 && size >> SIZE_BITS == 0) else {
        return;
    };
    entry.store(rest << SIZE_BITS | size as u64, Relaxed);
    let level = size.next_power_of_two().ilog2().max(ALIGNMENT_BITS);
    hint(level, start).store(start, Relaxed);
    hint(level, start + size - 1).store(start, Relaxed);
}

pub fn remove(start: usize) {
    if let Some((entry, rest)) = entry(start)
        && entry.load(Relaxed) >> SIZE_BITS == rest
    {
        entry.store(0, Relaxed);
    }
}

/// The block that holds `address`.
pub fn find(address: usize) -> Option<Range<usize>> {
    let block_at = |start: usize| {
        let (entry, rest) = entry(start)?;
        let word = entry.load(Relaxed);
        let block = start..start + (word % (1 << SIZE_BITS)) as usize;
        (word >> SIZE_BITS == rest && block.contains(&address)).then_some(block)
    };
    let hinted = |level| {
        let start = hint(level, address).load(Relaxed);
        (address.wrapping_sub(start) >> level == 0).then(|| block_at(start))?
    };
    block_at(address).or_else(|| (ALIGNMENT_BITS..=SIZE_BITS).find_map(hinted))
}
