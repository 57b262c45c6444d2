//! One run from launch to outcome.

mod execute;
pub mod interrupt;
mod job;
mod numbers;
mod output;
mod probe;
mod process;
mod program;
mod shell;
mod tracing;
mod watch;

pub use execute::execute;
pub use job::Job;
pub use program::validate;
