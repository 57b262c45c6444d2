//! The matrix-free cell kernel: sum factorisation on trilinear hexahedra.
//!
//! It goes down from the cell to a plane of points, to a line, to a point, and back up, so that a
//! plane stays in the first cache and a line in registers. Geometry is recomputed from the corners
//! at each point, which is cheaper than loading it.
#![allow(
    clippy::needless_range_loop,
    reason = "the indices are those of the tensors"
)]

use crate::forms::{Bilinear, Form};
use crate::line::Line;
use crate::polynomials::gauss;
use crate::simd::{Lanes, Real};
use crate::trilinear::{Row, Trilinear};
use crate::{each, on_lanes};

/// Cells side by side: each row holds one quantity of every cell.
pub struct Rows<'a, T> {
    /// The length of a row: a multiple of 16.
    pub width: usize,
    /// How many of the cells are in use.
    pub cells: usize,
    /// Row `8 * axis + corner`. Corners and nodes count along x first.
    pub corners: &'a [T],
    /// Row `nodes * component + node`. The kernel replaces u by its product with the cell's matrix.
    pub values: &'a mut [T],
}

pub struct Kernel<T> {
    line: Line<T>,
    weights: Vec<T>,
    mass: Option<T>,
    run: fn(&Self, Rows<T>),
}

/// The precisions that kernels are compiled for.
pub trait Precision: Real {
    /// Orders go from 1 to 8 with one more point than that, or in double precision two more.
    fn kernel(bilinear: Bilinear, order: usize, points: usize) -> Kernel<Self>;
}

macro_rules! compile {
    ($real:ty: $(($nodes:literal, $points:literal))*) => {
        impl Precision for $real {
            fn kernel(bilinear: Bilinear, order: usize, points: usize) -> Kernel<Self> {
                let run = match (bilinear.form, order + 1, points) {
                    $(
                        (Form::Diffusion, $nodes, $points) => Kernel::sized::<1, $nodes, $points>,
                        (Form::Elasticity, $nodes, $points) => Kernel::sized::<3, $nodes, $points>,
                    )*
                    _ => panic!("no kernel of order {order} with {points} points"),
                };
                let mass = (bilinear.mass != 0.0).then(|| Self::of(bilinear.mass));
                Kernel { line: Line::new(order, points), weights: weights(points), mass, run }
            }
        }
    };
}

compile!(f32: (2, 2) (3, 3) (4, 4) (5, 5) (6, 6) (7, 7) (8, 8) (9, 9));
compile!(f64: (2, 2) (3, 3) (4, 4) (5, 5) (6, 6) (7, 7) (8, 8) (9, 9)
              (2, 3) (3, 4) (4, 5) (5, 6) (6, 7) (7, 8) (8, 9) (9, 10));

fn weights<T: Real>(points: usize) -> Vec<T> {
    let rule = gauss(points, 0);
    let weight = |point: usize| {
        rule[point % points].1 * rule[point / points % points].1 * rule[point / points / points].1
    };
    (0..points.pow(3))
        .map(|point| T::of(weight(point)))
        .collect()
}

impl<T: Real> Kernel<T> {
    pub fn apply(&self, rows: Rows<T>) {
        (self.run)(self, rows);
    }

    fn sized<const C: usize, const N: usize, const Q: usize>(&self, rows: Rows<T>) {
        on_lanes!(|zero: T| self.cells::<_, C, N, Q>(zero, rows));
    }

    #[inline(always)]
    fn cells<V: Lanes<Real = T>, const C: usize, const N: usize, const Q: usize>(
        &self,
        zero: V,
        rows: Rows<T>,
    ) {
        let Rows {
            width,
            cells,
            corners,
            values,
        } = rows;
        let line = &self.line;
        // For each plane and component: u and ∂u/∂z at the nodes in y and x.
        let mut planes = [[[[[zero; N]; N]; 2]; C]; Q];
        let mut lines = [[[[zero; N]; 3]; C]; Q];
        let mut cell = Trilinear::blank(zero);
        for lane in (0..cells).step_by(V::WIDTH) {
            let at = |c: usize, z: usize, y: usize, x: usize| {
                (((c * N + z) * N + y) * N + x) * width + lane
            };
            for c in 0..C {
                for y in 0..N {
                    for x in 0..N {
                        let u = each!(z in 0..N, from zero => zero.load(&values[at(c, z, y, x)..]));
                        let (value, slope): ([V; Q], [V; Q]) = (line.values(u), line.slopes(u));
                        for q in 0..Q {
                            (planes[q][c][0][y][x], planes[q][c][1][y][x]) = (value[q], slope[q]);
                        }
                    }
                }
            }
            cell.set(zero, &corners[lane..], width, &line.points);
            for q in 0..Q {
                cell.enter_plane(zero.splat(line.points[q]));
                self.plane(&cell, q, &mut planes[q], &mut lines);
            }
            for c in 0..C {
                for y in 0..N {
                    for x in 0..N {
                        let value = each!(q in 0..Q, from zero => planes[q][c][0][y][x]);
                        let slope = each!(q in 0..Q, from zero => planes[q][c][1][y][x]);
                        let result: [V; N] = line.test_both(value, slope);
                        for z in 0..N {
                            result[z].store(&mut values[at(c, z, y, x)..]);
                        }
                    }
                }
            }
        }
    }

    /// `lines` is room for u, ∂u/∂y and ∂u/∂z at the nodes in x, for each line and component.
    #[inline(always)]
    fn plane<V: Lanes<Real = T>, const C: usize, const N: usize, const Q: usize>(
        &self,
        cell: &Trilinear<V, Q>,
        qz: usize,
        plane: &mut [[[[V; N]; N]; 2]; C],
        lines: &mut [[[[V; N]; 3]; C]; Q],
    ) {
        let (line, any) = (&self.line, plane[0][0][0][0]);
        for c in 0..C {
            for x in 0..N {
                let u = each!(y in 0..N, from any => plane[c][0][y][x]);
                let dz = each!(y in 0..N, from any => plane[c][1][y][x]);
                let (u, dy, dz): ([V; Q], [V; Q], [V; Q]) =
                    (line.values(u), line.slopes(u), line.values(dz));
                for q in 0..Q {
                    (lines[q][c][0][x], lines[q][c][1][x], lines[q][c][2][x]) =
                        (u[q], dy[q], dz[q]);
                }
            }
        }
        let (weights, _) = self.weights[qz * Q * Q..][..Q * Q].as_chunks::<Q>();
        // The mass term has loops of its own, which keeps it out of the registers of steady solves.
        let mut masses = None;
        if let Some(mass) = self.mass {
            let masses = masses.insert([[[any; N]; C]; Q]);
            for (q, c) in (0..Q * C).map(|at| (at / C, at % C)) {
                masses[q][c] = self.weigh(
                    mass,
                    &cell.row(&line.points, q, qz),
                    &weights[q],
                    lines[q][c][0],
                );
            }
        }
        for q in 0..Q {
            self.line(&cell.row(&line.points, q, qz), &weights[q], &mut lines[q]);
        }
        if let Some(masses) = &masses {
            for ([u, ..], mass) in lines
                .as_flattened_mut()
                .iter_mut()
                .zip(masses.as_flattened())
            {
                *u = each!(n in 0..N, from any => u[n] + mass[n]);
            }
        }
        for c in 0..C {
            for x in 0..N {
                let [u, dy, dz] =
                    each!(what in 0..3 => each!(q in 0..Q, from any => lines[q][c][what][x]));
                let (u, dz): ([V; N], [V; N]) = (line.test_both(u, dy), line.test_values(dz));
                for y in 0..N {
                    (plane[c][0][y][x], plane[c][1][y][x]) = (u[y], dz[y]);
                }
            }
        }
    }

    #[inline(always)]
    fn line<V: Lanes<Real = T>, const C: usize, const N: usize, const Q: usize>(
        &self,
        row: &Row<V, Q>,
        weights: &[T],
        nodal: &mut [[[V; N]; 3]; C],
    ) {
        let (line, any) = (&self.line, nodal[0][0][0]);
        let form = if C == 1 {
            Form::Diffusion
        } else {
            Form::Elasticity
        };
        let mut slopes: [[[V; Q]; 3]; C] = each!(c in 0..C, from [[any; Q]; 3] => {
            [line.slopes(nodal[c][0]), line.values(nodal[c][1]), line.values(nodal[c][2])]
        });
        // Hiding the length keeps the compiler from interleaving the points until registers spill.
        for q in 0..if Q > 2 {
            std::hint::black_box(Q).min(Q)
        } else {
            Q
        } {
            let frame = row.frame(q, any.splat(line.points[q]));
            let weight = any.splat(weights[q]);
            let tested = frame.weak_form(
                form,
                weight,
                each!(c in 0..C, from [any; 3] => each!(d in 0..3 => slopes[c][d][q])),
            );
            for c in 0..C {
                [slopes[c][0][q], slopes[c][1][q], slopes[c][2][q]] = tested[c];
            }
        }
        for c in 0..C {
            nodal[c] = [
                line.test_slopes(slopes[c][0]),
                line.test_values(slopes[c][1]),
                line.test_values(slopes[c][2]),
            ];
        }
    }

    /// The mass term of one line, from u at its nodes.
    #[inline(always)]
    fn weigh<V: Lanes<Real = T>, const N: usize, const Q: usize>(
        &self,
        mass: T,
        row: &Row<V, Q>,
        weights: &[T],
        u: [V; N],
    ) -> [V; N] {
        let (line, any) = (&self.line, u[0]);
        let mut u: [V; Q] = line.values(u);
        for q in 0..Q {
            u[q] = u[q]
                * row.frame(q, any.splat(line.points[q])).volume
                * any.splat(mass * weights[q]);
        }
        line.test_values(u)
    }
}
