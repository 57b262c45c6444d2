//! Exact dot products at the speed of memory.

use comm::ExactSum;
use kernels::on_lanes;
use kernels::simd::{Lanes, Real};

const BLOCK: usize = 1024;

/// The sum of the rounded products, times `sign`, with no further rounding.
pub fn exact_products<T: Real>(x: &[T], y: &[T], sign: f64) -> ExactSum {
    #[repr(align(64))]
    struct Block([f64; BLOCK]);
    let (mut sum, mut block) = (ExactSum::default(), Block([0.0; BLOCK]));
    on_lanes!(
        |zero: f64| for (x, y) in x.chunks(BLOCK).zip(y.chunks(BLOCK)) {
            let terms = &mut block.0[..x.len().next_multiple_of(GROUP * zero.width())];
            terms[x.len()..].fill(0.0);
            for ((term, x), y) in terms.iter_mut().zip(x).zip(y) {
                *term = x.wide() * y.wide();
            }
            add_exactly(zero, terms, sign, &mut sum);
        }
    );
    sum
}

/// Independent sums, to hide the latency of an addition.
const GROUP: usize = 4;

/// Adding and subtracting a large number rounds a term to a grid on which sums are exact. Each pass
/// takes two such slices off every term, until nothing is left: nearly always after the first.
#[inline(always)]
fn add_exactly<V: Lanes<Real = f64>>(zero: V, terms: &mut [f64], sign: f64, sum: &mut ExactSum) {
    let mut sizes = [zero; GROUP];
    for group in terms.chunks_exact(GROUP * V::WIDTH) {
        for (size, terms) in sizes.iter_mut().zip(group.chunks_exact(V::WIDTH)) {
            *size = *size + zero.load(terms).abs();
        }
    }
    loop {
        let size = (sizes[0] + sizes[1] + (sizes[2] + sizes[3])).sum();
        if size == 0.0 {
            return;
        } else if size.is_nan() || size > 1e300 {
            return terms.iter().for_each(|term| sum.add(sign * term));
        }
        // The second grid is 2^40 finer, which leaves room for the remainders of a whole block.
        let grid = |exponent: u64| zero.splat(f64::from_bits(exponent.max(1) << 52 | 1 << 51));
        let exponent = (size.to_bits() >> 52) + 3;
        let grids = [grid(exponent), grid(exponent.saturating_sub(40))];
        let mut slices = [[zero; GROUP]; 2];
        sizes = [zero; GROUP];
        for group in terms.chunks_exact_mut(GROUP * V::WIDTH) {
            for (index, terms) in group.chunks_exact_mut(V::WIDTH).enumerate() {
                let mut rest = zero.load(terms);
                for (slices, grid) in slices.iter_mut().zip(grids) {
                    let slice = (rest + grid) - grid;
                    (slices[index], rest) = (slices[index] + slice, rest - slice);
                }
                sizes[index] = sizes[index] + rest.abs();
                rest.store(terms);
            }
        }
        for [a, b, c, d] in slices {
            sum.add(sign * (a + b + (c + d)).sum());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vector_sums_equal_term_by_term_sums() {
        let mut rng = fastrand::Rng::with_seed(2);
        for spread in [0, 3, 30, 300, 1000] {
            let len = rng.usize(1..5000);
            let x: Vec<f64> = (0..len)
                .map(|_| libm::ldexp(rng.f64() - 0.4, rng.i32(-spread - 70..=spread)))
                .collect();
            let mut difference = exact_products(&x, &vec![1.0; len], -1.0);
            x.iter().for_each(|&term| difference.add(term));
            assert_eq!(difference.value(), 0.0);
        }
    }
}
