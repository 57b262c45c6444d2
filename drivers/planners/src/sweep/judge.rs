//! The verdicts that come from comparing a sweep's runs. They are worked out from the journal each
//! time and never stored, so a journal that is cut off cannot lose one and pass.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use protocol::experiment::{Purpose, RunId, Workload};
use protocol::journal::{Journal, Run};
use protocol::outcome::{Compared, Outcome, Verdict};

use super::one_launch;
use super::slow::{self, Reruns, Timing};
use crate::engine::fingerprints::{Fingerprints, exact_solve};
use crate::engine::values::{Judged, Values};

/// Gives each run of a sweep its final verdict.
pub fn judge(journal: &mut Journal) {
    let judgement = Judgement::of(journal);
    journal.reruns_left = judgement.reruns_needed.len();
    journal.case_changed = judgement.case_changed;
    journal.notes.extend(judgement.notes);
    for run in &mut journal.runs {
        if let Some(outcome) = &mut run.outcome {
            if let Some(revised) = judgement.revised.get(&run.id) {
                *outcome = revised.clone();
            }
            if let Some(values) = judgement.values.get(&run.id) {
                values.apply(outcome);
            }
            outcome.compared = judgement.compared.get(&run.id).copied();
        }
    }
}

/// A row that must be run again before the sweep is over.
pub fn next_rerun(journal: &Journal) -> Option<RunId> {
    let judgement = Judgement::of(journal);
    judgement
        .outvoted
        .into_iter()
        .chain(judgement.reruns_needed)
        .next()
}

#[derive(Default)]
struct Judgement {
    /// The outcomes that differ from the journal's.
    revised: BTreeMap<RunId, Outcome>,
    compared: HashMap<RunId, Compared>,
    values: HashMap<RunId, Judged>,
    /// Rows whose reruns may yet fail the sweep.
    reruns_needed: Vec<RunId>,
    /// One-rank rows in a minority. A rerun can only move the blame to the others.
    outvoted: Vec<RunId>,
    case_changed: bool,
    notes: Vec<String>,
}

impl Judgement {
    fn of(journal: &Journal) -> Self {
        let mut judgement = Self::default();
        let (rows, reruns) = (journal.rows(), slow::reruns(journal));
        judgement.compare_fingerprints(&rows, &reruns);
        judgement.compare_values(&rows, &reruns);
        judgement.place_failed_carriers(journal, &rows);
        for variant in rows.iter().map(|row| &row.experiment.variant).unique() {
            let rows = rows
                .iter()
                .copied()
                .filter(|row| row.experiment.variant == *variant)
                .collect_vec();
            judgement.note_changed_case(&rows);
            if journal.rows_left() == 0 {
                judgement.compare_times(&rows, &reruns);
            }
        }
        judgement.count_failed_reruns(&rows, &reruns);
        judgement
    }

    fn outcome<'a>(&'a self, run: &'a Run) -> Option<&'a Outcome> {
        self.revised.get(&run.id).or(run.outcome.as_ref())
    }

    fn passed(&self, run: &Run) -> bool {
        self.outcome(run).is_some_and(Outcome::passed)
    }

    fn compare_fingerprints(&mut self, rows: &[&Run], reruns: &Reruns) {
        let runs = rows.iter().chain(reruns.values().flatten());
        let outcomes = runs.filter_map(|run| run.outcome.as_ref());
        let exact = outcomes
            .filter_map(|outcome| Some((outcome, exact_solve(outcome)?)))
            .collect_vec();
        let fingerprints: Fingerprints = exact.iter().map(|run| run.1).collect();
        for (outcome, solved) in exact {
            self.compared
                .insert(outcome.run, fingerprints.compared(solved));
            if fingerprints.objection(solved).is_some() {
                fingerprints.judge(self.revised.entry(outcome.run).or_insert(outcome.clone()));
            }
        }
        let is_outvoted = |row: &&&Run| {
            row.experiment.placement.ranks == 1
                && self.revised.contains_key(&row.id)
                && !reruns.contains_key(&row.id)
        };
        self.outvoted = rows.iter().filter(is_outvoted).map(|row| row.id).collect();
    }

    fn compare_values(&mut self, rows: &[&Run], reruns: &Reruns) {
        let runs = rows.iter().chain(reruns.values().flatten());
        let finished = runs.filter_map(|run| Some((&run.experiment, run.outcome.as_ref()?)));
        let values = Values::of(finished.clone());
        for (experiment, outcome) in finished {
            if let Some(judged) = values.judge(experiment, outcome) {
                if judged.is_wrong() {
                    judged.apply(self.revised.entry(outcome.run).or_insert(outcome.clone()));
                }
                self.values.insert(outcome.run, judged);
            }
        }
    }

    /// A failure in the single launch has happened, also if no count fails in a launch of its own.
    /// It then stays on the count at which it struck.
    fn place_failed_carriers(&mut self, journal: &Journal, rows: &[&Run]) {
        let by_count = rows
            .iter()
            .copied()
            .into_group_map_by(|row| (&row.experiment.variant, row.experiment.placement.ranks));
        for carrier in journal
            .runs
            .iter()
            .filter(|run| run.experiment.purpose == Purpose::Carrier)
        {
            let failed =
                |whole: &&Outcome| !whole.passed() && whole.verdict != Verdict::LaunchFailed;
            let Some(whole) = carrier.outcome.as_ref().filter(failed) else {
                continue;
            };
            let solved = one_launch::sound_solves(&carrier.experiment, whole).len();
            let own_launch = |&ranks: &u32| {
                let rows = by_count.get(&(&carrier.experiment.variant, ranks))?;
                rows.iter().copied().find(|row| row.id > carrier.id)
            };
            let alone = one_launch::counts(&carrier.experiment)[solved..]
                .iter()
                .filter_map(own_launch)
                .collect_vec();
            if let Some(first) = alone
                .first()
                .filter(|_| alone.iter().all(|row| self.passed(row)))
            {
                self.blame(
                    first,
                    "In the single launch, though not in one of its own",
                    whole.clone(),
                );
            }
        }
    }

    /// Gives `row` the failure of another run.
    fn blame(&mut self, row: &Run, lead: &str, mut failure: Outcome) {
        (failure.run, failure.explanation) = (row.id, format!("{lead}: {}", failure.explanation));
        self.revised.insert(row.id, failure);
    }

    fn note_changed_case(&mut self, rows: &[&Run]) {
        let is_one_case = |row: &&&Run| matches!(&row.experiment.workload, Workload::Solve(case) if case.is_same_at_every_count());
        let case_ids = rows
            .iter()
            .filter(is_one_case)
            .filter_map(|row| Some((*row, &exact_solve(row.outcome.as_ref()?)?.case_id)));
        if let Some((row, _)) = case_ids.dedup_by(|a, b| a.1 == b.1).nth(1) {
            self.case_changed = true;
            self.notes.push(format!(
                "The case changed before the run at {}: its mesh, its PETSc options or the method is another. Runs on either side were not compared with each other",
                row.experiment.title()
            ));
        }
    }

    fn compare_times(&mut self, rows: &[&Run], reruns: &Reruns) {
        let rows = rows
            .iter()
            .copied()
            .filter(|row| self.passed(row))
            .collect_vec();
        for suspect in slow::suspects(&rows) {
            match suspect.confirm(reruns) {
                Timing::Usual => {}
                Timing::NeedsRerunOf(row) => self.reruns_needed.push(row),
                Timing::Disturbed => self.notes.push(format!(
                    "The time at {} stands out, but other processes held the cores, so it is not judged",
                    suspect.rows[0].experiment.title()
                )),
                Timing::Slow { explanation, reruns } => {
                    let runs = suspect.rows.iter().chain(&reruns).filter(|run| self.passed(run)).collect_vec();
                    for outcome in runs.into_iter().filter_map(|run| run.outcome.clone()) {
                        let (verdict, explanation) = (Verdict::Slow, explanation.clone());
                        self.revised.insert(outcome.run, Outcome { verdict, explanation, ..outcome });
                    }
                }
            }
        }
    }

    fn count_failed_reruns(&mut self, rows: &[&Run], reruns: &Reruns) {
        for row in rows {
            let mut outcomes = reruns
                .get(&row.id)
                .into_iter()
                .flatten()
                .filter_map(|rerun| self.outcome(rerun));
            let failure = outcomes.find(|outcome| {
                !outcome.passed() && !outcome.skipped && outcome.verdict != Verdict::Slow
            });
            if let Some(failure) = failure.filter(|_| self.passed(row)).cloned() {
                self.blame(row, "When run again", failure);
            }
        }
    }
}
