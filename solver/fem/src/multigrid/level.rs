//! One level of the hierarchy: its operator, and Chebyshev's iteration over its diagonal.

use std::ops::Range;

use comm::World;
use kernels::simd::Real;

use crate::layout::Layout;
use crate::operators::Operator;
use crate::vector::Vector;
use crate::vector::entrywise;

pub struct Level<'w, T> {
    operator: Box<dyn Operator<T> + 'w>,
    /// Zero on the boundary, which keeps corrections off it whatever the residual holds there.
    inverse_diagonal: Vector<T>,
    /// The eigenvalues to damp, and the degree of the polynomial.
    band: Range<f64>,
    degree: usize,
    pub right: Vector<T>,
    pub solution: Vector<T>,
    pub product: Vector<T>,
    /// Free between smoothings, and perhaps longer than a vector.
    pub step: Vector<T>,
}

impl<'w, T: Real> Level<'w, T> {
    /// `diagonal` is zero at the unknowns that are to stay zero.
    pub fn new(operator: Box<dyn Operator<T> + 'w>, mut diagonal: Vector<T>) -> Self {
        entrywise!(diagonal | => if *diagonal != T::default() { *diagonal = T::of(1.0) / *diagonal });
        let [right, solution, product, step] = [(); 4].map(|()| Vector::new(diagonal.len()));
        Self {
            operator,
            inverse_diagonal: diagonal,
            band: 0.0..0.0,
            degree: 0,
            right,
            solution,
            product,
            step,
        }
    }

    /// Sets the polynomial to damp the eigenvalues from `largest / spread` to `largest`.
    pub fn damping(self, degree: usize, largest: f64, spread: f64) -> Self {
        Self {
            degree,
            band: largest / spread..largest,
            ..self
        }
    }

    /// Improves `solution`, or with `FROM_ZERO` replaces it.
    pub fn smooth<const FROM_ZERO: bool>(&mut self) {
        let Self {
            operator,
            inverse_diagonal: inverse,
            right,
            solution,
            product,
            step,
            ..
        } = self;
        let (centre, radius) = (
            (self.band.end + self.band.start) / 2.0,
            (self.band.end - self.band.start) / 2.0,
        );
        let (mut rho, weight) = (radius / centre, T::of(1.0 / centre));
        if FROM_ZERO {
            entrywise!(solution | inverse, right => *solution = weight * inverse * right);
        } else if self.degree == 1 {
            operator.apply(solution, product);
            entrywise!(solution | inverse, right, product => *solution = (weight * inverse).fma(right - product, *solution));
        } else {
            operator.apply(solution, product);
            entrywise!(solution, step | inverse, right, product => {
                *step = weight * inverse * (right - product);
                *solution = *solution + *step;
            });
        }
        for degree in 1..self.degree {
            let next = 1.0 / (2.0 * centre / radius - rho);
            let (keep, weight) = (T::of(next * rho), T::of(2.0 * next / radius));
            rho = next;
            operator.apply(solution, product);
            // From zero the first step is the solution itself, and nobody needs the last step.
            match (FROM_ZERO && degree == 1, degree + 1 == self.degree) {
                (true, true) => {
                    entrywise!(solution | inverse, right, product => *solution = *solution + keep.fma(*solution, weight * inverse * (right - product)))
                }
                (false, true) => {
                    entrywise!(solution | step, inverse, right, product => *solution = *solution + keep.fma(step, weight * inverse * (right - product)))
                }
                (is_first, false) => entrywise!(solution, step | inverse, right, product => {
                    *step = keep.fma(if is_first { *solution } else { *step }, weight * inverse * (right - product));
                    *solution = *solution + *step;
                }),
            }
        }
    }

    /// For a coarsest level: a polynomial that spans the whole spectrum, and takes 95% off the error.
    pub fn solving(self, spectrum: Range<f64>) -> Self {
        let degree = (1.85 * (spectrum.end / spectrum.start).sqrt()).ceil() as usize;
        Self {
            degree,
            band: spectrum,
            ..self
        }
    }

    /// Leaves the residual in `product`.
    pub fn residual(&mut self) {
        let Self {
            operator,
            right,
            solution,
            product,
            ..
        } = self;
        operator.apply(solution, product);
        entrywise!(product | right => *product = right - *product);
    }

    /// Estimates the extreme eigenvalues of the operator over its diagonal, from inside, by
    /// Lanczos's method in the form of conjugate gradients on noise.
    pub fn spectrum(&mut self, world: &World, layout: &Layout, most_steps: usize) -> Range<f64> {
        let Self {
            operator,
            inverse_diagonal: inverse,
            right: residual,
            solution: direction,
            product,
            step,
            ..
        } = self;
        let scaled = &mut step[..residual.len()];
        layout.noise(residual);
        entrywise!(residual, direction | inverse => {
            // Weighted by the diagonal, so that small cells count as much as large ones.
            *residual = if inverse == T::default() { inverse } else { *residual / T::of(inverse.wide().sqrt()) };
            *direction = inverse * *residual;
        });
        let first = layout.dot(world, residual, direction);
        let (mut size, mut carried) = (first, [0.0; 2]);
        // Each row of the tridiagonal matrix: its diagonal entry, and the square of the one before.
        let mut rows = Vec::new();
        while rows.len() < most_steps && size > 1e-7 * first {
            operator.apply(direction, product);
            let alpha = size / layout.dot(world, direction, product);
            let factor = T::of(-alpha);
            entrywise!(residual, scaled | product, inverse => {
                *residual = factor.fma(product, *residual);
                *scaled = inverse * *residual;
            });
            let beta = layout.dot(world, residual, scaled) / size;
            let factor = T::of(beta);
            entrywise!(direction | scaled => *direction = factor.fma(*direction, scaled));
            rows.push([1.0 / alpha + carried[0], carried[1]]);
            (size, carried) = (beta * size, [beta / alpha, beta / (alpha * alpha)]);
        }
        match rows.len() {
            0 => 1.0..1.0,
            len => eigenvalue(&rows, 0)..eigenvalue(&rows, len - 1),
        }
    }
}

/// The `index`-th smallest eigenvalue, by bisection on the count of negative pivots.
fn eigenvalue(rows: &[[f64; 2]], index: usize) -> f64 {
    let (mut low, mut high) = (0.0, 2.0 * rows.iter().map(|row| row[0]).sum::<f64>());
    for _ in 0..60 {
        let middle = f64::midpoint(low, high);
        let pivots = rows.iter().scan(1.0, |pivot, [entry, square]| {
            *pivot = entry - middle - square / *pivot;
            Some(*pivot)
        });
        *(if pivots.filter(|&pivot| pivot < 0.0).count() > index {
            &mut high
        } else {
            &mut low
        }) = middle;
    }
    high
}
