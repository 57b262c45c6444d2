//! A small matrix applied to the rows of a chunk, as a tensor product of factors where it is one.

use kernels::on_lanes;
use kernels::simd::{Lanes, Real};
use ndarray::Array2;

/// The factors of a matrix. The first acts on the index that counts fastest.
pub type Factors = Vec<Array2<f64>>;

pub fn multiplied_out(factors: &[Array2<f64>]) -> Array2<f64> {
    factors.iter().fold(Array2::ones((1, 1)), |fast, slow| {
        ndarray::linalg::kron(slow, &fast)
    })
}

pub struct SmallMatrix<T> {
    factors: Vec<Factor<T>>,
}

struct Factor<T> {
    columns: usize,
    /// Each row's nonzero entries.
    rows: Vec<Vec<(usize, T)>>,
}

impl<T: Real> SmallMatrix<T> {
    pub fn new(factors: &[Array2<f64>]) -> Self {
        let nonzeros = |factor: &Array2<f64>| factor.iter().filter(|&&entry| entry != 0.0).count();
        let mut factors = factors.to_vec();
        // One pass over a small product beats three over its factors.
        if factors.iter().map(nonzeros).product::<usize>() <= 64 {
            factors = vec![multiplied_out(&factors)];
        }
        let factors = factors.iter().map(|factor| {
            let rows = factor.rows().into_iter();
            let rows = rows.map(|row| {
                row.iter()
                    .enumerate()
                    .filter(|(_, entry)| **entry != 0.0)
                    .map(|(column, &entry)| (column, T::of(entry)))
                    .collect()
            });
            Factor {
                columns: factor.ncols(),
                rows: rows.collect(),
            }
        });
        Self {
            factors: factors.collect(),
        }
    }

    pub fn transposed(factors: &[Array2<f64>]) -> Self {
        Self::new(
            &factors
                .iter()
                .map(|factor| factor.t().to_owned())
                .collect::<Factors>(),
        )
    }

    pub fn inputs(&self) -> usize {
        self.factors.iter().map(|factor| factor.columns).product()
    }

    pub fn outputs(&self) -> usize {
        self.factors
            .iter()
            .map(|factor| factor.rows.len())
            .product()
    }

    pub fn spare_rows(&self) -> usize {
        2 * self.inputs().max(self.outputs())
    }

    /// Applies the table to each group of `inputs` rows of this width.
    pub fn apply(&self, width: usize, input: &[T], output: &mut [T], spare: &mut [T]) {
        for (input, output) in input
            .chunks_exact(self.inputs() * width)
            .zip(output.chunks_exact_mut(self.outputs() * width))
        {
            self.run::<false>(width, input, output, spare);
        }
    }

    pub fn add(&self, width: usize, input: &[T], output: &mut [T], spare: &mut [T]) {
        self.run::<true>(width, &input[..self.inputs() * width], output, spare);
    }

    fn run<const ADD: bool>(&self, width: usize, input: &[T], output: &mut [T], spare: &mut [T]) {
        let (last, others) = self.factors.split_last().expect("a table has a factor");
        let (mut from, mut to) =
            spare[..self.spare_rows() * width].split_at_mut(self.spare_rows() / 2 * width);
        let (mut inner, mut len) = (width, input.len());
        for (index, factor) in others.iter().enumerate() {
            factor.apply::<false>(inner, if index == 0 { input } else { &from[..len] }, to);
            (inner, len) = (
                inner * factor.rows.len(),
                len / factor.columns * factor.rows.len(),
            );
            std::mem::swap(&mut from, &mut to);
        }
        last.apply::<ADD>(
            inner,
            if others.is_empty() {
                input
            } else {
                &from[..len]
            },
            output,
        );
    }
}

impl<T: Real> Factor<T> {
    /// Acts on the middle index of `[outer][column][inner]`.
    fn apply<const ADD: bool>(&self, inner: usize, input: &[T], output: &mut [T]) {
        let blocks = input
            .chunks_exact(self.columns * inner)
            .zip(output.chunks_exact_mut(self.rows.len() * inner));
        on_lanes!(|zero: T| for (input, output) in blocks {
            for (row, output) in self.rows.iter().zip(output.chunks_exact_mut(inner)) {
                let mut at = combine::<_, 8, ADD>(zero, row, input, output, 0);
                at = combine::<_, 4, ADD>(zero, row, input, output, at);
                at = combine::<_, 2, ADD>(zero, row, input, output, at);
                combine::<_, 1, ADD>(zero, row, input, output, at);
            }
        });
    }
}

/// Fills `output` from `at` on, `N` vectors at a time, and says how far that went.
#[inline(always)]
fn combine<V: Lanes, const N: usize, const ADD: bool>(
    zero: V,
    row: &[(usize, V::Real)],
    input: &[V::Real],
    output: &mut [V::Real],
    mut at: usize,
) -> usize {
    let (inner, step) = (output.len(), N * V::WIDTH);
    while at + step <= inner {
        let output = &mut output[at..at + step];
        let mut sums = kernels::each!(n in 0..N, from zero => if ADD { zero.load(&output[n * V::WIDTH..]) } else { zero });
        for &(column, entry) in row {
            let input = &input[column * inner + at..][..step];
            sums = kernels::each!(n in 0..N, from zero => zero.load(&input[n * V::WIDTH..]).fma(zero.splat(entry), sums[n]));
        }
        for (n, sum) in sums.into_iter().enumerate() {
            sum.store(&mut output[n * V::WIDTH..]);
        }
        at += step;
    }
    at
}
