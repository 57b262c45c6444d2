//! Launchers, the guard, verdicts and the planners.

pub mod lists;
pub mod options;
pub mod programs;
pub mod runner;
