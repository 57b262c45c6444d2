//! First-order diffusion with each cell's geometry frozen at its centre, for smoothing only.
//!
//! It differs from the true operator by as much as a cell differs from a parallelepiped, which costs
//! a preconditioner next to nothing, and it needs a fifth of the multiplications.

use kernels::forms::{Bilinear, Form, Jacobian};
use kernels::simd::{Lanes, Real, dot};
use kernels::{each, on_lanes};
use mesh::Space;

use crate::cells::{CellLoop, Combine, Corners};
use crate::operators::{Operator, hadamard};

pub struct Centred<'w, T> {
    cell_loop: CellLoop<'w, T>,
    corners: Corners,
    mass: f64,
}

impl<'w, T: Real> Centred<'w, T> {
    pub fn suits(space: &Space, bilinear: Bilinear) -> bool {
        space.order() == 1 && bilinear.form == Form::Diffusion
    }

    pub fn new(cell_loop: CellLoop<'w, T>, corners: Corners, bilinear: Bilinear) -> Self {
        Self {
            cell_loop,
            corners,
            mass: bilinear.mass,
        }
    }

    pub fn diagonal(&mut self, diagonal: &mut [T]) {
        self.run::<true>(&[], diagonal);
    }

    fn run<const DIAGONAL: bool>(&mut self, x: &[T], y: &mut [T]) {
        let (space, read_corners, mass) = (
            &self.corners.geometry.layout.space,
            self.corners.reader(),
            self.mass,
        );
        self.cell_loop.run(y, Combine::Sum, 3 * 8, |chunk, values, corners| {
            chunk.gather(space, x, values);
            read_corners(chunk, corners);
            let width = chunk.width;
            on_lanes!(|zero: T| for lane in (0..chunk.cells).step_by(zero.width()) {
                let cell = Cell::new(each!(axis in 0..3 => each!(k in 0..8, from zero => zero.load(&corners[(8 * axis + k) * width + lane..]))), mass);
                let results = match DIAGONAL {
                    true => each!(k in 0..8, from zero => cell.apply(each!(j in 0..8, from zero => zero.constant(f64::from(j == k))))[k]),
                    false => cell.apply(each!(k in 0..8, from zero => zero.load(&values[k * width + lane..]))),
                };
                for (k, result) in results.into_iter().enumerate() {
                    result.store(&mut values[k * width + lane..]);
                }
            });
        });
    }
}

impl<T: Real> Operator<T> for Centred<'_, T> {
    fn apply(&mut self, x: &[T], y: &mut [T]) {
        self.run::<false>(x, y);
    }

    fn halo_bytes(&self) -> usize {
        self.cell_loop.halo_bytes()
    }
}

/// A cell in terms of its eight modes: 1, x, y, xy, z, xz, yz and xyz on [-1, 1]³.
struct Cell<V> {
    metric: [[V; 3]; 3],
    mass: Option<V>,
}

impl<V: Lanes> Cell<V> {
    /// The constants undo the factors of -8 that `hadamard` leaves on the tangents and the modes.
    #[inline(always)]
    fn new(corners: [[V; 8]; 3], mass: f64) -> Self {
        let modes = each!(axis in 0..3 => hadamard(corners[axis]));
        let Jacobian { cofactors, volume } =
            Jacobian::new(each!(d in 0..3 => each!(axis in 0..3 => modes[axis][1 << d])));
        let scale = volume.constant(-1.0 / 64.0) / volume;
        let metric = each!(d in 0..3 => each!(e in 0..3 => scale * dot(cofactors[usize::min(d, e)], cofactors[usize::max(d, e)])));
        Self {
            metric,
            mass: if mass == 0.0 {
                None
            } else {
                Some(volume * volume.constant(-mass / 4096.0))
            },
        }
    }

    /// The modes are orthogonal, and the mean square of each factor x, y or z is a third.
    #[inline(always)]
    fn apply(&self, values: [V; 8]) -> [V; 8] {
        let (g, a) = (&self.metric, hadamard(values));
        let (third, linear, mixed) = (
            a[0].constant(1.0 / 3.0),
            [a[1], a[2], a[4]],
            [a[3], a[5], a[6]],
        );
        let mut modes = [
            a[0].constant(0.0),
            dot(g[0], linear),
            dot(g[1], linear),
            third * dot([g[0][0] + g[1][1], g[1][2], g[0][2]], mixed),
            dot(g[2], linear),
            third * dot([g[1][2], g[0][0] + g[2][2], g[0][1]], mixed),
            third * dot([g[0][2], g[0][1], g[1][1] + g[2][2]], mixed),
            third * third * (g[0][0] + g[1][1] + g[2][2]) * a[7],
        ];
        if let Some(mass) = self.mass {
            let squares = [1.0, 1.0 / 3.0, 1.0 / 9.0, 1.0 / 27.0];
            modes = each!(k in 0..8, from mass => (mass * mass.constant(squares[usize::count_ones(k) as usize])).fma(a[k], modes[k]));
        }
        hadamard(modes)
    }
}
