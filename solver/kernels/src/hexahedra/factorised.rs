//! Orders from 2 up: sum factorisation.
//!
//! It interpolates to the Gauss points and differentiates there, a plane of points at a time, so that
//! the work stays in the first cache.

use super::rule::{Rule, form, one_by_one};
use super::trilinear::Trilinear;
use crate::each;
use crate::simd::{Column, Lanes, Real};

/// Each component of a quantity on one plane of points, by y and x.
type Field<V, const C: usize, const Q: usize> = [[[V; Q]; Q]; C];

pub struct Workspace<V, const C: usize, const Q: usize> {
    planes: [Plane<V, C, Q>; Q],
    /// ∂u/∂x and ∂u/∂y on the plane in hand.
    derivatives: [Field<V, C, Q>; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Plane<V, const C: usize, const Q: usize> {
    u: Field<V, C, Q>,
    dz: Field<V, C, Q>,
    /// Keeps the same point of different planes out of one cache set.
    stagger: V,
}

impl<V: Copy, const C: usize, const Q: usize> Workspace<V, C, Q> {
    #[inline(always)]
    pub fn blank(zero: V) -> Self {
        let field = [[[zero; Q]; Q]; C];
        Self {
            planes: [Plane {
                u: field,
                dz: field,
                stagger: zero,
            }; Q],
            derivatives: [field; 2],
        }
    }
}

impl<T: Real> Rule<T> {
    #[inline(always)]
    pub(super) fn factorised<V: Lanes<Real = T>, const C: usize, const N: usize, const Q: usize>(
        &self,
        cell: &mut Trilinear<V, Q>,
        mut nodal: Column<V, &mut [T]>,
        Workspace {
            planes,
            derivatives,
        }: &mut Workspace<V, C, Q>,
    ) {
        for c in 0..C {
            self.interpolate::<V, C, N, Q>(&nodal, c, planes);
        }
        for z in 0..Q {
            cell.enter_plane(self.line.points[z]);
            self.plane(cell, z, &mut planes[z], derivatives);
        }
        for c in 0..C {
            self.integrate::<V, C, N, Q>(planes, c, &mut nodal);
        }
    }

    /// From the nodes to u and ∂u/∂z at the points: along x, then y, then z.
    #[inline(always)]
    fn interpolate<V: Lanes<Real = T>, const C: usize, const N: usize, const Q: usize>(
        &self,
        nodal: &Column<V, &mut [T]>,
        c: usize,
        planes: &mut [Plane<V, C, Q>; Q],
    ) {
        let (line, any) = (&self.line, nodal.get(0));
        for z in 0..N {
            let u = &mut planes[z].u[c];
            for y in 0..N {
                u[y] = line
                    .values(each!(x in 0..N, from any => nodal.get(((c * N + z) * N + y) * N + x)));
            }
            for x in 0..Q {
                let values: [V; Q] = line.values(each!(y in 0..N, from any => u[y][x]));
                for y in 0..Q {
                    u[y][x] = values[y];
                }
            }
        }
        for at in 0..Q * Q {
            let u = each!(z in 0..N, from any => planes[z].u[c].as_flattened()[at]);
            let (values, derivatives): ([V; Q], [V; Q]) = (line.values(u), line.derivatives(u));
            for z in 0..Q {
                planes[z].u[c].as_flattened_mut()[at] = values[z];
                planes[z].dz[c].as_flattened_mut()[at] = derivatives[z];
            }
        }
    }

    /// The transpose of `interpolate`.
    #[inline(always)]
    fn integrate<V: Lanes<Real = T>, const C: usize, const N: usize, const Q: usize>(
        &self,
        planes: &mut [Plane<V, C, Q>; Q],
        c: usize,
        nodal: &mut Column<V, &mut [T]>,
    ) {
        let (line, any) = (&self.line, planes[0].u[0][0][0]);
        for at in 0..Q * Q {
            let values = each!(z in 0..Q, from any => planes[z].u[c].as_flattened()[at]);
            let derivatives = each!(z in 0..Q, from any => planes[z].dz[c].as_flattened()[at]);
            let tested: [V; N] = line.test_both(values, derivatives);
            for z in 0..N {
                planes[z].u[c].as_flattened_mut()[at] = tested[z];
            }
        }
        for z in 0..N {
            let u = &mut planes[z].u[c];
            for x in 0..Q {
                let tested: [V; N] = line.test_values(each!(y in 0..Q, from any => u[y][x]));
                for y in 0..N {
                    u[y][x] = tested[y];
                }
            }
            for y in 0..N {
                let tested: [V; N] = line.test_values(u[y]);
                for x in 0..N {
                    nodal.set(((c * N + z) * N + y) * N + x, tested[x]);
                }
            }
        }
    }

    /// Replaces u and ∂u/∂z by what multiplies v and ∂v/∂z.
    #[inline(always)]
    fn plane<V: Lanes<Real = T>, const C: usize, const Q: usize>(
        &self,
        cell: &Trilinear<V, Q>,
        z: usize,
        Plane { u, dz, .. }: &mut Plane<V, C, Q>,
        [dx, dy]: &mut [Field<V, C, Q>; 2],
    ) {
        let (line, weights, any) = (&self.line, self.weights::<Q>(z), u[0][0][0]);
        for c in 0..C {
            for y in 0..Q {
                dx[c][y] = line.derivatives_at_points(u[c][y]);
            }
            for x in 0..Q {
                let derivatives =
                    line.derivatives_at_points(each!(y in 0..Q, from any => u[c][y][x]));
                for y in 0..Q {
                    dy[c][y][x] = derivatives[y];
                }
            }
        }
        for y in 0..Q {
            let row = cell.row(&line.points, y, z);
            for x in one_by_one::<Q>() {
                let tested = row.jacobian(x, any.splat(line.points[x])).weak_form(
                    form::<C>(),
                    any.splat(weights[y][x]),
                    each!(c in 0..C, from [any; 3] => [dx[c][y][x], dy[c][y][x], dz[c][y][x]]),
                );
                for c in 0..C {
                    [dx[c][y][x], dy[c][y][x], dz[c][y][x]] = tested[c];
                }
            }
        }
        for c in 0..C {
            for y in 0..Q {
                dx[c][y] = line.test_derivatives_at_points(dx[c][y]);
            }
            if let Some(mass) = self.mass {
                for y in 0..Q {
                    let row = cell.row(&line.points, y, z);
                    for x in 0..Q {
                        let volume = row.jacobian(x, any.splat(line.points[x])).volume;
                        dx[c][y][x] =
                            u[c][y][x].fma(volume * any.splat(mass * weights[y][x]), dx[c][y][x]);
                    }
                }
            }
            for x in 0..Q {
                let tested =
                    line.test_derivatives_at_points(each!(y in 0..Q, from any => dy[c][y][x]));
                for y in 0..Q {
                    u[c][y][x] = dx[c][y][x] + tested[y];
                }
            }
        }
    }
}
