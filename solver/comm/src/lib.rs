//! Halos, exact sums and checked traffic over MPI.

pub mod memory;
pub mod probe;
pub mod traffic;
