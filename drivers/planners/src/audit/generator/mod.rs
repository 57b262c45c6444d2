//! Generates cases: small programs around one MPI operation. A case is nothing but its named
//! choices, so it can be written for any rank count, and simplified one choice at a time.

mod choices;
mod collectives;
mod datatypes;
mod draft;
mod files;
mod messages;
mod one_sided;

use std::collections::HashSet;

use calls::call::Role;
use itertools::Itertools;
use trace::{Trace, WORLD};

use choices::Choices;
pub use choices::{CALL, Case, Choice, FAMILY};
use draft::{Draft, Group, call, positional};

/// How many cases are drawn for each that is taken: the one with the most new pairs of choices.
const CANDIDATES: usize = 3;

pub struct Generator {
    random: fastrand::Rng,
    /// Each pair of choices that has been made together.
    covered: HashSet<[(&'static str, &'static str); 2]>,
}

/// Cases, one after the other.
pub struct Batch {
    pub trace: Trace,
    /// For each case, how many calls each rank has made at its end.
    ends: Vec<Vec<usize>>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            covered: HashSet::new(),
        }
    }

    /// A legal case. `None` if `is_wanted` refused the candidates.
    pub fn next(&mut self, is_wanted: impl Fn(&Case) -> bool) -> Option<Case> {
        let pairs = |case: &Case| {
            let choices = case
                .iter()
                .map(|(&name, &option)| (name, option))
                .tuple_combinations();
            choices.map(|(a, b)| [a, b]).collect_vec()
        };
        let candidates = (0..CANDIDATES).filter_map(|_| {
            let mut choices = Choices::at_random(self.random.fork());
            is_legal(&mut choices).then(|| choices.case())
        });
        let novelty = |case: &Case| {
            pairs(case)
                .iter()
                .filter(|&pair| !self.covered.contains(pair))
                .count()
        };
        let best = candidates.filter(is_wanted).max_by_key(novelty)?;
        self.covered.extend(pairs(&best));
        Some(best)
    }
}

/// The choices that `case` comes to, in the order in which they are made; `None` if it is not legal.
pub fn choices_of(case: &Case) -> Option<Vec<Choice>> {
    let mut choices = Choices::as_in(case);
    is_legal(&mut choices).then_some(choices.made)
}

/// By the rules that judge a user's trace. Three ranks show every way in which choices can clash.
fn is_legal(choices: &mut Choices) -> bool {
    let mut draft = Draft::new(3);
    write(choices, &mut draft);
    trace::may_deadlock(&draft.trace) == Ok(None)
}

impl Batch {
    pub fn of<'a>(cases: impl IntoIterator<Item = &'a Case>, ranks: u32) -> Self {
        let (mut draft, mut ends) = (Draft::new(ranks as usize), Vec::new());
        for case in cases {
            // So that the ranks are in one case when it fails.
            if !ends.is_empty() {
                draft.all(
                    &draft.world(),
                    call("MPI_Barrier", &[(Role::Comm, WORLD as i64)]),
                );
            }
            write(&mut Choices::as_in(case), &mut draft);
            ends.push(draft.trace.ranks.iter().map(Vec::len).collect());
        }
        Self {
            trace: draft.trace,
            ends,
        }
    }

    /// The case that a rank is in, or has last left, when it is at its call with this number.
    pub fn case_at(&self, rank: u32, call: u64) -> usize {
        let later = self
            .ends
            .partition_point(|ends| ends[rank as usize] < call as usize);
        later.min(self.ends.len() - 1)
    }
}

fn write(choices: &mut Choices, draft: &mut Draft) {
    let families = ["collective", "reduction", "message", "one-sided", "file"];
    let body = match choices.pick(FAMILY, &families) {
        "collective" => collectives::distribution,
        "reduction" => collectives::reduction,
        "message" => messages::write,
        "one-sided" => one_sided::write,
        _ => files::write,
    };
    let world = draft.world();
    let (ranks, kinds) = (
        &world.members,
        ["world", "duplicate", "reversed", "odd and even ranks"],
    );
    let kind = choices.pick("communicator", &kinds);
    let parts = match kind {
        "world" => return body(choices, draft, &world),
        "duplicate" => vec![ranks.clone()],
        "reversed" => vec![ranks.iter().rev().copied().collect()],
        _ => (0..ranks.len().min(2))
            .map(|first| ranks[first..].iter().step_by(2).copied().collect())
            .collect(),
    };
    let groups: Vec<Group> = parts
        .into_iter()
        .map(|members| draft.group(members))
        .collect();
    for (colour, group) in (0..).zip(&groups) {
        draft.each(group, |key| match kind {
            "duplicate" => positional("MPI_Comm_dup", &[&[world.id], &[group.id]]),
            _ => positional(
                "MPI_Comm_split",
                &[&[world.id], &[colour], &[key], &[group.id]],
            ),
        });
        body(choices, draft, group);
        draft.all(group, call("MPI_Comm_free", &[(Role::CommRef, group.id)]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cases(seed: u64, count: usize) -> Vec<Case> {
        let mut generator = Generator::new(seed);
        (0..count)
            .filter_map(|_| generator.next(|_| true))
            .collect()
    }

    #[test]
    fn every_batch_is_legal_and_cannot_deadlock_at_any_count() {
        for ranks in 1..=7 {
            let batch = Batch::of(&cases(ranks.into(), 150), ranks);
            assert_eq!(trace::may_deadlock(&batch.trace), Ok(None), "{ranks} ranks");
        }
    }

    #[test]
    fn a_seed_gives_the_same_cases_and_they_reach_most_calls() {
        assert_eq!(cases(5, 20), cases(5, 20));
        assert_ne!(cases(5, 20), cases(6, 20));
        let names = Batch::of(&cases(1, 600), 2).trace.call_names();
        assert!(names.len() >= 70, "{names:?}");
    }

    #[test]
    fn a_call_is_traced_back_to_its_case() {
        let barrier = Case::from([(FAMILY, "collective"), (CALL, "MPI_Barrier")]);
        let batch = Batch::of([&barrier; 3], 2);
        assert_eq!(
            [0, 1, 2, 3, 4, 9].map(|call| batch.case_at(1, call)),
            [0, 0, 1, 1, 2, 2]
        );
    }
}
