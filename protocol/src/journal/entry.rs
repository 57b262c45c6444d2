//! The lines of a journal.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::acceptance::Acceptance;
use crate::audit::Audit;
use crate::experiment::{Experiment, MOST_RANKS, Placement, RunId};
use crate::isolation::Isolated;
use crate::outcome::Outcome;

pub const FORMAT: u32 = 2;
/// The most rows of a sweep.
pub const MOST_RUNS: usize = 1_000_000;

/// The first line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub format: u32,
    /// Of Shakedown.
    pub version: String,
    /// RFC 3339, in UTC.
    pub started: String,
    pub campaign: Campaign,
    pub site: Site,
    /// What a sweep set out to run.
    pub sweep: Option<SweepPlan>,
    /// A hash of each file and variable that the sweep's cases read, under its name.
    pub inputs: BTreeMap<String, String>,
    /// Those of the user's arguments and settings that were found to be no secret when the sweep
    /// began: the names of files, and words that are compiled into the program.
    pub public_words: BTreeSet<String>,
    /// The driver's processor, if ranks run on its host.
    pub processor: Option<String>,
    /// What the first variant links, as seen from the driver's host.
    pub libraries: Vec<String>,
}

impl Header {
    pub fn new(campaign: Campaign, site: Site) -> Self {
        Self {
            campaign,
            site,
            ..Self::default()
        }
    }
}

/// The command that made a run folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Campaign {
    #[default]
    Sweep,
    Accept,
    Audit,
    Doctor,
}

impl fmt::Display for Campaign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where a campaign runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    /// As `--launcher` takes it, after detection.
    pub launcher: String,
    /// The first line of the launcher's `--version`.
    pub launcher_version: String,
    /// Every host on offer. Empty means the driver's own.
    pub hosts: Vec<String>,
    pub driver_host: String,
    /// The driver's working folder.
    pub directory: String,
}

/// Each variant at each placement, `repeat` times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepPlan {
    /// One experiment for each variant, without its placement. A plain sweep has one.
    pub variants: Vec<Experiment>,
    /// Without their hosts, which are the first of the site's that are still alive.
    pub placements: Vec<Placement>,
    pub repeat: u32,
    pub one_launch: bool,
}

impl SweepPlan {
    pub fn runs(&self) -> usize {
        (self.variants.len() * self.placements.len()).saturating_mul(self.repeat as usize)
    }

    pub(super) fn is_possible(&self) -> bool {
        self.runs() <= MOST_RUNS && self.placements.iter().all(is_possible)
    }
}

fn is_possible(placement: &Placement) -> bool {
    placement.ranks <= MOST_RANKS && placement.per_host != Some(0)
}

/// Every line after the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Entry {
    /// The lines from here on are in this format: a later release continued the journal.
    Format(u32),
    /// Written before the launch, so that a run that takes the driver with it is on record.
    Launched {
        run: RunId,
        experiment: Box<Experiment>,
    },
    Finished(Box<Outcome>),
    /// The user or the scheduler stopped the run, so it says nothing about the machine.
    Interrupted {
        run: RunId,
        /// What was seen until then, such as the ranks' stacks.
        #[serde(default)]
        seen: Option<Box<Outcome>>,
    },
    /// Something that the reader of a report should know, such as a count that was skipped.
    Note(String),
    /// `isolate` began to examine run `of`. Its own runs are those numbered above `after`.
    Isolating {
        of: RunId,
        after: RunId,
    },
    /// What the latest isolation has found so far.
    Isolated(Box<Isolated>),
    /// What `accept` has found so far. Only the one after its last stage can be a pass.
    Accepted(Box<Acceptance>),
    /// What `audit` has found so far.
    Audited(Box<Audit>),
}

impl Entry {
    pub(super) fn is_possible(&self) -> bool {
        match self {
            Self::Launched { experiment, .. } => is_possible(&experiment.placement),
            Self::Finished(outcome) => (0.0..1e9).contains(&outcome.seconds),
            _ => true,
        }
    }
}
