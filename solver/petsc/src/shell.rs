//! The callbacks through which PETSc reaches our operator, preconditioner and monitor.

use std::ffi::c_void;

use crate::error::{Error, check, status};
use crate::ffi::{self, PetscErrorCode, PetscInt, Vec as Raw};
use crate::matrix::Matrix;
use crate::vector::{mapping, writing};

/// An operator and preconditioner that PETSc calls but cannot look into.
pub trait Shell {
    fn apply(&self, x: &[f64], y: &mut [f64]);
    fn precondition(&self, residual: &[f64], correction: &mut [f64]);
    fn diagonal(&self, diagonal: &mut [f64]);
}

pub trait Monitor {
    /// Wraps each of the Krylov method's own operator applications.
    fn operator(&self, apply: &mut dyn FnMut());
    fn iterated(&self, iteration: u64, residual: f64);
}

pub(crate) enum Operator<'a> {
    Shell(&'a dyn Shell),
    Matrix(Matrix<'a>),
}

pub(crate) struct Context<'a> {
    pub operator: Operator<'a>,
    pub monitor: &'a dyn Monitor,
}

impl Context<'_> {
    pub fn pointer(&self) -> *mut c_void {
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

pub(crate) unsafe extern "C" fn multiply(shell: ffi::Mat, x: Raw, y: Raw) -> PetscErrorCode {
    // SAFETY: PETSc passes our shell, and two distinct vectors of its size.
    status(unsafe {
        Context::from(|context| ffi::MatShellGetContext(shell, context)).and_then(|context| {
            let mut result = Ok(());
            context.monitor.operator(&mut || {
                result = match &context.operator {
                    Operator::Shell(shell) => mapping(x, y, |x, y| shell.apply(x, y)),
                    Operator::Matrix(matrix) => check(ffi::MatMult(matrix.raw, x, y)),
                }
            });
            result
        })
    })
}

pub(crate) unsafe extern "C" fn diagonal(shell: ffi::Mat, diagonal: Raw) -> PetscErrorCode {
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

pub(crate) unsafe extern "C" fn precondition(
    pc: ffi::PC,
    residual: Raw,
    correction: Raw,
) -> PetscErrorCode {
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

pub(crate) unsafe extern "C" fn iterated(
    _: ffi::KSP,
    iteration: PetscInt,
    residual: f64,
    context: *mut c_void,
) -> PetscErrorCode {
    // SAFETY: `Krylov::new` passed its context along with this function.
    unsafe { &*context.cast::<Context>() }
        .monitor
        .iterated(iteration as u64, residual);
    0
}
