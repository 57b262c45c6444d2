//! The failure to examine: which run of a sweep, and what counts as the same failure again.

use anyhow::{Result, anyhow};
use itertools::Itertools;

use protocol::experiment::{Experiment, RunId, Workload};
use protocol::journal::{Journal, Run};
use protocol::outcome::{Culprit, Outcome, Verdict};

use crate::sweep;

/// A failing run, and what the rest of its sweep knows.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    pub experiment: Experiment,
    pub outcome: Outcome,
    /// The hosts on offer that have not been lost.
    pub pool: Vec<String>,
    /// The counts at which the same variant always passed, nearest first.
    pub passing_counts: Vec<u32>,
    /// What those counts computed.
    pub fingerprint: Option<String>,
}

/// The failing rows of a sweep, the best one to examine first: the gravest kind at its smallest count.
pub fn candidates(journal: &Journal) -> Vec<&Run> {
    let order = |run: &&Run| {
        let verdict = run.outcome.as_ref()?.verdict;
        // Repeating a lost node costs another node, and a launch that fails tests no workload.
        let gravity = match verdict {
            Verdict::Pass | Verdict::Refused => return None,
            Verdict::Wrong | Verdict::Crash | Verdict::Hang => 0,
            Verdict::Stall => 1,
            Verdict::NodeLost => 2,
            Verdict::Slow => 3,
            Verdict::LaunchFailed => 4,
        };
        Some((gravity, run.experiment.placement.ranks))
    };
    let failing = journal
        .rows()
        .into_iter()
        .filter(|run| order(run).is_some());
    failing.sorted_by_key(order).collect()
}

impl Failure {
    pub fn of(journal: &Journal, id: RunId) -> Result<Self> {
        let run = journal
            .run(id)
            .and_then(|run| Some((&run.experiment, run.outcome.as_ref()?)));
        let (experiment, outcome) =
            run.ok_or_else(|| anyhow!("the journal has no finished run {id}"))?;
        let rows = journal.rows();
        let siblings = rows
            .iter()
            .filter(|run| run.experiment.variant == experiment.variant);
        let (passes, failures): (Vec<_>, Vec<_>) = siblings
            .filter_map(|run| Some((run.experiment.placement.ranks, run.outcome.as_ref()?)))
            .partition(|(_, outcome)| outcome.passed());
        let always_passed = |count: &u32| failures.iter().all(|(failed, _)| failed != count);
        let counts = passes
            .iter()
            .map(|&(count, _)| count)
            .filter(always_passed)
            .unique();
        let lost = failures
            .iter()
            .flat_map(|(_, outcome)| &outcome.lost_hosts)
            .collect_vec();

        let mut experiment = experiment.clone();
        let longest = passes
            .iter()
            .map(|(_, outcome)| outcome.seconds)
            .reduce(f64::max);
        experiment.limits.longest_pass = longest.map(std::time::Duration::from_secs_f64);
        let mut pool = journal.header.site.hosts.clone();
        pool.retain(|host| !lost.contains(&host));
        Ok(Self {
            passing_counts: counts
                .sorted_by_key(|&count| (count.abs_diff(experiment.placement.ranks), count))
                .collect(),
            fingerprint: passes
                .iter()
                .find_map(|(_, outcome)| Some(outcome.fingerprint()?.to_owned())),
            outcome: outcome.clone(),
            experiment,
            pool,
        })
    }

    /// "10 ranks on 5 nodes: crash. Rank 7 on n4, ..."
    pub fn title(&self) -> String {
        let Outcome {
            verdict,
            explanation,
            ..
        } = &self.outcome;
        format!(
            "{}: {verdict}. {explanation}",
            sweep::title(&self.experiment)
        )
    }

    /// The MPI call in which it failed, where that is known.
    pub fn call(&self) -> Option<&str> {
        self.outcome.culprit.as_ref()?.call.as_deref()
    }

    /// That call as switch tables and traffic patterns name it: "gather".
    pub fn operation(&self) -> Option<String> {
        Some(self.call()?.strip_prefix("MPI_")?.to_lowercase())
    }

    /// Whether only a comparison with other counts showed it. No other problem can then be judged.
    pub fn is_by_comparison(&self) -> bool {
        match self.outcome.verdict {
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
    pub fn compare(&self, experiment: &Experiment, outcome: &mut Outcome) {
        if !outcome.passed() || problem(&experiment.workload) != problem(&self.experiment.workload)
        {
            return;
        }
        let same_size = match &experiment.workload {
            Workload::Solve(case) => case.is_same_at_every_count(),
            _ => false,
        };
        let fingerprints = outcome.fingerprint().zip(self.fingerprint.as_deref());
        let times = outcome
            .scaling_seconds()
            .zip(self.outcome.scaling_seconds());
        if same_size && fingerprints.is_some_and(|(found, expected)| found != expected) {
            outcome.verdict = Verdict::Wrong;
            outcome.explanation = "The fingerprint differs from that of the passing counts".into();
        } else if self.is_by_comparison() && times.is_some_and(|(now, slow)| now > 0.75 * slow) {
            outcome.verdict = Verdict::Slow;
        }
    }

    /// Whether `outcome` is this failure again. The rank and the call may move with the experiment;
    /// the verdict, signal and exit status may not, nor may it move into or out of MPI's start-up.
    pub fn recurs_in(&self, outcome: &Outcome) -> bool {
        fn mark(outcome: &Outcome) -> (Verdict, Option<&str>, Option<i32>, bool) {
            let culprit = outcome.culprit.as_ref();
            let starting = |culprit: &Culprit| {
                culprit
                    .call
                    .as_ref()
                    .is_some_and(|call| call.contains("MPI_Init"))
            };
            let signal = culprit.and_then(|culprit| culprit.signal.as_deref());
            (
                outcome.verdict,
                signal,
                culprit.and_then(|culprit| culprit.exit_status),
                culprit.is_some_and(starting),
            )
        }
        outcome.refused.is_none() && mark(outcome) == mark(&self.outcome)
    }
}

/// A workload without the settings that leave its answer as it is.
fn problem(workload: &Workload) -> Workload {
    match workload {
        Workload::Solve(case) => Workload::Solve(Box::new(sweep::without_layout(case))),
        other => other.clone(),
    }
}
