//! Turns a record in memory into the report that a guard sends.
//!
//! The rank may have written anything into its record, so no number in it is trusted.

mod misuse;
mod report;
mod sites;

pub use report::read;
pub use sites::{Place, Symbols, Variable};
