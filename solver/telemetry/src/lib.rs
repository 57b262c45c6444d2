//! How a rank tells its guard and the driver what it is doing.

pub mod clock;
mod sender;
pub mod status;

use std::sync::LazyLock;

use protocol::event::{Event, RANK_VARIABLE, TOKEN_VARIABLE};
use protocol::wire::NO_TOKEN;

pub use sender::{Sender, unread_bytes};

static SENDER: LazyLock<Option<Sender>> = LazyLock::new(|| {
    let number = |name| std::env::var(name).ok()?.parse().ok();
    Some(Sender {
        rank: number(RANK_VARIABLE)? as u32,
        token: number(TOKEN_VARIABLE).unwrap_or(NO_TOKEN),
    })
});

/// Whether this process runs under a guard, so that a driver hears its events.
pub fn is_guarded() -> bool {
    SENDER.is_some()
}

/// Tells the driver, if there is one.
pub fn emit(event: &Event) {
    if let Some(sender) = *SENDER {
        sender.send(event);
    }
}
