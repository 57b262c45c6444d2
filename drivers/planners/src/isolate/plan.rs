//! What an isolation is given.

use std::time::Duration;

use super::failure::Failure;
use super::switches::Switch;
use crate::engine::replay::Files;

pub struct Plan<'a> {
    pub failure: &'a Failure,
    /// The library's switches that bear on a failure of these MPI calls.
    pub switches: &'a dyn Fn(&[String]) -> Vec<Switch>,
    pub budget: Duration,
    pub files: &'a dyn Files,
    /// Otherwise a replay would test another library than the program's.
    pub shares_the_solvers_mpi: bool,
    pub valgrind: Option<String>,
}
