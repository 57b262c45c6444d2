//! Elements, operators, multigrid and the solve. `solve.rs` reads from top to bottom.

mod arithmetic;
mod cells;
mod checks;
mod convergence;
mod discretisation;
mod files;
mod fingerprints;
mod history;
mod inspect;
mod krylov;
mod layout;
mod model;
mod multigrid;
mod operators;
mod petsc_errors;
mod plan;
mod preconditioner;
mod problem;
mod products;
mod solve;
mod statistics;
mod steps;
mod surface_loads;
mod system;
mod threads;
mod user_problem;
mod vector;
mod verify;

pub use comm::Error;
pub use inspect::{halo_graph, inspect};
pub use petsc_errors::{finish_petsc, start_petsc};
pub use solve::solve;

/// The PETSc and HDF5 that are loaded.
pub fn libraries() -> [String; 2] {
    let (major, minor, patch) = hdf5::library_version();
    let index_bits = 65 - petsc::MOST_UNKNOWNS.leading_zeros();
    [
        format!("PETSc {} with {index_bits}-bit indices", petsc::version()),
        format!("HDF5 {major}.{minor}.{patch}"),
    ]
}
