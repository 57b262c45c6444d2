//! Runs the Krylov method until the true residual is small enough, and judges how it ended.

use comm::Error;
use petsc::{Algebra, Finish, Limits, Norm, Shell, Stop};
use protocol::solved::Check;

use crate::checks::Checks;
use crate::krylov::{Guarantee, Solver};
use crate::vector::entrywise;

/// How far above one application's rounding noise a residual may lie and still be noise. The noise
/// adds up over the iterations.
const NOISE_MARGIN: f64 = 200.0;

#[derive(Default)]
pub struct Convergence {
    /// The true residual over the right-hand side.
    pub residual: f64,
    /// A hash of a last repeat that ran out of iterations, whose work is not in the solution.
    pub unfinished_repeat: u64,
}

struct Attempt {
    residual: f64,
    has_converged: bool,
}

/// With a `budget` it makes exactly that many iterations, starting over whenever it converges.
/// The solution is then the converged one if there is any.
pub fn solve(
    solver: &mut Solver,
    checks: &Checks,
    b: &[f64],
    x: &mut [f64],
    budget: Option<u64>,
) -> Result<Convergence, Error> {
    let (discretisation, made) = (solver.system.discretisation, &solver.history.iterations);
    let fingerprint = |x: &[f64]| {
        discretisation
            .layout
            .fingerprint(discretisation.network.world, x)
    };
    let start = made.get();
    let end = budget.map(|budget| start + budget);
    let first = attempt(solver, checks, b, x, end)?;
    let mut convergence = Convergence {
        residual: first.residual,
        unfinished_repeat: 0,
    };
    if !first.has_converged && checks.all_held() {
        check_descent(solver, checks, b, x, first.residual)?;
    }
    // A right-hand side of zero takes no iterations, however often it is solved.
    let Some(end) = end.filter(|&end| checks.all_held() && (start + 1..end).contains(&made.get()))
    else {
        return Ok(convergence);
    };
    let (expected, mut again) = (fingerprint(x), discretisation.vector());
    while checks.all_held() && made.get() < end {
        if !attempt(solver, checks, b, &mut again, Some(end))?.has_converged {
            convergence.unfinished_repeat = fingerprint(&again);
        } else if solver.guarantee == Guarantee::Exact {
            checks.require(Check::Repeat, fingerprint(&again) == expected, || {
                format!(
                    "the same solve gave another answer when repeated, by iteration {}",
                    made.get()
                )
            });
        }
    }
    Ok(convergence)
}

/// The method's own residual drifts from the true one, so what is left is solved for in turn.
fn attempt(
    solver: &mut Solver,
    checks: &Checks,
    b: &[f64],
    x: &mut [f64],
    end: Option<u64>,
) -> Result<Attempt, Error> {
    let (system, history, limits) = (solver.system, solver.history, solver.method.limits);
    let (start, size) = (history.iterations.get(), system.norm(b));
    if size == 0.0 {
        system.fill(x, 0.0);
        return Ok(Attempt {
            residual: 0.0,
            has_converged: true,
        });
    }
    let target = (limits.rtol * size).max(limits.atol);
    let last = end.unwrap_or(start + limits.iterations);
    history.largest_residual.set(size);
    let mut finish = solver.run(
        b,
        size,
        x,
        Limits {
            iterations: last - start,
            ..limits
        },
    );
    let (mut residual, mut previous) = (system.discretisation.vector(), f64::INFINITY);
    loop {
        system.residual(b, x, &mut residual);
        let (left, made) = (system.norm(&residual), history.iterations.get());
        let outcome = Attempt {
            residual: left / size,
            has_converged: left <= target,
        };
        if outcome.has_converged {
            checks.held(Check::Tolerance);
            return Ok(outcome);
        }
        let growth = match solver.guarantee {
            Guarantee::None => history.largest_residual.get() / size,
            Guarantee::NoBreakdown | Guarantee::Exact => 1.0,
        };
        let noise = NOISE_MARGIN
            * (system.rounding_noise(x) + f64::EPSILON * size)
            * ((made - start + 1) as f64).sqrt();
        check_product(solver, checks);
        check_recurrence(solver, checks, &finish, [left, size], growth * noise);
        let has_broken_down = finish.stop == Stop::Breakdown || !left.is_finite();
        let is_stuck =
            has_broken_down || finish.stop == Stop::OutOfIterations || left > 0.7 * previous;
        if !checks.all_held() || (end == Some(made) && !has_broken_down) {
            return Ok(outcome);
        } else if is_stuck && left <= noise && made < last && left.is_finite() {
            return Err(Error::BadInput(format!(
                "a residual of {:e} is beyond double precision on this problem: it stops falling at {:.1e}, so raise --rtol",
                target / size,
                outcome.residual
            )));
        } else if is_stuck || made >= last {
            let what = format!(
                "the residual was still {:.2e} after {} iterations ({})",
                outcome.residual,
                made - start,
                finish.reason
            );
            // The user's materials may differ by so much that rounding alone makes the operator indefinite.
            let is_built_in = system.discretisation.problem.user.is_none();
            if has_broken_down && solver.guarantee >= Guarantee::NoBreakdown && is_built_in {
                checks.failed(Check::Tolerance, what);
                return Ok(outcome);
            }
            return Err(unsuitable(solver, &what));
        }
        let mut correction = system.discretisation.vector();
        let limits = Limits {
            rtol: (0.3 * target / left).max(1e-12),
            atol: 0.0,
            iterations: last - made,
        };
        finish = solver.run(&residual, left, &mut correction, limits);
        system.axpy(x, 1.0, &correction);
        previous = left;
    }
}

/// For a method that fails although every check of the machine held.
fn unsuitable(solver: &Solver, what: &str) -> Error {
    Error::BadInput(format!(
        "{} does not solve this case with this preconditioner and these limits: {what}. Choose another --pc, or other PETSc options",
        solver.method.krylov
    ))
}

/// CG updates its residual alongside the solution, so the two part if either is corrupted.
fn check_recurrence(
    solver: &Solver,
    checks: &Checks,
    finish: &Finish,
    [left, size]: [f64; 2],
    noise: f64,
) {
    let method = &solver.method;
    if method.krylov == "cg"
        && method.norm == Norm::Unpreconditioned
        && finish.stop != Stop::Breakdown
    {
        checks.require(
            Check::Recurrence,
            (left - finish.residual).abs() <= noise + 1e-6 * left,
            || {
                format!(
                    "the true residual is {:.2e} where CG had reached {:.2e}",
                    left / size,
                    finish.residual / size
                )
            },
        );
    }
}

/// PETSc's messages carry no checksum, so its product with a random vector is compared with ours.
fn check_product(solver: &mut Solver, checks: &Checks) {
    if !solver.has_petsc_matrix() {
        return;
    }
    let (system, layout) = (solver.system, &solver.system.discretisation.layout);
    let [mut x, mut ours, mut theirs] = [(); 3].map(|()| system.discretisation.vector());
    layout.noise(&mut x);
    layout.clear_boundary(&mut x);
    system.apply(&x, &mut ours);
    solver.multiply(&x, &mut theirs);
    entrywise!(theirs | ours => *theirs -= ours);
    let gap = system.norm(&theirs) / system.norm(&ours);
    checks.require(Check::Product, gap <= NOISE_MARGIN * f64::EPSILON, || {
        format!("a product with PETSc's matrix differs from ours by {gap:.1e}")
    });
}

/// A solve that ran out of its fixed iterations must at least be nearer the solution than zero is:
/// in the operator's norm, which CG minimises, or in its residual, which other methods do.
fn check_descent(
    solver: &Solver,
    checks: &Checks,
    b: &[f64],
    x: &[f64],
    residual: f64,
) -> Result<(), Error> {
    let system = solver.system;
    let mut product = system.discretisation.vector();
    system.apply(x, &mut product);
    let has_less_energy = system.dot(x, &product) < 2.0 * system.dot(x, b);
    let what = || format!("the solution is no better than zero, with a residual of {residual:.2e}");
    match solver.guarantee {
        Guarantee::NoBreakdown | Guarantee::Exact => {
            _ = checks.require(Check::Descent, has_less_energy, what)
        }
        Guarantee::None if has_less_energy || residual < 1.0 => checks.held(Check::Descent),
        Guarantee::None => return Err(unsuitable(solver, &what())),
    }
    Ok(())
}
