//! A shortcut for first-order diffusion on cells that are bricks.
//!
//! A brick's matrix commutes with its three mirrorings, so sums and differences along each axis
//! make it diagonal. The eight values on that diagonal come from the general kernel.

use itertools::Itertools;
use kernels::forms::{Bilinear, Form};
use kernels::hexahedra::{Precision, Rows};
use kernels::simd::{Lanes, Real, along_edges};
use kernels::{each, on_lanes};
use mesh::{Runs, Space};

use super::operator::Operator;
use crate::cells::{CellLoop, Chunk, Combine};
use crate::vector::prefetch;

pub struct Bricks<'w, T> {
    cell_loop: CellLoop<'w, T>,
    runs: Runs,
    /// For each run of equal bricks, the eigenvalues of their matrix, over eight.
    spectra: Vec<[T; 8]>,
}

impl<'w, T: Real> Bricks<'w, T> {
    pub fn suits(space: &Space, bilinear: Bilinear) -> bool {
        space.mesh().is_cartesian() && space.order() == 1 && bilinear.form == Form::Diffusion
    }

    pub fn new(cell_loop: CellLoop<'w, T>, bilinear: Bilinear) -> Self {
        let (mesh, cells) = (cell_loop.layout.space.mesh(), &cell_loop.layout.space.cells);
        let bricks = mesh.strips(cells).flat_map(|strip| mesh.bricks(strip));
        let runs = bricks
            .coalesce(|a, b| {
                if a.1 == b.1 {
                    Ok((a.0 + b.0, a.1))
                } else {
                    Err((a, b))
                }
            })
            .collect_vec();
        let sizes = runs
            .iter()
            .map(|(_, widths)| widths.map(f64::to_bits))
            .unique();
        let known: std::collections::HashMap<_, _> = sizes
            .map(|bits| {
                (
                    bits,
                    spectrum(bilinear, bits.map(f64::from_bits)).map(T::of),
                )
            })
            .collect();
        let spectra = runs
            .iter()
            .map(|(_, widths)| known[&widths.map(f64::to_bits)])
            .collect();
        Self {
            runs: Runs::new(runs.iter().map(|&(len, _)| len)),
            spectra,
            cell_loop,
        }
    }

    /// A bound on the eigenvalues of the operator over its diagonal, where all bricks are equal.
    pub fn largest_eigenvalue(space: &Space, bilinear: Bilinear) -> Option<f64> {
        let spectrum = spectrum(bilinear, space.mesh().equal_bricks()?);
        Some(8.0 * spectrum.into_iter().fold(0.0, f64::max) / spectrum.iter().sum::<f64>())
    }

    pub fn diagonal(&mut self, diagonal: &mut [T]) {
        let (runs, spectra) = (&self.runs, &self.spectra);
        self.cell_loop
            .run(diagonal, Combine::Sum, 0, |chunk, rows, _| {
                let mut lane = 0;
                for (run, _, places) in chunk
                    .pieces
                    .iter()
                    .flat_map(|piece| runs.cut(piece.clone()))
                {
                    let entry = spectra[run]
                        .into_iter()
                        .fold(T::default(), |sum, value| sum + value);
                    rows.chunks_exact_mut(chunk.width)
                        .for_each(|row| row[lane..lane + places.len()].fill(entry));
                    lane += places.len();
                }
            });
    }
}

impl<T: Real> Operator<T> for Bricks<'_, T> {
    fn apply(&mut self, x: &[T], y: &mut [T]) {
        let layout = self.cell_loop.layout.clone();
        let (space, runs, spectra) = (&layout.space, &self.runs, &self.spectra[..]);
        self.cell_loop.run(y, Combine::Sum, 0, |chunk, rows, _| {
            on_lanes!(|zero: T| multiply(zero, chunk, space, runs, spectra, x, rows))
        });
    }

    fn halo_bytes(&self) -> usize {
        self.cell_loop.halo_bytes()
    }
}

#[inline(always)]
fn multiply<V: Lanes>(
    zero: V,
    chunk: &Chunk,
    space: &Space,
    runs: &Runs,
    spectra: &[[V::Real; 8]],
    x: &[V::Real],
    rows: &mut [V::Real],
) {
    let mut lane = 0;
    for piece in &chunk.pieces {
        for (run, _, places) in runs.cut(piece.clone()) {
            let spectrum = each!(k in 0..8, from zero => zero.splat(spectra[run][k]));
            for segment in space.segments_at(places, 8) {
                let len = segment.places.len();
                let inputs = each!(k in 0..8, from x => &x[segment.firsts[k] as usize + segment.skip..][..len]);
                let mut at = 0;
                while at + V::WIDTH <= len {
                    prefetch(inputs[7], at + segment.ahead);
                    let results = brick(
                        spectrum,
                        each!(k in 0..8, from zero => zero.load(&inputs[k][at..])),
                    );
                    for (k, result) in results.into_iter().enumerate() {
                        result.store(&mut rows[k * chunk.width + lane + at..]);
                    }
                    at += V::WIDTH;
                }
                if at < len {
                    let part = zero.part(len - at);
                    let results = brick(
                        spectrum,
                        each!(k in 0..8, from zero => zero.load_part(part, &inputs[k][at..])),
                    );
                    for (k, result) in results.into_iter().enumerate() {
                        result.store_part(part, &mut rows[k * chunk.width + lane + at..]);
                    }
                }
                lane += len;
            }
        }
    }
}

#[inline(always)]
fn brick<V: Lanes>(spectrum: [V; 8], values: [V; 8]) -> [V; 8] {
    let modes = hadamard(values);
    hadamard(each!(k in 0..8, from modes[0] => modes[k] * spectrum[k]))
}

/// Sums and differences along each axis. Twice over, it multiplies by eight.
#[inline(always)]
pub fn hadamard<V: Lanes>(values: [V; 8]) -> [V; 8] {
    along_edges(
        values,
        #[inline(always)]
        |low, high| [low + high, low - high],
    )
}

/// Runs the general kernel on eight copies of a brick, each holding one pattern of signs.
fn spectrum(bilinear: Bilinear, widths: [f64; 3]) -> [f64; 8] {
    const WIDTH: usize = 16;
    let corners: [f64; 24 * WIDTH] = std::array::from_fn(|at| {
        widths[at / WIDTH / 8] * ((at / WIDTH % 8) >> (at / WIDTH / 8) & 1) as f64
    });
    let mut values: [f64; 8 * WIDTH] = std::array::from_fn(|at| {
        if ((at / WIDTH) & (at % WIDTH)).count_ones().is_multiple_of(2) {
            1.0
        } else {
            -1.0
        }
    });
    f64::kernel(bilinear, 1, 2).apply(Rows {
        width: WIDTH,
        cells: 8,
        corners: &corners,
        values: &mut values,
    });
    std::array::from_fn(|pattern| values[pattern] / 8.0)
}
