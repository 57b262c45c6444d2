//! `shakedown solve`, alone and under `mpirun`.

mod answers;
mod bad_input;
mod checks;
mod exactness;
mod files;
mod harness;
mod methods;
mod own_problem;
mod walk;
