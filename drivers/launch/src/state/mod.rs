//! What is known of a run while it lasts. Times are seconds since its launch, less suspensions.

mod abort_lines;
mod deadlock;
mod heartbeats;
mod rank;
mod run_state;
mod timeouts;

pub use abort_lines::Abort;
pub use deadlock::current_records;
pub use heartbeats::Answer;
pub use rank::{Moment, Rank};
pub use run_state::RunState;
pub use timeouts::{Stop, Timeouts};
