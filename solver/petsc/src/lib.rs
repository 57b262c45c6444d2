//! A small safe API over PETSc's Krylov solvers.
#![allow(unsafe_code)]

mod error;
mod ffi;
mod krylov;
mod matrix;
mod method;
mod reductions;
mod session;
mod shell;
mod vector;

pub use error::{Cause, Error};
pub use krylov::Krylov;
pub use matrix::{Matrix, MatrixRow};
pub use method::{Finish, Limits, Method, Norm, Stop};
pub use reductions::Reduce;
pub use session::{Session, version};
pub use shell::{Monitor, Shell};
pub use vector::{Algebra, Storage};

/// The longest vector that this PETSc can index.
pub const MOST_UNKNOWNS: u64 = ffi::PetscInt::MAX as u64;

const _: fn(ffi::PetscScalar) -> f64 =
    |real_double_precision_petsc_is_required| real_double_precision_petsc_is_required;
