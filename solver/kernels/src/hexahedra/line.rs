//! One direction of sum factorisation: between `N` nodes and `Q` Gauss points on a line of a cell.

use crate::each;
use crate::polynomials::{gauss, lagrange, nodes};
use crate::simd::{Lanes, Real};

const MOST_POINTS: usize = 10;
const HALF: usize = MOST_POINTS / 2;

/// A matrix that mirrors about its centre, split into its action on even and on odd inputs.
/// That halves the multiplications.
struct Mirrored<T> {
    even: [[T; HALF]; HALF],
    odd: [[T; HALF]; HALF],
}

impl<T: Real> Mirrored<T> {
    fn new(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut matrix = Self {
            even: Default::default(),
            odd: Default::default(),
        };
        for row in 0..rows.div_ceil(2) {
            for column in 0..columns.div_ceil(2) {
                let (near, far) = (entry(row, column), entry(row, columns - 1 - column));
                matrix.even[row][column] = T::of((near + far) / 2.0);
                matrix.odd[row][column] = T::of((near - far) / 2.0);
            }
        }
        matrix
    }

    /// With `FLIPS` the mirror image has the other sign, as for a derivative.
    #[inline(always)]
    fn apply<V: Lanes<Real = T>, const I: usize, const O: usize, const FLIPS: bool>(
        &self,
        input: [V; I],
    ) -> [V; O] {
        let any = input[0];
        let (mut sums, mut differences) = (input, input);
        for i in 0..I / 2 {
            (sums[i], differences[i]) = (input[i] + input[I - 1 - i], input[i] - input[I - 1 - i]);
        }
        let mut output = [any; O];
        for o in 0..O.div_ceil(2) {
            let (mut even, mut odd) = (
                sums[0] * any.splat(self.even[o][0]),
                differences[0] * any.splat(self.odd[o][0]),
            );
            for (&sum, &entry) in sums[1..I.div_ceil(2)].iter().zip(&self.even[o][1..]) {
                even = sum.fma(any.splat(entry), even);
            }
            for (&difference, &entry) in differences[1..I / 2].iter().zip(&self.odd[o][1..]) {
                odd = difference.fma(any.splat(entry), odd);
            }
            if 2 * o + 1 == O {
                output[o] = if FLIPS { odd } else { even };
            } else {
                (output[o], output[O - 1 - o]) =
                    (even + odd, if FLIPS { odd - even } else { even - odd });
            }
        }
        output
    }
}

pub struct Line<T> {
    pub points: [T; MOST_POINTS],
    /// Each matrix, and its transpose.
    values: [Mirrored<T>; 2],
    derivatives: [Mirrored<T>; 2],
    derivatives_at_points: [Mirrored<T>; 2],
}

impl<T: Real> Line<T> {
    pub fn new(order: usize, points: usize) -> Self {
        let rule: Vec<f64> = gauss(points, 0).iter().map(|&(t, _)| t).collect();
        let matrices = |nodes: &[f64], what: usize| {
            let basis: Vec<_> = rule.iter().map(|&t| lagrange(nodes, t)).collect();
            [
                Mirrored::new(points, nodes.len(), |q, n| basis[q][n][what]),
                Mirrored::new(nodes.len(), points, |n, q| basis[q][n][what]),
            ]
        };
        Self {
            points: std::array::from_fn(|q| T::of(rule.get(q).copied().unwrap_or(0.0))),
            values: matrices(&nodes(order), 0),
            derivatives: matrices(&nodes(order), 1),
            derivatives_at_points: matrices(&rule, 1),
        }
    }

    #[inline(always)]
    pub fn values<V: Lanes<Real = T>, const N: usize, const Q: usize>(&self, u: [V; N]) -> [V; Q] {
        self.values[0].apply::<V, N, Q, false>(u)
    }

    #[inline(always)]
    pub fn derivatives<V: Lanes<Real = T>, const N: usize, const Q: usize>(
        &self,
        u: [V; N],
    ) -> [V; Q] {
        self.derivatives[0].apply::<V, N, Q, true>(u)
    }

    /// From the values at the points, not at the nodes.
    #[inline(always)]
    pub fn derivatives_at_points<V: Lanes<Real = T>, const Q: usize>(&self, u: [V; Q]) -> [V; Q] {
        self.derivatives_at_points[0].apply::<V, Q, Q, true>(u)
    }

    /// The transpose of `values`.
    #[inline(always)]
    pub fn test_values<V: Lanes<Real = T>, const N: usize, const Q: usize>(
        &self,
        f: [V; Q],
    ) -> [V; N] {
        self.values[1].apply::<V, Q, N, false>(f)
    }

    /// The transposes of `values` and `derivatives`, added.
    #[inline(always)]
    pub fn test_both<V: Lanes<Real = T>, const N: usize, const Q: usize>(
        &self,
        values: [V; Q],
        derivatives: [V; Q],
    ) -> [V; N] {
        let (a, b): ([V; N], [V; N]) = (
            self.test_values(values),
            self.derivatives[1].apply::<V, Q, N, true>(derivatives),
        );
        each!(n in 0..N, from a[0] => a[n] + b[n])
    }

    /// The transpose of `derivatives_at_points`.
    #[inline(always)]
    pub fn test_derivatives_at_points<V: Lanes<Real = T>, const Q: usize>(
        &self,
        f: [V; Q],
    ) -> [V; Q] {
        self.derivatives_at_points[1].apply::<V, Q, Q, true>(f)
    }
}
