//! `accept`: pass or fail a cluster, host by host and link by link.
//!
//! `planner.rs` lists the stages. Each launches through the `Scheduler`, and adds to the `Findings`.

mod blame;
mod contract;
mod findings;
mod grade;
mod hosts;
mod inventory;
mod job;
mod nodes;
mod pairs;
mod plan;
mod planner;
mod poll;
mod scale;
mod scheduler;
mod stats;

pub use contract::Contract;
pub use plan::Plan;
pub use planner::{run, so_far};
