//! Order 1: the solution is trilinear as the geometry is, and its eight coefficients stay in registers.

use super::rule::{Rule, form, one_by_one};
use super::trilinear::{Trilinear, monomials, test_monomials};
use crate::each;
use crate::simd::{Column, Lanes, Real};

impl<T: Real> Rule<T> {
    #[inline(always)]
    pub(super) fn first_order<V: Lanes<Real = T>, const C: usize, const Q: usize>(
        &self,
        cell: &mut Trilinear<V, Q>,
        mut nodal: Column<V, &mut [T]>,
    ) {
        let (points, zero) = (&self.line.points, nodal.get(0).constant(0.0));
        let u = each!(c in 0..C, from [zero; 8] => monomials(each!(k in 0..8, from zero => nodal.get(8 * c + k))));
        // The form with each monomial as its test function.
        let mut moments = [[zero; 8]; C];
        for qz in 0..Q {
            let (z, weights) = (zero.splat(points[qz]), self.weights::<Q>(qz));
            cell.enter_plane(points[qz]);
            // On this plane: the moments of x, y and xy.
            let mut flat = [[-zero; 3]; C];
            for qy in 0..Q {
                let (y, row) = (zero.splat(points[qy]), cell.row(points, qy, qz));
                // On this row: the moments of x, z and xz.
                let mut along = [[-zero; 3]; C];
                for qx in one_by_one::<Q>() {
                    let x = zero.splat(points[qx]);
                    let tested = row.jacobian(qx, x).weak_form(
                        form::<C>(),
                        zero.splat(weights[qy][qx]),
                        each!(c in 0..C, from [zero; 3] => derivatives(u[c], [x, y, z])),
                    );
                    for (c, [fx, fy, fz]) in tested.into_iter().enumerate() {
                        along[c] = [along[c][0] + fx, along[c][1] + fz, fz.fma(x, along[c][2])];
                        (flat[c][1], flat[c][2]) = (flat[c][1] + fy, fy.fma(x, flat[c][2]));
                    }
                }
                for c in 0..C {
                    let ([of_x, of_z, of_xz], m) = (along[c], &mut moments[c]);
                    (flat[c][0], flat[c][2]) = (flat[c][0] + of_x, of_x.fma(y, flat[c][2]));
                    (m[4], m[5], m[6], m[7]) = (
                        m[4] + of_z,
                        m[5] + of_xz,
                        of_z.fma(y, m[6]),
                        of_xz.fma(y, m[7]),
                    );
                }
            }
            for c in 0..C {
                for k in 1..4 {
                    let (m, flat) = (&mut moments[c], flat[c][k - 1]);
                    (m[k], m[k + 4]) = (m[k] + flat, flat.fma(z, m[k + 4]));
                }
            }
        }
        if let Some(mass) = self.mass {
            self.add_mass(mass, cell, &u, &mut moments);
        }
        for c in 0..C {
            for (k, value) in test_monomials(moments[c]).into_iter().enumerate() {
                nodal.set(8 * c + k, value);
            }
        }
    }

    #[inline(always)]
    fn add_mass<V: Lanes<Real = T>, const C: usize, const Q: usize>(
        &self,
        mass: T,
        cell: &mut Trilinear<V, Q>,
        u: &[[V; 8]; C],
        moments: &mut [[V; 8]; C],
    ) {
        let (points, any) = (&self.line.points, u[0][0]);
        for qz in 0..Q {
            cell.enter_plane(points[qz]);
            for (qy, weights) in self.weights::<Q>(qz).iter().enumerate() {
                let row = cell.row(points, qy, qz);
                for qx in 0..Q {
                    let [x, y, z] = [
                        any.splat(points[qx]),
                        any.splat(points[qy]),
                        any.splat(points[qz]),
                    ];
                    let powers = [any.constant(1.0), x, y, x * y, z, x * z, y * z, x * y * z];
                    let weight = row.jacobian(qx, x).volume * any.splat(mass * weights[qx]);
                    for c in 0..C {
                        let mut value = u[c][0];
                        for k in 1..8 {
                            value = u[c][k].fma(powers[k], value);
                        }
                        moments[c] = each!(k in 0..8, from any => (weight * value).fma(powers[k], moments[c][k]));
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn derivatives<V: Lanes>(m: [V; 8], [x, y, z]: [V; 3]) -> [V; 3] {
    let twist = m[7].fma(z, m[3]);
    [
        twist.fma(y, m[5].fma(z, m[1])),
        twist.fma(x, m[6].fma(z, m[2])),
        m[7].fma(y, m[5]).fma(x, m[6].fma(y, m[4])),
    ]
}
