//! PETSc's Krylov method on our system: what it ends up running, and one run of it.

use comm::{AuditedSums, Error, World};
use itertools::Itertools;
use petsc::{Finish, Krylov, Limits, Method, Norm, Reduce, Session};
use protocol::case::Operator;
use protocol::event::Wrong;

use crate::history::History;
use crate::multigrid::Multigrid;
use crate::operators::{Assembly, aij};
use crate::petsc_errors::{ChosenBy, blame};
use crate::plan::Plan;
use crate::preconditioner::{Identity, Jacobi, Preconditioner};
use crate::system::System;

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

/// What can be expected of a method on a sound machine.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Guarantee {
    /// It may break down, or never converge.
    None,
    /// Plain CG with a preconditioner that is positive definite.
    NoBreakdown,
    /// It also gives the same bits at every rank count.
    Exact,
}

pub struct Solver<'a, 'w> {
    pub system: &'a System<'a, 'w>,
    pub history: &'a History,
    pub sums: &'a AuditedSums<'w>,
    pub method: Method,
    pub guarantee: Guarantee,
    krylov: Krylov<'a>,
    chosen_by: ChosenBy,
    /// With a PETSc matrix, where each of its rows is in our vectors.
    positions: Option<Vec<usize>>,
}

impl<'a, 'w> Solver<'a, 'w> {
    /// `reduce` makes the `sums` of PETSc's own vectors.
    pub fn new(
        session: &'a Session,
        plan: &Plan,
        system: &'a System<'a, 'w>,
        assembly: Option<Assembly>,
        history: &'a History,
        (sums, reduce): (&'a AuditedSums<'w>, Reduce<'a>),
    ) -> Self {
        let discretisation = system.discretisation;
        let (world, layout) = (discretisation.network.world, &discretisation.layout);
        let components = discretisation.problem.components;
        let options = session.option_names();
        let chosen_by = match options.is_empty() && !plan.has_petsc_preconditioner() {
            true => ChosenBy::Shakedown,
            false => ChosenBy::User,
        };

        let for_petsc = assembly
            .as_ref()
            .filter(|_| plan.operator == Operator::Petsc);
        if let Some(entries) = for_petsc.map(|assembly| assembly.matrix.nnz() as u64)
            && entries > petsc::MOST_UNKNOWNS
        {
            Error::BadInput(format!("a rank's {entries} matrix entries are more than this PETSc can index: use more ranks")).abort();
        }
        let positions = for_petsc.map(|_| aij::positions(layout, components));
        let len = positions
            .as_ref()
            .map_or(components * layout.nodes(), Vec::len);
        let krylov = match for_petsc {
            Some(assembly) => aij::matrix(session, discretisation, assembly).and_then(|matrix| {
                Krylov::on_matrix(matrix, &plan.preconditioner, reduce, history)
            }),
            None => Krylov::on_shell(session, world.communicator(), len, system, system, history),
        };
        let ours = |error| blame(&error, world, ChosenBy::Shakedown);
        let mut krylov = krylov.unwrap_or_else(|error| ours(error).abort());
        check_lengths(
            world,
            len,
            &krylov.lengths().unwrap_or_else(|error| ours(error).abort()),
        );

        let assembly = assembly.filter(|_| plan.preconditioner == "multigrid");
        let limits = Limits {
            rtol: plan.case.rtol(),
            atol: 0.0,
            iterations: (2 * plan.unknowns).clamp(10_000, 1_000_000),
        };
        let tuned = match plan.preconditioner.as_str() {
            "hypre" => aij::tune_hypre(session),
            _ => Ok(()),
        };
        let method =
            tuned.and_then(|()| krylov.configure(session, limits, plan.preconditioner == "none"));
        let method = method.unwrap_or_else(|error| match blame(&error, world, chosen_by) {
            Error::BadInput(message) if positions.is_none() && session.has_option(c"-pc_type") => {
                Error::BadInput(format!(
                    "{message}; most of PETSc's preconditioners need --operator petsc"
                ))
                .abort()
            }
            error => error.abort(),
        });

        let guarantee = guarantee(&method, &options);
        if method.preconditioner == "shell" {
            system
                .preconditioner
                .replace(preconditioner(plan, system, assembly, guarantee));
        }
        Self {
            system,
            history,
            sums,
            method,
            guarantee,
            krylov,
            chosen_by,
            positions,
        }
    }

    pub fn describe(&self, plan: &Plan) -> String {
        let preconditioner = match self.method.preconditioner.as_str() {
            "shell" => &plan.preconditioner,
            name => name,
        };
        format!(
            "{}, {}, {preconditioner}",
            plan.operator, self.method.krylov
        )
    }

    /// A hash of everything that an exact result depends on. Stored results are compared by it, so a
    /// part is added only in the cases whose fingerprint depends on that part.
    pub fn case_id(&self, plan: &Plan) -> String {
        let Method { limits, norm, .. } = self.method;
        let words = [
            plan.equations_id,
            limits.rtol.to_bits(),
            limits.atol.to_bits(),
            limits.iterations,
            (norm == Norm::Unpreconditioned).into(),
            plan.case.iterations.unwrap_or(0),
            plan.case.steps.unwrap_or(0),
        ];
        let mut text = format!(
            "{} {} {}",
            words.iter().join(" "),
            plan.operator,
            plan.preconditioner
        );
        text += match norm {
            Norm::Unpreconditioned => "",
            Norm::Preconditioned => " preconditioned norm",
            Norm::Natural => " natural norm",
            Norm::None => " no norm",
        };
        if plan.preconditioner == "multigrid" && plan.mesh.is_from_file() {
            text += " over aggregation 1";
        }
        if let Some(start) = &plan.restart {
            text += &format!(" from step {} with {}", start.step, start.fingerprint);
        }
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
    }

    /// Runs the method once from a guess of zero. `size` is the norm of `b`.
    pub fn run(&mut self, b: &[f64], size: f64, x: &mut [f64], limits: Limits) -> Finish {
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
        let finish = self.through_petsc(b, x, |krylov, b, x| krylov.solve(b, x, limits));
        self.system.preconditioner.borrow_mut().release_workspace();
        self.history
            .iterations
            .update(|made| made + finish.iterations);
        finish
    }

    /// Whether products come from PETSc's matrix, whose messages carry no checksum.
    pub fn has_petsc_matrix(&self) -> bool {
        self.positions.is_some()
    }

    /// y = A x as the Krylov method computes it.
    pub fn multiply(&mut self, x: &[f64], y: &mut [f64]) {
        self.through_petsc(x, y, |krylov, x, y| krylov.multiply(x, y));
    }

    /// Gives `work` the vectors in PETSc's layout.
    fn through_petsc<R>(
        &mut self,
        input: &[f64],
        output: &mut [f64],
        work: impl FnOnce(&mut Krylov, &[f64], &mut [f64]) -> Result<R, petsc::Error>,
    ) -> R {
        let (network, layout) = (
            self.system.discretisation.network,
            &self.system.discretisation.layout,
        );
        let abort = |error| blame(&error, network.world, self.chosen_by).abort();
        let Some(positions) = &self.positions else {
            return work(&mut self.krylov, input, output).unwrap_or_else(abort);
        };
        let (from, mut to): (Vec<f64>, Vec<f64>) =
            positions.iter().map(|&at| (input[at], 0.0)).unzip();
        let result = work(&mut self.krylov, &from, &mut to).unwrap_or_else(abort);
        self.sums.audit();
        for (&at, value) in positions.iter().zip(to) {
            output[at] = value;
        }
        layout.spread_from_owners(network, output);
        layout.clear_boundary(output);
        result
    }
}

/// PETSc takes a corrupted sum of lengths for a mistake in its arguments, or never notices it.
fn check_lengths(world: &World, own: usize, found: &[i64]) {
    let total = world.count(own as u64) as i64;
    let odd = found.iter().find(|&&length| length != total);
    let Some((rank, count)) = world.lowest_where(odd.is_some()) else {
        return;
    };
    if let Some(length) = odd.filter(|_| rank == world.rank()) {
        world.stop(Wrong {
            rank,
            culprit: (count == 1).then_some(rank),
            peer: None,
            call: Some("MPI_Allreduce".into()),
            what: format!("PETSc's sum of the ranks' lengths came to {length} on rank {rank}, and not to {total}"),
        });
    }
    // That rank ends the job.
    world.barrier();
}

fn guarantee(method: &Method, options: &[String]) -> Guarantee {
    let is_harmless = |name: &String| {
        !name.starts_with("-ksp_") || HARMLESS.iter().any(|start| name.starts_with(start))
    };
    let is_plain_cg = method.krylov == "cg" && options.iter().all(is_harmless);
    let has_plain_diagonal = !options.iter().any(|name| name.starts_with("-pc_jacobi"));
    match method.preconditioner.as_str() {
        "shell" if is_plain_cg => Guarantee::Exact,
        "none" | "jacobi" if is_plain_cg && has_plain_diagonal => Guarantee::NoBreakdown,
        _ => Guarantee::None,
    }
}

fn preconditioner<'w>(
    plan: &Plan,
    system: &System<'_, 'w>,
    assembly: Option<Assembly>,
    guarantee: Guarantee,
) -> Box<dyn Preconditioner + 'w> {
    let discretisation = system.discretisation;
    // Plain CG forgives the rounding of a cycle in single precision, and other methods may not. That
    // precision must also tell the corners of the smallest cell apart, and is too little for the soft motions
    // of a user's stiff body on a small support.
    let suits_single = || {
        guarantee == Guarantee::Exact
            && plan.user.is_none()
            && plan.mesh.shortest_edge() > 1e-5 * discretisation.problem.size
    };
    match plan.preconditioner.as_str() {
        "multigrid" if suits_single() => Box::new(Multigrid::<f32>::new(discretisation, assembly)),
        "multigrid" => Box::new(Multigrid::<f64>::new(discretisation, assembly)),
        "jacobi" => Box::new(Jacobi::new(discretisation)),
        _ => Box::new(Identity),
    }
}
