//! The problems: a weak form, a source, boundary values, and perhaps an exact solution.

use std::sync::Arc;

use kernels::each;
use kernels::forms::{Form, LAMBDA, MU};
use kernels::simd::{Lanes, dot};
use mesh::{Mesh, Space};
use protocol::case::Problem as Name;

use crate::user_problem::UserProblem;

pub struct Problem {
    /// Its loads, fixed values and materials replace those that `name` stands for.
    pub user: Option<Arc<UserProblem>>,
    pub name: Name,
    pub form: Form,
    pub components: usize,
    /// The corner and the longest side of a box around the mesh. Solutions scale with them.
    pub origin: [f64; 3],
    pub size: f64,
    /// One over `size` along the mesh's axes, and zero across a plane.
    scales: [f64; 3],
}

/// A function's value, gradient and second derivatives.
#[derive(Clone, Copy)]
pub struct Smooth<V> {
    pub value: V,
    pub gradient: [V; 3],
    hessian: [[V; 3]; 3],
}

/// Each component of a manufactured solution is two bumps h / (1 + k² |x - c|²). They are rich in
/// modes, and need no library function, so they are fast and round alike everywhere.
const BUMPS: [(f64, f64, [f64; 3]); 2] =
    [(1.0, 2.0, [0.3, 0.45, 0.2]), (-0.7, 1.5, [0.8, 0.15, 0.65])];

impl Problem {
    pub fn new(name: Name, mesh: &Mesh, user: Option<Arc<UserProblem>>) -> Self {
        let [origin, far] = mesh.bounds();
        let size = (0..3)
            .map(|axis| far[axis] - origin[axis])
            .fold(0.0, f64::max);
        let (form, components) = if name == Name::Elasticity {
            (Form::Elasticity, mesh.dimension())
        } else {
            (Form::Diffusion, 1)
        };
        let scales = [0, 1, 2].map(|axis| f64::from(axis < mesh.dimension()) / size);
        Self {
            user,
            name,
            form,
            components,
            origin,
            size,
            scales,
        }
    }

    pub fn has_exact_solution(&self) -> bool {
        self.user.is_none() && !matches!(self.name, Name::UnitLoad | Name::Minife)
    }

    /// The source, where there is no exact solution to work it out from.
    pub fn constant_source(&self) -> [f64; 3] {
        self.user.as_ref().map_or([1.0; 3], |user| user.body_force)
    }

    pub fn has_materials(&self) -> bool {
        self.user
            .as_ref()
            .is_some_and(|user| !user.materials.is_empty())
    }

    /// The material at each place of a space. Empty where all is of the standard one.
    pub fn materials(&self, space: &Space) -> Vec<[f64; 2]> {
        match &self.user {
            Some(user) if self.has_materials() => {
                space.patches().map(|patch| user.materials[patch]).collect()
            }
            _ => Vec::new(),
        }
    }

    /// How many times as large the operator is as on the same mesh at unit size.
    pub fn operator_scale(&self) -> f64 {
        if self.scales[2] == 0.0 {
            1.0
        } else {
            self.size
        }
    }

    /// One over the length of a time step.
    pub fn rate(&self) -> f64 {
        10.0 / (self.size * self.size)
    }

    /// The factor on the source, and on an exact solution, at a time step. It is 1 at step 0.
    pub fn amplitude(step: u64) -> f64 {
        1.0 + 0.5 * libm::sin(0.5 * step as f64)
    }

    #[inline(always)]
    pub fn exact<V: Lanes<Real = f64>>(&self, component: usize, x: [V; 3]) -> Smooth<V> {
        let (zero, one) = (x[0].splat(0.0), x[0].splat(1.0));
        let mut u = Smooth {
            value: zero,
            gradient: [zero; 3],
            hessian: [[zero; 3]; 3],
        };
        if component >= self.components {
            return u;
        }
        if self.name == Name::Patch {
            u.gradient = each!(i in 0..3 => zero.splat([1.0, -2.0, 3.0][i] * self.scales[i]));
            u.value = one
                + dot(
                    u.gradient,
                    each!(i in 0..3 => x[i] - zero.splat(self.origin[i])),
                );
            return u;
        }
        for (height, sharpness, centre) in BUMPS {
            let k = each!(i in 0..3 => zero.splat(sharpness * self.scales[i]));
            let r = each!(i in 0..3 => k[i] * (x[i] - zero.splat(self.origin[i] + self.size * centre[(i + component) % 3])));
            let w = one / (one + dot(r, r));
            let (derivative, kr) = (
                zero.splat(-2.0 * height) * w * w,
                each!(i in 0..3 => k[i] * r[i]),
            );
            let bend = zero.splat(-4.0) * derivative * w;
            u.value = w.fma(zero.splat(height), u.value);
            u.gradient = each!(i in 0..3 => derivative.fma(kr[i], u.gradient[i]));
            u.hessian = each!(i in 0..3 => each!(j in 0..3 => {
                let sum = (bend * kr[i]).fma(kr[j], u.hessian[i][j]);
                if i == j { derivative.fma(k[i] * k[i], sum) } else { sum }
            }));
        }
        u
    }

    /// The exact solution and its source. This is the strong form, written apart from the weak one,
    /// so that the error of a solve tests the two against each other.
    #[inline(always)]
    pub fn solution_and_source<V: Lanes<Real = f64>>(&self, x: [V; 3]) -> [[V; 3]; 2] {
        let zero = x[0].splat(0.0);
        if self.form == Form::Diffusion {
            let Smooth {
                value, hessian: h, ..
            } = self.exact(0, x);
            return [
                [value, zero, zero],
                [-(h[0][0] + h[1][1] + h[2][2]), zero, zero],
            ];
        }
        let u = each!(c in 0..3 => self.exact(c, x));
        let source = each!(c in 0..3 => {
            let laplacian = u[c].hessian[0][0] + u[c].hessian[1][1] + u[c].hessian[2][2];
            let divergence_derivative = u[0].hessian[0][c] + u[1].hessian[1][c] + u[2].hessian[2][c];
            -(zero.splat(MU) * laplacian + zero.splat(LAMBDA + MU) * divergence_derivative)
        });
        [each!(c in 0..3 => u[c].value), source]
    }

    /// The exact solution where there is one, and otherwise a function with the right boundary values.
    pub fn known_values(&self, component: usize, positions: &[[f64; 3]], values: &mut [f64]) {
        if !self.has_exact_solution() {
            let is_hot = |x: f64| self.name == Name::Minife && x > 1.0 - 1e-13;
            return values
                .iter_mut()
                .zip(positions)
                .for_each(|(value, position)| *value = is_hot(position[0]).into());
        }
        kernels::on_lanes!(|zero: f64| for (values, positions) in values
            .chunks_mut(zero.width())
            .zip(positions.chunks(zero.width()))
        {
            let part = zero.part(values.len());
            let x = each!(axis in 0..3 => {
                values.iter_mut().zip(positions).for_each(|(value, position)| *value = position[axis]);
                zero.load_part(part, values)
            });
            self.exact(component, x).value.store_part(part, values);
        });
    }
}
