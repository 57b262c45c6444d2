//! From "it fails at 10 and 11" to what the failure follows: controlled experiments, one change at a time.
//!
//! `questions.rs` lists what is asked, in order. Each question is a function in a file of its own
//! that runs trials and adds what they establish to the findings.

mod blame;
mod change;
mod counts;
mod failure;
mod findings;
mod hosts;
mod memory_checker;
mod message_size;
mod plan;
mod planner;
mod problem_size;
mod questions;
mod replay;
mod rerun;
mod settings;
mod stand_ins;
pub mod switches;

pub use failure::{Failure, candidates};
pub use plan::Plan;
pub use planner::run;
