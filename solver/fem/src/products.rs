//! Exact dot products at the speed of memory.
//!
//! Adding a term to a much larger number rounds it to that number's grid, on which sums are exact,
//! and what the rounding lost is known exactly too. So terms are cut into slices on ever finer
//! grids until nothing is left: nearly always after two.

use comm::ExactSum;
use kernels::simd::{Lanes, Real};
use kernels::{each, on_lanes};

use crate::vector::prefetch;

const BLOCK: usize = 512;
/// From one grid to the next, in bits. It leaves room for the remainders of a whole block.
const FINER: u64 = 41;
/// Independent sums, to hide the latency of an addition.
const GROUP: usize = 4;

/// The sum of the rounded products, times `sign`, with no further rounding.
pub fn exact_products<T: Real>(x: &[T], y: &[T], sign: f64) -> ExactSum {
    let (mut sum, mut size, mut terms) = (ExactSum::default(), 0.0, [0.0; BLOCK]);
    on_lanes!(
        |zero: f64| for (x, y) in x.chunks(BLOCK).zip(y.chunks(BLOCK)) {
            // The last block's size is mostly a good enough guess to do this one in a single pass.
            if size_of::<T>() == 8 && x.len() == BLOCK {
                let pass = slice::<_, false>(
                    zero,
                    bytemuck::cast_slice(x),
                    bytemuck::cast_slice(y),
                    &mut [],
                    4.0 * size,
                );
                let is_done = pass.size <= 4.0 * size && pass.rest == 0.0 && size < HUGE;
                size = pass.size;
                if is_done {
                    pass.slices
                        .into_iter()
                        .for_each(|slice| sum.add(sign * slice));
                    continue;
                }
            }
            let len = x.len().next_multiple_of(GROUP * zero.width());
            terms[x.len()..len].fill(0.0);
            for ((term, x), y) in terms.iter_mut().zip(x).zip(y) {
                *term = sign * x.wide() * y.wide();
            }
            add_exactly(zero, &mut terms[..len], &mut sum);
        }
    );
    sum
}

/// Past this there is no larger number to add a term to.
const HUGE: f64 = 1e290;

#[inline(always)]
fn add_exactly<V: Lanes<Real = f64>>(zero: V, terms: &mut [f64], sum: &mut ExactSum) {
    let mut sizes = zero;
    for terms in terms.chunks_exact(V::WIDTH) {
        sizes = sizes + zero.load(terms).abs();
    }
    let mut size = sizes.sum();
    if size.is_nan() || size > HUGE {
        return terms.iter().for_each(|&term| sum.add(term));
    }
    while size > 0.0 {
        let pass = slice::<_, true>(zero, &[], &[], terms, size);
        pass.slices.into_iter().for_each(|slice| sum.add(slice));
        size = pass.rest;
    }
}

struct Pass {
    /// Exact only if `size` is within the bound that the pass was given.
    slices: [f64; 2],
    /// The sums of the magnitudes of the terms, and of what is left of them.
    size: f64,
    rest: f64,
}

/// Takes two slices off the products of `x` and `y`, or `IN_PLACE` off `terms`.
#[inline(always)]
fn slice<V: Lanes<Real = f64>, const IN_PLACE: bool>(
    zero: V,
    x: &[f64],
    y: &[f64],
    terms: &mut [f64],
    bound: f64,
) -> Pass {
    let exponent = (bound.to_bits() >> 52) + 3;
    let grids = each!(fold in 0..2, from zero => zero.splat(f64::from_bits(exponent.saturating_sub(fold as u64 * FINER).max(1) << 52 | 1 << 51)));
    let (mut sums, mut sizes, mut rests) = ([grids; GROUP], [zero; GROUP], [zero; GROUP]);
    for group in 0..if IN_PLACE { terms.len() } else { BLOCK } / (GROUP * V::WIDTH) {
        for (index, (sums, (size, rest))) in sums
            .iter_mut()
            .zip(sizes.iter_mut().zip(&mut rests))
            .enumerate()
        {
            let at = (group * GROUP + index) * V::WIDTH;
            let mut term = if IN_PLACE {
                zero.load(&terms[at..])
            } else {
                zero.load(&x[..BLOCK][at..]) * zero.load(&y[..BLOCK][at..])
            };
            if !IN_PLACE {
                prefetch(x, at + BLOCK);
                prefetch(y, at + BLOCK);
            }
            *size = *size + term.abs();
            for sum in sums {
                let larger = *sum + term;
                (term, *sum) = (term - (larger - *sum), larger);
            }
            *rest = *rest + term.abs();
            if IN_PLACE {
                term.store(&mut terms[at..]);
            }
        }
    }
    let slices = each!(fold in 0..2, from 0.0 => total(each!(index in 0..GROUP, from zero => sums[index][fold] - grids[fold])));
    Pass {
        slices,
        size: total(sizes),
        rest: total(rests),
    }
}

#[inline(always)]
fn total<V: Lanes>([a, b, c, d]: [V; GROUP]) -> V::Real {
    (a + b + (c + d)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vector_sums_equal_term_by_term_sums() {
        let mut rng = fastrand::Rng::with_seed(2);
        for spread in [0, 3, 30, 300, 1000] {
            let len = rng.usize(2000..9000);
            let x: Vec<f64> = (0..len)
                .map(|_| libm::ldexp(rng.f64() - 0.4, rng.i32(-spread * 21 / 20..=spread)))
                .collect();
            let mut difference = exact_products(&x, &vec![1.0; len], -1.0);
            x.iter().for_each(|&term| difference.add(term));
            assert_eq!(difference.value(), 0.0);
        }
    }
}
