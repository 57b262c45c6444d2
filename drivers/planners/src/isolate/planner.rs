//! One isolation, from its plan to what it found.

use std::time::Duration;

use anyhow::Result;
use protocol::isolation::{self, Isolated, Isolation, Reproducer, Row};
use protocol::runner::{Interrupted, Runner};

use super::failure::Failure;
use super::findings::Findings;
use super::questions;
use super::rerun::{Rerun, Trials};
use super::switches::Switch;
use crate::engine::significance::{Significance, runs_to_see};
use crate::engine::trials::{Irreproducible, ORIGINAL, Trial, TrialId};
use crate::engine::{Budget, Executor, OutOfTime};

pub struct Plan<'a> {
    pub failure: &'a Failure,
    pub switches: &'a [Switch],
    pub budget: Duration,
    /// What a run printed, given the folder in its evidence.
    pub output: &'a dyn Fn(&str) -> String,
}

/// Carries on the journal's latest isolation. The commands and versions are left for the caller to add.
pub fn run(runner: &mut dyn Runner, plan: &Plan) -> Result<Isolated> {
    let journal = runner.journal();
    let after = journal
        .isolations
        .last()
        .map_or(journal.last_run, |latest| latest.after);
    let executor = Executor::new(runner, Budget::ForNewRuns(plan.budget), |run| {
        run.id > after
    });
    let original = plan.failure.with_hang_limit();
    let mut trials = Trials::new(
        Rerun::new(executor, plan.failure),
        original,
        Significance::Medium,
    );
    let mut findings = Findings::default();
    let unfinished = match questions::ask_all(&mut trials, plan.switches, &mut findings) {
        Ok(()) => None,
        Err(why)
            if why.is::<Irreproducible>() || why.is::<OutOfTime>() || why.is::<Interrupted>() =>
        {
            Some(why.to_string())
        }
        Err(error) => return Err(error),
    };
    let rate = format!("Unchanged, it fails {}.", trials.tally(ORIGINAL));
    let isolation = Isolation {
        version: isolation::VERSION,
        run: plan.failure.outcome.run,
        failure: plan.failure.title(),
        follows: findings.factors(),
        hosts: findings.hosts(),
        bytes: findings.bytes,
        finding: findings.in_words(rate, unfinished.as_deref()),
        passes_with: findings
            .workarounds
            .iter()
            .map(|found| found.1.clone())
            .collect(),
        experiments: trials
            .iter()
            .map(|(id, trial)| row(id, trial, &findings, plan))
            .collect(),
        unfinished,
        launches: trials.launches,
        ..Isolation::default()
    };
    let with_workaround = findings.workarounds.first().map(|(change, _)| {
        let mut changed = trials[ORIGINAL].experiment.clone();
        change.apply(&mut changed);
        changed
    });
    let neighbour = findings
        .passing_neighbour
        .map(|id| trials[id].experiment.clone());
    Ok(Isolated {
        isolation,
        smallest: reproducer(&trials, findings.smallest, plan.failure),
        nearest_passing: with_workaround
            .or(neighbour)
            .map(|passing| passing.without_secrets()),
        ..Isolated::default()
    })
}

fn row(id: TrialId, trial: &Trial, findings: &Findings, plan: &Plan) -> Row {
    let switch = findings.switches_tried.iter().find(|tried| tried.0 == id);
    let took_effect = switch
        .zip(trial.first_folder.as_ref())
        .and_then(|((_, switch), folder)| {
            switch.took_effect(&trial.experiment.env, &(plan.output)(folder))
        });
    Row {
        took_effect,
        ..trial.row.clone()
    }
}

fn reproducer(trials: &Trials, smallest: TrialId, failure: &Failure) -> Option<Reproducer> {
    let (own, original) = (trials.tally(smallest), trials.tally(ORIGINAL));
    // One failure in one run says nothing of a rate.
    let rarest = if own.passed > original.passed {
        own
    } else {
        original
    };
    (own.failed > 0).then(|| Reproducer {
        experiment: trials[smallest].experiment.without_secrets(),
        repeats: if rarest.passed == 0 {
            1
        } else {
            2 * runs_to_see(rarest)
        },
        reference_ranks: failure
            .passing_counts
            .first()
            .copied()
            .filter(|_| failure.is_by_comparison()),
        signature: failure.outcome.signature(),
    })
}
