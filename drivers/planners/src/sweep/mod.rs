//! The sweep: each variant at each count, then the comparisons that no single run can make.

mod judge;
mod one_launch;
mod planner;
mod progress;
mod rows;
mod slow;

pub use judge::judge;
pub use planner::{launches, run};
