//! The sweep and its judge against the simulated cluster.

use itertools::Itertools;
use protocol::event::Event;
use protocol::experiment::{Experiment, Placement, Purpose, Workload};
use protocol::journal::{self, FORMAT, Header, Journal, SweepPlan};
use protocol::outcome::{Outcome, Verdict};
use protocol::solved::Solved;
use shakedown_planners::sweep;

use crate::cluster::Cluster;

type Rule = fn(&Experiment, &mut Outcome);

fn plan(one_launch: bool) -> SweepPlan {
    SweepPlan {
        variants: vec![Experiment::default()],
        placements: (1..=5).map(Placement::local).collect(),
        repeat: 1,
        one_launch,
    }
}

fn header(plan: &SweepPlan) -> Header {
    Header {
        format: FORMAT,
        sweep: Some(plan.clone()),
        ..Header::default()
    }
}

fn swept(plan: &SweepPlan, rule: Rule) -> Cluster {
    let mut cluster = Cluster::new(0, &[])
        .with_rule(rule)
        .with_journal(&header(plan), &[]);
    sweep::run(&mut cluster, plan, Vec::new()).unwrap();
    cluster
}

fn judged(mut journal: Journal) -> Journal {
    sweep::judge(&mut journal);
    journal
}

/// The counts that did not pass.
fn failures(journal: &Journal) -> Vec<(u32, Verdict)> {
    let verdicts = journal.rows().into_iter().filter_map(|row| {
        Some((
            row.experiment.placement.ranks,
            row.outcome.as_ref()?.verdict,
        ))
    });
    verdicts
        .filter(|(_, verdict)| *verdict != Verdict::Pass)
        .collect()
}

fn solved_at(outcome: &mut Outcome, counts: impl IntoIterator<Item = u32>) -> Option<&mut Solved> {
    outcome
        .solved
        .as_mut()
        .filter(|solved| counts.into_iter().contains(&solved.ranks))
}

fn other_bits_at_5(_: &Experiment, outcome: &mut Outcome) {
    solved_at(outcome, [5])
        .into_iter()
        .for_each(|solved| solved.fingerprint = Some("bad".into()));
}

fn other_bits_from_2(_: &Experiment, outcome: &mut Outcome) {
    solved_at(outcome, 2..=5)
        .into_iter()
        .for_each(|solved| solved.fingerprint = Some("bad".into()));
}

fn slow_at_3(_: &Experiment, outcome: &mut Outcome) {
    solved_at(outcome, [3])
        .into_iter()
        .for_each(|solved| solved.seconds.solve = 9.0);
}

fn slow_at_3_and_then_a_crash(experiment: &Experiment, outcome: &mut Outcome) {
    slow_at_3(experiment, outcome);
    if matches!(experiment.purpose, Purpose::Confirm { .. }) {
        *outcome = Outcome::new(Verdict::Crash, "SIGSEGV");
    }
}

fn the_single_launch_crashes_at_4(experiment: &Experiment, outcome: &mut Outcome) {
    if let Workload::Solves { counts, .. } = &experiment.workload {
        let solved = |&ranks: &u32| {
            (
                0,
                Event::Solved(Box::new(Solved {
                    ranks,
                    ..Solved::default()
                })),
            )
        };
        outcome.events = counts
            .iter()
            .take_while(|&&ranks| ranks != 4)
            .map(solved)
            .collect();
        outcome.verdict = if outcome.events.len() < counts.len() {
            Verdict::Crash
        } else {
            Verdict::Pass
        };
    }
}

type FailingCounts = Vec<(u32, Verdict)>;

/// Each failure that only a comparison of runs shows, and the counts that it fails.
fn planted() -> [(SweepPlan, Rule, FailingCounts); 5] {
    [
        (plan(false), other_bits_at_5, vec![(5, Verdict::Wrong)]),
        (
            plan(false),
            other_bits_from_2,
            (2..=5).map(|ranks| (ranks, Verdict::Wrong)).collect(),
        ),
        (plan(false), slow_at_3, vec![(3, Verdict::Slow)]),
        (
            plan(false),
            slow_at_3_and_then_a_crash,
            vec![(3, Verdict::Crash)],
        ),
        (
            plan(true),
            the_single_launch_crashes_at_4,
            vec![(4, Verdict::Crash)],
        ),
    ]
}

#[test]
fn a_healthy_sweep_makes_one_launch_a_count_and_compares_each() {
    let journal = judged(swept(&plan(false), |_, _| {}).journal);
    assert_eq!(
        (failures(&journal), journal.runs.len(), journal.rows_left()),
        (vec![], 5, 0)
    );
    let compared = journal.runs[0].outcome.as_ref().unwrap().compared.unwrap();
    assert_eq!((compared.agreeing, compared.differing), (4, 0));
}

#[test]
fn comparisons_fail_the_right_counts() {
    for (plan, rule, expected) in planted() {
        let journal = judged(swept(&plan, rule).journal);
        assert_eq!((failures(&journal), journal.rows_left()), (expected, 0));
    }
}

#[test]
fn a_journal_cut_at_any_byte_does_not_pass() {
    for (plan, rule, _) in planted() {
        let entries = swept(&plan, rule).entries;
        let lines = entries
            .iter()
            .map(|entry| serde_json::to_string(entry).unwrap());
        let text = serde_json::to_string(&header(&plan))
            .into_iter()
            .chain(lines)
            .join("\n")
            + "\n";
        for length in 0..=text.len() {
            if let Ok((journal, _)) = journal::read(&text.as_bytes()[..length]) {
                let journal = judged(journal);
                assert!(
                    journal.rows_left() > 0 || !failures(&journal).is_empty(),
                    "cut to {length} bytes"
                );
            }
        }
    }
}

#[test]
fn a_sweep_that_is_resumed_from_any_line_finds_the_same() {
    for (plan, rule, expected) in planted() {
        let entries = swept(&plan, rule).entries;
        for kept in 0..=entries.len() {
            let mut cluster = Cluster::new(0, &[])
                .with_rule(rule)
                .with_journal(&header(&plan), &entries[..kept]);
            sweep::run(&mut cluster, &plan, Vec::new()).unwrap();
            assert!(kept < entries.len() || cluster.entries.len() == kept);
            let journal = judged(cluster.journal);
            assert_eq!(
                (&failures(&journal), journal.rows_left()),
                (&expected, 0),
                "from line {kept}"
            );
        }
    }
}

#[test]
fn builds_are_compared_by_case_and_a_changed_case_is_not_wrong() {
    let mut plan = plan(false);
    let other = Experiment {
        variant: Some("other".into()),
        solver: Some("other".into()),
        ..Experiment::default()
    };
    plan.variants.push(other);
    let another_answer: Rule = |experiment, outcome| {
        if experiment.solver.is_some() {
            other_bits_at_5(experiment, outcome);
        }
    };
    assert_eq!(
        failures(&judged(swept(&plan, another_answer).journal)),
        [(5, Verdict::Wrong)]
    );

    let another_case: Rule = |experiment, outcome| {
        other_bits_at_5(experiment, outcome);
        solved_at(outcome, [5])
            .into_iter()
            .for_each(|solved| solved.case_id = "new mesh".into());
    };
    let journal = judged(swept(&plan, another_case).journal);
    assert_eq!(failures(&journal), []);
    assert!(!journal.is_complete());
    assert!(journal.notes[0].starts_with("The case changed before the run at 5 ranks"));
}
