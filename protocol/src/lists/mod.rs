//! Lists of counts and of hosts.

mod counts;
mod hosts;

pub use counts::{Counts, awkward};
pub use hosts::{Hosts, compress, in_order, ranges};
