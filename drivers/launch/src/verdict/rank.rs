//! What is known of one rank.

use protocol::position::Position;
use protocol::sighting::{Ending, Seat, Snapshot};

/// When a rank did something that may have brought the job down.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    /// Counts the lines that the driver has read.
    pub order: u64,
    /// By the clock of the rank's host, which orders ranks of one host only.
    pub clock: Option<f64>,
}

#[derive(Clone, Default)]
pub struct Rank {
    pub seat: Option<Seat>,
    /// As the user named it.
    pub host: Option<String>,
    pub is_launched: bool,
    pub has_started_mpi: bool,
    pub signal: Option<(Moment, String)>,
    /// The launcher or the library said that this rank gave up, and how.
    pub abort: Option<(Moment, &'static str)>,
    pub ending: Option<(Moment, Ending)>,
    /// It ended after the driver had stopped the job.
    pub was_cleared_away: bool,
    pub position: Position,
    pub snapshot: Option<Snapshot>,
    pub stuck_since: Option<f64>,
}

impl Rank {
    pub fn is_running(&self) -> bool {
        self.is_launched && self.ending.is_none()
    }

    pub fn ended_well(&self) -> bool {
        matches!(self.ending, Some((_, Ending::Exit(0))))
    }

    /// The stack at a fatal signal is worth more than any later one.
    pub fn see(&mut self, snapshot: Snapshot) {
        if self.signal.is_none() || self.snapshot.is_none() {
            self.position = snapshot.position.clone();
            self.snapshot = Some(snapshot);
        }
    }

    /// The rank has moved since it was reported stuck.
    pub fn forget_stuck_place(&mut self) {
        if self.stuck_since.take().is_some() && self.signal.is_none() {
            (self.position, self.snapshot) = Default::default();
        }
    }
}
