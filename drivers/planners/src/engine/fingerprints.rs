//! Which fingerprint is right. Exact solves with one `case_id` must agree bit for bit, whatever
//! their count, hosts or build.

use std::cmp::Reverse;
use std::collections::HashMap;

use protocol::outcome::{Compared, Outcome, Verdict};
use protocol::solved::{Check, Solved};

/// One fingerprint of a case, and the support that it has.
#[derive(Clone, Debug)]
struct Candidate {
    /// The solve that gave it on the fewest ranks.
    example: Solved,
    solves: u32,
    one_rank_solves: u32,
}

impl Candidate {
    fn is_known(&self) -> bool {
        self.example.checks.contains(&Check::KnownFingerprint)
    }

    /// One rank sends no message, so what it gives twice is safer than what more ranks agree on.
    fn is_reproduced_alone(&self) -> bool {
        self.one_rank_solves >= 2
    }

    /// The greatest is the reference. In a tie, the one with fewer messages behind it is the safer.
    fn support(&self) -> impl Ord {
        let fewest_ranks = Reverse(self.example.ranks);
        (
            self.is_known(),
            self.is_reproduced_alone(),
            self.solves,
            fewest_ranks,
        )
    }
}

/// The fingerprints that solves gave, by case.
#[derive(Clone, Debug, Default)]
pub struct Fingerprints(HashMap<String, Vec<Candidate>>);

impl<'a> FromIterator<&'a Solved> for Fingerprints {
    fn from_iter<T: IntoIterator<Item = &'a Solved>>(solves: T) -> Self {
        let mut fingerprints = Self::default();
        solves
            .into_iter()
            .for_each(|solved| fingerprints.add(solved));
        fingerprints
    }
}

/// The solve of a run whose own checks all held, if it is exact. Only those are compared.
pub fn exact_solve(outcome: &Outcome) -> Option<&Solved> {
    let solved = outcome.solved.as_ref();
    solved.filter(|solved| outcome.ended_well() && solved.fingerprint.is_some())
}

impl Fingerprints {
    pub fn add(&mut self, solved: &Solved) {
        if solved.fingerprint.is_none() {
            return;
        }
        let candidates = self.0.entry(solved.case_id.clone()).or_default();
        let alone = u32::from(solved.ranks == 1);
        let is_same =
            |candidate: &&mut Candidate| candidate.example.fingerprint == solved.fingerprint;
        match candidates.iter_mut().find(is_same) {
            Some(candidate) => {
                candidate.solves += 1;
                candidate.one_rank_solves += alone;
                if solved.ranks < candidate.example.ranks {
                    candidate.example = solved.clone();
                }
            }
            None => candidates.push(Candidate {
                example: solved.clone(),
                solves: 1,
                one_rank_solves: alone,
            }),
        }
    }

    pub fn forget(&mut self, case_id: &str) {
        self.0.remove(case_id);
    }

    fn candidates(&self, case_id: &str) -> &[Candidate] {
        self.0.get(case_id).map_or(&[], Vec::as_slice)
    }

    fn solves(&self, case_id: &str) -> u32 {
        self.candidates(case_id)
            .iter()
            .map(|each| each.solves)
            .sum()
    }

    fn reference(&self, case_id: &str) -> Option<&Candidate> {
        let earliest_last = self.candidates(case_id).iter().rev();
        earliest_last.max_by_key(|candidate| candidate.support())
    }

    /// Whether the case's reference is the known fingerprint, or that of over half of its solves.
    pub fn is_settled(&self, case_id: &str) -> bool {
        let is_certain =
            |best: &Candidate| best.is_known() || 2 * best.solves > self.solves(case_id);
        self.reference(case_id).is_some_and(is_certain)
    }

    /// How the other solves of its case stand to `solved`, which has been added.
    pub fn compared(&self, solved: &Solved) -> Compared {
        let mut candidates = self.candidates(&solved.case_id).iter();
        let own = candidates.find(|each| each.example.fingerprint == solved.fingerprint);
        let same = own.map_or(0, |own| own.solves);
        Compared {
            agreeing: same.saturating_sub(1),
            differing: self.solves(&solved.case_id) - same,
        }
    }

    /// Why `solved` is wrong, if its fingerprint is not the reference of its case.
    pub fn objection(&self, solved: &Solved) -> Option<String> {
        let reference = self.reference(&solved.case_id)?;
        let (found, expected) = (
            solved.fingerprint.as_ref()?,
            reference.example.fingerprint.as_ref()?,
        );
        if found == expected {
            return None;
        }
        let when = divergence(solved, &reference.example);
        let (agreeing, all) = (reference.solves, self.solves(&solved.case_id));
        let support = match () {
            () if reference.is_known() => "That one is the known fingerprint".into(),
            () if 2 * agreeing > all => format!("That one came from {agreeing} of {all} solves"),
            () if reference.is_reproduced_alone() => {
                "That one came twice from a single rank, which sends no message".into()
            }
            () => format!(
                "That one came from only {agreeing} of {all} solves, so it is not settled which is right"
            ),
        };
        Some(format!(
            "The fingerprint differs from the other runs': {found} instead of {expected}{when}. {support}"
        ))
    }

    /// Makes `outcome` wrong if its solve is.
    pub fn judge(&self, outcome: &mut Outcome) {
        if let Some(objection) = exact_solve(outcome).and_then(|solved| self.objection(solved)) {
            (outcome.verdict, outcome.explanation) = (Verdict::Wrong, objection);
            outcome.culprit = None;
        }
    }
}

/// Where two solves part, as the end of a sentence.
fn divergence(solved: &Solved, reference: &Solved) -> String {
    let mut pairs = solved
        .residual_history
        .iter()
        .zip(&reference.residual_history);
    let first = pairs.position(|(ours, theirs)| ours != theirs);
    match (first.map(|entry| entry as u64), solved.history_stride) {
        _ if solved.residual_history.is_empty() => String::new(),
        _ if solved.history_stride != reference.history_stride => {
            ", after another number of iterations".into()
        }
        (None, _) if solved.residual_history.len() == reference.residual_history.len() => {
            ", though every residual agrees".into()
        }
        (None, _) => format!(
            ", after {} iterations instead of {}",
            solved.iterations, reference.iterations
        ),
        (Some(entry), ..=1) => format!(", and the residuals first differ in iteration {entry}"),
        (Some(entry), stride) => format!(
            ", and the residuals first differ by iteration {}",
            entry * stride
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn solve(ranks: u32, fingerprint: &str) -> Solved {
        Solved {
            ranks,
            fingerprint: Some(fingerprint.into()),
            residual_history: vec![1, 2, fingerprint.as_bytes()[0].into()],
            history_stride: 1,
            ..Solved::default()
        }
    }

    fn wrong_ranks(solves: &[Solved]) -> Vec<u32> {
        let all: Fingerprints = solves.iter().collect();
        let wrong = solves
            .iter()
            .filter(|solved| all.objection(solved).is_some());
        wrong.map(|solved| solved.ranks).collect()
    }

    #[test]
    fn the_majority_is_right_and_a_tie_is_said_to_be_one() {
        assert_eq!(
            wrong_ranks(&[solve(2, "b"), solve(3, "a"), solve(4, "a")]),
            [2]
        );
        let tie = [solve(3, "a"), solve(2, "b")];
        let objection = tie
            .iter()
            .collect::<Fingerprints>()
            .objection(&tie[0])
            .unwrap();
        assert!(objection.contains("in iteration 2") && objection.contains("not settled"));
    }

    #[test]
    fn the_known_fingerprint_or_a_reproduced_single_rank_outweighs_any_majority() {
        let most = [2, 3, 4].map(|ranks| solve(ranks, "a"));
        let known = Solved {
            checks: vec![Check::KnownFingerprint],
            ..solve(5, "b")
        };
        assert_eq!(wrong_ranks(&[&most[..], &[known]].concat()), [2, 3, 4]);
        assert_eq!(wrong_ranks(&[&most[..], &[solve(1, "b")]].concat()), [1]);
        assert_eq!(
            wrong_ranks(&[&most[..], &[solve(1, "b"), solve(1, "b")]].concat()),
            [2, 3, 4]
        );
    }

    #[test]
    fn other_cases_are_not_compared() {
        let other = Solved {
            case_id: "other".into(),
            ..solve(2, "b")
        };
        assert_eq!(wrong_ranks(&[solve(1, "a"), other]), [0; 0]);
    }
}
