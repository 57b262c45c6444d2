//! The V-cycle, over geometric or algebraic levels.

use kernels::simd::Real;

use super::level::Level;
use crate::vector::{Vector, entrywise};

/// An approximate solver with its own two vectors.
pub trait CoarseSolver<T> {
    fn right(&mut self) -> &mut [T];
    /// Returns the solution for `right`.
    fn solve(&mut self) -> &[T];
    /// Gives back the pages of some work vectors until they are next used.
    fn release_workspace(&mut self) {}
}

/// Between a level and the next coarser one. `spare` is at least as long as `fine`.
pub trait Transfer<T> {
    /// May overwrite `fine`.
    fn restrict(&mut self, fine: &mut [T], coarse: &mut [T], spare: &mut [T]);
    fn prolong(&mut self, coarse: &[T], fine: &mut [T], spare: &mut [T]);
}

/// A level, with all that lie below it.
pub struct Cycle<'w, T> {
    level: Level<'w, T>,
    transfer: Box<dyn Transfer<T> + 'w>,
    coarser: Box<dyn CoarseSolver<T> + 'w>,
}

impl<'w, T: Real> Cycle<'w, T> {
    pub fn boxed(
        level: Level<'w, T>,
        transfer: impl Transfer<T> + 'w,
        coarser: Box<dyn CoarseSolver<T> + 'w>,
    ) -> Box<dyn CoarseSolver<T> + 'w> {
        Box::new(Self {
            level,
            transfer: Box::new(transfer),
            coarser,
        })
    }
}

impl<T: Real> CoarseSolver<T> for Cycle<'_, T> {
    fn right(&mut self) -> &mut [T] {
        &mut self.level.right
    }

    fn solve(&mut self) -> &[T] {
        let Self {
            level,
            transfer,
            coarser,
        } = self;
        level.smooth::<true>();
        level.residual();
        let Level {
            solution,
            product,
            step,
            ..
        } = level;
        transfer.restrict(product, coarser.right(), step);
        transfer.prolong(coarser.solve(), product, step);
        entrywise!(solution | product => *solution = *solution + product);
        level.smooth::<false>();
        &level.solution
    }

    fn release_workspace(&mut self) {
        let Level { product, step, .. } = &mut self.level;
        (*product, *step) = (Vector::new(product.len()), Vector::new(step.len()));
    }
}

impl<T: Real> CoarseSolver<T> for Level<'_, T> {
    fn right(&mut self) -> &mut [T] {
        &mut self.right
    }

    fn solve(&mut self) -> &[T] {
        self.smooth::<true>();
        &self.solution
    }
}
