//! The journal of a run folder: one JSON entry a line, only ever appended to.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::experiment::{Experiment, MOST_RANKS, Placement, Purpose, RunId};
use crate::outcome::Outcome;

pub const FILE_NAME: &str = "journal.jsonl";
pub const FORMAT: u32 = 1;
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
    /// The subcommand that made the folder: "sweep" or "accept".
    pub campaign: String,
    pub site: Site,
    /// What a sweep set out to run.
    pub sweep: Option<SweepPlan>,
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

    fn is_possible(&self) -> bool {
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
    /// Written before the launch, so that a run that takes the driver with it is on record.
    Launched {
        run: RunId,
        experiment: Box<Experiment>,
    },
    /// A later one for the same run replaces the earlier: comparing counts can change a verdict.
    Finished(Box<Outcome>),
    /// The user stopped the run, so it says nothing about the machine.
    Interrupted { run: RunId },
    /// Something that the reader of a report should know, such as a count that was skipped.
    Note(String),
    /// `isolate` began to examine run `of`. Its own runs are those numbered above `after`.
    Isolating { of: RunId, after: RunId },
}

impl Entry {
    fn is_possible(&self) -> bool {
        match self {
            Self::Launched { experiment, .. } => is_possible(&experiment.placement),
            Self::Finished(outcome) => (0.0..1e9).contains(&outcome.seconds),
            _ => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    pub experiment: Experiment,
    /// `None` if the run never finished.
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Journal {
    pub header: Header,
    /// In launch order, without those that the user interrupted.
    pub runs: Vec<Run>,
    /// Every entry that is not about a single run.
    pub entries: Vec<Entry>,
    /// The highest run number used so far.
    pub last_run: RunId,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadJournal(String);

impl Journal {
    /// Reads the journal of a run folder. A last line that was cut off is ignored.
    pub fn read(folder: &Path) -> Result<Self, BadJournal> {
        let path = folder.join(FILE_NAME);
        let bad = |cause: String| BadJournal(format!("{}: {cause}", path.display()));
        let bytes =
            std::fs::read(&path).map_err(|error| bad(format!("{error}; is this a run folder?")))?;
        Self::parse(&bytes).map_err(bad)
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        // An editor may have added a byte order mark and empty lines.
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let lines = bytes.split_inclusive(|&byte| byte == b'\n').zip(1..);
        let mut lines =
            lines.filter(|(line, _)| line.ends_with(b"\n") && !line.trim_ascii().is_empty());
        let header: Header = serde_json::from_slice(lines.next().unwrap_or_default().0)
            .map_err(|error| format!("line 1 is no journal header: {error}"))?;
        if header.format != FORMAT {
            let found = header.format;
            return Err(format!("this version reads format {FORMAT}, not {found}"));
        }
        let impossible =
            |number| format!("line {number} is damaged: a count or a time is out of range");
        if !header.sweep.as_ref().is_none_or(SweepPlan::is_possible) {
            return Err(impossible(1));
        }
        let mut journal = Self {
            header,
            ..Self::default()
        };
        for (line, number) in lines {
            let entry: Entry = serde_json::from_slice(line)
                .map_err(|error| format!("line {number} is damaged: {error}"))?;
            if !entry.is_possible() {
                return Err(impossible(number));
            }
            journal.apply(entry);
        }
        Ok(journal)
    }

    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Launched { run, experiment } => {
                self.last_run = self.last_run.max(run);
                self.runs.push(Run {
                    id: run,
                    experiment: *experiment,
                    outcome: None,
                });
            }
            Entry::Finished(outcome) => {
                if let Some(index) = self.index_of(outcome.run) {
                    self.runs[index].outcome = Some(*outcome);
                }
            }
            Entry::Interrupted { run } => {
                if let Some(index) = self.index_of(run) {
                    self.runs.remove(index);
                }
            }
            other => self.entries.push(other),
        }
    }

    fn index_of(&self, id: RunId) -> Option<usize> {
        self.runs.binary_search_by_key(&id, |run| run.id).ok()
    }

    pub fn run(&self, id: RunId) -> Option<&Run> {
        self.index_of(id).map(|index| &self.runs[index])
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

    /// How many rows of the sweep have no outcome yet. While any has none, the sweep has not passed.
    pub fn rows_left(&self) -> usize {
        let planned = self.header.sweep.as_ref().map_or(0, SweepPlan::runs);
        let rows = self.rows();
        planned.saturating_sub(rows.iter().filter(|run| run.outcome.is_some()).count())
    }

    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Note(note) => Some(note.as_str()),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text() -> String {
        let header = Header {
            format: FORMAT,
            sweep: Some(SweepPlan {
                variants: vec![Experiment::default()],
                placements: vec![Placement::local(2)],
                repeat: 1,
                one_launch: false,
            }),
            ..Header::default()
        };
        let launched = Entry::Launched {
            run: 0,
            experiment: Box::default(),
        };
        let lines = [
            serde_json::to_string(&header),
            serde_json::to_string(&launched),
            serde_json::to_string(&Entry::Finished(Box::default())),
        ];
        lines.map(|line| line.unwrap() + "\n").concat()
    }

    #[test]
    fn a_journal_reads_the_same_however_it_was_saved() {
        let saved = format!("\u{feff}{}", text().replace('\n', "\r\n\r\n"));
        let plain = Journal::parse(text().as_bytes()).unwrap();
        assert_eq!(Journal::parse(saved.as_bytes()), Ok(plain));
    }

    #[test]
    fn numbers_that_no_run_could_give_are_damage() {
        for (key, sound, damaged, line) in [
            ("repeat", "1", "4000000000", "line 1"),
            ("per_host", "null", "0", "line 1"),
            ("ranks", "0", "4000000000", "line 2"),
            ("seconds", "0.0", "-1", "line 3"),
        ] {
            let [sound, damaged] = [sound, damaged].map(|value| format!("\"{key}\":{value}"));
            let error = Journal::parse(text().replace(&sound, &damaged).as_bytes()).unwrap_err();
            assert!(error.starts_with(line), "{key}: {error}");
        }
    }
}
