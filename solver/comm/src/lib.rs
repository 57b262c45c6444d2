//! Halos, exact sums and checked traffic over MPI.
