//! The weak forms. Every operator is a(u, v) = ∫ flux(∇u) : ∇v, plus a mass term in time steps.

use crate::each;
use crate::simd::{Lanes, cross, dot};

/// Lamé's constants: a Poisson ratio of 0.3.
pub const LAMBDA: f64 = 1.5;
pub const MU: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Diffusion,
    Elasticity,
}

impl Form {
    /// `gradient[i][j]` is ∂uᵢ/∂xⱼ.
    #[inline(always)]
    pub fn flux<V: Lanes, const C: usize>(self, gradient: [[V; 3]; C]) -> [[V; 3]; C] {
        match self {
            Self::Diffusion => gradient,
            Self::Elasticity => {
                // σ = λ (∇·u) I + μ (∇u + ∇uᵀ)
                let (g, any) = (gradient, gradient[0][0]);
                let pressure = any.constant(LAMBDA) * (g[0][0] + g[1][1] + g[2][2]);
                each!(i in 0..C, from g[0] => each!(j in 0..3 => {
                    let shear = any.constant(MU) * (g[i][j] + g[j][i]);
                    if i == j { shear + pressure } else { shear }
                }))
            }
        }
    }
}

/// The operator ∫ flux(∇u) : ∇v + `mass` ∫ u·v.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bilinear {
    pub form: Form,
    pub mass: f64,
}

/// The map from a reference cell to a real one, at one point.
#[derive(Clone, Copy)]
pub struct Jacobian<V> {
    /// `cofactors[d]` is `volume` times the gradient of reference coordinate `d`.
    pub cofactors: [[V; 3]; 3],
    pub volume: V,
}

impl<V: Lanes> Jacobian<V> {
    /// `tangents[d]` is the derivative of position along reference coordinate `d`.
    #[inline(always)]
    pub fn new(tangents: [[V; 3]; 3]) -> Self {
        let cofactors = each!(d in 0..3 => cross(tangents[(d + 1) % 3], tangents[(d + 2) % 3]));
        Self {
            cofactors,
            volume: dot(tangents[0], cofactors[0]),
        }
    }

    /// `volume` times the real gradient of a function with these reference derivatives.
    #[inline(always)]
    pub fn gradient(&self, derivatives: [V; 3]) -> [V; 3] {
        let c = &self.cofactors;
        each!(i in 0..3 => dot(derivatives, [c[0][i], c[1][i], c[2][i]]))
    }

    /// Turns reference derivatives of u into what multiplies those of v, at a point of this weight.
    #[inline(always)]
    pub fn weak_form<const C: usize>(
        &self,
        form: Form,
        weight: V,
        derivatives: [[V; 3]; C],
    ) -> [[V; 3]; C] {
        let scale = weight / self.volume;
        let flux =
            form.flux(each!(c in 0..C, from derivatives[0] => self.gradient(derivatives[c])));
        each!(c in 0..C, from flux[0] => each!(d in 0..3 => scale * dot(self.cofactors[d], flux[c])))
    }
}
