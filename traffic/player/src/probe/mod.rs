//! The ranks' side of `accept` and `doctor`.

mod core;
mod inventory;
mod pairs;
mod ports;
mod report;
mod sysfs;
mod transfer;

pub use self::core::{fill, measure_core};
pub use self::inventory::describe_host;
pub use self::pairs::test_pairs;
