//! One run from launch to outcome.

mod execute;
pub mod interrupt;
mod job;
mod output;
mod probe;
mod process;
mod shell;
mod watch;

pub use execute::{execute, validate};
pub use job::Job;
