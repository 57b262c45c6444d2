//! The geometry of a trilinear hexahedron at its Gauss points, factorised as the solution is.
//!
//! At a fixed x, the cofactor that belongs to x is linear in y and z, and so on for each axis. So
//! the cross products are taken once for each plane of points, and a point needs only a few sums.
//! With few points that does not pay, and each point crosses its own tangents.

use crate::each;
use crate::forms::Jacobian;
use crate::simd::{Column, Lanes, along_edges, cross, dot};

type Vector<V> = [V; 3];

const FEW: usize = 2;

/// `a + t b`
#[inline(always)]
fn along<V: Lanes>(a: Vector<V>, t: V, b: Vector<V>) -> Vector<V> {
    each!(i in 0..3 => b[i].fma(t, a[i]))
}

/// The coefficients of 1, x, y, xy, z, xz, yz and xyz in the function with these values at the corners.
#[inline(always)]
pub fn monomials<V: Lanes>(values: [V; 8]) -> [V; 8] {
    along_edges(
        values,
        #[inline(always)]
        |low, high| [low, high - low],
    )
}

/// The transpose of `monomials`.
#[inline(always)]
pub fn test_monomials<V: Lanes>(moments: [V; 8]) -> [V; 8] {
    along_edges(
        moments,
        #[inline(always)]
        |low, high| [low - high, high],
    )
}

pub struct Trilinear<V, const Q: usize> {
    monomials: [Vector<V>; 8],
    /// For each axis and point on it: the cofactor's constant, and its derivatives along the next two axes.
    cofactors: [[[Vector<V>; 3]; Q]; 3],
    /// For the current plane and each x, the cofactor of x at y = 0.
    at_plane: [Vector<V>; Q],
}

/// The geometry along one line of points in x.
pub struct Row<'a, V, const Q: usize> {
    cell: &'a Trilinear<V, Q>,
    y: V,
    tangent: Vector<V>,
    /// The cofactors of y and z, or with few points their tangents: each at x = 0, and its derivative.
    others: [[Vector<V>; 2]; 2],
}

impl<V: Lanes, const Q: usize> Trilinear<V, Q> {
    #[inline(always)]
    pub fn blank(zero: V) -> Self {
        Self {
            monomials: [[zero; 3]; 8],
            cofactors: [[[[zero; 3]; 3]; Q]; 3],
            at_plane: [[zero; 3]; Q],
        }
    }

    #[inline(always)]
    pub fn set(&mut self, corners: &Column<V, &[V::Real]>, points: &[V::Real]) {
        let any = corners.get(0);
        let by_axis = each!(axis in 0..3 => monomials(each!(k in 0..8, from any => corners.get(8 * axis + k))));
        self.monomials = each!(k in 0..8, from [any; 3] => each!(axis in 0..3 => by_axis[axis][k]));
        if Q > FEW {
            self.set_cofactors::<0>(points);
            self.set_cofactors::<1>(points);
            self.set_cofactors::<2>(points);
        }
    }

    #[inline(always)]
    fn set_cofactors<const AXIS: usize>(&mut self, points: &[V::Real]) {
        let (m, [own, next, last]) = (
            &self.monomials,
            each!(turn in 0..3 => 1 << ((AXIS + turn) % 3)),
        );
        for (cofactor, &t) in self.cofactors[AXIS].iter_mut().zip(points) {
            // With u and v along the other axes, their tangents are p + v s and r + u s.
            let t = m[0][0].splat(t);
            let (p, r, s) = (
                along(m[next], t, m[next | own]),
                along(m[last], t, m[last | own]),
                along(m[next | last], t, m[7]),
            );
            *cofactor = [cross(p, r), cross(p, s), cross(s, r)];
        }
    }

    #[inline(always)]
    pub fn enter_plane(&mut self, z: V::Real) {
        if Q <= FEW {
            return;
        }
        let z = self.monomials[0][0].splat(z);
        for (at_plane, [constant, _, by_z]) in self.at_plane.iter_mut().zip(&self.cofactors[0]) {
            *at_plane = along(*constant, z, *by_z);
        }
    }

    #[inline(always)]
    pub fn row(&self, points: &[V::Real], qy: usize, qz: usize) -> Row<'_, V, Q> {
        let (y, z) = (
            self.monomials[0][0].splat(points[qy]),
            self.monomials[0][0].splat(points[qz]),
        );
        let (m, of_y, of_z) = (
            &self.monomials,
            &self.cofactors[1][qy],
            &self.cofactors[2][qz],
        );
        let twist = along(m[3], z, m[7]);
        let others = match Q <= FEW {
            true => [
                [along(m[2], z, m[6]), twist],
                [along(m[4], y, m[6]), along(m[5], y, m[7])],
            ],
            false => [
                [along(of_y[0], z, of_y[1]), of_y[2]],
                [along(of_z[0], y, of_z[2]), of_z[1]],
            ],
        };
        Row {
            cell: self,
            y,
            tangent: along(along(m[1], z, m[5]), y, twist),
            others,
        }
    }
}

impl<V: Lanes, const Q: usize> Row<'_, V, Q> {
    #[inline(always)]
    pub fn jacobian(&self, qx: usize, x: V) -> Jacobian<V> {
        let [of_y, of_z] = [
            along(self.others[0][0], x, self.others[0][1]),
            along(self.others[1][0], x, self.others[1][1]),
        ];
        if Q <= FEW {
            return Jacobian::new([self.tangent, of_y, of_z]);
        }
        let of_x = along(
            self.cell.at_plane[qx],
            self.y,
            self.cell.cofactors[0][qx][1],
        );
        Jacobian {
            cofactors: [of_x, of_y, of_z],
            volume: dot(self.tangent, of_x),
        }
    }
}
