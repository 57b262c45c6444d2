//! A small safe API over PETSc.
