//! What the kernels of every order share: the basis, the quadrature rule and the mass term.

use super::line::Line;
use crate::forms::{Bilinear, Form};
use crate::polynomials::gauss;
use crate::simd::Real;

pub struct Rule<T> {
    pub line: Line<T>,
    weights: Vec<T>,
    pub mass: Option<T>,
}

fn weights<T: Real>(points: usize) -> Vec<T> {
    let rule = gauss(points, 0);
    let weight = |point: usize| {
        rule[point % points].1 * rule[point / points % points].1 * rule[point / points / points].1
    };
    (0..points.pow(3))
        .map(|point| T::of(weight(point)))
        .collect()
}

impl<T: Real> Rule<T> {
    pub fn new(bilinear: Bilinear, order: usize, points: usize) -> Self {
        Self {
            line: Line::new(order, points),
            weights: weights(points),
            mass: (bilinear.mass != 0.0).then(|| T::of(bilinear.mass)),
        }
    }

    /// The weights of one plane of points, by y and x.
    #[inline(always)]
    pub fn weights<const Q: usize>(&self, z: usize) -> &[[T; Q]] {
        self.weights[z * Q * Q..][..Q * Q].as_chunks().0
    }
}

/// The form that acts on `C` components.
pub const fn form<const C: usize>() -> Form {
    if C == 1 {
        Form::Diffusion
    } else {
        Form::Elasticity
    }
}

/// The points along a line. Hiding their number keeps the compiler from interleaving them until
/// registers spill.
#[inline(always)]
pub fn one_by_one<const Q: usize>() -> std::ops::Range<usize> {
    0..if Q > 2 {
        std::hint::black_box(Q).min(Q)
    } else {
        Q
    }
}
