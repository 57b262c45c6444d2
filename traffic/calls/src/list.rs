//! Lists and texts of fixed room, as a record holds them.
#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable};

/// The first `length` of `N` items are in use.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct List<T, const N: usize> {
    length: u32,
    is_full: u32,
    items: [T; N],
}

// SAFETY: the two counters fill 8 bytes, and `as_slice` asserts that nothing else is padding.
unsafe impl<T: Pod, const N: usize> Zeroable for List<T, N> {}
// SAFETY: as above.
unsafe impl<T: Pod, const N: usize> Pod for List<T, N> {}

impl<T: Pod, const N: usize> List<T, N> {
    pub fn as_slice(&self) -> &[T] {
        const { assert!(size_of::<Self>() == 8 + N * size_of::<T>()) };
        &self.items[..N.min(self.length as usize)]
    }

    /// Gives the item's place, or `None` if there is no room.
    pub fn push(&mut self, item: T) -> Option<usize> {
        let at = self.length as usize;
        self.is_full |= u32::from(at >= N);
        *self.items.get_mut(at)? = item;
        self.length += 1;
        Some(at)
    }

    pub fn capacity(&self) -> usize {
        N
    }

    /// Whether an item was turned away.
    pub fn has_overflowed(&self) -> bool {
        self.is_full != 0
    }
}

impl<T, const N: usize> std::ops::Index<usize> for List<T, N> {
    type Output = T;

    #[inline]
    fn index(&self, at: usize) -> &T {
        &self.items[at % N]
    }
}

impl<T, const N: usize> std::ops::IndexMut<usize> for List<T, N> {
    #[inline]
    fn index_mut(&mut self, at: usize) -> &mut T {
        &mut self.items[at % N]
    }
}

/// Text that is cut off at `N` bytes.
pub type Text<const N: usize> = List<u8, N>;

impl<const N: usize> From<&[u8]> for Text<N> {
    fn from(bytes: &[u8]) -> Self {
        let mut text = Self::zeroed();
        text.length = bytes.len().min(N) as u32;
        text.items[..text.length as usize].copy_from_slice(&bytes[..text.length as usize]);
        text
    }
}

impl<const N: usize> std::fmt::Display for Text<N> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&String::from_utf8_lossy(self.as_slice()))
    }
}
