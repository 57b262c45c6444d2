//! A journal in memory.

use std::collections::BTreeMap;

use super::entry::{Entry, Header, SweepPlan};
use crate::acceptance::Acceptance;
use crate::audit::Audit;
use crate::experiment::{Experiment, Purpose, RunId};
use crate::isolation::Isolated;
use crate::outcome::Outcome;

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    pub experiment: Experiment,
    /// `None` if the run never finished.
    pub outcome: Option<Outcome>,
}

/// One `isolate`, with the calls that resumed it.
#[derive(Clone, Debug, PartialEq)]
pub struct IsolationLog {
    /// The run that it examines.
    pub of: RunId,
    /// Its own runs are those numbered above this.
    pub after: RunId,
    pub found: Option<Isolated>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Journal {
    /// Its `format` is that of the last line.
    pub header: Header,
    /// In launch order, without those that were interrupted.
    pub runs: Vec<Run>,
    /// The interrupted runs, each with what was seen of it.
    pub interrupted: Vec<Run>,
    pub notes: Vec<String>,
    /// Oldest first.
    pub isolations: Vec<IsolationLog>,
    pub acceptance: Option<Acceptance>,
    pub audit: Option<Audit>,
    /// The highest run number used so far.
    pub last_run: RunId,
    /// Reruns that the sweep's judge needs before it can pass every row.
    pub reruns_left: usize,
    /// The judge found that the rows did not all solve one case, so the sweep cannot pass.
    pub case_changed: bool,
}

impl Journal {
    pub fn new(header: Header) -> Self {
        Self {
            header,
            ..Self::default()
        }
    }

    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Format(format) => self.header.format = format,
            Entry::Launched { run, experiment } => {
                self.last_run = self.last_run.max(run);
                self.runs.push(Run {
                    id: run,
                    experiment: *experiment,
                    outcome: None,
                });
            }
            // Format 1 also stored the results of comparisons, as further outcomes of a run.
            Entry::Finished(outcome) => {
                if let Some(run) = self.run_mut(outcome.run) {
                    run.outcome.get_or_insert(*outcome);
                }
            }
            Entry::Interrupted { run, seen } => {
                if let Some(index) = self.index_of(run) {
                    let (run, outcome) = (self.runs.remove(index), seen.map(|seen| *seen));
                    self.interrupted.push(Run { outcome, ..run });
                }
            }
            Entry::Note(note) => self.notes.push(note),
            Entry::Isolating { of, after } => self.isolations.push(IsolationLog {
                of,
                after,
                found: None,
            }),
            Entry::Isolated(found) => {
                if let Some(latest) = self.isolations.last_mut() {
                    latest.found = Some(*found);
                }
            }
            Entry::Accepted(found) => self.acceptance = Some(*found),
            Entry::Audited(found) => self.audit = Some(*found),
        }
    }

    fn index_of(&self, id: RunId) -> Option<usize> {
        self.runs.binary_search_by_key(&id, |run| run.id).ok()
    }

    pub fn run(&self, id: RunId) -> Option<&Run> {
        self.index_of(id).map(|index| &self.runs[index])
    }

    pub fn run_mut(&mut self, id: RunId) -> Option<&mut Run> {
        self.index_of(id).map(|index| &mut self.runs[index])
    }

    /// The rows of a sweep, one for each variant, count and repeat, in the order of their first
    /// launch. A run that never finished is replaced by the one that resumed it.
    pub fn rows(&self) -> Vec<&Run> {
        let (mut rows, mut places) = (Vec::new(), BTreeMap::new());
        for run in &self.runs {
            let experiment = &run.experiment;
            if let Purpose::Count { repeat } = experiment.purpose {
                let key = (&experiment.variant, experiment.placement.ranks, repeat);
                match *places.entry(key).or_insert(rows.len()) {
                    place if place == rows.len() => rows.push(run),
                    place => rows[place] = run,
                }
            }
        }
        rows
    }

    /// The reruns that were made to confirm run `id`.
    pub fn confirmations(&self, id: RunId) -> impl Iterator<Item = &Run> {
        let purpose = Purpose::Confirm { of: id };
        let runs = self.runs.iter();
        runs.filter(move |run| run.experiment.purpose == purpose)
    }

    /// Whether every run has been made, and compared with the others.
    pub fn is_complete(&self) -> bool {
        self.rows_left() == 0 && !self.case_changed
    }

    /// How many runs the sweep still needs. While it needs any, it has not passed.
    pub fn rows_left(&self) -> usize {
        let planned = self.header.sweep.as_ref().map_or(0, SweepPlan::runs);
        let rows = self.rows();
        let finished = rows.iter().filter(|run| run.outcome.is_some()).count();
        planned.saturating_sub(finished) + self.reruns_left
    }
}
