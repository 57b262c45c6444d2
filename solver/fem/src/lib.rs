//! Elements, operators, multigrid and the solve. `solve.rs` reads from top to bottom.

mod buffer;
mod cells;
mod discretisation;
mod files;
mod fingerprints;
mod iterate;
mod layout;
mod multigrid;
mod operators;
mod plan;
mod preconditioner;
mod problem;
mod products;
mod solve;
mod statistics;
mod steps;
mod system;
mod team;
mod verify;

pub use plan::{halo_graph, inspect};
pub use solve::solve;

/// Why there is no result. Every rank gets the same error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The case cannot be solved as it was given.
    #[error("{0}")]
    BadInput(String),
    /// A library or the file system failed.
    #[error("{0}")]
    Failed(String),
}

impl From<petsc::Error> for Error {
    fn from(error: petsc::Error) -> Self {
        if error.is_refusal() {
            Self::BadInput(error.to_string())
        } else {
            Self::Failed(error.to_string())
        }
    }
}

/// The PETSc and HDF5 that are loaded.
pub fn libraries() -> [String; 2] {
    let (major, minor, patch) = hdf5::library_version();
    let index_bits = 65 - petsc::MOST_UNKNOWNS.leading_zeros();
    [
        format!("PETSc {} with {index_bits}-bit indices", petsc::version()),
        format!("HDF5 {major}.{minor}.{patch}"),
    ]
}
