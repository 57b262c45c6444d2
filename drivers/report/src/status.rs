//! A run's verdict, or its lack of one.

use std::cmp::Ordering;
use std::fmt;

use anstyle::Style;
use protocol::experiment::Purpose;
use protocol::journal::Run;
use protocol::outcome::Verdict;
use serde::{Serialize, Serializer};

use crate::style::{BAD, DOUBTFUL, GOOD, paint};

/// The greater is the graver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    Judged(Verdict),
    Unfinished,
}

impl Status {
    pub const PASS: Self = Self::Judged(Verdict::Pass);
    pub const REFUSED: Self = Self::Judged(Verdict::Refused);

    pub fn of(run: &Run) -> Self {
        let outcome = run.outcome.as_ref();
        outcome.map_or(Self::Unfinished, |outcome| Self::Judged(outcome.verdict))
    }

    pub fn is_failure(self) -> bool {
        self > Self::PASS
    }

    pub fn style(self) -> Style {
        match self {
            Self::PASS => GOOD,
            Self::Judged(Verdict::Slow | Verdict::Stall) | Self::REFUSED | Self::Unfinished => {
                DOUBTFUL
            }
            Self::Judged(_) => BAD,
        }
    }

    pub fn painted(self) -> String {
        paint(self.style(), self)
    }
}

/// A refusal is below a pass, so that a sweep is refused only if all of it was.
impl Ord for Status {
    fn cmp(&self, other: &Self) -> Ordering {
        let gravity = |status: &Self| match *status {
            Self::REFUSED => (0, None),
            Self::Judged(verdict) => (1, Some(verdict)),
            Self::Unfinished => (2, None),
        };
        gravity(self).cmp(&gravity(other))
    }
}

impl PartialOrd for Status {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Judged(verdict) => verdict.fmt(f),
            Self::Unfinished => f.pad("unfinished"),
        }
    }
}

impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Why a run did not pass; empty if it did.
pub fn explanation(run: &Run) -> &str {
    run.outcome.as_ref().map_or(
        "The run was launched and never finished: it is still going, or Shakedown died with it",
        |outcome| &outcome.explanation,
    )
}

/// Which repeat of its count a run is, from 0.
pub fn repeat(run: &Run) -> Option<u32> {
    match run.experiment.purpose {
        Purpose::Count { repeat } => Some(repeat),
        _ => None,
    }
}
