//! One isolation, from its plan to what it found.

use anyhow::Result;
use protocol::isolation::{self, Isolated, Isolation, Reproducer, Row};
use protocol::runner::{Interrupted, Runner};

use super::failure::Failure;
use super::findings::Findings;
use super::plan::Plan;
use super::questions;
use super::rerun::{Rerun, Trials};
use crate::engine::significance::{Significance, runs_to_see};
use crate::engine::trials::{Irreproducible, ORIGINAL, Trial, TrialId};
use crate::engine::{Budget, Executor, OutOfTime};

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
    let (mut trials, mut findings) = (begin(executor, plan.failure), Findings::default());
    let first = questions::ask_all(&mut trials, plan, &mut findings);
    let rate = format!("Unchanged, it fails {}.", trials.tally(ORIGINAL));
    let mut experiments = Vec::new();
    let replay;
    let ended = match first {
        Ok(Some(small)) => {
            experiments = rows(&trials, &findings, plan);
            replay = small;
            trials = begin(trials.runner.executor, &replay);
            questions::ask_about_the_replay(&mut trials, plan, &mut findings)
        }
        other => other.map(drop),
    };
    experiments.extend(rows(&trials, &findings, plan));
    let unfinished = match ended {
        Ok(()) => None,
        Err(why)
            if why.is::<Irreproducible>() || why.is::<OutOfTime>() || why.is::<Interrupted>() =>
        {
            Some(why.to_string())
        }
        Err(error) => return Err(error),
    };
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
        experiments,
        unfinished,
        launches: trials.runner.executor.runs,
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
        smallest: reproducer(&trials, findings.smallest),
        nearest_passing: with_workaround
            .or(neighbour)
            .map(|passing| passing.without_secrets()),
        program: findings.program,
        ..Isolated::default()
    })
}

fn begin<'a>(executor: Executor<'a>, failure: &'a Failure) -> Trials<'a> {
    let original = failure.with_hang_limit();
    Trials::new(
        Rerun::new(executor, failure),
        original,
        Significance::Medium,
    )
}

fn rows(trials: &Trials, findings: &Findings, plan: &Plan) -> Vec<Row> {
    trials
        .iter()
        .map(|(id, trial)| row(id, trial, findings, plan))
        .collect()
}

fn row(id: TrialId, trial: &Trial, findings: &Findings, plan: &Plan) -> Row {
    let switch = findings.switches_tried.iter().find(|tried| tried.0 == id);
    let took_effect = switch
        .zip(trial.first_folder.as_ref())
        .and_then(|((_, switch), folder)| {
            switch.took_effect(&trial.experiment.env, &plan.files.output(folder))
        });
    Row {
        took_effect,
        ..trial.row.clone()
    }
}

fn reproducer(trials: &Trials, smallest: TrialId) -> Option<Reproducer> {
    let failure = trials.runner.failure;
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
