//! The failure to examine: which run of a sweep, and what the sweep's other runs say of it.

use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use protocol::experiment::{Experiment, RunId, Workload};
use protocol::journal::{Journal, Run};
use protocol::outcome::{Outcome, Verdict};

use crate::engine::fingerprints::{Fingerprints, exact_solve};
use crate::engine::values::Values;

/// A built-in workload has hung once it stands still for this many times its longest whole pass.
const HANG_FACTOR: u32 = 5;
const SHORTEST_HANG: Duration = Duration::from_secs(10);
/// Where no run passed. It is a sweep's default for a stall.
const HANG_WITHOUT_A_PASS: Duration = Duration::from_secs(30);

/// A failing run, and what the rest of its sweep knows.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    pub experiment: Experiment,
    pub outcome: Outcome,
    /// The hosts on offer that have not been lost.
    pub pool: Vec<String>,
    /// The counts at which the same variant always passed, nearest first.
    pub passing_counts: Vec<u32>,
    /// What the sweep's passing runs computed.
    pub fingerprints: Fingerprints,
    pub values: Values,
    /// The MPI calls that it is known to need.
    pub calls: Vec<String>,
}

/// The failing rows of a judged sweep, the best one to examine first: the gravest kind at its smallest count.
pub fn candidates(journal: &Journal) -> Vec<&Run> {
    let order = |run: &&Run| {
        // Repeating a lost node costs another node, and a launch that fails tests no workload.
        let priority = match run.outcome.as_ref()?.verdict {
            Verdict::Pass | Verdict::Refused => return None,
            Verdict::Wrong | Verdict::Crash | Verdict::Hang => 0,
            Verdict::Stall => 1,
            Verdict::NodeLost => 2,
            Verdict::Slow => 3,
            Verdict::LaunchFailed => 4,
        };
        Some((priority, run.experiment.placement.ranks))
    };
    let failing = journal
        .rows()
        .into_iter()
        .filter(|run| order(run).is_some());
    failing.sorted_by_key(order).collect()
}

impl Failure {
    /// Run `id` of a judged sweep.
    pub fn of(journal: &Journal, id: RunId) -> Result<Self> {
        let run = journal
            .run(id)
            .and_then(|run| Some((run.experiment.clone(), run.outcome.clone()?)));
        let (mut experiment, outcome) =
            run.with_context(|| format!("the journal has no finished run {id}"))?;
        let rows = journal.rows();
        let outcomes = || rows.iter().filter_map(|run| run.outcome.as_ref());
        let siblings = rows
            .iter()
            .filter(|run| run.experiment.variant == experiment.variant);
        let (passes, failures): (Vec<_>, Vec<_>) = siblings
            .filter_map(|run| Some((run.experiment.placement.ranks, run.outcome.as_ref()?)))
            .partition(|(_, outcome)| outcome.passed());
        let always_passed = |count: &u32| failures.iter().all(|(failed, _)| failed != count);
        let counts = passes
            .iter()
            .map(|pass| pass.0)
            .filter(always_passed)
            .unique();
        let longest = passes
            .iter()
            .map(|(_, outcome)| outcome.seconds)
            .reduce(f64::max);
        experiment.limits.longest_pass = longest.map(Duration::from_secs_f64);
        let lost = outcomes()
            .flat_map(|outcome| &outcome.lost_hosts)
            .collect_vec();
        let hosts = journal.header.site.hosts.iter();
        Ok(Self {
            passing_counts: counts
                .sorted_by_key(|&count| (count.abs_diff(experiment.placement.ranks), count))
                .collect(),
            pool: hosts.filter(|host| !lost.contains(host)).cloned().collect(),
            fingerprints: outcomes().filter_map(exact_solve).collect(),
            values: Values::known(
                rows.iter()
                    .filter_map(|run| Some((&run.experiment, run.outcome.as_ref()?))),
            ),
            calls: outcome
                .culprit
                .iter()
                .flat_map(|culprit| culprit.call.clone())
                .collect(),
            outcome,
            experiment,
        })
    }

    /// The failing experiment, with a limit that lets many hangs fit in a budget. A stall keeps the
    /// sweep's limit, since a shorter one would turn it into a hang.
    pub(super) fn with_hang_limit(&self) -> Experiment {
        let mut experiment = self.experiment.clone();
        let limits = &mut experiment.limits;
        if !matches!(experiment.workload, Workload::Program(_))
            && self.outcome.verdict != Verdict::Stall
        {
            let drawn = |longest: Duration| (HANG_FACTOR * longest).max(SHORTEST_HANG);
            limits
                .hang_after
                .get_or_insert(limits.longest_pass.map_or(HANG_WITHOUT_A_PASS, drawn));
        }
        experiment
    }

    /// "10 ranks on 5 nodes: crash. Rank 7 on n4, ..."
    pub fn title(&self) -> String {
        format!(
            "{}: {}. {}",
            self.experiment.title(),
            self.outcome.verdict,
            self.outcome.explanation
        )
    }

    /// The MPI call in which it failed, as traffic patterns name it: "gather".
    pub(super) fn operation(&self) -> Option<String> {
        let call = self.outcome.culprit.as_ref()?.call.as_ref()?;
        Some(call.strip_prefix("MPI_")?.to_lowercase())
    }

    /// Whether only a comparison with other counts showed it. No other problem can then stand in for it.
    pub(super) fn is_by_comparison(&self) -> bool {
        match self.outcome.verdict {
            Verdict::Wrong if !self.outcome.references.is_empty() => true,
            Verdict::Slow => !matches!(self.experiment.workload, Workload::Comm(_)),
            Verdict::Wrong => self
                .outcome
                .solved
                .as_ref()
                .is_some_and(|solved| solved.failure.is_none()),
            _ => false,
        }
    }

    /// Makes the comparisons that the sweep made, which a runner cannot make for a single run.
    pub(super) fn compare(&self, experiment: &Experiment, outcome: &mut Outcome) {
        if let Some(values) = self.values.judge(experiment, outcome) {
            values.apply(outcome);
        }
        self.fingerprints.judge(outcome);
        let times = outcome
            .scaling_seconds()
            .zip(self.outcome.scaling_seconds());
        if self.is_by_comparison()
            && outcome.passed()
            && times.is_some_and(|(now, slow)| now > 0.75 * slow)
        {
            outcome.verdict = Verdict::Slow;
        }
    }
}
