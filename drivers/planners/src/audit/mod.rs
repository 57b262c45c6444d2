//! Finds the bugs of an MPI library, with generated programs that are legal and whose results are known.

mod defect;
mod examine;
mod generator;
mod plan;
mod planner;

pub use plan::Plan;
pub use planner::run;
