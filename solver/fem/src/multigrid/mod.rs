//! Multigrid that gives the same bits on any ranks: down in order, then in space, and below the cells of
//! a mesh file by aggregation. Smoothing is by Chebyshev's iteration, and a cycle has no reduction.

mod algebraic;
mod centred;
mod cycle;
mod geometric;
mod level;
mod transfer;

use kernels::hexahedra::Precision;

use crate::discretisation::Discretisation;
use crate::operators::Assembly;
use crate::preconditioner::Preconditioner;
use crate::vector::entrywise;
use cycle::CoarseSolver;
use geometric::Grid;

pub struct Multigrid<'w, T> {
    cycle: Box<dyn CoarseSolver<T> + 'w>,
    /// The levels work on a mesh of unit size, so that single precision has the range.
    unit: f64,
}

impl<'w, T: Precision> Multigrid<'w, T> {
    /// `assembly` is that of the discretisation itself, if it was made.
    pub fn new(discretisation: &Discretisation<'w>, assembly: Option<Assembly>) -> Self {
        Self {
            cycle: Grid::finest(discretisation).cycle(&discretisation.layout, assembly),
            unit: discretisation.problem.operator_scale(),
        }
    }
}

impl<T: Precision> Preconditioner for Multigrid<'_, T> {
    fn release_workspace(&mut self) {
        self.cycle.release_workspace();
    }

    fn apply(&mut self, residual: &[f64], size: f64, correction: &mut [f64]) {
        let (right, scale) = (self.cycle.right(), 1.0 / size);
        entrywise!(right | residual => *right = T::of(scale * residual));
        let (solution, scale) = (self.cycle.solve(), size / self.unit);
        entrywise!(correction | solution => *correction = scale * solution.wide());
    }
}
