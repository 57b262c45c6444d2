//! Checks the discretisation against the exact solution, with a bound that holds on any mesh.
//!
//! Let I be the interpolant of the exact solution and d the solution's distance from it. Galerkin's
//! equations give (d, b - A I) = a(d, u - I), which is at most |d| |u - I| in the operator's norm.
//! Both sides come from separate code, so a wrong operator, load or geometry breaks the bound, while
//! a coarse mesh does not. The bound holds for any d, so it does not judge the solution: the true
//! residual does.

use protocol::solved::Check;

use crate::checks::Checks;
use crate::discretisation::{Integrals, Previous};
use crate::problem::Problem;
use crate::system::System;
use crate::vector::entrywise;

/// Workspace for quadrature, which the bound leaves out.
const SLACK: f64 = 4.0;

/// The integrals of the solution at `step` (zero if steady).
pub fn verify(system: &System, solution: &[f64], step: u64, checks: &Checks) -> Integrals {
    let discretisation = system.discretisation;
    if !discretisation.problem.has_exact_solution() {
        return discretisation.integrals(solution, None, 1.0);
    }
    let (exact, amplitude) = (
        discretisation.known_values(&discretisation.layout.all_nodes()),
        Problem::amplitude(step),
    );
    let [mut interpolant, mut load, mut defect] = [(); 3].map(|()| discretisation.vector());
    let previous = step.checked_sub(1).map(|step| {
        let amplitude = Problem::amplitude(step);
        entrywise!(defect | exact => *defect = amplitude * exact);
        Previous {
            step,
            solution: &defect,
        }
    });
    discretisation.load(previous, &mut load);
    entrywise!(interpolant | exact => *interpolant = amplitude * exact);
    drop(exact);
    let integrals = discretisation.integrals(solution, Some(&interpolant), amplitude);
    system.residual(&load, &interpolant, &mut defect);

    // Positions are rounded too, by more the farther the mesh lies from the origin.
    let mesh = discretisation.subdomain.mesh();
    let farthest = mesh
        .bounds()
        .as_flattened()
        .iter()
        .fold(0.0, |most: f64, x| most.max(x.abs()));
    let noise = 100.0
        * system.rounding_noise(&interpolant)
        * (1.0 + farthest * mesh.cuts() as f64 / mesh.shortest_edge());
    let (mut distance, mut product) = (interpolant, load);
    entrywise!(distance | solution => *distance = solution - *distance);
    discretisation.layout.clear_boundary(&mut distance);
    petsc::Shell::apply(system, &distance, &mut product);
    let bound =
        SLACK * integrals.interpolation_error * system.dot(&distance, &product).abs().sqrt()
            + noise * system.norm(&distance);
    let holds = system.dot(&distance, &defect).abs() <= bound && integrals.l2_error.is_finite();
    checks.require(Check::ExactSolution, holds, || {
        format!(
            "the error of {:.2e} is more than the mesh explains",
            integrals.l2_error
        )
    });
    integrals
}
