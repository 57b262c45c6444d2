//! What `shakedown audit` found: the contents of its `summary.json`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::experiment::RunId;
use crate::isolation::{PROGRAM, Workaround};
use crate::outcome::Verdict;

/// The version of the format.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Audit {
    pub version: u32,
    pub seed: u64,
    /// It was not interrupted.
    pub finished: bool,
    pub defects: Vec<LibraryDefect>,
    /// Failures that came to no defect, since they did not come back or time ran out.
    pub unexplained: Vec<String>,
    /// The cases and calls of the launches that passed.
    pub cases: u64,
    pub calls: u64,
    /// The counts at which no launch passed.
    pub untested_ranks: BTreeSet<u32>,
    /// The library's other settings under which a launch passed.
    pub settings: BTreeSet<String>,
    /// Names of MPI calls.
    pub covered: BTreeSet<String>,
    pub not_covered: Vec<String>,
}

/// Legal calls that the MPI library gets wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LibraryDefect {
    /// All that its reproducer makes.
    pub calls: Vec<String>,
    /// The counts at which it was seen.
    pub ranks: BTreeSet<u32>,
    pub kind: Verdict,
    pub explanation: String,
    /// A run that shows it.
    pub run: RunId,
    /// The choices that it depends on, such as "operator": "MAX or MIN".
    pub needs: BTreeMap<String, String>,
    /// The settings that it needs; none if it strikes by default.
    pub env: BTreeMap<String, String>,
    /// The path within the run folder of a C program that was seen to fail, and its text.
    pub reproducer: Option<String>,
    pub source: Option<String>,
    /// Why there is no such program.
    pub unconfirmed: Option<String>,
    pub passes_with: Vec<Workaround>,
}

impl Audit {
    pub fn add(&mut self, mut defect: LibraryDefect) {
        defect.reproducer = defect
            .source
            .as_ref()
            .map(|_| Self::reproducer(self.defects.len()));
        self.defects.push(defect);
    }

    /// Where the C program of a defect goes.
    pub fn reproducer(index: usize) -> String {
        format!("defects/{}/{PROGRAM}", index + 1)
    }

    pub fn verdict(&self) -> &'static str {
        let is_whole = self.finished && self.cases > 0 && self.untested_ranks.is_empty();
        match () {
            () if !self.defects.is_empty() => "fail",
            () if is_whole && self.unexplained.is_empty() => "pass",
            () => "incomplete",
        }
    }

    pub fn passed(&self) -> bool {
        self.verdict() == "pass"
    }
}
