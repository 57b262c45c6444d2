//! The ranks' side of `accept`, `health` and `doctor`.

mod arithmetic;
mod check;
mod core;
mod flood;
mod hardware;
mod inventory;
mod pairs;
mod ports;
mod report;
mod scratch;
mod sensors;
mod sysfs;
mod transfer;

pub use self::check::run_check;
pub use self::core::{fill, measure_core};
pub use self::flood::flood;
pub use self::inventory::describe_host;
pub use self::pairs::test_pairs;
pub use self::scratch::test_scratch;
