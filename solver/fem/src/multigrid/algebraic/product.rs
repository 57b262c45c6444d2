//! An algebraic level's matrices as the cycle applies them. Vectors hold each node's values together.

use std::ops::Range;

use kernels::simd::Real;

use super::import::{Fetcher, Import};
use super::matrix::{Matrix, Rows};
use crate::layout::Network;
use crate::multigrid::cycle::Transfer;
use crate::operators::Operator;
use crate::threads;

pub struct Product<'w, T, const R: usize, const C: usize> {
    rows: Rows<[[T; C]; R]>,
    fetcher: Fetcher<'w, T>,
    /// Each thread's rows.
    parts: Vec<Range<usize>>,
}

impl<'w, T: Real, const R: usize, const C: usize> Product<'w, T, R, C> {
    /// `import` brings the matrix's columns. Collective.
    pub fn new(network: Network<'w>, matrix: Matrix<R, C>, import: &Import) -> Self {
        Self {
            parts: threads::parts(matrix.rows.len(), 4 * R * C),
            rows: matrix.rows.map(|block| block.map(|row| row.map(T::of))),
            fetcher: import.fetcher(network, C),
        }
    }
}

impl<T: Real, const R: usize, const C: usize> Operator<T> for Product<'_, T, R, C> {
    fn apply(&mut self, x: &[T], y: &mut [T]) {
        let (rows, x) = (&self.rows, self.fetcher.fetch(x).as_chunks::<C>().0);
        let outputs = threads::cut(y.as_chunks_mut::<R>().0, &self.parts);
        threads::run(self.parts.iter().zip(outputs), |(part, y)| {
            for (row, y) in part.clone().zip(y) {
                // Each column of the blocks has its own sums until the row ends, so that they fill SIMD lanes.
                let mut sums = [[T::default(); C]; R];
                for (column, block) in rows.row(row) {
                    let x = &x[column];
                    for (sums, entries) in sums.iter_mut().zip(block) {
                        *sums = std::array::from_fn(|c| sums[c] + entries[c] * x[c]);
                    }
                }
                *y = sums.map(|sums| sums[1..].iter().fold(sums[0], |sum, &term| sum + term));
            }
        });
    }

    fn halo_bytes(&self) -> usize {
        self.fetcher.halo.bytes_sent()
    }
}

/// Between nodes with `B` values and aggregates with `K`.
pub struct AggregateTransfer<'w, T, const B: usize, const K: usize> {
    pub prolongation: Product<'w, T, B, K>,
    pub restriction: Product<'w, T, K, B>,
}

impl<T: Real, const B: usize, const K: usize> Transfer<T> for AggregateTransfer<'_, T, B, K> {
    fn restrict(&mut self, fine: &mut [T], coarse: &mut [T], _: &mut [T]) {
        self.restriction.apply(fine, coarse);
    }

    fn prolong(&mut self, coarse: &[T], fine: &mut [T], _: &mut [T]) {
        self.prolongation.apply(coarse, fine);
    }
}
