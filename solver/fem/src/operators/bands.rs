//! Sparse rows stored for speed. Each way of storing a row sums it in the same order.

use std::ops::Range;

use kernels::simd::Lanes;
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
}

#[derive(Clone, Copy)]
struct Diagonal {
    first_column: usize,
    values: usize,
}

impl Bands {
    /// Pages of the room that are never filled cost nothing.
    pub fn with_room(entries: usize) -> Self {
        Self {
            bands: Vec::new(),
            diagonals: Vec::new(),
            values: Buffer::new(2 * entries),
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
                first_column,
                values: 0,
            }));
        self.bands.push(Band {
            rows: rows.clone(),
            diagonals: start..self.diagonals.len(),
        });
        for (entry, &column) in first_columns.iter().enumerate().rev() {
            let mirror = (column < rows.start)
                .then(|| self.mirror(column..column + rows.len(), rows.start - column))
                .flatten();
            // A free slot on each side lets a mirror image overhang by one row.
            let at = mirror.unwrap_or(self.stored + 1);
            self.stored += if mirror.is_some() { 0 } else { rows.len() + 2 };
            self.diagonals[start + entry].values = at;
            for (slot, row) in self.values[at..].iter_mut().zip(rows.clone()) {
                *slot = value(row, entry);
            }
        }
    }

    /// Where the entries of `rows` that lie `offset` to the right of the main diagonal are stored.
    fn mirror(&self, rows: Range<usize>, offset: usize) -> Option<usize> {
        let band = self.bands.get(
            self.bands
                .partition_point(|band| band.rows.end <= rows.start + 1),
        )?;
        let diagonals = &self.diagonals[band.diagonals.clone()];
        let found = diagonals
            .binary_search_by_key(&(band.rows.start + offset), |diagonal| {
                diagonal.first_column
            })
            .ok()?;
        (band.rows.start <= rows.start + 1 && rows.end <= band.rows.end + 1)
            .then(|| diagonals[found].values + rows.start - band.rows.start)
    }

    /// `y` starts at row `first`.
    pub fn multiply(&self, x: &[f64], y: &mut [f64], first: usize) {
        let values = &self.values[..];
        on_lanes!(|zero: f64| for Band { rows, diagonals } in &self.bands {
            let (diagonals, y) = (
                &self.diagonals[diagonals.clone()],
                &mut y[rows.start - first..rows.end - first],
            );
            let mut at = block::<_, 12>(zero, diagonals, values, x, y, 0);
            at = block::<_, 4>(zero, diagonals, values, x, y, at);
            at = block::<_, 1>(zero, diagonals, values, x, y, at);
            if at < y.len() {
                let mut sum = zero;
                for diagonal in diagonals {
                    let (values, x) = (
                        &values[diagonal.values..][at..y.len()],
                        &x[diagonal.first_column..][at..y.len()],
                    );
                    sum = kernels::simd::Arithmetic::fma(
                        zero.load_part(values),
                        zero.load_part(x),
                        sum,
                    );
                }
                sum.store_part(&mut y[at..]);
            }
        });
    }
}

/// Does the rows from `at` on, `N` vectors at a time, and says how far that went.
#[inline(always)]
fn block<V: Lanes<Real = f64>, const N: usize>(
    zero: V,
    diagonals: &[Diagonal],
    values: &[f64],
    x: &[f64],
    y: &mut [f64],
    mut at: usize,
) -> usize {
    let step = N * V::WIDTH;
    while at + step <= y.len() {
        let mut sums = [zero; N];
        for diagonal in diagonals {
            let (values, x) = (
                &values[diagonal.values + at..][..step],
                &x[diagonal.first_column + at..][..step],
            );
            // The next band's values follow this one's, but the processor sees too many streams to guess that.
            (0..step).step_by(8).for_each(|line| prefetch(values, line + 2048));
            sums = each!(n in 0..N, from zero => zero.load(&values[n * V::WIDTH..]).fma(zero.load(&x[n * V::WIDTH..]), sums[n]));
        }
        for (n, sum) in sums.into_iter().enumerate() {
            sum.store(&mut y[at + n * V::WIDTH..]);
        }
        at += step;
    }
    at
}

/// Rows with nothing in common, as compressed sparse rows.
#[derive(Default)]
pub struct LooseRows {
    /// Each row's number and length.
    rows: Vec<(u32, u32)>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl LooseRows {
    pub fn push(&mut self, row: usize, columns: &[usize], values: &[f64]) {
        self.rows.push((row as u32, values.len() as u32));
        self.columns
            .extend(columns.iter().map(|&column| column as u32));
        self.values.extend_from_slice(values);
    }

    /// `y` starts at row `first`.
    pub fn multiply(&self, x: impl Fn(usize) -> f64, y: &mut [f64], first: usize) {
        let mut entries = 0..0;
        on_lanes!(|_: f64| for &(row, len) in &self.rows {
            entries = entries.end..entries.end + len as usize;
            let mut sum = 0.0;
            for (&column, value) in self.columns[entries.clone()]
                .iter()
                .zip(&self.values[entries.clone()])
            {
                sum = value.mul_add(x(column as usize), sum);
            }
            y[row as usize - first] = sum;
        });
    }
}
