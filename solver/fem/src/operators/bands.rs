//! Sparse rows stored for speed. Each way of storing a row sums it in the same order.

use std::ops::Range;

use kernels::simd::Lanes;
use kernels::{each, on_lanes};

use crate::vector::{Vector, prefetch};

/// Runs of rows whose columns all move along by one from row to row, as on a structured mesh.
///
/// A band needs one column number for each of its diagonals, and SIMD lanes are its rows. A diagonal
/// below the main one points at its mirror image in an earlier band, so half the values stay in cache.
pub struct Bands {
    bands: Vec<Band>,
    diagonals: Vec<Diagonal>,
    values: Vector<f64>,
    stored: usize,
}

struct Band {
    rows: Range<usize>,
    diagonals: Range<usize>,
    stored: Range<usize>,
}

#[derive(Clone, Copy)]
struct Diagonal {
    first_column: u32,
    values: usize,
}

impl Bands {
    /// Pages that are never filled cost nothing.
    pub fn with_capacity(entries: usize) -> Self {
        Self {
            bands: Vec::new(),
            diagonals: Vec::new(),
            values: Vector::new(2 * entries + 8),
            stored: 0,
        }
    }

    /// Adds at least two rows, after those so far. `value` takes a row and the number of its entry.
    pub fn push(
        &mut self,
        rows: Range<usize>,
        first_columns: &[usize],
        value: impl Fn(usize, usize) -> f64,
    ) {
        let start = self.diagonals.len();
        self.diagonals
            .extend(first_columns.iter().map(|&first_column| Diagonal {
                first_column: first_column as u32,
                values: 0,
            }));
        self.bands.push(Band {
            rows: rows.clone(),
            diagonals: start..self.diagonals.len(),
            stored: self.stored..self.stored,
        });
        // The diagonals from the main one on come first, since the one below it may mirror one of them.
        let main = first_columns
            .iter()
            .position(|&column| column == rows.start)
            .unwrap_or(0);
        for entry in (main..first_columns.len()).chain(0..main) {
            let column = first_columns[entry];
            let mirror = (column < rows.start)
                .then(|| self.mirror(column..column + rows.len(), rows.start - column))
                .flatten();
            // A free slot on each side lets a mirror image overhang by one row.
            let at = mirror.unwrap_or((self.stored + 1).next_multiple_of(if rows.len() > 32 {
                8
            } else {
                1
            }));
            self.stored = if mirror.is_some() {
                self.stored
            } else {
                at + rows.len() + 1
            };
            self.diagonals[start + entry].values = at;
            for (slot, row) in self.values[at..].iter_mut().zip(rows.clone()) {
                *slot = value(row, entry);
            }
        }
        self.bands.last_mut().expect("pushed above").stored.end = self.stored;
    }

    /// Where the entries of `rows` that lie `offset` to the right of the main diagonal are stored.
    fn mirror(&self, rows: Range<usize>, offset: usize) -> Option<usize> {
        let band = self.bands.get(
            self.bands
                .partition_point(|band| band.rows.end <= rows.start + 1),
        )?;
        let diagonals = &self.diagonals[band.diagonals.clone()];
        let found = diagonals
            .binary_search_by_key(&((band.rows.start + offset) as u32), |diagonal| {
                diagonal.first_column
            })
            .ok()?;
        (band.rows.start <= rows.start + 1 && rows.end <= band.rows.end + 1)
            .then(|| diagonals[found].values + rows.start - band.rows.start)
    }

    /// `y` starts at row `first`.
    pub fn multiply(&self, x: &[f64], y: &mut [f64], first: usize) {
        on_lanes!(|zero: f64| for band in &self.bands {
            let (diagonals, vectors) = (
                &self.diagonals[band.diagonals.clone()],
                band.rows.len().div_ceil(zero.width()),
            );
            let mut product = Product {
                zero,
                diagonals,
                values: &self.values,
                x,
                ahead: 64 * (band.stored.start + 1024),
                pace: 64 * band.stored.len() / (vectors * diagonals.len()),
            };
            product.band(&mut y[band.rows.start - first..band.rows.end - first]);
        });
    }
}

struct Product<'a, V> {
    zero: V,
    diagonals: &'a [Diagonal],
    values: &'a [f64],
    x: &'a [f64],
    /// Where to prefetch next, in 64ths of a value. The values are consecutive in memory, but they are
    /// read in many short runs, which the processor's own prefetcher does not follow.
    ahead: usize,
    /// How far it goes for each vector that is multiplied.
    pace: usize,
}

impl<V: Lanes<Real = f64>> Product<'_, V> {
    #[inline(always)]
    fn band(&mut self, y: &mut [f64]) {
        if y.len() < V::WIDTH {
            let (mut sum, part) = (self.zero, self.zero.part(y.len()));
            for diagonal in self.diagonals {
                let x = sum.load_part(part, &self.x[diagonal.first_column as usize..]);
                sum = sum
                    .load_part(part, &self.values[diagonal.values..])
                    .fma(x, sum);
            }
            return sum.store_part(part, y);
        }
        let mut at = 0;
        while y.len() - at > 5 * V::WIDTH {
            self.rows::<4>(at, &mut y[at..at + 4 * V::WIDTH]);
            at += 4 * V::WIDTH;
        }
        match (y.len() - at).div_ceil(V::WIDTH) {
            1 => self.rows::<1>(at, &mut y[at..]),
            2 => self.rows::<2>(at, &mut y[at..]),
            3 => self.rows::<3>(at, &mut y[at..]),
            4 => self.rows::<4>(at, &mut y[at..]),
            _ => self.rows::<5>(at, &mut y[at..]),
        }
    }

    /// Fills `y`, the band's rows from `at` on, as `N` vectors. The last may overlap the one before:
    /// doing some rows twice is quicker than masking.
    #[inline(always)]
    fn rows<const N: usize>(&mut self, at: usize, y: &mut [f64]) {
        let (zero, len) = (self.zero, y.len());
        assert!(len >= V::WIDTH.max((N - 1) * V::WIDTH));
        let starts =
            each!(n in 0..N, from 0 => if n + 1 < N { n * V::WIDTH } else { len - V::WIDTH });
        let (mut sums, mut column) = ([zero; N], 0);
        for diagonal in self.diagonals {
            prefetch(std::slice::from_ref(diagonal), 64);
            for line in 0..=N / 2 {
                prefetch(self.values, self.ahead / 64 + 8 * line);
            }
            self.ahead += N * self.pace;
            column = diagonal.first_column as usize + at;
            let (values, x) = (
                &self.values[diagonal.values + at..][..len],
                &self.x[column..][..len],
            );
            sums = each!(n in 0..N, from zero => zero.load(&values[starts[n]..]).fma(zero.load(&x[starts[n]..]), sums[n]));
        }
        for (sum, start) in sums.into_iter().zip(starts) {
            sum.store(&mut y[start..]);
            prefetch(y, start + 256);
            prefetch(self.x, column + start + 256);
        }
    }
}
