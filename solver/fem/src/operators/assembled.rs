//! The assembled operator: rows that need no ghost values are multiplied while those travel.

use std::ops::Range;

use comm::Halo;
use itertools::Itertools;

use super::assembly::Assembly;
use super::bands::Bands;
use super::csr_rows::CsrRows;
use super::operator::Operator;
use crate::discretisation::Discretisation;
use crate::threads;

/// Shorter runs of like rows are not worth a band.
const SHORTEST_BAND: usize = 4;

pub struct Assembled<'w> {
    halo: Halo<'w, f64>,
    /// The halo's values, link after link. Their columns follow the rank's own.
    ghosts: Vec<f64>,
    links: usize,
    ranges: Vec<Range<usize>>,
    parts: Vec<Part>,
}

/// One thread's rows.
struct Part {
    bands: Bands,
    inner: CsrRows,
    with_ghosts: CsrRows,
}

impl<'w> Assembled<'w> {
    pub fn new(discretisation: &Discretisation<'w>, assembly: &Assembly) -> Self {
        let (layout, components) = (&discretisation.layout, assembly.components);
        let rows = assembly.own_rows().collect_vec();
        let mut renamed = vec![0u32; assembly.matrix.cols()];
        for (column, name) in rows
            .iter()
            .copied()
            .chain(assembly.ghosts(components).flatten())
            .zip(0..)
        {
            renamed[column] = name;
        }
        let mut is_free = vec![true; rows.len()];
        layout
            .spans(&layout.space.boundary, &rows)
            .for_each(|span| is_free[span].fill(false));

        let ranges = threads::parts(rows.len(), 4);
        let parts = threads::run(ranges.clone(), |range| {
            let entries = range
                .clone()
                .map(|row| assembly.row(rows[row]).0.len())
                .sum();
            let (mut bands, mut inner, mut with_ghosts) =
                (Bands::with_capacity(entries), Vec::new(), Vec::new());
            let columns = |row: usize| {
                assembly
                    .row(rows[row])
                    .0
                    .iter()
                    .map(|&column| renamed[column as usize] as usize)
            };
            let mut free = range.filter(|&row| is_free[row]).peekable();
            while let Some(first) = free.next() {
                let first_columns = columns(first).collect_vec();
                let (mut end, reach) = (
                    first + 1,
                    first_columns.iter().max().map_or(0, |last| last + 1),
                );
                let is_alike = |row: usize| {
                    columns(row).eq(first_columns.iter().map(|column| column + row - first))
                };
                while free
                    .next_if(|&row| {
                        row == end && reach + row - first <= rows.len() && is_alike(row)
                    })
                    .is_some()
                {
                    end += 1;
                }
                if end - first >= SHORTEST_BAND {
                    let values = (first..end)
                        .map(|row| assembly.row(rows[row]).1)
                        .collect_vec();
                    bands.push(first..end, &first_columns, |row, entry| {
                        values[row - first][entry]
                    });
                } else if reach > rows.len() {
                    with_ghosts.extend(first..end);
                } else {
                    inner.extend(first..end);
                }
            }
            let [inner, with_ghosts] = [inner, with_ghosts]
                .map(|loose| CsrRows::new(loose, |row| (columns(row), assembly.row(rows[row]).1)));
            Part {
                bands,
                inner,
                with_ghosts,
            }
        });
        Self {
            halo: assembly.halo(discretisation.network, components),
            ghosts: Vec::new(),
            links: assembly.overlap.links.len(),
            ranges,
            parts,
        }
    }
}

impl Operator<f64> for Assembled<'_> {
    fn apply(&mut self, x: &[f64], y: &mut [f64]) {
        let Self {
            halo,
            ghosts,
            links,
            ranges,
            parts,
        } = self;
        halo.exchange(x, || {
            threads::run(
                itertools::izip!(&*parts, &*ranges, threads::cut(y, ranges)),
                |(part, range, y)| {
                    part.bands.multiply(x, y, range.start);
                    part.inner.multiply(|column| x[column], y, range.start);
                },
            );
        });
        ghosts.clear();
        (0..*links).for_each(|link| ghosts.extend_from_slice(halo.received(link)));
        threads::run(
            itertools::izip!(&*parts, &*ranges, threads::cut(y, ranges)),
            |(part, range, y)| {
                part.with_ghosts.multiply(
                    |column| {
                        x.get(column)
                            .copied()
                            .unwrap_or_else(|| ghosts[column - x.len()])
                    },
                    y,
                    range.start,
                );
            },
        );
    }

    fn halo_bytes(&self) -> usize {
        self.halo.bytes_sent()
    }
}
