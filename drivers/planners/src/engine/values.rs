//! Which value is right, where a user's program gives different numbers at different counts.

use std::collections::BTreeMap;

use itertools::Itertools;
use protocol::cause::Cause;
use protocol::experiment::{Experiment, Program, Workload};
use protocol::outcome::{Outcome, Verdict};
use protocol::text::plural;

/// A value's name, and its rank count if the work grows with the count.
type Key = (String, Option<u32>);

#[derive(Clone, Debug)]
struct Reference {
    value: f64,
    /// Why this is the reference, as a sentence.
    support: String,
}

/// The reference of each value that more than one run gave.
#[derive(Clone, Debug, Default)]
pub struct Values(BTreeMap<Key, Reference>);

/// The program of a run that ended well. Only those are compared.
fn program_of<'a>(experiment: &'a Experiment, outcome: &Outcome) -> Option<&'a Program> {
    match &experiment.workload {
        Workload::Program(program) if outcome.ended_well() => Some(program),
        _ => None,
    }
}

fn key(name: &str, program: &Program, experiment: &Experiment) -> Key {
    (
        name.into(),
        program.weak.then_some(experiment.placement.ranks),
    )
}

fn agree(value: f64, reference: f64, rtol: f64) -> bool {
    (value - reference).abs() <= rtol * reference.abs()
}

impl Values {
    pub fn of<'a>(runs: impl IntoIterator<Item = (&'a Experiment, &'a Outcome)>) -> Self {
        let mut by_key: BTreeMap<Key, (&Program, Vec<_>)> = BTreeMap::new();
        for (experiment, outcome) in runs {
            let Some(program) = program_of(experiment, outcome) else {
                continue;
            };
            for (name, &value) in &outcome.values {
                let (_, samples) = by_key
                    .entry(key(name, program, experiment))
                    .or_insert((program, Vec::new()));
                samples.push((value, experiment.placement.ranks));
            }
        }
        let compared = by_key
            .into_iter()
            .filter(|(_, (_, samples))| samples.len() > 1);
        Self(
            compared
                .map(|(key, (program, samples))| (key, reference(program, samples)))
                .collect(),
        )
    }

    /// The references that the runs of a judged sweep were held to.
    pub fn known<'a>(runs: impl IntoIterator<Item = (&'a Experiment, &'a Outcome)>) -> Self {
        let mut known = BTreeMap::new();
        for (experiment, outcome) in runs {
            if let Workload::Program(program) = &experiment.workload {
                for (name, &value) in &outcome.references {
                    let support = "The reference is the sweep's".into();
                    known.insert(key(name, program, experiment), Reference { value, support });
                }
            }
        }
        Self(known)
    }

    /// `None` unless the run is a program's and ended well.
    pub fn judge(&self, experiment: &Experiment, outcome: &Outcome) -> Option<Judged> {
        let program = program_of(experiment, outcome)?;
        let compared = outcome.values.iter().filter_map(|(name, &value)| {
            Some((name, value, self.0.get(&key(name, program, experiment))?))
        });
        let rtol = program.value_rtol();
        let mut wrong = compared
            .clone()
            .filter(|(_, value, reference)| !agree(*value, reference.value, rtol));
        let objection = wrong.next().map(|(name, found, Reference { value, support })| {
            let deviation = ((found - value) / value).abs();
            format!("The value {name} is {found:?} instead of {value:?}: it differs by {deviation:.1e}, and --value-rtol allows {rtol:e}. {support}")
        });
        let references = compared
            .map(|(name, _, reference)| (name.clone(), reference.value))
            .collect();
        Some(Judged {
            references,
            objection,
        })
    }
}

/// How one run's values stand to their references.
pub struct Judged {
    references: BTreeMap<String, f64>,
    objection: Option<String>,
}

impl Judged {
    pub fn is_wrong(&self) -> bool {
        self.objection.is_some()
    }

    pub fn apply(&self, outcome: &mut Outcome) {
        outcome.references.clone_from(&self.references);
        if let Some(objection) = &self.objection {
            (outcome.verdict, outcome.cause) = (Verdict::Wrong, Some(Cause::Value));
            (outcome.explanation, outcome.culprit) = (objection.clone(), None);
        }
    }
}

/// Of the samples, each a value with its rank count, the one that most others agree with. In a tie
/// it is that of the fewest ranks. If the user has named a count, only its samples can be chosen.
fn reference(program: &Program, mut samples: Vec<(f64, u32)>) -> Reference {
    samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    let agreeing = |value: f64| {
        let slack = program.value_rtol() * value.abs();
        samples.partition_point(|other| other.0 <= value + slack)
            - samples.partition_point(|other| other.0 < value - slack)
    };
    let is_named = |ranks| program.value_reference == Some(ranks);
    let best = samples.iter().max_set_by_key(|&&(value, ranks)| {
        (is_named(ranks), agreeing(value), std::cmp::Reverse(ranks))
    });
    let &(value, ranks) = best[0];
    let (most, all) = (agreeing(value), samples.len());
    let support = match () {
        () if is_named(ranks) => format!("The reference is that of {}", plural(ranks, "rank")),
        () if 2 * most > all => format!("{most} of {all} runs agree on the reference"),
        () => format!(
            "Only {most} of {all} runs give the reference, which is that of {}, so it is not settled which is right",
            plural(ranks, "rank")
        ),
    };
    Reference { value, support }
}

#[cfg(test)]
mod tests {
    use protocol::experiment::Placement;

    use super::*;

    fn wrong_counts(program: Program, values: &[(u32, f64)]) -> Vec<u32> {
        let run = |&(ranks, value): &(u32, f64)| {
            let experiment = Experiment {
                workload: Workload::Program(program.clone().into()),
                placement: Placement::local(ranks),
                ..Experiment::default()
            };
            let values = [("energy".into(), value)].into();
            (
                experiment,
                Outcome {
                    values,
                    ..Outcome::new(Verdict::Pass, "")
                },
            )
        };
        let runs = values.iter().map(run).collect_vec();
        let all = Values::of(
            runs.iter()
                .map(|(experiment, outcome)| (experiment, outcome)),
        );
        let wrong = runs
            .iter()
            .filter(|run| all.judge(&run.0, &run.1).unwrap().is_wrong());
        wrong.map(|run| run.0.placement.ranks).sorted().collect()
    }

    #[test]
    fn the_reference_is_what_most_counts_agree_on_in_any_order() {
        let mut values = [
            (1, -7.1),
            (2, -7.0),
            (3, -7.000_001),
            (4, -6.999_999),
            (5, 0.0),
            (6, -7.000_1),
        ];
        for seed in 0..50 {
            fastrand::Rng::with_seed(seed).shuffle(&mut values);
            assert_eq!(wrong_counts(Program::default(), &values), [1, 5, 6]);
        }
        assert_eq!(wrong_counts(Program::default(), &[(2, 1.0), (1, 0.0)]), [2]);
    }

    #[test]
    fn a_named_count_outweighs_the_majority() {
        let program = Program {
            value_reference: Some(3),
            ..Program::default()
        };
        assert_eq!(
            wrong_counts(program, &[(1, 1.0), (2, 1.0), (3, 2.0)]),
            [1, 2]
        );
    }

    #[test]
    fn weak_scaling_compares_only_the_repeats_of_a_count() {
        let program = Program {
            weak: true,
            ..Program::default()
        };
        assert_eq!(
            wrong_counts(program, &[(1, 1.0), (2, 2.0), (2, 2.0), (2, 2.5), (4, 4.0)]),
            [2]
        );
    }
}
