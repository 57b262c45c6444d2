//! One run from launch to outcome.

mod execute;
mod host_check;
pub mod interrupt;
mod job;
mod numbers;
mod output;
mod process;
mod program;
mod shell;
mod tracing;
mod watch;

pub use execute::execute;
pub use job::Job;
pub use program::validate;
