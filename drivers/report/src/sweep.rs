//! A sweep's runs, grouped by variant and count.

use std::fmt;

use itertools::Itertools;
use protocol::case::Case;
use protocol::experiment::{Purpose, Workload};
use protocol::journal::{Journal, Run};
use protocol::outcome::{Outcome, Verdict};
use protocol::solved::Solved;
use serde::{Serialize, Serializer};

use protocol::text::{plural, ranges};

/// A run's verdict, or its lack of one. The greater is the graver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Judged(Verdict),
    Unfinished,
}

impl Status {
    pub const PASS: Self = Self::Judged(Verdict::Pass);

    pub fn of(run: &Run) -> Self {
        run.outcome
            .as_ref()
            .map_or(Self::Unfinished, |outcome| Self::Judged(outcome.verdict))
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

pub struct Sweep<'a> {
    pub journal: &'a Journal,
    /// In the order of their first launch.
    pub series: Vec<Series<'a>>,
}

/// One variant at rising counts.
pub struct Series<'a> {
    pub variant: Option<&'a str>,
    pub workload: &'a Workload,
    pub counts: Vec<Count<'a>>,
}

/// The repeats of one variant at one count. There is at least one.
pub struct Count<'a> {
    pub ranks: u32,
    pub nodes: u32,
    pub runs: Vec<&'a Run>,
}

impl<'a> Sweep<'a> {
    pub fn new(journal: &'a Journal) -> Self {
        let rows = journal.rows();
        let variant_of = |run: &&'a Run| run.experiment.variant.as_deref();
        let series = rows.iter().unique_by(|run| variant_of(run)).map(|first| {
            let variant = variant_of(first);
            let runs = rows
                .iter()
                .copied()
                .filter(|run| variant_of(run) == variant);
            let by_ranks = runs.into_group_map_by(|run| run.experiment.placement.ranks);
            let counts = by_ranks.into_iter().sorted_by_key(|&(ranks, _)| ranks);
            let counts = counts.map(|(ranks, runs)| Count {
                ranks,
                nodes: runs[0].experiment.placement.nodes(),
                runs,
            });
            Series {
                variant,
                workload: &first.experiment.workload,
                counts: counts.collect(),
            }
        });
        Self {
            journal,
            series: series.collect(),
        }
    }

    pub fn counts(&self) -> impl Iterator<Item = &Count<'a>> {
        self.series.iter().flat_map(|series| &series.counts)
    }

    pub fn failed(&self) -> impl Iterator<Item = &Count<'a>> {
        self.counts().filter(|count| count.status() != Status::PASS)
    }

    /// The gravest status of any run. Runs that are still to do keep a sweep from passing.
    pub fn status(&self) -> Status {
        match self.counts().map(Count::status).max() {
            Some(status) if status != Status::PASS || self.journal.rows_left() == 0 => status,
            _ => Status::Unfinished,
        }
    }

    pub fn passed(&self) -> bool {
        self.status() == Status::PASS
    }

    /// The whole result in a sentence or two.
    pub fn headline(&self) -> String {
        let total = self.counts().count();
        let failed = self.failed().collect_vec();
        let mut headline = if failed.is_empty() {
            let mut prints = self
                .counts()
                .flat_map(Count::outcomes)
                .map(Outcome::fingerprint);
            let print = prints.all_equal_value().ok().flatten();
            let print = print
                .map(|print| format!(", with fingerprint {print}"))
                .unwrap_or_default();
            match total {
                0 => "Nothing has run.".into(),
                _ => format!("{total} of {} passed{print}.", plural(total, "count")),
            }
        } else {
            let kinds = failed
                .iter()
                .into_group_map_by(|count| count.status().to_string());
            let mut kinds = kinds
                .into_iter()
                .sorted_by_key(|(_, counts)| counts[0].status())
                .rev()
                .map(|(kind, counts)| {
                    let list = ranges(counts.iter().map(|count| count.ranks));
                    format!(
                        "{kind} at {list} {}",
                        if list == "1" { "rank" } else { "ranks" }
                    )
                });
            format!(
                "{} of {} failed: {}.",
                failed.len(),
                plural(total, "count"),
                kinds.join("; ")
            )
        };
        if let left @ 1.. = self.journal.rows_left() {
            headline += &format!(
                " The sweep is incomplete, with {} left for --resume.",
                plural(left, "run")
            );
        }
        headline
    }
}

impl<'a> Series<'a> {
    pub fn at(&self, ranks: u32) -> Option<&Count<'a>> {
        let index = self
            .counts
            .binary_search_by_key(&ranks, |count| count.ranks)
            .ok()?;
        Some(&self.counts[index])
    }

    pub fn case(&self) -> Option<&Case> {
        match self.workload {
            Workload::Solve(case) | Workload::Solves { case, .. } => Some(case),
            _ => None,
        }
    }

    /// What was run, as it would be typed.
    pub fn command(&self) -> String {
        let (name, words) = match self.workload {
            Workload::Solve(case) | Workload::Solves { case, .. } => ("solve", &case.to_args()),
            Workload::Comm(traffic) => ("comm", &traffic.to_args()),
            Workload::Probe(probe) => ("", &probe.args()),
            Workload::Program(program) => ("", &program.command),
        };
        format!("{name} {}", words.join(" ")).trim().into()
    }
}

impl<'a> Count<'a> {
    /// The first of the gravest runs.
    pub fn worst(&self) -> &'a Run {
        let runs = self.runs.iter().rev();
        runs.max_by_key(|run| Status::of(run))
            .expect("a count has a run")
    }

    pub fn status(&self) -> Status {
        Status::of(self.worst())
    }

    pub fn outcomes(&self) -> impl Iterator<Item = &'a Outcome> {
        self.runs.iter().filter_map(|run| run.outcome.as_ref())
    }

    /// What the gravest run solved.
    pub fn solved(&self) -> Option<&'a Solved> {
        self.worst().outcome.as_ref()?.solved.as_ref()
    }

    /// "10 ranks", or "16 ranks on 4 nodes".
    pub fn size(&self) -> String {
        let ranks = plural(self.ranks as usize, "rank");
        if self.nodes > 1 {
            format!("{ranks} on {} nodes", self.nodes)
        } else {
            ranks
        }
    }

    /// The size, after the variant's name if there is one.
    pub fn title(&self) -> String {
        match &self.runs[0].experiment.variant {
            Some(variant) => format!("{variant}, {}", self.size()),
            None => self.size(),
        }
    }

    /// "Failed in 2 of 3 runs", counting the reruns that were made to confirm it. `None` after one run.
    pub fn failure_rate(&self, journal: &Journal) -> Option<String> {
        let reruns = self
            .runs
            .iter()
            .flat_map(|run| journal.confirmations(run.id));
        let runs = reruns.chain(self.runs.iter().copied()).collect_vec();
        let failed = runs
            .iter()
            .filter(|run| Status::of(run) != Status::PASS)
            .count();
        (runs.len() > 1).then(|| format!("Failed in {failed} of {} runs", runs.len()))
    }
}
