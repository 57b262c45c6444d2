//! Launchers, the guard, verdicts and the planners.

pub mod runner;
