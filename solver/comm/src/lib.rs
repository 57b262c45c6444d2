//! Halos, exact sums and checked traffic over MPI.

pub mod traffic;
