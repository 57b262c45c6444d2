//! The planners choose experiments; a [`protocol::runner::Runner`] runs them. Nothing here starts a
//! process or opens a file, so every planner also runs against a simulated cluster.

pub mod accept;
pub mod audit;
pub mod doctor;
pub mod engine;
pub mod isolate;
pub mod sweep;
