//! Checks a solution against the exact one, with a bound that holds on any mesh.
//!
//! Let I be the interpolant of the exact solution and d the solution's distance from it. Galerkin's
//! equations give (d, b - A I) = a(d, u - I), which is at most |d| |u - I| in the operator's norm.
//! Both sides come from separate code, so a wrong operator, load or geometry breaks the bound, while
//! a coarse mesh or an unconverged solve does not.

use crate::discretisation::{Integrals, Previous};
use crate::problem::Problem;
use crate::system::System;
use crate::team::entrywise;

/// Room for quadrature, which the bound leaves out.
const SLACK: f64 = 4.0;

/// The integrals of the solution at `step` (zero if steady), and what is wrong with it.
pub fn verify(system: &System, solution: &[f64], step: u64) -> (Integrals, Option<String>) {
    let discretisation = system.discretisation;
    if !discretisation.problem.has_exact_solution() {
        return (discretisation.integrals(solution, None, 1.0), None);
    }
    let (exact, pulse) = (
        discretisation.known_values(&discretisation.layout.all_nodes()),
        Problem::pulse(step),
    );
    let [mut interpolant, mut load, mut defect] = [(); 3].map(|()| discretisation.vector());
    let previous = step.checked_sub(1).map(|step| {
        let pulse = Problem::pulse(step);
        entrywise!(defect | exact => *defect = pulse * exact);
        Previous {
            step,
            solution: &defect,
        }
    });
    discretisation.load(previous, &mut load);
    entrywise!(interpolant | exact => *interpolant = pulse * exact);
    drop(exact);
    let integrals = discretisation.integrals(solution, Some(&interpolant), pulse);
    system.residual(&load, &interpolant, &mut defect);

    // Positions are rounded too, by more the farther the mesh lies from the origin.
    let mesh = discretisation.share.mesh();
    let farthest = mesh
        .bounds()
        .as_flattened()
        .iter()
        .fold(0.0, |most: f64, x| most.max(x.abs()));
    let noise =
        100.0 * system.rounding_noise(&interpolant) * (1.0 + farthest / mesh.shortest_edge());
    let (mut distance, mut product) = (interpolant, load);
    entrywise!(distance | solution => *distance = solution - *distance);
    discretisation.layout.clear_boundary(&mut distance);
    petsc::Shell::apply(system, &distance, &mut product);
    let bound =
        SLACK * integrals.interpolation_error * system.dot(&distance, &product).abs().sqrt()
            + noise * system.norm(&distance);
    let holds = system.dot(&distance, &defect).abs() <= bound && integrals.l2_error.is_finite();
    let failure = (!holds).then(|| {
        format!(
            "the error of {:.2e} is more than the mesh explains",
            integrals.l2_error
        )
    });
    (integrals, failure)
}
