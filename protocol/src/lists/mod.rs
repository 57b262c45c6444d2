//! Lists of counts and of hosts.

mod counts;
mod hosts;

pub use counts::{Counts, awkward, prime_up_to};
pub use hosts::{Hosts, compress, in_order, ranges};
