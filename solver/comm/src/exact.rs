//! Sums of doubles with no rounding, and therefore with no order.

const LIMB_BITS: usize = 32;
/// Doubles span 2098 bits; the rest is room for carries.
const LIMBS: usize = 68;
pub(crate) const WORDS: usize = LIMBS + 1;

/// A fixed-point number in units of the smallest double, and a count of terms that were not finite.
/// Adding two of them word by word adds their values.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct ExactSum([i64; WORDS]);

impl Default for ExactSum {
    fn default() -> Self {
        Self([0; WORDS])
    }
}

impl From<f64> for ExactSum {
    fn from(term: f64) -> Self {
        let mut sum = Self::default();
        sum.add(term);
        sum
    }
}

impl ExactSum {
    /// Up to 2^31 terms fit between two calls of `merge`.
    #[inline]
    pub fn add(&mut self, term: f64) {
        if !term.is_finite() {
            self.0[LIMBS] += 1;
            return;
        }
        let (exponent, fraction) = (
            (term.to_bits() >> 52) as usize & 0x7ff,
            term.to_bits() & ((1 << 52) - 1),
        );
        let place = exponent.saturating_sub(1);
        let digits = u128::from(fraction | u64::from(exponent > 0) << 52) << (place % LIMB_BITS);
        let sign = if term < 0.0 { -1 } else { 1 };
        for (index, limb) in self.0[place / LIMB_BITS..][..3].iter_mut().enumerate() {
            *limb += sign * i64::from((digits >> (index * LIMB_BITS)) as u32);
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.0
            .iter_mut()
            .zip(other.0)
            .for_each(|(word, other)| *word += other);
        self.carried()
    }

    /// The one form of this value in which only the top limb can be negative or large.
    pub(crate) fn carried(mut self) -> Self {
        for limb in 0..LIMBS - 1 {
            self.0[limb + 1] += self.0[limb] >> LIMB_BITS;
            self.0[limb] &= (1 << LIMB_BITS) - 1;
        }
        self
    }

    /// The nearest double, give or take a last bit that depends on the value alone.
    pub fn value(self) -> f64 {
        if self.0[LIMBS] != 0 {
            return f64::NAN;
        }
        let sum = self.carried();
        if sum.0[LIMBS - 1] < 0 {
            return -Self(sum.0.map(|limb| -limb)).value();
        }
        let lowest = sum
            .0
            .iter()
            .rposition(|&limb| limb != 0)
            .unwrap_or(0)
            .saturating_sub(3);
        let digits = sum.0[lowest..][..4]
            .iter()
            .rev()
            .fold(0u128, |digits, &limb| digits << LIMB_BITS | limb as u128);
        libm::ldexp(digits as f64, (lowest * LIMB_BITS) as i32 - 1074)
    }
}

#[cfg(test)]
mod tests {
    use super::ExactSum;

    fn sum(terms: &[f64]) -> ExactSum {
        let mut sum = ExactSum::default();
        terms.iter().for_each(|&term| sum.add(term));
        sum
    }

    #[test]
    fn terms_of_any_size_cancel_exactly_in_any_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut finite =
                std::iter::repeat_with(|| f64::from_bits(rng.u64(..) >> (rng.u32(..2) * 9)))
                    .filter(|x| x.is_finite());
            let kept = finite.next().unwrap();
            let mut terms: Vec<f64> = finite
                .take(50)
                .flat_map(|x| [x, -x])
                .chain([kept])
                .collect();
            rng.shuffle(&mut terms);
            let (left, right) = terms.split_at(rng.usize(..100));
            assert_eq!(sum(left).merge(sum(right)).value(), kept);
        }
    }

    #[test]
    fn a_term_that_is_not_finite_shows() {
        assert!(
            sum(&[1.0, f64::INFINITY, f64::NEG_INFINITY])
                .value()
                .is_nan()
        );
    }
}
