//! A sweep's runs, grouped by variant and count.

use std::collections::HashMap;

use itertools::{Itertools, chain};
use protocol::case::Case;
use protocol::experiment::{Experiment, Program, Purpose, RunId, Workload};
use protocol::journal::{Header, Journal, Run};
use protocol::outcome::Outcome;
use protocol::solved::{Check, Solved};
use protocol::text::{amount, plural, ranges};

use crate::shell;
use crate::status::Status;

pub struct Sweep<'a> {
    pub journal: &'a Journal,
    /// In the order of their first launch.
    pub series: Vec<Series<'a>>,
    /// The reruns that were made to confirm each run.
    confirmations: HashMap<RunId, Vec<&'a Run>>,
}

/// One variant at rising counts.
#[derive(Clone)]
pub struct Series<'a> {
    pub header: &'a Header,
    pub variant: Option<&'a str>,
    pub workload: &'a Workload,
    pub counts: Vec<Count<'a>>,
}

/// The repeats of one variant at one count. There is at least one.
#[derive(Clone)]
pub struct Count<'a> {
    pub ranks: u32,
    pub nodes: u32,
    pub runs: Vec<&'a Run>,
}

/// "1 rank", "1..3, 7 ranks".
pub fn rank_counts(counts: impl IntoIterator<Item = u32>) -> String {
    plural(ranges(counts), "rank")
}

impl<'a> Sweep<'a> {
    pub fn new(journal: &'a Journal) -> Self {
        let rows = journal.rows().into_iter();
        let variants = rows.into_group_map_by(|run| run.experiment.variant.as_deref());
        let variants = variants
            .into_values()
            .sorted_by_key(|runs| runs.iter().map(|run| run.id).min());
        let reruns = journal
            .runs
            .iter()
            .filter_map(|run| match run.experiment.purpose {
                Purpose::Confirm { of } => Some((of, run)),
                _ => None,
            });
        Self {
            journal,
            series: variants
                .map(|runs| Series::new(&journal.header, runs))
                .collect(),
            confirmations: reruns.into_group_map(),
        }
    }

    pub fn counts(&self) -> impl Iterator<Item = &Count<'a>> {
        self.series.iter().flat_map(|series| &series.counts)
    }

    pub fn failed(&self) -> impl Iterator<Item = &Count<'a>> {
        self.counts().filter(|count| count.status().is_failure())
    }

    pub fn confirmations(&self, run: &Run) -> &[&'a Run] {
        self.confirmations.get(&run.id).map_or(&[], Vec::as_slice)
    }

    /// The runs that were stopped after something was seen of them, the latest first.
    pub fn interrupted(&self) -> impl Iterator<Item = (&'a Run, &'a Outcome)> {
        let runs = self.journal.interrupted.iter().rev();
        let rows = runs.filter(|run| {
            matches!(
                run.experiment.purpose,
                Purpose::Count { .. } | Purpose::Carrier
            )
        });
        rows.filter_map(|run| Some((run, run.outcome.as_ref()?)))
    }

    /// The gravest status of any run. Runs that are still to do keep a sweep from passing.
    pub fn status(&self) -> Status {
        match self.counts().map(Count::status).max() {
            Some(status) if status.is_failure() || self.journal.is_complete() => status,
            _ => Status::Unfinished,
        }
    }

    pub fn passed(&self) -> bool {
        self.status() == Status::PASS
    }

    /// The whole result in a sentence or two.
    pub fn headline(&self) -> String {
        let by_status = self.counts().map(|count| (count.status(), count.ranks));
        let mut by_status = by_status.into_group_map();
        let [passed, refused] =
            [Status::PASS, Status::REFUSED].map(|status| by_status.remove(&status));
        let counts = plural(self.counts().count(), "count");
        let kinds = by_status.into_iter().sorted().rev();
        let kinds = kinds
            .map(|(status, counts)| format!("{status} at {}", rank_counts(counts)))
            .join("; ");
        let result = match (self.failed().count(), passed, &refused) {
            (failed @ 1.., ..) => format!("{failed} of {counts} failed: {kinds}."),
            (0, Some(passed), _) => format!(
                "{} of {counts} passed{}.",
                passed.len(),
                self.agreed_fingerprint()
            ),
            (0, None, Some(_)) => "Nothing was tested.".into(),
            (0, None, None) if self.journal.interrupted.is_empty() => "Nothing has run.".into(),
            (0, None, None) => "No run has finished.".into(),
        };
        let refused = refused.map(|counts| format!("Refused at {}.", rank_counts(counts)));
        let left = Some(self.journal.rows_left()).filter(|&left| left > 0);
        let left = left.map(|left| {
            format!(
                "The sweep is incomplete, with {} left for --resume.",
                plural(left, "run")
            )
        });
        let changed = "The case changed on the way, so the counts prove nothing about each other.";
        let changed = self.journal.case_changed.then(|| changed.into());
        chain!([result], refused, left, changed).join(" ")
    }

    fn agreed_fingerprint(&self) -> String {
        let passes = self
            .counts()
            .flat_map(Count::outcomes)
            .filter(|outcome| outcome.passed());
        let mut prints =
            passes.map(|outcome| outcome.fingerprint().filter(|_| is_compared(outcome)));
        let print = prints.all_equal_value().ok().flatten();
        print
            .map(|print| format!(", with fingerprint {print}"))
            .unwrap_or_default()
    }

    /// "Failed in 2 of 3 runs", counting the reruns that were made to confirm it. `None` after one run.
    pub fn failure_rate(&self, count: &Count) -> Option<String> {
        let reruns = count.runs.iter().flat_map(|run| self.confirmations(run));
        let statuses = reruns
            .chain(&count.runs)
            .map(|run| Status::of(run))
            .collect_vec();
        let failed = statuses.iter().filter(|status| status.is_failure()).count();
        (statuses.len() > 1).then(|| format!("Failed in {failed} of {} runs", statuses.len()))
    }
}

impl<'a> Series<'a> {
    fn new(header: &'a Header, runs: Vec<&'a Run>) -> Self {
        let first = &runs[0].experiment;
        let by_ranks = runs
            .into_iter()
            .into_group_map_by(|run| run.experiment.placement.ranks);
        let counts = by_ranks.into_iter().map(|(ranks, runs)| Count {
            ranks,
            nodes: runs[0].experiment.placement.nodes(),
            runs,
        });
        Self {
            header,
            variant: first.variant.as_deref(),
            workload: &first.workload,
            counts: counts.sorted_by_key(|count| count.ranks).collect(),
        }
    }

    pub fn at(&self, ranks: u32) -> Option<&Count<'a>> {
        let index = self
            .counts
            .binary_search_by_key(&ranks, |count| count.ranks);
        index.ok().map(|index| &self.counts[index])
    }

    /// Every count, or of more than `most` an even spread, with as many of the first failures.
    pub fn sample(&self, most: usize) -> Vec<&Count<'a>> {
        let spread = self
            .counts
            .iter()
            .rev()
            .step_by(self.counts.len().div_ceil(most).max(1));
        let failed = self
            .counts
            .iter()
            .filter(|count| count.status().is_failure())
            .take(most);
        let counts = chain!(self.counts.first(), spread, failed).sorted_by_key(|count| count.ranks);
        counts.dedup_by(|a, b| a.ranks == b.ranks).collect()
    }

    /// Each finished run, with its count.
    pub fn outcomes(&self) -> impl Iterator<Item = (u32, &'a Outcome)> {
        let counts = self.counts.iter();
        counts.flat_map(|count| count.outcomes().map(|outcome| (count.ranks, outcome)))
    }

    pub fn case(&self) -> Option<&Case> {
        match self.workload {
            Workload::Solve(case) | Workload::Solves { case, .. } => Some(case),
            Workload::Comm(_) | Workload::Probe(_) | Workload::Replay(_) | Workload::Program(_) => {
                None
            }
        }
    }

    pub fn program(&self) -> Option<&'a Program> {
        match self.workload {
            Workload::Program(program) => Some(program),
            _ => None,
        }
    }

    fn words(&self) -> Vec<String> {
        let named = |name: &str, words| [vec![name.into()], words].concat();
        match self.workload {
            Workload::Solve(case) | Workload::Solves { case, .. } => named("solve", case.to_args()),
            Workload::Comm(traffic) => named("comm", traffic.to_args()),
            Workload::Probe(_) => named("probe", Vec::new()),
            Workload::Replay(path) => named("replay", vec![path.display().to_string()]),
            Workload::Program(program) => program.command.clone(),
        }
    }

    /// What was run, as it would be typed.
    pub fn command(&self) -> String {
        shell::join(self.words())
    }

    /// What was run, for a caption: without folders, and with the size and method of a solve.
    pub fn subject(&self) -> String {
        let without_folders = |word: &String| match word.split_once('/').zip(word.rsplit_once('/'))
        {
            Some(((start, _), (_, name))) if start.is_empty() || start.ends_with('=') => {
                format!("{start}{name}")
            }
            _ => word.clone(),
        };
        let command = self.words().iter().map(without_folders).join(" ");
        let problem = self
            .case()
            .map(|case| format!("{} of order {}", case.problem(), case.order()));
        let solves = self.counts.iter().filter_map(Count::solved).collect_vec();
        let sizes = solves
            .iter()
            .map(|solved| solved.unknowns)
            .minmax()
            .into_option();
        let sizes = sizes.map(|(least, most)| {
            [least, most]
                .map(|size| amount(size as f64))
                .iter()
                .dedup()
                .join(" to ")
        });
        let method = solves.first().map(|solved| solved.method.clone());
        let parts = chain!(
            [command],
            problem,
            sizes.map(|sizes| sizes + " unknowns"),
            method
        );
        parts.filter(|part| !part.is_empty()).join("; ")
    }

    /// Where it was run, and on which libraries.
    pub fn machine(&self) -> String {
        let Header {
            site,
            processor,
            libraries,
            started,
            ..
        } = self.header;
        let hosts = match site.hosts.as_slice() {
            [] => site.driver_host.clone(),
            hosts => protocol::lists::compress(hosts.iter().map(String::as_str)),
        };
        let libraries = match libraries.as_slice() {
            [] => site.launcher_version.clone(),
            named => named
                .iter()
                .flat_map(|library| library.rsplit('/').next())
                .join(", "),
        };
        let day = started.split('T').next().map(String::from);
        let parts = chain!(
            [protocol::text::shortened(&hosts, 60)],
            processor.clone(),
            [libraries],
            day
        );
        parts.filter(|part| !part.is_empty()).join("; ")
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
        let unnamed = Experiment {
            variant: None,
            ..self.runs[0].experiment.clone()
        };
        unnamed.title()
    }

    /// The size, after the variant's name if there is one.
    pub fn title(&self) -> String {
        self.runs[0].experiment.title()
    }
}

/// Whether a run's fingerprint was held against anything.
pub fn is_compared(outcome: &Outcome) -> bool {
    let mut solved = outcome.solved.iter();
    solved.any(|solved| solved.checks.contains(&Check::KnownFingerprint))
        || outcome
            .compared
            .is_some_and(|others| others.agreeing + others.differing > 0)
}
