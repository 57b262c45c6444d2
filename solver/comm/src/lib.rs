//! Halos and exact sums over MPI.

mod allocator;
mod audited_sums;
mod error;
mod exact;
mod exchange;
pub mod halo;
pub mod memory;
pub mod process;
pub mod settings;
mod world;

pub use allocator::Allocator;
pub use audited_sums::AuditedSums;
pub use error::{Error, on_report};
pub use exact::ExactSum;
pub use exchange::{Messages, exchange};
pub use halo::{Halo, Link};
pub use world::{Stopwatch, World};
