//! The ranks' side of `accept` and `doctor`.

mod core;
mod inventory;
mod pairs;
mod transfer;

use protocol::event::Event;
use protocol::probe::Reading;
use telemetry::emit;

pub use self::core::{fill, measure_core};
pub use self::inventory::describe_host;
pub use self::pairs::meet_partners;

fn report(reading: Reading) {
    emit(&Event::Probed(reading));
}
