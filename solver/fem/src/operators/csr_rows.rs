//! Rows with nothing in common, as compressed sparse rows.

use kernels::on_lanes;

/// Rows are sorted by length this many at a time. The processor then foresees where each one ends,
/// and overlaps their sums.
const WINDOW: usize = 512;

#[derive(Default)]
pub struct CsrRows {
    /// Each row's number and length.
    rows: Vec<(u32, u32)>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl CsrRows {
    /// `entries` gives a row's columns and values.
    pub fn new<'a, C: Iterator<Item = usize>>(
        mut rows: Vec<usize>,
        entries: impl Fn(usize) -> (C, &'a [f64]),
    ) -> Self {
        let mut loose = Self::default();
        for window in rows.chunks_mut(WINDOW) {
            window.sort_by_cached_key(|&row| entries(row).1.len());
            for &row in &*window {
                let (columns, values) = entries(row);
                loose.rows.push((row as u32, values.len() as u32));
                loose.columns.extend(columns.map(|column| column as u32));
                loose.values.extend_from_slice(values);
            }
        }
        loose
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
