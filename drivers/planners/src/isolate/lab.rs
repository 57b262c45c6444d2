//! Runs an experiment as often as a question about it needs, within the budget, and keeps the tallies.

use std::time::Duration;

use anyhow::{Result, bail};
use protocol::experiment::{Experiment, Purpose};
use protocol::isolation::{Reading, Row, Tally};
use protocol::journal::{Entry, Run};
use protocol::outcome::{Outcome, Verdict};

use super::evidence::{Bar, rate_is_known, rate_not_excluded};
use super::failure::Failure;
use protocol::runner::Runner;

/// A failure that stays away for this many runs is too rare to be isolated.
const MOST_CLEAN_REPEATS: u32 = 30;

/// Why the experiments cannot go on. What they have established so far stands.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stop(pub String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrialId(usize);

pub const ORIGINAL: TrialId = TrialId(0);

/// One experiment and all its repeats.
pub struct Trial {
    pub row: Row,
    pub experiment: Experiment,
    pub passes: Vec<Outcome>,
    /// The repeats that showed the failure under examination.
    pub failures: Vec<Outcome>,
    /// Where the output of the first repeat is kept.
    pub first_folder: Option<String>,
}

pub struct Lab<'a> {
    pub failure: &'a Failure,
    /// The failing trial with which others are compared.
    control: TrialId,
    trials: Vec<Trial>,
    runner: &'a mut dyn Runner,
    budget: Duration,
    /// Runs of an earlier sitting. The planner is deterministic, so it asks for them again.
    earlier: Vec<Run>,
    last: Option<TrialId>,
    pub launches: u32,
}

impl std::ops::Index<TrialId> for Lab<'_> {
    type Output = Trial;

    fn index(&self, id: TrialId) -> &Trial {
        &self.trials[id.0]
    }
}

impl<'a> Lab<'a> {
    pub fn new(
        failure: &'a Failure,
        runner: &'a mut dyn Runner,
        budget: Duration,
        earlier: Vec<Run>,
    ) -> Self {
        let mut lab = Self {
            failure,
            control: ORIGINAL,
            trials: Vec::new(),
            runner,
            budget,
            earlier,
            last: None,
            launches: 0,
        };
        lab.vary(ORIGINAL, "original", "nothing changed", |_| {});
        lab
    }

    /// The trial that is `base` with one change. The same experiment is always the same trial.
    pub fn vary(
        &mut self,
        base: TrialId,
        topic: &str,
        change: impl Into<String>,
        edit: impl FnOnce(&mut Experiment),
    ) -> TrialId {
        let mut experiment = self
            .trials
            .get(base.0)
            .map_or(&self.failure.experiment, |trial| &trial.experiment)
            .clone();
        edit(&mut experiment);
        if let Some(index) = self
            .trials
            .iter()
            .position(|trial| same(&trial.experiment, &experiment))
        {
            return TrialId(index);
        }
        let change = change.into();
        experiment.purpose = Purpose::Step(format!("{topic}: {change}"));
        self.trials.push(Trial {
            row: Row {
                topic: topic.into(),
                change,
                tally: Tally::default(),
                reading: Reading::NotSeen,
                took_effect: None,
                other_failure: None,
            },
            experiment,
            passes: Vec::new(),
            failures: Vec::new(),
            first_folder: None,
        });
        TrialId(self.trials.len() - 1)
    }

    /// The trials that have been run, with their names.
    pub fn trials(&self) -> impl Iterator<Item = (TrialId, &Trial)> {
        let trials = (0..).map(TrialId).zip(&self.trials);
        trials.filter(|(_, trial)| trial.row.tally != Tally::default())
    }

    pub fn tally(&self, id: TrialId) -> Tally {
        self[id].row.tally
    }

    /// Makes a failing trial the one with which others are compared, and measures its failure rate.
    pub fn compare_with(&mut self, id: TrialId) -> Result<()> {
        self.control = id;
        while !rate_is_known(self.tally(id)) {
            let Tally {
                failed,
                passed,
                differed,
            } = self.tally(id);
            if failed == 0 && passed >= MOST_CLEAN_REPEATS {
                let open = 100.0 * rate_not_excluded(passed);
                bail!(Stop(format!(
                    "the failure did not come back in {passed} runs, which leaves a rate of up to {open:.0}% open"
                )));
            }
            if differed >= 3 + 3 * failed + passed {
                let other = self[id].row.other_failure.as_deref().unwrap_or_default();
                bail!(Stop(format!("the case now fails in another way ({other})")));
            }
            self.launch(id)?;
        }
        Ok(())
    }

    /// Repeats a trial until it shows the failure, or has been clean for long enough to clear `bar`.
    /// It `Passes` only if the unchanged case still fails afterwards; a steering bar ends in `NotSeen`.
    pub fn test(&mut self, id: TrialId, bar: Bar) -> Result<Reading> {
        let steering = matches!(bar, Bar::Steer(_));
        while self[id].row.reading == Reading::NotSeen {
            let mut control = self.tally(self.control);
            control.failed += u32::from(!steering);
            if !bar.is_cleared(control, self.tally(id).passed) {
                self.launch(id)?;
            } else if steering {
                break;
            } else {
                self.fail_again(self.control)?;
                if bar.is_cleared(self.tally(self.control), self.tally(id).passed) {
                    self.trials[id.0].row.reading = Reading::Passes;
                }
            }
        }
        Ok(self[id].row.reading)
    }

    pub fn passes(&mut self, id: TrialId, bar: Bar) -> Result<bool> {
        Ok(matches!(
            self.test(id, bar)?,
            Reading::Passes | Reading::NotSeen
        ))
    }

    pub fn fails(&mut self, id: TrialId, bar: Bar) -> Result<bool> {
        Ok(self.test(id, bar)? == Reading::Fails)
    }

    /// Shows that the fault is still there. One that went away would make every change look like a cure.
    fn fail_again(&mut self, id: TrialId) -> Result<()> {
        let before = self.tally(id);
        for runs in 0.. {
            if self.tally(id).failed > before.failed {
                break;
            }
            if Bar::AmongMany.is_cleared(before, runs) {
                bail!(Stop(format!(
                    "the failure went away by itself, and did not come back in {runs} unchanged runs"
                )));
            }
            self.launch(id)?;
        }
        Ok(())
    }

    pub fn end_with_the_original(&mut self) -> Result<()> {
        match self.last {
            Some(ORIGINAL) => Ok(()),
            _ => self.fail_again(ORIGINAL),
        }
    }

    pub fn launch(&mut self, id: TrialId) -> Result<()> {
        let experiment = self[id].experiment.clone();
        let stored = experiment.without_secrets();
        let known = self
            .earlier
            .iter()
            .position(|run| run.outcome.is_some() && same(&run.experiment, &stored));
        let mut outcome = match known.and_then(|index| self.earlier.remove(index).outcome) {
            Some(outcome) => outcome,
            None => self.run_within_budget(experiment.clone())?,
        };
        self.failure.compare(&experiment, &mut outcome);
        (self.last, self.launches) = (Some(id), self.launches + 1);

        let Trial {
            row,
            passes,
            failures,
            first_folder,
            ..
        } = &mut self.trials[id.0];
        *first_folder = first_folder.take().or(outcome.evidence.folder.clone());
        if outcome.passed() {
            row.tally.passed += 1;
            passes.push(outcome);
        } else if self.failure.recurs_in(&outcome) {
            row.tally.failed += 1;
            row.reading = Reading::Fails;
            failures.push(outcome);
        } else {
            row.tally.differed += 1;
            row.other_failure = Some(format!("{}: {}", outcome.verdict, outcome.explanation));
            // One stray failure among passes, such as a launcher's, does not spoil a trial.
            if row.tally.failed == 0 && row.tally.differed > 1 + row.tally.passed / 10 {
                row.reading = Reading::Differs;
            }
        }
        Ok(())
    }

    fn run_within_budget(&mut self, mut experiment: Experiment) -> Result<Outcome> {
        let spent = Stop(format!(
            "the budget of {} ran out",
            humantime::format_duration(self.budget)
        ));
        let left = self.budget.saturating_sub(self.runner.elapsed());
        if left.is_zero() {
            bail!(spent);
        }
        experiment.limits.timeout =
            Some(experiment.limits.timeout.map_or(left, |own| own.min(left)));
        let outcome = self.runner.run(&experiment)?;
        // A run that the budget cut short looks like a hang, but says nothing about the machine.
        let cut_short = matches!(outcome.verdict, Verdict::Hang | Verdict::LaunchFailed);
        if cut_short && self.runner.elapsed() >= self.budget {
            self.runner.record(Entry::Interrupted {
                run: outcome.run,
                seen: None,
            })?;
            bail!(spent);
        }
        Ok(outcome)
    }
}

fn same(a: &Experiment, b: &Experiment) -> bool {
    (&a.placement, &a.workload, &a.env) == (&b.placement, &b.workload, &b.env)
}
