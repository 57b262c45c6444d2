//! One audit: batches of cases at each count in turn, until the budget ends.

use std::time::Duration;

use anyhow::Result;
use calls::call::Kind;
use calls::table::CALLS;
use itertools::Itertools;
use protocol::audit::{Audit, VERSION};
use protocol::journal::Entry;
use protocol::outcome::Outcome;
use protocol::runner::{Interrupted, Runner};
use protocol::text::plural;

use super::defect::Defect;
use super::examine::Examiner;
use super::generator::{Batch, Case, Generator};
use super::plan::Plan;
use crate::engine::replay::is_workloads_failure;
use crate::engine::{Budget, Executor, OutOfTime};
use crate::isolate::switches::Switch;

/// About how many share a launch.
const CASES: usize = 400;
/// A failure gets at least this long, even if the budget then runs over.
const EXAMINATION: Duration = Duration::from_secs(30);

struct Auditor<'a> {
    executor: Executor<'a>,
    plan: &'a Plan<'a>,
    generator: Generator,
    /// The counts that can be launched, in turn.
    counts: Vec<u32>,
    defects: Vec<Defect>,
    /// All but the defects.
    audit: Audit,
}

/// Carries on the audit in the runner's journal.
pub fn run<'a>(runner: &'a mut dyn Runner, plan: &'a Plan<'a>) -> Result<Audit> {
    let counts = plan.placements.iter().map(|placement| placement.ranks);
    let mut auditor = Auditor {
        executor: Executor::new(runner, Budget::Total(plan.budget), |_| true),
        plan,
        generator: Generator::new(plan.seed),
        // A defect is examined where it first shows, and one rank shows the least.
        counts: counts.sorted_by_key(|&count| (count == 1, count)).collect(),
        defects: Vec::new(),
        audit: Audit {
            version: VERSION,
            seed: plan.seed,
            untested_ranks: plan
                .placements
                .iter()
                .map(|placement| placement.ranks)
                .collect(),
            ..Audit::default()
        },
    };
    match auditor.spend_the_budget() {
        Err(error) if error.is::<Interrupted>() => {}
        Err(error) if !error.is::<OutOfTime>() => return Err(error),
        _ => auditor.audit.finished = true,
    }
    auditor.record()
}

impl Auditor<'_> {
    fn spend_the_budget(&mut self) -> Result<()> {
        let budget = self.plan.budget;
        while self.executor.elapsed() < budget.mul_f64(0.6) && self.next_batch(None)? {}
        self.find_workarounds()?;
        let calls = self.audit.covered.iter().cloned().collect_vec();
        let mut switches = (self.plan.switches)(&calls);
        fastrand::Rng::with_seed(self.plan.seed).shuffle(&mut switches);
        let mut turns = switches
            .iter()
            .map(Some)
            .interleave(switches.iter().map(|_| None))
            .chain([None])
            .cycle();
        let end = budget - EXAMINATION.min(budget / 8);
        while self.executor.elapsed() < end {
            // Other settings wait until the default ones have passed at every count.
            let switch = turns
                .next()
                .flatten()
                .filter(|_| self.audit.untested_ranks.is_empty());
            if !self.next_batch(switch)? {
                break;
            }
        }
        self.find_workarounds()
    }

    /// Gives false if no count is left that can be launched.
    fn next_batch(&mut self, switch: Option<&Switch>) -> Result<bool> {
        let Some(&ranks) = self.counts.first() else {
            return Ok(false);
        };
        self.counts.rotate_left(1);
        let is_new = |case: &Case| {
            !self
                .defects
                .iter()
                .any(|defect| defect.would_strike(case, ranks, switch))
        };
        let cases = (0..CASES)
            .filter_map(|_| self.generator.next(is_new))
            .collect_vec();
        let batch = Batch::of(&cases, ranks);
        let step = switch.map_or("cases".into(), |switch| format!("cases, {}", switch.name));
        let outcome =
            self.plan
                .replays(ranks, switch)
                .run(&mut self.executor, &batch.trace, &step)?;
        if outcome.passed() {
            let audit = &mut self.audit;
            audit.cases += cases.len() as u64;
            audit.calls += batch.trace.calls() as u64;
            audit
                .covered
                .extend(batch.trace.call_names().into_iter().map(String::from));
            audit
                .settings
                .extend(switch.map(|switch| switch.name.clone()));
            audit.untested_ranks.remove(&ranks);
        } else if is_workloads_failure(&outcome) && !cases.is_empty() {
            self.examine(&cases, &batch, &outcome, switch)?;
        // A site need not have every transport.
        } else if switch.is_none() {
            self.audit.unexplained.push(unexplained(ranks, &outcome));
            self.counts.pop();
        }
        Ok(true)
    }

    fn examine(
        &mut self,
        cases: &[Case],
        batch: &Batch,
        outcome: &Outcome,
        switch: Option<&Switch>,
    ) -> Result<()> {
        let ranks = batch.trace.ranks();
        // It stands until something better replaces it, since the examination may be cut short.
        self.audit.unexplained.push(unexplained(ranks, outcome));
        self.executor.allow_at_least(EXAMINATION);
        let groups = outcome.evidence.groups.iter();
        let places = groups.filter_map(|group| {
            Some(batch.case_at(*group.ranks.first()?, group.position.iteration?))
        });
        let mut examiner = Examiner {
            executor: &mut self.executor,
            plan: self.plan,
        };
        let Some((suspect, failure)) =
            examiner.find(cases, &places.unique().collect_vec(), ranks, switch)?
        else {
            return Ok(());
        };
        for known in &mut self.defects {
            if examiner.merge(known, &suspect, &failure)? {
                self.audit.unexplained.pop();
                return Ok(());
            }
        }
        let defect = examiner.examine(suspect, failure)?;
        self.audit.unexplained.pop();
        self.executor
            .say(&format!("Found: {}", defect.report.explanation));
        self.defects.push(defect);
        self.record().map(drop)
    }

    fn find_workarounds(&mut self) -> Result<()> {
        let waiting = self
            .defects
            .iter_mut()
            .filter(|defect| !defect.has_had_switches_tried)
            .collect_vec();
        let each = self.executor.time_left() / (waiting.len() as u32 + 1);
        let mut examiner = Examiner {
            executor: &mut self.executor,
            plan: self.plan,
        };
        waiting
            .into_iter()
            .try_for_each(|defect| examiner.find_workaround(defect, each))
    }

    fn record(&mut self) -> Result<Audit> {
        let mut audit = self.audit.clone();
        self.defects
            .iter()
            .for_each(|defect| audit.add(defect.report()));
        let communicating = CALLS.iter().filter(|call| {
            !matches!(
                call.kind,
                Kind::Local
                    | Kind::Init
                    | Kind::Finalize
                    | Kind::Abort
                    | Kind::CommitType
                    | Kind::FreeType
            )
        });
        let names = communicating.map(|call| call.name.to_owned());
        let is_made = |name: &String| {
            audit.covered.contains(name)
                || audit
                    .defects
                    .iter()
                    .any(|defect| defect.calls.contains(name))
        };
        audit.not_covered = names.filter(|name| !is_made(name)).collect();
        self.executor
            .record(Entry::Audited(Box::new(audit.clone())))?;
        Ok(audit)
    }
}

fn unexplained(ranks: u32, outcome: &Outcome) -> String {
    format!(
        "Run {}, {}: {}. {}",
        outcome.run,
        plural(ranks, "rank"),
        outcome.verdict,
        outcome.explanation
    )
}
