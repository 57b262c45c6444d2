//! Sparse rows stored for speed. Each way of storing a row sums it in the same order.

use std::ops::Range;

use kernels::simd::{Arithmetic, Lanes};
use kernels::{each, on_lanes};

use crate::buffer::{Buffer, prefetch};

/// Runs of rows whose columns all move along by one from row to row, as on a structured mesh.
///
/// A band needs one column number for each of its diagonals, and SIMD lanes are its rows. A diagonal
/// below the main one points at its mirror image in an earlier band, so half the values stay in cache.
pub struct Bands {
    bands: Vec<Band>,
    diagonals: Vec<Diagonal>,
    values: Buffer<f64>,
    stored: usize,
}

struct Band {
    rows: Range<usize>,
    diagonals: Range<usize>,
    stored: Range<usize>,
}

/// The values lie in one line through memory but are read in many short runs, which hides that from
/// the processor. Prefetching along the line at an even pace halves the time.
struct Ahead {
    next: usize,
    /// In 64ths of a cache line, for each vector that is multiplied.
    rate: usize,
}

#[derive(Clone, Copy)]
struct Diagonal {
    first_column: u32,
    values: usize,
}

impl Bands {
    /// Pages of the room that are never filled cost nothing.
    pub fn with_room(entries: usize) -> Self {
        Self {
            bands: Vec::new(),
            diagonals: Vec::new(),
            values: Buffer::new(2 * entries + 8),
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
        let values = &self.values[..];
        on_lanes!(|zero: f64| for Band {
            rows,
            diagonals,
            stored,
        } in &self.bands
        {
            let ahead = &mut Ahead {
                next: stored.start + 1024,
                rate: zero.width() * 8 * stored.len() / (rows.len() * diagonals.len()),
            };
            let (diagonals, y) = (
                &self.diagonals[diagonals.clone()],
                &mut y[rows.start - first..rows.end - first],
            );
            let mut at = block::<_, 4>(zero, diagonals, values, ahead, x, y, 0);
            at = block::<_, 1>(zero, diagonals, values, ahead, x, y, at);
            if at < y.len() && at > 0 {
                // Doing some rows twice is quicker than masking.
                block::<_, 1>(zero, diagonals, values, ahead, x, y, y.len() - zero.width());
            } else if at < y.len() {
                let (mut sum, part) = (zero, zero.part(y.len()));
                for diagonal in diagonals {
                    let x = zero.load_part(part, &x[diagonal.first_column as usize..]);
                    sum = zero.load_part(part, &values[diagonal.values..]).fma(x, sum);
                }
                sum.store_part(part, y);
            }
        });
    }
}

/// Does the rows from `at` on, `N` vectors at a time, and says how far that went.
#[inline(always)]
fn block<V: Lanes<Real = f64>, const N: usize>(
    zero: V,
    diagonals: &[Diagonal],
    all: &[f64],
    ahead: &mut Ahead,
    x: &[f64],
    y: &mut [f64],
    mut at: usize,
) -> usize {
    let (step, newest) = (
        N * V::WIDTH,
        diagonals
            .last()
            .map_or(0, |last| last.first_column as usize),
    );
    while at + step <= y.len() {
        let mut sums = [zero; N];
        for diagonal in diagonals {
            prefetch(std::slice::from_ref(diagonal), 64);
            let (values, x) = (
                &all[diagonal.values + at..][..step],
                &x[diagonal.first_column as usize + at..][..step],
            );
            for _ in 0..(N * ahead.rate).div_ceil(64) {
                prefetch(all, ahead.next);
                ahead.next += 8;
            }
            sums = each!(n in 0..N, from zero => zero.load(&values[n * V::WIDTH..]).fma(zero.load(&x[n * V::WIDTH..]), sums[n]));
        }
        for (n, sum) in sums.into_iter().enumerate() {
            sum.store(&mut y[at + n * V::WIDTH..]);
            prefetch(y, at + n * V::WIDTH + 256);
            prefetch(x, newest + at + n * V::WIDTH + 256);
        }
        at += step;
    }
    at
}
