//! Runs PETSc's Krylov method until the true residual is small enough, and judges how it ended.

use itertools::Itertools;
use petsc::{Algebra, Finish, Krylov, Limits, Method, Session};
use protocol::case::Operator;

use crate::operators::{Assembly, aij};
use crate::plan::Plan;
use crate::system::{Log, System};
use crate::{Error, preconditioner};

/// How far above one application's rounding noise a residual may lie and still be noise. The noise
/// adds up over the iterations.
const NOISE_MARGIN: f64 = 200.0;

/// Options that leave every operation of CG to our exact arithmetic, and its result to its limits.
const HARMLESS: [&str; 9] = [
    "-ksp_type",
    "-ksp_rtol",
    "-ksp_atol",
    "-ksp_max_it",
    "-ksp_norm_type",
    "-ksp_monitor",
    "-ksp_view",
    "-ksp_converged_r",
    "-ksp_error_if",
];

pub struct Solver<'a, 'w> {
    system: &'a System<'a, 'w>,
    log: &'a Log,
    krylov: Krylov<'a>,
    method: Method,
    /// Whether the result is the same to the bit at every rank count.
    pub is_exact: bool,
    /// With a PETSc matrix, where each of its rows is in our vectors.
    positions: Option<Vec<usize>>,
}

pub struct Ending {
    /// The true residual over the right-hand side.
    pub residual: f64,
    pub failure: Option<String>,
    /// A hash of work that is not in the solution.
    pub leftover: u64,
}

enum Attempt {
    Converged(f64),
    /// The fixed number of iterations ran out.
    Unfinished(f64),
    Wrong(f64, String),
}

impl<'a, 'w> Solver<'a, 'w> {
    pub fn new(
        session: &'a Session,
        plan: &Plan,
        system: &'a System<'a, 'w>,
        assembly: Option<Assembly>,
        log: &'a Log,
    ) -> Result<Self, Error> {
        let discretisation = system.discretisation;
        let (world, layout, components) = (
            discretisation.network.world,
            &discretisation.layout,
            discretisation.problem.components,
        );
        let (mut krylov, positions) = match assembly.filter(|_| plan.operator == Operator::Petsc) {
            Some(assembly) => (
                Krylov::on_matrix(
                    aij::matrix(session, discretisation, &assembly)?,
                    &plan.preconditioner,
                    log,
                )?,
                Some(aij::positions(layout, components)),
            ),
            None => (
                Krylov::on_shell(
                    session,
                    world.communicator(),
                    components * layout.nodes(),
                    system,
                    system,
                    log,
                )?,
                None,
            ),
        };
        if plan.preconditioner == "hypre" {
            aij::tune_hypre(session)?;
        }
        let limits = Limits {
            rtol: plan.case.rtol(),
            atol: 0.0,
            iterations: (2 * plan.unknowns).clamp(10_000, 1_000_000),
        };
        let method = krylov
            .configure(session, limits, plan.preconditioner == "none")
            .map_err(|error| match error.into() {
                Error::BadInput(message)
                    if positions.is_none() && session.has_option(c"-pc_type") =>
                {
                    Error::BadInput(format!(
                        "{message}; most of PETSc's preconditioners need --operator petsc"
                    ))
                }
                error => error,
            })?;
        let is_harmless = |name: &String| {
            !name.starts_with("-ksp_") || HARMLESS.iter().any(|start| name.starts_with(start))
        };
        let is_exact = (method.krylov.as_str(), method.preconditioner.as_str()) == ("cg", "shell")
            && session.option_names().iter().all(is_harmless);
        if method.preconditioner == "shell" {
            system.preconditioner.replace(preconditioner::named(
                &plan.preconditioner,
                discretisation,
                is_exact,
            ));
        }
        Ok(Self {
            system,
            log,
            krylov,
            method,
            is_exact,
            positions,
        })
    }

    pub fn describe(&self, plan: &Plan, simd: &str) -> String {
        let Method {
            krylov,
            preconditioner,
            ..
        } = &self.method;
        let preconditioner = if preconditioner == "shell" {
            &plan.preconditioner
        } else {
            preconditioner
        };
        format!("{}, {krylov}, {preconditioner}, {simd}", plan.operator)
    }

    /// A hash of everything that an exact result depends on.
    pub fn case_id(&self, plan: &Plan) -> String {
        let Method {
            limits:
                Limits {
                    rtol,
                    atol,
                    iterations,
                },
            tracks_true_residual,
            ..
        } = self.method;
        let counts = [plan.case.iterations, plan.case.steps].map(|count| count.unwrap_or(0));
        let words = [
            plan.equations_id(),
            rtol.to_bits(),
            atol.to_bits(),
            iterations,
            tracks_true_residual.into(),
            counts[0],
            counts[1],
        ];
        let text = format!(
            "{} {} {}",
            words.iter().join(" "),
            plan.operator,
            plan.preconditioner
        );
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
    }

    /// With a `budget` it makes exactly that many iterations, starting over whenever it converges.
    /// The solution is then the converged one if there is any.
    pub fn solve(
        &mut self,
        b: &[f64],
        x: &mut [f64],
        budget: Option<u64>,
    ) -> Result<Ending, Error> {
        let discretisation = self.system.discretisation;
        let fingerprint = |x: &[f64]| {
            discretisation
                .layout
                .fingerprint(discretisation.network.world, x)
        };
        let end = budget.map(|budget| self.log.iterations.get() + budget);
        let start = self.log.iterations.get();
        let mut ending = match self.attempt(b, x, end)? {
            Attempt::Wrong(residual, failure) => {
                return Ok(Ending {
                    residual,
                    failure: Some(failure),
                    leftover: 0,
                });
            }
            Attempt::Converged(residual) | Attempt::Unfinished(residual) => Ending {
                residual,
                failure: None,
                leftover: 0,
            },
        };
        // A right-hand side of zero takes no iterations, however often it is solved.
        let Some(end) = end.filter(|&end| (start + 1..end).contains(&self.log.iterations.get()))
        else {
            return Ok(ending);
        };
        let (first, mut again) = (fingerprint(x), discretisation.vector());
        while ending.failure.is_none() && self.log.iterations.get() < end {
            match self.attempt(b, &mut again, Some(end))? {
                Attempt::Wrong(_, failure) => ending.failure = Some(failure),
                Attempt::Unfinished(_) => ending.leftover = fingerprint(&again),
                Attempt::Converged(_) if self.is_exact && fingerprint(&again) != first => {
                    ending.failure = Some(format!(
                        "the same solve gave another answer when repeated, by iteration {}",
                        self.log.iterations.get()
                    ));
                }
                Attempt::Converged(_) => {}
            }
        }
        Ok(ending)
    }

    /// The method's own residual drifts from the true one, so what is left is solved for in turn.
    fn attempt(&mut self, b: &[f64], x: &mut [f64], end: Option<u64>) -> Result<Attempt, Error> {
        let (system, limits, start) = (self.system, self.method.limits, self.log.iterations.get());
        let size = system.norm(b);
        if size == 0.0 {
            system.fill(x, 0.0);
            return Ok(Attempt::Converged(0.0));
        }
        let (target, last) = (
            (limits.rtol * size).max(limits.atol),
            end.unwrap_or(start + limits.iterations),
        );
        let mut finish = self.run(
            b,
            size,
            x,
            Limits {
                iterations: last - start,
                ..limits
            },
        )?;
        let (mut residual, mut previous) = (system.discretisation.vector(), f64::INFINITY);
        loop {
            system.residual(b, x, &mut residual);
            let (left, made) = (system.norm(&residual), self.log.iterations.get());
            let relative = left / size;
            if left <= target {
                return Ok(Attempt::Converged(relative));
            }
            let noise = NOISE_MARGIN
                * (system.rounding_noise(x) + f64::EPSILON * size)
                * ((made - start + 1) as f64).sqrt();
            let is_plain = self.method.krylov == "cg" && self.method.tracks_true_residual;
            let is_stuck = left > 0.7 * previous || !finish.converged;
            if !left.is_finite()
                || (is_plain && (left - finish.residual).abs() > noise + 1e-6 * left)
            {
                let claimed = finish.residual / size;
                return Ok(Attempt::Wrong(
                    relative,
                    format!(
                        "the true residual is {relative:.2e} where CG had reached {claimed:.2e}"
                    ),
                ));
            } else if end == Some(made) {
                return Ok(Attempt::Unfinished(relative));
            } else if is_stuck && left <= noise && made < last {
                return Err(Error::BadInput(format!(
                    "a residual of {:e} is beyond double precision on this problem: it stops falling at {relative:.1e}, so raise --rtol",
                    target / size
                )));
            } else if is_stuck || made >= last {
                let reason = &finish.reason;
                return Ok(Attempt::Wrong(
                    relative,
                    format!(
                        "the residual was still {relative:.2e} after {} iterations ({reason})",
                        made - start
                    ),
                ));
            }
            let mut correction = system.discretisation.vector();
            finish = self.run(
                &residual,
                left,
                &mut correction,
                Limits {
                    rtol: (0.3 * target / left).max(1e-12),
                    atol: 0.0,
                    iterations: last - made,
                },
            )?;
            system.axpy(x, 1.0, &correction);
            previous = left;
        }
    }

    fn run(
        &mut self,
        b: &[f64],
        size: f64,
        x: &mut [f64],
        limits: Limits,
    ) -> Result<Finish, Error> {
        self.system.size.set(size);
        // Pushed past what it can reach in one go, a method may break down. Pipelined ones do so early.
        let reachable = if self.method.krylov == "cg" {
            1e-15
        } else {
            1e-10
        };
        let limits = Limits {
            rtol: limits.rtol.max(reachable),
            ..limits
        };
        let finish = match &self.positions {
            None => self.krylov.solve(b, x, limits)?,
            Some(positions) => {
                let (right, mut solution): (Vec<f64>, Vec<f64>) =
                    positions.iter().map(|&at| (b[at], 0.0)).unzip();
                let finish = self.krylov.solve(&right, &mut solution, limits)?;
                positions
                    .iter()
                    .zip(solution)
                    .for_each(|(&at, value)| x[at] = value);
                let discretisation = self.system.discretisation;
                discretisation
                    .layout
                    .spread_from_owners(discretisation.network, x);
                discretisation.layout.clear_boundary(x);
                finish
            }
        };
        self.system.preconditioner.borrow_mut().rest();
        self.log.iterations.update(|made| made + finish.iterations);
        Ok(finish)
    }
}
