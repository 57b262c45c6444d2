//! Sends a probe's answer to the driver.

use protocol::event::Event;
use protocol::probe::Reading;
use telemetry::emit;

pub fn report(reading: Reading) {
    emit(&Event::Probed(reading));
}
