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

/// With two nodes the functions are linear, and the plain formulas are the cheaper ones.
pub(crate) struct Line<T> {
    pub points: [T; MOST_POINTS],
    values: Mirrored<T>,
    slopes: Mirrored<T>,
    test_values: Mirrored<T>,
    test_slopes: Mirrored<T>,
}

impl<T: Real> Line<T> {
    pub fn new(order: usize, points: usize) -> Self {
        let (rule, nodes) = (gauss(points, 0), nodes(order));
        let basis: Vec<_> = rule.iter().map(|&(t, _)| lagrange(&nodes, t)).collect();
        let [values, slopes] =
            [0, 1].map(|what| Mirrored::new(points, order + 1, |q, n| basis[q][n][what]));
        let [test_values, test_slopes] =
            [0, 1].map(|what| Mirrored::new(order + 1, points, |n, q| basis[q][n][what]));
        Self {
            points: std::array::from_fn(|q| T::of(rule.get(q).map_or(0.0, |&(t, _)| t))),
            values,
            slopes,
            test_values,
            test_slopes,
        }
    }

    #[inline(always)]
    pub fn values<V: Lanes<Real = T>, const N: usize, const Q: usize>(&self, u: [V; N]) -> [V; Q] {
        match N {
            2 => each!(q in 0..Q, from u[0] => (u[1] - u[0]).fma(u[0].splat(self.points[q]), u[0])),
            _ => self.values.apply::<V, N, Q, false>(u),
        }
    }

    #[inline(always)]
    pub fn slopes<V: Lanes<Real = T>, const N: usize, const Q: usize>(&self, u: [V; N]) -> [V; Q] {
        match N {
            2 => [u[1] - u[0]; Q],
            _ => self.slopes.apply::<V, N, Q, true>(u),
        }
    }

    /// The transpose of `values`.
    #[inline(always)]
    pub fn test_values<V: Lanes<Real = T>, const N: usize, const Q: usize>(
        &self,
        f: [V; Q],
    ) -> [V; N] {
        if N > 2 {
            return self.test_values.apply::<V, Q, N, false>(f);
        }
        let mut upper = f[0] * f[0].splat(self.points[0]);
        for (&f, &point) in f[1..].iter().zip(&self.points[1..]) {
            upper = f.fma(f.splat(point), upper);
        }
        each!(n in 0..N, from upper => if n == 0 { total(f) - upper } else { upper })
    }

    /// The transpose of `slopes`.
    #[inline(always)]
    pub fn test_slopes<V: Lanes<Real = T>, const N: usize, const Q: usize>(
        &self,
        f: [V; Q],
    ) -> [V; N] {
        match N {
            2 => each!(n in 0..N, from f[0] => if n == 0 { -total(f) } else { total(f) }),
            _ => self.test_slopes.apply::<V, Q, N, true>(f),
        }
    }

    #[inline(always)]
    pub fn test_both<V: Lanes<Real = T>, const N: usize, const Q: usize>(
        &self,
        values: [V; Q],
        slopes: [V; Q],
    ) -> [V; N] {
        let (a, b): ([V; N], [V; N]) = (self.test_values(values), self.test_slopes(slopes));
        each!(n in 0..N, from a[0] => a[n] + b[n])
    }
}

#[inline(always)]
fn total<V: Lanes, const Q: usize>(f: [V; Q]) -> V {
    let mut sum = f[0];
    for &f in &f[1..] {
        sum = sum + f;
    }
    sum
}
