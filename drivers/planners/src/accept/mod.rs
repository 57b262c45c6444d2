//! `accept`: pass or fail a cluster, host by host and link by link.
//!
//! `planner.rs` lists the stages. Each launches through the `Scheduler`, and adds to the `Findings`.

mod advice;
mod blame;
mod burn_in;
mod checks;
mod contract;
mod counters;
mod fabric;
mod findings;
mod gpus;
mod grade;
mod groups;
mod health;
mod hosts;
mod inventory;
mod job;
mod nodes;
mod outliers;
mod outline;
mod pairs;
mod plan;
mod planner;
mod poll;
mod promises;
mod retest;
mod rounds;
mod scale;
mod scheduler;
mod scratch;
mod sizes;
mod stats;
mod summary;

pub use contract::Contract;
pub use health::health;
pub use outline::outline;
pub use plan::Plan;
pub use planner::{run, so_far};
pub use retest::hosts_to_retest;
