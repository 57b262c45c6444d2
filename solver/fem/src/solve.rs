//! One solve from start to end: mesh, operator, Krylov method, checks, files.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use comm::World;
use mesh::Share;
use petsc::Session;
use protocol::case::{Case, HaloMethod, Operator as OperatorName};
use protocol::solved::{Check, Solved};
use telemetry::status;

use crate::discretisation::Discretisation;
use crate::files::output;
use crate::iterate::Solver;
use crate::layout::Network;
use crate::operators::{self, Assembly};
use crate::plan::{Plan, refuse_beyond_indices};
use crate::preconditioner::Identity;
use crate::problem::Problem;
use crate::statistics::{self, Host};
use crate::steps::Run;
use crate::system::{Log, System};
use crate::verify::verify;
use crate::{Error, fingerprints, team};

/// No method needs less memory an unknown than the five vectors of conjugate gradients.
const FEWEST_BYTES: u64 = 40;

/// Solves a case on these ranks. Set-up is timed from `started`.
pub fn solve(
    session: &Session,
    world: &World,
    case: &Case,
    started: Instant,
) -> Result<Solved, Error> {
    status::phase("mesh set-up");
    let (plan, host, simd, share) = session
        .stage(c"Mesh", || prepare(world, case))
        .map_err(Error::BadInput)?;
    let (case, network) = (
        &plan.case,
        Network {
            world,
            method: case.halo.unwrap_or(HaloMethod::Nonblocking),
        },
    );

    status::phase("set-up");
    let _polling = (!host.is_oversubscribed).then(team::Polling::start);
    let problem = Problem::new(case.problem(), &plan.mesh);
    let discretisation = Discretisation::new(
        network,
        problem,
        share,
        [case.order(), case.quadrature()],
        case.steps.is_some(),
    );
    let entries =
        world.count((discretisation.problem.components * discretisation.layout.nodes()) as u64);
    refuse_beyond_indices(entries).map_err(Error::BadInput)?;
    let assembly =
        (plan.operator != OperatorName::MatrixFree).then(|| Assembly::new(&discretisation));
    let operator = RefCell::new(operators::for_krylov(&discretisation, assembly.as_ref()));
    let system = System {
        discretisation: &discretisation,
        operator,
        preconditioner: RefCell::new(Box::new(Identity)),
        size: Cell::new(1.0),
    };
    let log = Log::default();
    let mut solver = session.stage(c"Set-up", || {
        Solver::new(session, &plan, &system, assembly, &log)
    })?;

    let mut run = Run::new(&plan, &system, started);
    session.stage(c"Solve", || run.advance(&mut solver))?;

    status::phase("checking the answer");
    let method = solver.describe(&plan, simd);
    let case_id = solver.case_id(&plan);
    let is_exact = solver.is_exact;
    drop(solver);
    system.preconditioner.replace(Box::new(Identity));
    let (integrals, error_failure) = verify(&system, &run.solution, run.step);
    let fingerprint = is_exact.then(|| {
        format!(
            "{:016x}",
            discretisation.layout.fingerprint(world, &run.solution)
                ^ run.ending.leftover.rotate_left(1)
        )
    });
    // A restart may follow steps that were solved another way.
    let known = fingerprints::known(&case_id).filter(|_| case.restart.is_none());
    let (mut checks, mut known_failure) = (Vec::new(), None);
    match fingerprint.as_deref().zip(known) {
        Some((found, known)) if found == known => checks.push(Check::KnownFingerprint),
        Some((found, known)) => {
            known_failure = Some(format!(
                "the fingerprint is {found}, but this case is known to give {known}"
            ))
        }
        None => {}
    }

    if let Some(path) = &case.output {
        status::phase("writing the output");
        session.stage(c"Output", || {
            run.io
                .time(|| output::write(path, &discretisation, &run.solution))
        })?;
    }
    status::phase("finishing");
    let (seconds, trail) = (run.seconds(&log), log.trail.take());
    let halo_bytes = system.operator.borrow().halo_bytes();
    Ok(Solved {
        failure: run.ending.failure.or(error_failure).or(known_failure),
        checks,
        threads: case.threads() as u32,
        unknowns: plan.unknowns,
        method,
        iterations: log.iterations.get(),
        operator_applications: log.applications.get(),
        residual: Some(run.ending.residual)
            .filter(|residual| residual.is_finite())
            .unwrap_or(f64::MAX),
        l2_error: discretisation
            .problem
            .has_exact_solution()
            .then_some(integrals.l2_error)
            .filter(|error| error.is_finite()),
        solution_integral: Some(integrals.solution)
            .filter(|integral| integral.is_finite())
            .unwrap_or(f64::MAX),
        fingerprint,
        case_id,
        trail: trail.marks,
        trail_stride: 1 << trail.halvings,
        seconds,
        ..statistics::of_ranks(&discretisation, &host, halo_bytes)
    })
}

/// Everything that can refuse a case before any real work, with all ranks refusing together.
fn prepare(world: &World, case: &Case) -> Result<(Plan, Host, &'static str, Share), String> {
    let wanted = case.simd.map(|simd| simd.to_string());
    let simd = kernels::simd::choose(wanted.as_deref())
        .map_err(|sets| format!("--simd: this processor has only {}", sets.join(", ")));
    let threads = team::start(case.threads()).map_err(|error| format!("--threads: {error}"));
    let (simd, plan) = world.agree(
        threads
            .and(simd)
            .and_then(|simd| Ok((simd, Plan::new(case, world.size())?))),
    )?;
    let host = Host::survey(
        world,
        case.threads(),
        FEWEST_BYTES * plan.unknowns / u64::from(world.size()),
    );
    let partition = world.agree(
        match Some(comm::memory::total()).filter(|&memory| memory < host.total) {
            Some(memory) => Err(format!(
                "{} unknowns need over {} GiB on a host that has {} GiB",
                plan.unknowns,
                host.total >> 30,
                memory >> 30
            )),
            None => plan.partition(),
        },
    )?;
    Ok((plan, host, simd, Share::new(partition, world.rank())))
}
