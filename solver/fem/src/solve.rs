//! One solve from start to end: mesh, space and forms, solver, time steps, checks, output.

use std::path::PathBuf;
use std::time::Instant;

use comm::{AuditedSums, Error, World};
use mesh::Subdomain;
use petsc::Session;
use protocol::case::{Case, Operator};
use protocol::solved::{Check, Solved};
use telemetry::status;

use crate::checks::Checks;
use crate::discretisation::Discretisation;
use crate::files::output;
use crate::history::History;
use crate::krylov::{Guarantee, Solver};
use crate::operators::Assembly;
use crate::plan::{Plan, refuse_beyond_indices};
use crate::preconditioner::Identity;
use crate::problem::Problem;
use crate::statistics::{self, Host};
use crate::steps::TimeStepper;
use crate::system::System;
use crate::verify::verify;
use crate::{arithmetic, fingerprints, threads};

/// Solves a case on these ranks, which all get the same result or error. Set-up is timed from `started`.
pub fn solve(
    session: &Session,
    world: &World,
    case: &Case,
    started: Instant,
) -> Result<Solved, Error> {
    // 1. Start the threads, and have each work out a known answer.
    let simd = world.agree(start_cores(case)).map_err(Error::BadInput)?;
    arithmetic::check(world)?;

    // 2. Make the mesh, and take this rank's part of it.
    status::phase("mesh set-up");
    let mesh = session.stage(c"Mesh", || {
        let plan = world.agree(Plan::new(case, world.size()))?;
        let host = Host::survey(world, case.threads(), plan.unknowns)?;
        let subdomain = Subdomain::new(plan.partition(world)?, world.rank());
        Ok((plan, host, subdomain))
    });
    let (plan, host, subdomain) = mesh.map_err(Error::BadInput)?;
    let _polling = (!host.is_oversubscribed).then(threads::Polling::start);

    // 3. Define the finite element space and the forms on it, and from those the operator.
    status::phase("set-up");
    let problem = Problem::new(case.problem(), &plan.mesh, plan.user.clone());
    let discretisation = Discretisation::new(world, case, problem, subdomain);
    let (problem, layout) = (&discretisation.problem, &discretisation.layout);
    refuse_beyond_indices(world.count((problem.components * layout.nodes()) as u64))
        .map_err(Error::BadInput)?;
    let assembly =
        (plan.operator != Operator::MatrixFree).then(|| Assembly::new(&discretisation, layout));
    let system = System::new(&discretisation, assembly.as_ref());

    // 4. Set up the Krylov method and its preconditioner.
    let (history, sums) = (History::default(), AuditedSums::new(world));
    let reduce = |parts: &mut [f64]| sums.add(parts);
    let mut solver = session.stage(c"Set-up", || {
        Solver::new(
            session,
            &plan,
            &system,
            assembly,
            &history,
            (&sums, &reduce),
        )
    });
    let (method, case_id) = (solver.describe(&plan), solver.case_id(&plan));
    let is_exact = solver.guarantee == Guarantee::Exact;

    // 5. Solve: once, or for each time step with its checkpoint.
    let checks = Checks::default();
    let mut stepper = TimeStepper::new(&plan, &system, &checks, started);
    session.stage(c"Solve", || stepper.advance(&mut solver))?;
    drop(solver);
    system.preconditioner.replace(Box::new(Identity));
    let (solution, convergence) = (&stepper.solution, &stepper.convergence);

    // 6. Check the answer. A checksum or an audit that failed would have ended the job by now.
    status::phase("checking the answer");
    arithmetic::check(world)?;
    checks.held(Check::Arithmetic);
    checks.held(Check::Checksums);
    if sums.audited() > 0 {
        checks.held(Check::Reductions);
    }
    let integrals = verify(&system, solution, stepper.step, &checks);
    let fingerprint = is_exact.then(|| {
        let hash =
            layout.fingerprint(world, solution) ^ convergence.unfinished_repeat.rotate_left(1);
        format!("{hash:016x}")
    });
    if let Some(found) = &fingerprint {
        fingerprints::check(&case_id, found, &checks);
    }

    // 7. Save it. A wrong answer is evidence, but must not replace an earlier one.
    let may_write = |path: &&PathBuf| checks.all_held() || world.count(path.exists().into()) == 0;
    if let Some(path) = plan.case.output.as_ref().filter(may_write) {
        status::phase("writing the output");
        let write = || output::write(path, &discretisation, solution);
        session.stage(c"Output", || stepper.io.time(write))?;
        checks.held(Check::ReadBack);
    }

    // 8. Gather the figures. JSON has no place for one that is not finite.
    status::phase("finishing");
    let finite = |figure: f64| figure.is_finite().then_some(figure);
    let ((checks, failure), residuals) = (checks.take(), history.residuals.take());
    let halo_bytes = system.operator.borrow().halo_bytes();
    Ok(Solved {
        failure,
        checks,
        notes: plan.notes(),
        threads: case.threads() as u32,
        unknowns: plan.unknowns,
        method: format!("{method}, {simd}"),
        iterations: history.iterations.get(),
        operator_applications: history.applications.get(),
        residual: finite(convergence.residual).unwrap_or(f64::MAX),
        l2_error: finite(integrals.l2_error).filter(|_| problem.has_exact_solution()),
        solution_integral: finite(integrals.solution).unwrap_or(f64::MAX),
        fingerprint,
        case_id,
        residual_history: residuals.kept,
        history_stride: 1 << residuals.halvings,
        seconds: stepper.seconds(&history),
        ..statistics::of_ranks(&discretisation, &host, halo_bytes)
    })
}

/// Starts the threads, and chooses and names the instruction set.
fn start_cores(case: &Case) -> Result<&'static str, String> {
    threads::start(case.threads())?;
    let wanted = case.simd.map(|simd| simd.to_string());
    kernels::simd::choose(wanted.as_deref())
        .map_err(|sets| format!("--simd: this processor has only {}", sets.join(", ")))
}
