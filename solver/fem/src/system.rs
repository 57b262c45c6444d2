//! The linear system as PETSc's Krylov methods see it: an operator, a preconditioner and vector
//! arithmetic, all rounding the same way at every rank count. Boundary entries stay zero.

use std::cell::{Cell, RefCell};

use itertools::Itertools;
use petsc::{Algebra, Shell, Storage};

use crate::discretisation::Discretisation;
use crate::operators::{self, Assembly, Operator};
use crate::preconditioner::{Identity, Preconditioner};
use crate::vector::entrywise;

pub struct System<'a, 'w> {
    pub discretisation: &'a Discretisation<'w>,
    pub operator: RefCell<Box<dyn Operator<f64> + 'w>>,
    pub preconditioner: RefCell<Box<dyn Preconditioner + 'w>>,
    /// The norm of the right-hand side in hand.
    pub size: Cell<f64>,
}

impl<'a, 'w> System<'a, 'w> {
    /// With no preconditioner, until PETSc's options have said whose it will be.
    pub fn new(discretisation: &'a Discretisation<'w>, assembly: Option<&Assembly>) -> Self {
        Self {
            discretisation,
            operator: RefCell::new(operators::for_krylov(discretisation, assembly)),
            preconditioner: RefCell::new(Box::new(Identity)),
            size: Cell::new(1.0),
        }
    }

    /// b - A x, away from the boundary.
    pub fn residual(&self, b: &[f64], x: &[f64], residual: &mut [f64]) {
        self.apply(x, residual);
        entrywise!(residual | b => *residual = b - *residual);
        self.discretisation.layout.clear_boundary(residual);
    }

    pub fn dot(&self, x: &[f64], y: &[f64]) -> f64 {
        self.discretisation
            .layout
            .dot(self.discretisation.network.world, x, y)
    }

    pub fn norm(&self, x: &[f64]) -> f64 {
        self.dot(x, x).sqrt()
    }

    /// About the rounding error in A x: the effect of disturbing each entry in its last bit.
    pub fn rounding_noise(&self, x: &[f64]) -> f64 {
        let [mut disturbance, mut effect] = [(); 2].map(|()| self.discretisation.vector());
        self.discretisation.layout.noise(&mut disturbance);
        entrywise!(disturbance | x => *disturbance *= x);
        self.apply(&disturbance, &mut effect);
        f64::EPSILON * self.norm(&effect)
    }
}

impl Shell for System<'_, '_> {
    fn apply(&self, x: &[f64], y: &mut [f64]) {
        self.operator.borrow_mut().apply(x, y);
        self.discretisation.layout.clear_boundary(y);
    }

    fn precondition(&self, residual: &[f64], correction: &mut [f64]) {
        self.preconditioner
            .borrow_mut()
            .apply(residual, self.size.get(), correction);
    }

    fn diagonal(&self, diagonal: &mut [f64]) {
        self.discretisation.diagonal(diagonal);
    }
}

impl Algebra for System<'_, '_> {
    fn allocate(&self) -> Storage {
        Box::new(self.discretisation.vector())
    }

    fn dots(&self, x: &[f64], others: &[&[f64]]) -> Vec<f64> {
        let Discretisation {
            layout, network, ..
        } = self.discretisation;
        network.world.sums(
            &others
                .iter()
                .map(|other| layout.products(x, other))
                .collect_vec(),
        )
    }

    fn local_dot(&self, x: &[f64], y: &[f64]) -> f64 {
        self.discretisation.layout.products(x, y).value()
    }

    fn axpy(&self, y: &mut [f64], a: f64, x: &[f64]) {
        entrywise!(y | x => *y = a.mul_add(x, *y));
    }

    fn aypx(&self, y: &mut [f64], a: f64, x: &[f64]) {
        entrywise!(y | x => *y = a.mul_add(*y, x));
    }

    fn copy(&self, from: &[f64], to: &mut [f64]) {
        entrywise!(to | from => *to = from);
    }

    fn fill(&self, x: &mut [f64], value: f64) {
        entrywise!(x | => *x = value);
    }
}
