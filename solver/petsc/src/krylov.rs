//! PETSc's KSP, on our own operator or on an AIJ matrix.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use mpi::ffi::MPI_Comm;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;

use crate::error::{Error, check, get, status, text};
use crate::ffi::{self, PetscErrorCode, PetscInt, Vec as Raw};
use crate::matrix::Matrix;
use crate::session::Session;
use crate::vector::{Algebra, Family, Vector, mapping, writing};

/// An operator and preconditioner that PETSc calls but cannot look into.
pub trait Shell {
    fn apply(&self, x: &[f64], y: &mut [f64]);
    fn precondition(&self, residual: &[f64], correction: &mut [f64]);
    fn diagonal(&self, diagonal: &mut [f64]);
}

pub trait Watcher {
    /// Wraps each of the Krylov method's own operator applications.
    fn operator(&self, apply: &mut dyn FnMut());
    fn iterated(&self, iteration: u64, residual: f64);
}

/// What PETSc will run, after all options.
pub struct Method {
    pub krylov: String,
    pub preconditioner: String,
    pub limits: Limits,
    /// Whether the residual that it reports is that of the system itself.
    pub tracks_true_residual: bool,
}

/// When to stop: at a residual of `rtol` times the first or of `atol`, or after so many iterations.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub rtol: f64,
    pub atol: f64,
    pub iterations: u64,
}

pub struct Finish {
    pub iterations: u64,
    pub residual: f64,
    pub converged: bool,
    pub reason: String,
}

enum Operator<'a> {
    Shell(&'a dyn Shell),
    Matrix(Matrix<'a>),
}

struct Context<'a> {
    operator: Operator<'a>,
    watcher: &'a dyn Watcher,
}

/// Fields drop in order: the vectors before their family.
pub struct Krylov<'a> {
    ksp: ffi::KSP,
    len: usize,
    vectors: [Vector; 2],
    family: Option<Box<Family<'a>>>,
    context: Box<Context<'a>>,
}

impl<'a> Krylov<'a> {
    /// Conjugate gradients on vectors of `len` entries a rank, unless the options say otherwise.
    pub fn on_shell(
        _: &'a Session,
        communicator: &'a SimpleCommunicator,
        len: usize,
        shell: &'a dyn Shell,
        algebra: &'a dyn Algebra,
        watcher: &'a dyn Watcher,
    ) -> Result<Self, Error> {
        let mut krylov = Self::new(
            communicator.as_raw(),
            len,
            1,
            Context {
                operator: Operator::Shell(shell),
                watcher,
            },
        )?;
        let family = krylov.family.insert(Family::new(
            algebra,
            communicator.as_raw(),
            &krylov.vectors[0],
        ));
        // SAFETY: the vectors and the KSP are destroyed before the family and the context.
        unsafe {
            krylov
                .vectors
                .iter()
                .try_for_each(|vector| family.adopt(vector.0))?;
            let pc = get!(KSPGetPC(krylov.ksp))?;
            check(ffi::PCSetType(pc, c"shell".as_ptr()))?;
            check(ffi::PCShellSetContext(pc, krylov.context.pointer()))?;
            check(ffi::PCShellSetApply(pc, Some(precondition)))?;
            check(ffi::PCShellSetApplyTranspose(pc, Some(precondition)))?;
        }
        Ok(krylov)
    }

    /// Conjugate gradients with PETSc's own vectors and the preconditioner of this name.
    pub fn on_matrix(
        matrix: Matrix<'a>,
        preconditioner: &str,
        watcher: &'a dyn Watcher,
    ) -> Result<Self, Error> {
        let krylov = Self::new(
            matrix.communicator(),
            matrix.rows,
            matrix.block,
            Context {
                operator: Operator::Matrix(matrix),
                watcher,
            },
        )?;
        let name = CString::new(preconditioner).unwrap_or_default();
        // SAFETY: the KSP is alive, and PETSc copies the name.
        unsafe { check(ffi::PCSetType(get!(KSPGetPC(krylov.ksp))?, name.as_ptr()))? };
        Ok(krylov)
    }

    /// The Krylov method always multiplies through a shell, so that the watcher sees it.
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
                family: None,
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
            check(ffi::KSPSetType(krylov.ksp, c"cg".as_ptr()))?;
            check(ffi::KSPMonitorSet(krylov.ksp, Some(monitor), context, None))?;
            Ok(krylov)
        }
    }

    /// Lays the options over these defaults and sets the preconditioner up. `only_copies` says that
    /// the shell's preconditioner is the identity.
    pub fn configure(
        &mut self,
        session: &Session,
        limits: Limits,
        only_copies: bool,
    ) -> Result<Method, Error> {
        self.limit(limits)?;
        // SAFETY: the KSP is alive, and owns the preconditioner and the strings.
        unsafe {
            check(ffi::KSPSetFromOptions(self.ksp))?;
            let (krylov, pc) = (text(get!(KSPGetType(self.ksp))?), get!(KSPGetPC(self.ksp))?);
            // The natural norm is then the residual's own, and CG has it without another dot product.
            let true_norm =
                match only_copies && krylov == "cg" && text(get!(PCGetType(pc))?) == "shell" {
                    true => ffi::KSP_NORM_NATURAL,
                    false => ffi::KSP_NORM_UNPRECONDITIONED,
                };
            if ["cg", "pipecg", "groppcg", "fcg"].contains(&krylov.as_str())
                && !session.has_option(c"-ksp_norm_type")
            {
                check(ffi::KSPSetNormType(self.ksp, true_norm))?;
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
            let tracks_true_residual = [true_norm, ffi::KSP_NORM_UNPRECONDITIONED]
                .contains(&get!(KSPGetNormType(self.ksp))?);
            Ok(Method {
                krylov,
                preconditioner: text(get!(PCGetType(pc))?),
                limits: Limits {
                    rtol,
                    atol,
                    iterations: most as u64,
                },
                tracks_true_residual,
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
        assert!(b.len() == self.len && x.len() == self.len);
        self.limit(limits)?;
        let [right, solution] = &self.vectors;
        // SAFETY: the lengths fit, and the solve writes only to the solution.
        unsafe {
            check(ffi::KSPSetInitialGuessNonzero(self.ksp, false.into()))?;
            right.on(b.as_ptr(), || {
                solution.on(x.as_mut_ptr(), || {
                    check(ffi::KSPSolve(self.ksp, right.0, solution.0))
                })
            })?;
            Ok(Finish {
                iterations: get!(KSPGetIterationNumber(self.ksp))? as u64,
                residual: get!(KSPGetResidualNorm(self.ksp))?,
                converged: get!(KSPGetConvergedReason(self.ksp))? > 0,
                reason: text(get!(KSPGetConvergedReasonString(self.ksp))?),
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

impl Context<'_> {
    fn pointer(&self) -> *mut c_void {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    /// # Safety
    /// `fetch` writes a pointer from `pointer`, whose context is still alive.
    unsafe fn from<'a>(
        fetch: impl FnOnce(*mut c_void) -> PetscErrorCode,
    ) -> Result<&'a Self, Error> {
        let mut context: *const Self = std::ptr::null();
        check(fetch((&raw mut context).cast()))?;
        // SAFETY: the caller's promise.
        Ok(unsafe { &*context })
    }
}

unsafe extern "C" fn multiply(shell: ffi::Mat, x: Raw, y: Raw) -> PetscErrorCode {
    // SAFETY: PETSc passes our shell, and two distinct vectors of its size.
    status(unsafe {
        Context::from(|context| ffi::MatShellGetContext(shell, context)).and_then(|context| {
            let mut result = Ok(());
            context.watcher.operator(&mut || {
                result = match &context.operator {
                    Operator::Shell(shell) => mapping(x, y, |x, y| shell.apply(x, y)),
                    Operator::Matrix(matrix) => check(ffi::MatMult(matrix.raw, x, y)),
                }
            });
            result
        })
    })
}

unsafe extern "C" fn diagonal(shell: ffi::Mat, diagonal: Raw) -> PetscErrorCode {
    // SAFETY: PETSc passes our shell, and a vector of its size.
    status(unsafe {
        Context::from(|context| ffi::MatShellGetContext(shell, context)).and_then(|context| {
            match &context.operator {
                Operator::Shell(shell) => writing(diagonal, |diagonal| shell.diagonal(diagonal)),
                Operator::Matrix(matrix) => check(ffi::MatGetDiagonal(matrix.raw, diagonal)),
            }
        })
    })
}

unsafe extern "C" fn precondition(pc: ffi::PC, residual: Raw, correction: Raw) -> PetscErrorCode {
    // SAFETY: PETSc passes our preconditioner, and two distinct vectors of its size.
    status(unsafe {
        Context::from(|context| ffi::PCShellGetContext(pc, context)).and_then(|context| {
            match &context.operator {
                Operator::Shell(shell) => {
                    mapping(residual, correction, |r, z| shell.precondition(r, z))
                }
                Operator::Matrix(_) => unreachable!("a matrix has PETSc's preconditioners"),
            }
        })
    })
}

unsafe extern "C" fn monitor(
    _: ffi::KSP,
    iteration: PetscInt,
    residual: f64,
    context: *mut c_void,
) -> PetscErrorCode {
    // SAFETY: `Krylov::new` passed its context along with this function.
    unsafe { &*context.cast::<Context>() }
        .watcher
        .iterated(iteration as u64, residual);
    0
}
