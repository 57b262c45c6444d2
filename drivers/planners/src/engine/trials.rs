//! Controlled experiments on one failure. Each is repeated as often as the question about it needs.

use anyhow::{Result, bail};
use protocol::experiment::{Experiment, Purpose};
use protocol::isolation::{Reading, Row, Tally};
use protocol::outcome::{Culprit, Outcome};

use super::significance::{Significance, rate_is_known, rate_not_excluded, runs_to_see};

/// A failure that stays away for this many runs is too rare to be examined.
const MOST_CLEAN_REPEATS: u32 = 30;

/// Runs the experiments on one failure, and knows that failure when it sees it.
pub trait TrialRunner {
    fn run(&mut self, experiment: &Experiment) -> Result<Outcome>;
    /// Whether a run that did not pass failed in the way that is being examined.
    fn is_same_failure(&self, outcome: &Outcome) -> bool;
}

/// Why the failure cannot be examined any further. What has been established so far stands.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Irreproducible(String);

/// The default is the original.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TrialId(usize);

pub const ORIGINAL: TrialId = TrialId(0);

/// One experiment and all its repeats.
pub struct Trial {
    pub row: Row,
    pub experiment: Experiment,
    /// The time of each repeat that passed.
    pub pass_seconds: Vec<f64>,
    /// Whom the repeats that showed the failure pointed to.
    pub culprits: Vec<Culprit>,
    /// Where the output of the first repeat is kept.
    pub first_folder: Option<String>,
}

pub struct Trials<R> {
    pub runner: R,
    /// What a finding needs when it is the only hypothesis that is tested.
    significance: Significance,
    /// The failing trial with which others are compared.
    control: TrialId,
    trials: Vec<Trial>,
    last: Option<TrialId>,
    pub launches: u32,
}

impl<R> std::ops::Index<TrialId> for Trials<R> {
    type Output = Trial;

    fn index(&self, id: TrialId) -> &Trial {
        &self.trials[id.0]
    }
}

impl<R: TrialRunner> Trials<R> {
    pub fn new(runner: R, original: Experiment, significance: Significance) -> Self {
        let mut trials = Self {
            runner,
            significance,
            control: ORIGINAL,
            trials: Vec::new(),
            last: None,
            launches: 0,
        };
        trials.add(original, "original", "nothing changed".into());
        trials
    }

    /// The trial that is `base` with one change. The same experiment is always the same trial.
    pub fn vary(
        &mut self,
        base: TrialId,
        topic: &str,
        change: impl Into<String>,
        edit: impl FnOnce(&mut Experiment),
    ) -> TrialId {
        let mut new = self[base].experiment.clone();
        edit(&mut new);
        let known = self.trials.iter().position(|old| {
            new.purpose.clone_from(&old.experiment.purpose);
            new == old.experiment
        });
        known.map_or_else(|| self.add(new, topic, change.into()), TrialId)
    }

    fn add(&mut self, mut experiment: Experiment, topic: &str, change: String) -> TrialId {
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
            pass_seconds: Vec::new(),
            culprits: Vec::new(),
            first_folder: None,
        });
        TrialId(self.trials.len() - 1)
    }

    /// Gives a trial another label.
    pub fn describe(&mut self, id: TrialId, topic: &str, change: &str) {
        let trial = &mut self.trials[id.0];
        trial.experiment.purpose = Purpose::Step(format!("{topic}: {change}"));
        (trial.row.topic, trial.row.change) = (topic.into(), change.into());
    }

    /// The trials that have been run.
    pub fn iter(&self) -> impl Iterator<Item = (TrialId, &Trial)> {
        let trials = (0..).map(TrialId).zip(&self.trials);
        trials.filter(|(_, trial)| trial.row.tally != Tally::default())
    }

    pub fn tally(&self, id: TrialId) -> Tally {
        self[id].row.tally
    }

    /// Whether the original has failed every time.
    pub fn is_steady(&self) -> bool {
        self.tally(ORIGINAL).passed == 0
    }

    /// Makes a failing trial the one with which others are compared, and measures its failure rate.
    pub fn measure_control(&mut self, id: TrialId) -> Result<()> {
        self.control = id;
        while !rate_is_known(self.tally(id)) {
            let Tally {
                failed,
                passed,
                differed,
            } = self.tally(id);
            if failed == 0 && passed >= MOST_CLEAN_REPEATS {
                let open = 100.0 * rate_not_excluded(passed);
                bail!(Irreproducible(format!(
                    "the failure did not come back in {passed} runs, which leaves a rate of up to {open:.0}% open"
                )));
            }
            if differed >= 3 + 3 * failed + passed {
                let other = self[id].row.other_failure.as_deref().unwrap_or_default();
                bail!(Irreproducible(format!(
                    "the case now fails in another way ({other})"
                )));
            }
            self.launch(id)?;
        }
        Ok(())
    }

    /// A quick look, enough to choose the next step of a search whose result is then tested.
    /// It is `NotSeen` after `care` times the runs that would most likely have shown the failure.
    pub fn screen(&mut self, id: TrialId, care: u32) -> Result<Reading> {
        while self[id].row.reading == Reading::NotSeen
            && self.tally(id).passed < care * runs_to_see(self.tally(self.control))
        {
            self.launch(id)?;
        }
        Ok(self[id].row.reading)
    }

    /// Repeats a trial until it shows the failure, or has been clean for significantly long.
    /// It `Passes` only if the control still fails afterwards.
    pub fn test(&mut self, id: TrialId, significance: Significance) -> Result<Reading> {
        while self[id].row.reading == Reading::NotSeen {
            let mut expected = self.tally(self.control);
            expected.failed += 1;
            if !significance.is_reached(expected, self.tally(id).passed) {
                self.launch(id)?;
                continue;
            }
            self.fail_again(self.control)?;
            if significance.is_reached(self.tally(self.control), self.tally(id).passed) {
                self.trials[id.0].row.reading = Reading::Passes;
            }
        }
        Ok(self[id].row.reading)
    }

    /// Tests the result of a search. If the failure comes and goes, each step had its own chance to be lucky.
    pub fn confirm(&mut self, id: TrialId) -> Result<bool> {
        let significance = match self.is_steady() {
            true => self.significance,
            false => self.significance.stricter(),
        };
        Ok(self.test(id, significance)? == Reading::Passes)
    }

    /// Shows that the fault is still there. One that went away would make every change look helpful.
    fn fail_again(&mut self, id: TrialId) -> Result<()> {
        let (before, mut runs) = (self.tally(id), 0);
        while self.tally(id).failed == before.failed {
            if self.significance.stricter().is_reached(before, runs) {
                bail!(Irreproducible(format!(
                    "the failure went away by itself, and did not come back in {runs} unchanged runs"
                )));
            }
            self.launch(id)?;
            runs += 1;
        }
        Ok(())
    }

    pub fn end_with_the_original(&mut self) -> Result<()> {
        match self.last {
            Some(ORIGINAL) => Ok(()),
            _ => self.fail_again(ORIGINAL),
        }
    }

    pub fn launch(&mut self, id: TrialId) -> Result<Outcome> {
        let outcome = self.runner.run(&self.trials[id.0].experiment)?;
        (self.last, self.launches) = (Some(id), self.launches + 1);
        self.count(id, &outcome);
        Ok(outcome)
    }

    /// Takes `outcome` as a repeat of the trial.
    pub fn count(&mut self, id: TrialId, outcome: &Outcome) {
        self.count_as(id, outcome, self.runner.is_same_failure(outcome));
    }

    /// The same, for a trial whose failure would look unlike the original's.
    pub fn count_as(&mut self, id: TrialId, outcome: &Outcome, is_the_failure: bool) {
        let trial = &mut self.trials[id.0];
        let row = &mut trial.row;
        if trial.first_folder.is_none() {
            trial.first_folder.clone_from(&outcome.evidence.folder);
        }
        if outcome.passed() {
            row.tally.passed += 1;
            trial.pass_seconds.push(outcome.work_seconds());
        } else if is_the_failure {
            row.tally.failed += 1;
            row.reading = Reading::Fails;
            trial.culprits.extend(outcome.culprit.clone());
        } else {
            row.tally.differed += 1;
            row.other_failure = Some(format!("{}: {}", outcome.verdict, outcome.explanation));
            // One stray failure among passes, such as a launcher's, does not spoil a trial.
            if row.tally.failed == 0 && row.tally.differed > 1 + row.tally.passed / 10 {
                row.reading = Reading::Differs;
            }
        }
    }
}

/// The least value in `low + 1..=high` for which `holds`, given that it does not at `low` and does at `high`.
pub fn bisect(
    mut low: u64,
    mut high: u64,
    mut holds: impl FnMut(u64) -> Result<bool>,
) -> Result<u64> {
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        *(if holds(middle)? { &mut high } else { &mut low }) = middle;
    }
    Ok(high)
}

#[cfg(test)]
mod tests {
    #[test]
    fn bisection_finds_every_threshold() {
        for threshold in 1..=40 {
            assert_eq!(
                super::bisect(0, 40, |x| Ok(x >= threshold)).unwrap(),
                threshold
            );
        }
    }
}
