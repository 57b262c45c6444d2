//! The ranks' side of `accept` and `doctor`.

mod core;
mod inventory;
mod pairs;
mod transfer;

use records::event::{Event, emit};
use records::probe::Reading;

pub use self::core::{fill, measure_core};
pub use self::inventory::describe_host;
pub use self::pairs::meet_partners;

fn report(reading: Reading) {
    emit(&Event::Probed(reading));
}
