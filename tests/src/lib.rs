//! The test bed of the end-to-end tests: the built programs, planted faults and a virtual cluster.

mod cluster;
mod compiled;
mod scratch;

pub use cluster::Cluster;
pub use compiled::{fault, petsc_program, program, shim};
pub use scratch::{Ran, Scratch, binary, effort, has, is_open_mpi, mpirun, repository, run};
