//! A small safe API over PETSc's Krylov solvers.
#![allow(unsafe_code)]

mod error;
mod krylov;
mod matrix;
mod session;
mod vector;

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
mod ffi {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

pub use error::{Error, on_error};
pub use krylov::{Finish, Krylov, Limits, Method, Shell, Watcher};
pub use matrix::{Matrix, Row};
pub use session::{Session, version};
pub use vector::{Algebra, Storage};

/// The longest vector that this PETSc can index.
pub const MOST_UNKNOWNS: u64 = ffi::PetscInt::MAX as u64;

const _: fn(ffi::PetscScalar) -> f64 =
    |real_double_precision_petsc_is_required| real_double_precision_petsc_is_required;
