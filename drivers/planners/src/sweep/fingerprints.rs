//! Exact solves of one case must agree bit for bit. Those that part from the rest are wrong.

use std::cmp::Reverse;

use itertools::Itertools;
use protocol::case::Case;
use protocol::experiment::Workload;
use protocol::journal::Run;
use protocol::outcome::{Outcome, Verdict};
use protocol::solved::Solved;

const LEAD: &str = "The fingerprint differs from the other runs'";

/// The outcomes that change when `rows` are compared. A resumed sweep may acquit as well as convict.
pub fn revisions(rows: &[&Run]) -> Vec<Outcome> {
    let exact = rows.iter().filter_map(|run| {
        let outcome = run.outcome.as_ref()?;
        let is_open = outcome.verdict <= Verdict::Stall || outcome.explanation.starts_with(LEAD);
        let solved = outcome
            .solved
            .as_ref()
            .filter(|solved| is_open && solved.fingerprint.is_some())?;
        Some((problem(run)?, (outcome, solved)))
    });
    let mut revised = Vec::new();
    for (_, runs) in exact
        .into_group_map()
        .into_iter()
        .sorted_by(|a, b| a.0.cmp(&b.0))
    {
        let votes = runs.iter().counts_by(|(_, solved)| &solved.fingerprint);
        // Of two opinions with equal support, the one with fewer messages behind it is the safer.
        let standing = |solved: &&Solved| (votes[&solved.fingerprint], Reverse(solved.ranks));
        let Some(reference) = runs.iter().map(|run| run.1).max_by_key(standing) else {
            continue;
        };
        for &(outcome, solved) in &runs {
            let (verdict, explanation) = match solved.fingerprint == reference.fingerprint {
                false => (Verdict::Wrong, difference(solved, reference)),
                true if outcome.verdict == Verdict::Wrong => acquittal(outcome),
                true => continue,
            };
            if explanation != outcome.explanation {
                revised.push(Outcome {
                    verdict,
                    explanation,
                    culprit: None,
                    ..outcome.clone()
                });
            }
        }
    }
    revised
}

/// What is left against a run once its fingerprint is in the right.
fn acquittal(outcome: &Outcome) -> (Verdict, String) {
    match outcome.evidence.stall_seconds.map(protocol::text::duration) {
        Some(time) => (
            Verdict::Stall,
            format!("Went on after {time} without progress"),
        ),
        None => (Verdict::Pass, String::new()),
    }
}

/// Equal for runs that must give the same bits.
fn problem(run: &Run) -> Option<String> {
    let Workload::Solve(case) = &run.experiment.workload else {
        return None;
    };
    let ranks = (!case.is_same_at_every_count()).then_some(run.experiment.placement.ranks);
    let case = without_layout(case);
    let petsc = run.experiment.env.get("PETSC_OPTIONS");
    Some(format!(
        "{:?}",
        (case.to_args(), ranks, petsc, &run.experiment.solver)
    ))
}

/// `case` without the settings that leave an exact answer as it is.
pub fn without_layout(case: &Case) -> Case {
    Case {
        partitioner: None,
        partition: None,
        imbalance: None,
        halo: None,
        threads: None,
        simd: None,
        ..case.clone()
    }
}

fn difference(solved: &Solved, reference: &Solved) -> String {
    let mut pairs = solved.trail.iter().zip(&reference.trail);
    let parting = pairs
        .position(|(ours, theirs)| ours != theirs)
        .map(|entry| entry as u64);
    let when = match (parting, solved.trail_stride) {
        _ if solved.trail_stride != reference.trail_stride => {
            "after another number of iterations".into()
        }
        (None, _) if solved.trail.len() == reference.trail.len() => {
            "though every residual agrees".into()
        }
        (None, _) => format!(
            "after {} iterations instead of {}",
            solved.iterations, reference.iterations
        ),
        (Some(entry), ..=1) => format!("and the residuals first differ in iteration {entry}"),
        (Some(entry), stride) => format!(
            "and the residuals first differ by iteration {}",
            entry * stride
        ),
    };
    let [ours, theirs] =
        [solved, reference].map(|each| each.fingerprint.as_deref().unwrap_or_default());
    format!("{LEAD}: {ours} instead of {theirs}, {when}")
}

#[cfg(test)]
mod tests {
    use protocol::experiment::Experiment;

    use super::*;

    fn run(ranks: u32, print: &str, trail: &[u32]) -> Run {
        let solved = Solved {
            ranks,
            fingerprint: Some(print.into()),
            trail: trail.into(),
            trail_stride: 1,
            ..Solved::default()
        };
        let outcome = Outcome {
            run: ranks,
            solved: Some(solved),
            ..Outcome::new(Verdict::Pass, "")
        };
        Run {
            id: ranks,
            experiment: Experiment::default(),
            outcome: Some(outcome),
        }
    }

    #[test]
    fn the_minority_is_wrong_and_later_runs_can_turn_the_vote() {
        let (odd, mut second) = (run(1, "b", &[1, 2, 9]), run(2, "a", &[1, 2, 3]));
        let blamed = revisions(&[&odd, &second]).remove(0);
        assert_eq!((blamed.run, blamed.verdict), (2, Verdict::Wrong));
        assert!(blamed.explanation.ends_with("in iteration 2"));
        second.outcome = Some(blamed);
        let revised = revisions(&[&odd, &second, &run(3, "a", &[1, 2, 3])]);
        let verdicts = revised.iter().map(|outcome| (outcome.run, outcome.verdict));
        assert_eq!(
            verdicts.collect_vec(),
            [(1, Verdict::Wrong), (2, Verdict::Pass)]
        );
    }

    #[test]
    fn an_acquitted_stall_is_still_a_stall() {
        let mut stalled = run(2, "a", &[]);
        let outcome = stalled.outcome.as_mut().unwrap();
        (outcome.verdict, outcome.evidence.stall_seconds) = (Verdict::Stall, Some(40.0));
        stalled.outcome = revisions(&[&run(1, "b", &[]), &stalled]).pop();
        let revised = revisions(&[&stalled, &run(3, "a", &[])]);
        assert_eq!(revised[0].verdict, Verdict::Stall);
    }

    #[test]
    fn other_petsc_options_make_another_problem() {
        let mut looser = run(2, "b", &[]);
        let env = &mut looser.experiment.env;
        env.insert("PETSC_OPTIONS".into(), "-ksp_rtol 1e-3".into());
        assert!(revisions(&[&run(1, "a", &[]), &looser]).is_empty());
    }
}
