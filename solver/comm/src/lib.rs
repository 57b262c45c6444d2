//! Halos and exact sums over MPI.

mod exact;
pub mod halo;
pub mod memory;
pub mod process;
pub mod settings;
mod world;

pub use exact::ExactSum;
pub use halo::{Halo, Link};
pub use world::{Stopwatch, World, before_stopping};
