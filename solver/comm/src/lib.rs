//! Halos, exact sums and checked traffic over MPI.

mod exact;
mod halo;
pub mod memory;
pub mod probe;
pub mod process;
pub mod settings;
pub mod traffic;
mod world;

pub use exact::ExactSum;
pub use halo::{Halo, Link};
pub use world::{Stopwatch, World, before_stopping};
