//! Maps for handles and addresses, whose hash is one multiplication.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

pub type Map<K, V> = HashMap<K, V, BuildHasherDefault<WordHasher>>;

#[derive(Default)]
pub struct WordHasher(u64);

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.0 = calls::layout::mix(self.0, word);
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

const CELLS: usize = 512;

/// A map for the lookups of every call. A key has one cell, and goes to a `Map` if that is taken.
pub struct Table<V> {
    cells: Box<[Option<(usize, V)>; CELLS]>,
    overflow: Map<usize, V>,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        let cells: Box<[_]> = (0..CELLS).map(|_| None).collect();
        Self {
            cells: cells.try_into().ok().expect("it has that length"),
            overflow: Map::default(),
        }
    }
}

#[inline(always)]
fn cell(key: usize) -> usize {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - CELLS.ilog2())
}

impl<V> Table<V> {
    #[inline(always)]
    pub fn get(&mut self, key: usize) -> Option<&mut V> {
        match &mut self.cells[cell(key)] {
            Some((held, value)) if *held == key => Some(value),
            _ if self.overflow.is_empty() => None,
            _ => apart(|| self.overflow.get_mut(&key)),
        }
    }

    /// The key must be new.
    #[inline(always)]
    pub fn insert(&mut self, key: usize, value: V) {
        match &mut self.cells[cell(key)] {
            free @ None => *free = Some((key, value)),
            Some(_) => apart(move || drop(self.overflow.insert(key, value))),
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, key: usize) -> Option<V> {
        match self.cells[cell(key)].take_if(|held| held.0 == key) {
            Some((_, value)) => Some(value),
            None => apart(|| self.overflow.remove(&key)),
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.cells
            .iter()
            .flatten()
            .map(|held| &held.1)
            .chain(self.overflow.values())
    }
}

/// Keeps rare work out of the code that is inlined into every call.
#[cold]
#[inline(never)]
fn apart<T>(work: impl FnOnce() -> T) -> T {
    work()
}
