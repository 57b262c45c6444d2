//! PETSc's KSP, on our own operator or on an AIJ matrix.

use std::ffi::CString;
use std::ptr::null_mut;

use mpi::ffi::MPI_Comm;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;

use crate::error::{Error, check, get, start_of, text};
use crate::ffi::{self, PetscInt, Vec as Raw};
use crate::matrix::Matrix;
use crate::method::{Finish, Limits, Method, Norm, Stop, krylov_for};
use crate::reductions::{Reduce, Reductions};
use crate::session::Session;
use crate::shell::{Context, Monitor, Operator, Shell, diagonal, iterated, multiply, precondition};
use crate::vector::{Algebra, Vector, VectorType};

/// Fields drop in order: the vectors before what their operations use.
pub struct Krylov<'a> {
    ksp: ffi::KSP,
    len: usize,
    vectors: [Vector; 2],
    vector_type: Option<Box<VectorType<'a>>>,
    reductions: Option<Box<Reductions<'a>>>,
    context: Box<Context<'a>>,
}

impl<'a> Krylov<'a> {
    /// On vectors of `len` entries a rank, with the shell's preconditioner.
    pub fn on_shell(
        _: &'a Session,
        communicator: &'a SimpleCommunicator,
        len: usize,
        shell: &'a dyn Shell,
        algebra: &'a dyn Algebra,
        monitor: &'a dyn Monitor,
    ) -> Result<Self, Error> {
        let mut krylov = Self::new(
            communicator.as_raw(),
            len,
            1,
            Context {
                operator: Operator::Shell(shell),
                monitor,
            },
        )?;
        let vector_type = krylov.vector_type.insert(VectorType::new(
            algebra,
            communicator.as_raw(),
            &krylov.vectors[0],
        ));
        // SAFETY: the vectors and the KSP are destroyed before their type and the context.
        unsafe {
            krylov
                .vectors
                .iter()
                .try_for_each(|vector| vector_type.adopt(vector.0))?;
            let pc = get!(KSPGetPC(krylov.ksp))?;
            check(ffi::PCSetType(pc, c"shell".as_ptr()))?;
            check(ffi::PCShellSetContext(pc, krylov.context.pointer()))?;
            check(ffi::PCShellSetApply(pc, Some(precondition)))?;
            check(ffi::PCShellSetApplyTranspose(pc, Some(precondition)))?;
        }
        Ok(krylov)
    }

    /// On PETSc's own vectors, with its preconditioner of this name.
    pub fn on_matrix(
        matrix: Matrix<'a>,
        preconditioner: &str,
        reduce: Reduce<'a>,
        monitor: &'a dyn Monitor,
    ) -> Result<Self, Error> {
        let communicator = matrix.communicator();
        let mut krylov = Self::new(
            communicator,
            matrix.rows,
            matrix.block,
            Context {
                operator: Operator::Matrix(matrix),
                monitor,
            },
        )?;
        let vectors = krylov.vectors.each_ref().map(|vector| vector.0);
        // SAFETY: the vectors and the KSP are destroyed before the field that keeps this.
        krylov.reductions = Some(unsafe { Reductions::take_over(vectors, communicator, reduce) }?);
        let name = CString::new(preconditioner).unwrap_or_default();
        // SAFETY: the KSP is alive, and PETSc copies the name.
        unsafe { check(ffi::PCSetType(get!(KSPGetPC(krylov.ksp))?, name.as_ptr()))? };
        Ok(krylov)
    }

    /// The Krylov method always multiplies through a shell, so that the monitor sees it.
    fn new(
        communicator: MPI_Comm,
        len: usize,
        block: usize,
        context: Context<'a>,
    ) -> Result<Self, Error> {
        let vectors = [
            Vector::new(communicator, len, block)?,
            Vector::new(communicator, len, block)?,
        ];
        #[allow(
            clippy::missing_transmute_annotations,
            reason = "the blank type differs between versions"
        )]
        // SAFETY: the boxed context outlives the KSP, which holds the only reference to the shell.
        // Each function is cast to the blank type that PETSc casts back for that operation.
        unsafe {
            let krylov = Self {
                ksp: get!(KSPCreate(communicator))?,
                len,
                vectors,
                vector_type: None,
                reductions: None,
                context: Box::new(context),
            };
            let (rows, context) = (len as PetscInt, krylov.context.pointer());
            let mut shell = get!(MatCreateShell(communicator, rows, rows, -1, -1, context))?;
            let operations = [
                (ffi::MATOP_MULT, multiply as *const ()),
                (ffi::MATOP_MULT_TRANSPOSE, multiply as *const ()),
                (ffi::MATOP_GET_DIAGONAL, diagonal as *const ()),
            ];
            for (operation, function) in operations {
                check(ffi::MatShellSetOperation(
                    shell,
                    operation,
                    std::mem::transmute(function),
                ))?;
            }
            let visible = match &krylov.context.operator {
                Operator::Shell(_) => shell,
                Operator::Matrix(matrix) => matrix.raw,
            };
            check(ffi::KSPSetOperators(krylov.ksp, shell, visible))?;
            check(ffi::MatDestroy(&mut shell))?;
            check(ffi::KSPMonitorSet(
                krylov.ksp,
                Some(iterated),
                context,
                None,
            ))?;
            Ok(krylov)
        }
    }

    /// The global lengths that PETSc has worked out for its vectors and matrices, each by a reduction.
    pub fn lengths(&self) -> Result<Vec<i64>, Error> {
        let (mut matrices, mut lengths) = ([null_mut(); 2], Vec::new());
        // SAFETY: the KSP is alive, and lends its matrices.
        unsafe {
            let [shell, visible] = &mut matrices;
            check(ffi::KSPGetOperators(self.ksp, shell, visible))?;
            for (matrix, vector) in matrices.into_iter().zip(&self.vectors) {
                let (mut rows, mut columns) = (0, 0);
                check(ffi::MatGetSize(matrix, &mut rows, &mut columns))?;
                lengths.extend([rows, columns, get!(VecGetSize(vector.0))?].map(i64::from));
            }
        }
        Ok(lengths)
    }

    /// Lays the options over these limits and a Krylov method that suits the preconditioner, and sets
    /// that up. `only_copies` says that the shell's preconditioner is the identity.
    pub fn configure(
        &mut self,
        session: &Session,
        limits: Limits,
        only_copies: bool,
    ) -> Result<Method, Error> {
        self.limit(limits)?;
        // SAFETY: the KSP is alive, and owns the preconditioner and the strings.
        unsafe {
            let pc = get!(KSPGetPC(self.ksp))?;
            let preconditioner = session
                .option(c"-pc_type")
                .unwrap_or(text(get!(PCGetType(pc))?));
            check(ffi::KSPSetType(
                self.ksp,
                krylov_for(&preconditioner).as_ptr(),
            ))?;
            check(ffi::KSPSetFromOptions(self.ksp))?;
            let krylov = text(get!(KSPGetType(self.ksp))?);
            // The natural norm is then the residual's own, and CG has it without another dot product.
            let true_norm = match only_copies && krylov == "cg" && preconditioner == "shell" {
                true => ffi::KSP_NORM_NATURAL,
                false => ffi::KSP_NORM_UNPRECONDITIONED,
            };
            if !session.has_option(c"-ksp_norm_type") && !session.has_option(c"-ksp_pc_side") {
                let side = match krylov.as_str() {
                    "cg" | "pipecg" | "groppcg" | "fcg" => Some(ffi::PC_LEFT),
                    "gmres" if !session.has_option(c"-ksp_type") => Some(ffi::PC_RIGHT),
                    _ => None,
                };
                if let Some(side) = side {
                    check(ffi::KSPSetPCSide(self.ksp, side))?;
                    check(ffi::KSPSetNormType(self.ksp, true_norm))?;
                }
            }
            check(ffi::PCSetUseAmat(pc, false.into()))?;
            check(ffi::PCSetUp(pc))?;
            let (mut rtol, mut atol, mut most) = (0.0, 0.0, 0);
            check(ffi::KSPGetTolerances(
                self.ksp,
                &mut rtol,
                &mut atol,
                null_mut(),
                &mut most,
            ))?;
            let norm = match get!(KSPGetNormType(self.ksp))? {
                norm if norm == true_norm => Norm::Unpreconditioned,
                ffi::KSP_NORM_UNPRECONDITIONED => Norm::Unpreconditioned,
                ffi::KSP_NORM_NATURAL => Norm::Natural,
                ffi::KSP_NORM_NONE => Norm::None,
                _ => Norm::Preconditioned,
            };
            Ok(Method {
                krylov,
                preconditioner,
                limits: Limits {
                    rtol,
                    atol,
                    iterations: most as u64,
                },
                norm,
            })
        }
    }

    fn limit(&mut self, limits: Limits) -> Result<(), Error> {
        // The residual of CG may climb a long way before it falls, so that is no divergence.
        const GROWTH: f64 = 1e30;
        let most = limits.iterations.min(i32::MAX as u64) as PetscInt;
        // SAFETY: the KSP is alive.
        check(unsafe { ffi::KSPSetTolerances(self.ksp, limits.rtol, limits.atol, GROWTH, most) })
    }

    /// Solves from a guess of zero.
    pub fn solve(&mut self, b: &[f64], x: &mut [f64], limits: Limits) -> Result<Finish, Error> {
        self.limit(limits)?;
        // SAFETY: the KSP is alive, and the solve writes only to the solution.
        unsafe {
            check(ffi::KSPSetInitialGuessNonzero(self.ksp, false.into()))?;
            self.on(b, x, |b, x| check(ffi::KSPSolve(self.ksp, b, x)))?;
            Ok(Finish {
                // Pipelined methods count the iteration that they have begun.
                iterations: (get!(KSPGetIterationNumber(self.ksp))? as u64).min(limits.iterations),
                residual: get!(KSPGetResidualNorm(self.ksp))?,
                stop: match get!(KSPGetConvergedReason(self.ksp))? {
                    1.. => Stop::Converged,
                    ffi::KSP_DIVERGED_ITS => Stop::OutOfIterations,
                    _ => Stop::Breakdown,
                },
                reason: text(get!(KSPGetConvergedReasonString(self.ksp))?),
            })
        }
    }

    /// y = A x, by PETSc.
    pub fn multiply(&self, x: &[f64], y: &mut [f64]) -> Result<(), Error> {
        let mut matrix = null_mut();
        // SAFETY: the KSP is alive and lends its matrix, and the product writes only to `y`.
        unsafe {
            check(ffi::KSPGetOperators(self.ksp, null_mut(), &mut matrix))?;
            self.on(x, y, |x, y| check(ffi::MatMult(matrix, x, y)))
        }
    }

    /// # Safety
    /// `work` has PETSc write only to its second vector.
    unsafe fn on(
        &self,
        input: &[f64],
        output: &mut [f64],
        work: impl FnOnce(Raw, Raw) -> Result<(), Error>,
    ) -> Result<(), Error> {
        assert!(input.len() == self.len && output.len() == self.len);
        let [first, second] = &self.vectors;
        let writable = match output {
            [] => start_of(input),
            _ => output.as_mut_ptr(),
        };
        // SAFETY: the lengths fit, and the caller's promise.
        unsafe {
            first.on(start_of(input), || {
                second.on(writable, || work(first.0, second.0))
            })
        }
    }
}

impl Drop for Krylov<'_> {
    fn drop(&mut self) {
        // SAFETY: we hold the one reference.
        unsafe { ffi::KSPDestroy(&mut self.ksp) };
    }
}
