//! The journal of a run folder: one JSON entry a line, only ever appended to.
//!
//! It holds what each run showed by itself. Verdicts that compare runs are worked out on reading.

mod contents;
mod entry;
mod format_1;
mod read;

pub use contents::{IsolationLog, Journal, Run};
pub use entry::{Campaign, Entry, FORMAT, Header, MOST_RUNS, Site, SweepPlan};
pub use read::{BadJournal, read};

pub const FILE_NAME: &str = "journal.jsonl";
