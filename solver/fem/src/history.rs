//! The work and the residual history of the Krylov method.

use std::cell::{Cell, RefCell};

use comm::Stopwatch;
use petsc::Monitor;
use telemetry::status;

use crate::layout::mix;

/// What the Krylov method has done, over all its solves.
#[derive(Default)]
pub struct History {
    pub operator: Stopwatch,
    pub applications: Cell<u64>,
    /// The iterations of finished solves.
    pub iterations: Cell<u64>,
    pub residuals: RefCell<ResidualHashes>,
    /// The largest residual norm since this was last reset.
    pub largest_residual: Cell<f64>,
}

/// A running hash of the residual norms, kept at every `2^halvings`-th iteration.
#[derive(Default)]
pub struct ResidualHashes {
    hash: u64,
    pub kept: Vec<u32>,
    pub halvings: u32,
}

impl Monitor for History {
    fn operator(&self, apply: &mut dyn FnMut()) {
        self.applications.update(|count| count + 1);
        self.operator.time(apply);
    }

    fn iterated(&self, iteration: u64, residual: f64) {
        const MOST_KEPT: usize = 2048;
        let (iteration, hashes) = (
            self.iterations.get() + iteration,
            &mut *self.residuals.borrow_mut(),
        );
        self.largest_residual
            .update(|largest| largest.max(residual));
        status::iteration(iteration + 1);
        hashes.hash = mix(hashes.hash ^ residual.to_bits());
        if iteration == (hashes.kept.len() as u64) << hashes.halvings {
            hashes.kept.push(hashes.hash as u32);
        }
        if hashes.kept.len() > MOST_KEPT {
            hashes.kept = hashes.kept.iter().copied().step_by(2).collect();
            hashes.halvings += 1;
        }
    }
}
