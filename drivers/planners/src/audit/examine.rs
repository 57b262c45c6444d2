//! From a batch that failed to a defect: its case, the choices that matter, its counts and its C program.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use protocol::audit::LibraryDefect;
use protocol::isolation::Workaround;
use protocol::outcome::{Outcome, Signature};
use protocol::text::median;

use super::defect::{Defect, Needs, Suspect};
use super::generator::{CALL, Case, Choice, FAMILY, choices_of};
use super::plan::Plan;
use crate::engine::Executor;
use crate::engine::replay::is_workloads_failure;
use crate::engine::trials::bisect;
use crate::isolate::switches::Switch;

/// Kept back to build and run the C program.
const RESERVE: Duration = Duration::from_secs(10);
const MOST_COUNTS: usize = 8;
/// Each of them goes through the calls many times.
const CLEAN_RUNS: u32 = 3;

pub struct Examiner<'a, 'e> {
    pub executor: &'a mut Executor<'e>,
    pub plan: &'a Plan<'a>,
}

impl Examiner<'_, '_> {
    fn run(&mut self, suspect: &Suspect, step: &str) -> Result<Outcome> {
        let replays = self.plan.replays(suspect.ranks, suspect.switch.as_ref());
        replays.run(self.executor, &suspect.trace(), step)
    }

    fn failure(&mut self, suspect: &Suspect, step: &str) -> Result<Option<Outcome>> {
        Ok(Some(self.run(suspect, step)?).filter(is_workloads_failure))
    }

    /// When time is short nothing more is tried, which only leaves the defect less simple.
    fn attempt(&mut self, suspect: &Suspect, step: &str) -> Result<Option<Outcome>> {
        (self.executor.time_left() > RESERVE)
            .then(|| self.run(suspect, step))
            .transpose()
    }

    fn fails(&mut self, suspect: &Suspect, like: &Signature, step: &str) -> Result<bool> {
        Ok(self
            .attempt(suspect, step)?
            .is_some_and(|outcome| outcome.signature() == *like))
    }

    /// The fewest cases that fail by themselves. The ranks were in the cases numbered `current`.
    pub fn find(
        &mut self,
        cases: &[Case],
        current: &[usize],
        ranks: u32,
        switch: Option<&Switch>,
    ) -> Result<Option<(Suspect, Outcome)>> {
        let suspect = |first: usize, then: &[Case]| Suspect {
            case: cases[first].clone(),
            then: then.into(),
            ranks,
            switch: switch.cloned(),
        };
        for &at in current {
            if let Some(failure) = self.failure(&suspect(at, &[]), "one case")? {
                return Ok(Some((suspect(at, &[]), failure)));
            }
        }
        let last = current.iter().copied().max().unwrap_or(cases.len() - 1);
        let from = |first: usize| suspect(first, &cases[first + 1..=last]);
        let Some(mut failure) = self.failure(&from(0), "the cases up to it")? else {
            return Ok(None);
        };
        let first_needless = bisect(0, last as u64 + 1, |first| {
            let outcome = self.failure(&from(first as usize), "fewer cases")?;
            Ok(outcome.map(|outcome| failure = outcome).is_none())
        })?;
        let first = first_needless as usize - 1;
        let pair = suspect(first, &cases[(first + 1).max(last)..=last]);
        Ok(Some(match self.failure(&pair, "two cases")? {
            Some(failure) => (pair, failure),
            None => (from(first), failure),
        }))
    }

    /// Widens `known` to take in the suspect, if that fails alike at another count, with one other
    /// option, or in the same call. Another call is another defect, since it needs its own C program.
    pub fn merge(
        &mut self,
        known: &mut Defect,
        suspect: &Suspect,
        failure: &Outcome,
    ) -> Result<bool> {
        if known.signature != failure.signature()
            || !known.can_strike_under(suspect.switch.as_ref())
        {
            return Ok(false);
        }
        let mismatches = known.mismatches(&suspect.case);
        let is_close = mismatches.len() <= 1 || known.needs.contains_key(CALL);
        let can_differ =
            |name: &&str| ![CALL, FAMILY].contains(name) && suspect.case.contains_key(name);
        if !is_close || !mismatches.iter().all(can_differ) {
            return Ok(false);
        }
        let mut widened = Suspect {
            ranks: suspect.ranks,
            ..known.simplest.clone()
        };
        widened
            .case
            .extend(mismatches.iter().map(|&name| (name, suspect.case[name])));
        if !mismatches.is_empty() && !self.fails(&widened, &known.signature, "a known defect")? {
            return Ok(false);
        }
        for name in mismatches {
            known
                .needs
                .entry(name)
                .or_default()
                .insert(suspect.case[name]);
        }
        known.absent_at.remove(&suspect.ranks);
        known.report.ranks.insert(suspect.ranks);
        Ok(true)
    }

    pub fn examine(&mut self, mut suspect: Suspect, failure: Outcome) -> Result<Defect> {
        let signature = failure.signature();
        let plain = Suspect {
            switch: None,
            ..suspect.clone()
        };
        if suspect.switch.is_some() && self.fails(&plain, &signature, "default settings")? {
            suspect = plain;
        }
        let needs = self.simplify(&mut suspect, &signature)?;

        let (mut ranks, mut absent_at) = (BTreeSet::from([suspect.ranks]), BTreeSet::new());
        let counts = self
            .plan
            .placements
            .iter()
            .map(|placement| placement.ranks)
            .sorted();
        for count in counts
            .filter(|&count| count != suspect.ranks)
            .take(MOST_COUNTS)
        {
            let fails = self.fails(
                &Suspect {
                    ranks: count,
                    ..suspect.clone()
                },
                &signature,
                "another count",
            )?;
            if fails { &mut ranks } else { &mut absent_at }.insert(count);
        }
        // One rank is a special case in most libraries, and so no good example.
        suspect.ranks = ranks.iter().copied().find(|&count| count > 1).unwrap_or(1);

        let report = self.describe(&suspect, failure)?;
        Ok(Defect {
            simplest: suspect,
            signature,
            needs,
            absent_at,
            report: LibraryDefect { ranks, ..report },
            has_had_switches_tried: false,
        })
    }

    /// Changes each choice, to its simplest option where it can. Gives those that matter.
    fn simplify(&mut self, suspect: &mut Suspect, signature: &Signature) -> Result<Needs> {
        let mut needs = Needs::from([(FAMILY, [suspect.case[FAMILY]].into())]);
        let mut tried = BTreeSet::from([FAMILY]);
        loop {
            let mut choices = choices_of(&suspect.case).into_iter().flatten();
            let Some(Choice {
                name,
                taken,
                options,
            }) = choices.find(|choice| tried.insert(choice.name))
            else {
                return Ok(needs);
            };
            let is_legal =
                |option: &&'static str| choices_of(&suspect.with(name, option).case).is_some();
            let others = options
                .iter()
                .copied()
                .filter(|&option| option != taken)
                .filter(is_legal)
                .collect_vec();
            // Neighbours, such as MAX and MIN, often share a defect, so a distant option is tried too.
            let samples = [0, others.len() / 2]
                .into_iter()
                .dedup()
                .filter_map(|at| others.get(at));
            let (mut failing, mut matters) = (BTreeSet::from([taken]), others.is_empty());
            for &option in samples {
                let outcome = self.attempt(&suspect.with(name, option), name)?;
                // Another kind of failure says nothing about this one.
                match outcome.filter(|outcome| !outcome.passed()) {
                    Some(failure) => {
                        failing.extend((failure.signature() == *signature).then_some(option))
                    }
                    None => {
                        matters = true;
                        break;
                    }
                }
            }
            suspect.case.extend(
                options
                    .iter()
                    .find(|&option| failing.contains(option))
                    .map(|&option| (name, option)),
            );
            needs.extend(matters.then_some((name, failing)));
        }
    }

    fn describe(&mut self, suspect: &Suspect, earlier: Outcome) -> Result<LibraryDefect> {
        let replays = self.plan.replays(suspect.ranks, suspect.switch.as_ref());
        let mut failure = self
            .failure(suspect, "the simplest case")?
            .unwrap_or(earlier);
        let mut trace = suspect.trace();
        if !suspect.then.is_empty()
            && let Some(smaller) = replays.shrink(self.executor, &trace, &failure)?
        {
            (trace, failure) = smaller;
        }
        let env = suspect
            .switch
            .as_ref()
            .map(|switch| switch.env.clone())
            .unwrap_or_default();
        let settings = env
            .iter()
            .map(|(name, value)| format!("\nIt needs {name}={value}"))
            .join("");
        let source = replays.reproducer(
            self.executor,
            &trace,
            &(failure.explanation.clone() + &settings),
        )?;
        Ok(LibraryDefect {
            calls: trace.call_names().into_iter().map(String::from).collect(),
            kind: failure.verdict,
            explanation: failure.explanation,
            run: failure.run,
            env,
            unconfirmed: source.clone().err(),
            source: source.ok(),
            ..LibraryDefect::default()
        })
    }

    /// Tries the library's switches until one passes, or `time` has gone.
    pub fn find_workaround(&mut self, defect: &mut Defect, time: Duration) -> Result<()> {
        let end = self.executor.elapsed() + time;
        defect.has_had_switches_tried = true;
        // Its workaround is to leave the setting alone.
        if defect.simplest.switch.is_some() {
            return Ok(());
        }
        let switches = (self.plan.switches)(&defect.report.calls).into_iter();
        for switch in switches.sorted_by_key(|switch| !switch.is_for_certain_calls) {
            let suspect = Suspect {
                switch: Some(switch.clone()),
                ..defect.simplest.clone()
            };
            let mut seconds = Vec::new();
            while self.executor.elapsed() < end
                && let outcome = self.run(&suspect, &switch.name)?
                && outcome.passed()
            {
                seconds.push(outcome.seconds);
                if seconds.len() == CLEAN_RUNS as usize {
                    defect.report.passes_with.push(Workaround {
                        name: switch.name,
                        env: switch.env,
                        runs: CLEAN_RUNS,
                        seconds: median(seconds).unwrap_or_default(),
                        ..Workaround::default()
                    });
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
