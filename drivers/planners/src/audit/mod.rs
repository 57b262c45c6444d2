//! Finds the bugs of an MPI library, with generated programs that are legal and whose results are known.

mod defect;
mod examine;
mod generator;
mod planner;

pub use planner::{Plan, run};
