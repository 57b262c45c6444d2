//! Time steps, each with its right-hand side, solve and checkpoint.

use std::time::Instant;

use comm::{Error, Stopwatch};
use protocol::solved::{Check, Seconds};
use telemetry::status;

use crate::checks::Checks;
use crate::convergence::{self, Convergence};
use crate::discretisation::{Discretisation, Previous};
use crate::files::checkpoint;
use crate::history::History;
use crate::krylov::Solver;
use crate::plan::Plan;
use crate::problem::Problem;
use crate::system::System;
use crate::vector::Vector;

/// The solution as it goes through its steps, and the time that takes. A steady problem is one step.
pub struct TimeStepper<'a, 'w> {
    plan: &'a Plan,
    system: &'a System<'a, 'w>,
    checks: &'a Checks,
    /// Boundary values included.
    pub solution: Vector<f64>,
    pub step: u64,
    pub convergence: Convergence,
    started: Instant,
    setup: Option<f64>,
    pub io: Stopwatch,
    /// The time in the solve, and of that in halo waits and reductions.
    spent: [f64; 3],
}

impl<'a, 'w> TimeStepper<'a, 'w> {
    pub fn new(
        plan: &'a Plan,
        system: &'a System<'a, 'w>,
        checks: &'a Checks,
        started: Instant,
    ) -> Self {
        Self {
            plan,
            system,
            checks,
            solution: system.discretisation.vector(),
            step: 0,
            convergence: Convergence::default(),
            started,
            setup: None,
            io: Stopwatch::default(),
            spent: [0.0; 3],
        }
    }

    pub fn advance(&mut self, solver: &mut Solver) -> Result<(), Error> {
        let (case, discretisation) = (&self.plan.case, self.system.discretisation);
        let boundary = discretisation.known_values(&discretisation.layout.space.boundary);
        let mut right = discretisation.vector();
        let Some(last) = case.steps else {
            return self.solve(solver, &boundary, &mut right);
        };
        match &case.restart {
            Some(path) => {
                self.step = self.io.time(|| {
                    checkpoint::restore(
                        path,
                        self.plan.equations_id,
                        discretisation,
                        &mut self.solution,
                    )
                })?
            }
            None if discretisation.problem.has_exact_solution() => {
                self.solution = discretisation.known_values(&discretisation.layout.all_nodes())
            }
            None => self.set_boundary(&boundary),
        }
        while self.step < last && self.checks.all_held() {
            self.step += 1;
            self.solve(solver, &boundary, &mut right)?;
            if let Some(path) = case.checkpoint.as_ref().filter(|_| self.checks.all_held()) {
                status::phase(&format!("checkpoint of step {}", self.step));
                self.io.time(|| {
                    checkpoint::save(
                        path,
                        self.plan.equations_id,
                        discretisation,
                        &self.solution,
                        self.step,
                    )
                })?;
                self.checks.held(Check::ReadBack);
            }
        }
        Ok(())
    }

    /// Solves for the free nodes, with the boundary values moved to the right-hand side.
    fn solve(
        &mut self,
        solver: &mut Solver,
        boundary: &[f64],
        right: &mut [f64],
    ) -> Result<(), Error> {
        let (system, discretisation) = (self.system, self.system.discretisation);
        let world = discretisation.network.world;
        let clocks = |started: Instant| {
            [
                started.elapsed().as_secs_f64(),
                world.halo_wait.seconds(),
                world.reductions.seconds(),
            ]
        };
        let mut before = clocks(self.started);
        let mut load = discretisation.vector();
        discretisation.load(
            self.step.checked_sub(1).map(|step| Previous {
                step,
                solution: &self.solution,
            }),
            &mut load,
        );
        petsc::Algebra::fill(system, &mut self.solution, 0.0);
        self.set_boundary(boundary);
        system.residual(&load, &self.solution, right);
        drop(load);
        if self.setup.is_none() {
            // So that the wait for the slowest rank's set-up is not counted in the solve as well.
            world.barrier();
            before = clocks(self.started);
            self.setup = Some(before[0] - self.io.seconds());
        }
        status::phase(&if self.step == 0 {
            "solve".into()
        } else {
            format!("step {}", self.step)
        });
        self.convergence = convergence::solve(
            solver,
            self.checks,
            right,
            &mut self.solution,
            self.plan.case.iterations,
        )?;
        self.set_boundary(boundary);
        let after = clocks(self.started);
        self.spent = [0, 1, 2].map(|clock| self.spent[clock] + after[clock] - before[clock]);
        Ok(())
    }

    fn set_boundary(&mut self, boundary: &[f64]) {
        let Discretisation {
            layout, problem, ..
        } = self.system.discretisation;
        let amplitude = if problem.has_exact_solution() {
            Problem::amplitude(self.step)
        } else {
            1.0
        };
        for (at, value) in layout
            .spans(&layout.space.boundary, &self.solution)
            .flatten()
            .zip(boundary)
        {
            self.solution[at] = amplitude * value;
        }
    }

    pub fn seconds(&self, history: &History) -> Seconds {
        let [solve, halo_wait, reductions] = self.spent;
        let own = [
            self.setup.unwrap_or(0.0),
            solve,
            history.operator.seconds(),
            solve - halo_wait - reductions,
            halo_wait,
            reductions,
            self.io.seconds(),
        ];
        let [setup, solve, operator, compute, halo_wait, reductions, io] =
            self.system.discretisation.network.world.spreads(own);
        Seconds {
            setup: setup.max,
            solve: solve.max,
            operator: operator.max,
            compute,
            halo_wait,
            reductions,
            io,
        }
    }
}
