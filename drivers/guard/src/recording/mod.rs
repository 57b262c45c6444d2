//! The guard's side of the recorder: it preloads the library into a user's program, maps the
//! record, and reports it when the rank stands still, fails or ends.

mod names;
mod polling;
mod preload;
mod threads;
mod variables;
mod watcher;

pub use watcher::{Activity, News, RecordWatcher};
