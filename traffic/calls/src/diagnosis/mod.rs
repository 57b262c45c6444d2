//! Judges the records of a run's ranks together. A claim is made only where the records prove it:
//! a rank without a record may do anything, and a record with gaps proves nothing about messages.

mod buffering;
mod clauses;
mod collectives;
mod deadlock;
mod defects;
mod failure;
mod finding;
mod messages;
mod profile;
mod records;
mod standstill;
#[cfg(test)]
mod tests;
mod wait_graph;
mod waits;

pub use deadlock::deadlock;
pub use defects::defects;
pub use failure::failure;
pub use finding::{Finding, Standstill};
pub use profile::profile;
pub use records::Records;
pub use standstill::standstill;
pub use wait_graph::wait_graph;
