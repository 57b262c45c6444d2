//! What a preconditioner of ours can do, and the simple ones.

use crate::discretisation::Discretisation;
use crate::vector::Vector;
use crate::vector::entrywise;

pub trait Preconditioner {
    /// `size` is the norm of the solve's first residual.
    fn apply(&mut self, residual: &[f64], size: f64, correction: &mut [f64]);

    /// Gives back the pages of some work vectors until they are next used.
    fn release_workspace(&mut self) {}
}

/// The inverse of the operator's diagonal.
pub struct Jacobi(Vector<f64>);

impl Jacobi {
    pub fn new(discretisation: &Discretisation) -> Self {
        let mut inverse = discretisation.vector();
        discretisation.diagonal(&mut inverse);
        entrywise!(inverse | => *inverse = 1.0 / *inverse);
        Self(inverse)
    }
}

impl Preconditioner for Jacobi {
    fn apply(&mut self, residual: &[f64], _: f64, correction: &mut [f64]) {
        let inverse = &self.0;
        entrywise!(correction | inverse, residual => *correction = inverse * residual);
    }
}

pub struct Identity;

impl Preconditioner for Identity {
    fn apply(&mut self, residual: &[f64], _: f64, correction: &mut [f64]) {
        entrywise!(correction | residual => *correction = residual);
    }
}
