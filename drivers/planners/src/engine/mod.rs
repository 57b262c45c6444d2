//! The rules that all planners share.

mod executor;
pub mod fingerprints;
pub(crate) mod host_search;
pub mod replay;
pub(crate) mod significance;
pub(crate) mod trials;
pub mod values;

pub use executor::{Budget, Executor, OutOfTime};
