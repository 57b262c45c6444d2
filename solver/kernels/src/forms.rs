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
    /// The constants of the built-in problems, as `flux_in` takes them.
    pub const STANDARD_MATERIAL: [f64; 2] = [LAMBDA, MU];

    /// `gradient[i][j]` is ∂uᵢ/∂xⱼ. Diffusion's conductivity stands in the place of μ.
    #[inline(always)]
    pub fn flux_in<V: Lanes, const C: usize>(
        self,
        [lambda, mu]: [V; 2],
        gradient: [[V; 3]; C],
    ) -> [[V; 3]; C] {
        let g = gradient;
        match self {
            Self::Diffusion => each!(i in 0..C, from g[0] => each!(j in 0..3 => mu * g[i][j])),
            Self::Elasticity => {
                // σ = λ (∇·u) I + μ (∇u + ∇uᵀ)
                let pressure = lambda * (g[0][0] + g[1][1] + g[2][2]);
                each!(i in 0..C, from g[0] => each!(j in 0..3 => {
                    let shear = mu * (g[i][j] + g[j][i]);
                    if i == j { shear + pressure } else { shear }
                }))
            }
        }
    }

    /// In the standard material.
    #[inline(always)]
    pub fn flux<V: Lanes, const C: usize>(self, gradient: [[V; 3]; C]) -> [[V; 3]; C] {
        let any = gradient[0][0];
        match self {
            Self::Diffusion => gradient,
            Self::Elasticity => self.flux_in([any.constant(LAMBDA), any.constant(MU)], gradient),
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
        let gradient = each!(c in 0..C, from derivatives[0] => self.gradient(derivatives[c]));
        self.tested(weight / self.volume, form.flux(gradient))
    }

    /// `weak_form` in any material.
    #[inline(always)]
    pub fn weak_form_in<const C: usize>(
        &self,
        form: Form,
        material: [V; 2],
        weight: V,
        derivatives: [[V; 3]; C],
    ) -> [[V; 3]; C] {
        let gradient = each!(c in 0..C, from derivatives[0] => self.gradient(derivatives[c]));
        self.tested(weight / self.volume, form.flux_in(material, gradient))
    }

    #[inline(always)]
    fn tested<const C: usize>(&self, scale: V, flux: [[V; 3]; C]) -> [[V; 3]; C] {
        each!(c in 0..C, from flux[0] => each!(d in 0..3 => scale * dot(self.cofactors[d], flux[c])))
    }
}
