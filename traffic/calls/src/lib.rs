//! A program is its MPI calls. This crate describes the calls, lays out the record that a rank
//! keeps of them, and judges the records of a run. It links no MPI.

pub mod call;
#[cfg(feature = "diagnosis")]
pub mod diagnosis;
pub mod element;
pub mod layout;
mod list;
#[cfg(feature = "diagnosis")]
pub mod reader;
pub mod side;
pub mod stream;
pub mod table;
#[cfg(feature = "diagnosis")]
mod wording;
