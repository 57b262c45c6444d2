//! What a run reports while it goes on.

use protocol::traffic::{Finding, Measured};

/// Every rank gets these.
#[derive(Clone, Debug)]
pub enum Update {
    /// The results of one form of one pattern. The first has none, and only describes the job.
    Part(Measured),
    /// This rank has just received wrong data. A `Part` follows, unless the job dies first.
    Wrong(Finding),
    /// This rank stands still. It comes from another thread, as does `Hung`.
    Waiting(Finding),
    /// This rank has stood still for `--hang-after`. Only ending the process gets it out.
    Hung(Finding),
}

pub type Listener<'a> = &'a (dyn Fn(Update) + Sync);
