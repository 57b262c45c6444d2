//! A trace is every MPI call of a run, without its data. This crate links no MPI.
//!
//! `import` makes a `Trace` from the streams that the recorder wrote, and `file` stores it. `matching`
//! joins the calls of different ranks into operations, which `shrink` drops. `script` turns a rank's
//! calls into plain instructions with payloads of our own: the player runs those, and `c` prints them.

mod block;
mod c;
mod datatype;
mod deadlock;
mod edit;
mod event;
mod file;
mod import;
mod legality;
mod matching;
mod model;
mod reduction;
pub mod script;
mod shrink;
#[cfg(test)]
mod tests;

pub use c::reproducer;
pub use datatype::{Datatype, Origin};
pub use deadlock::may_deadlock;
pub use event::{Event, IN_PLACE, NO_PEER, operator_named};
pub use import::import;
pub use legality::check;
pub use model::{BYTE, BadTrace, FILE_NAME, SELF, Trace, WORLD};
pub use shrink::{Answer, shrink};
