//! Sends the guard's events to the driver.

use std::time::SystemTime;

use protocol::event::Event;
use protocol::guard_event::GuardEvent;
use telemetry::Sender;

#[derive(Clone, Copy)]
pub struct Reporter(pub Sender);

impl Reporter {
    pub fn report(self, event: GuardEvent) {
        self.0.send(&Event::Guard(Box::new(event)));
    }
}

/// The `at` of an event.
pub fn wall_clock() -> f64 {
    let time = SystemTime::UNIX_EPOCH.elapsed();
    time.unwrap_or_default().as_secs_f64()
}
