//! How much of a mesh each rank gets.

use std::ops::Range;

/// Cuts `0..total` into a first part of a chosen size and equal other parts.
#[derive(Clone, Copy)]
pub(crate) struct Cuts {
    pub total: u64,
    pub parts: u64,
    first: u64,
}

impl Cuts {
    pub fn new(total: u64, parts: u32, imbalance: f64) -> Self {
        let first = (imbalance * total as f64 / f64::from(parts)).ceil() as u64;
        Self {
            total,
            parts: parts.into(),
            first: first.min(total),
        }
    }

    pub fn stretch(self, part: u64) -> Range<u64> {
        let end = |part| self.first + scale(part, self.total - self.first, (self.parts - 1).max(1));
        part.checked_sub(1).map_or(0, end)..end(part)
    }

    pub fn part_at(self, place: u64) -> u64 {
        match place.checked_sub(self.first) {
            None => 0,
            Some(place) => (u128::from(place + 1) * u128::from(self.parts - 1))
                .div_ceil((self.total - self.first).into()) as u64,
        }
    }
}

fn scale(value: u64, times: u64, over: u64) -> u64 {
    (u128::from(value) * u128::from(times) / u128::from(over)) as u64
}
