//! Changes one setting at a time, and measures what the ones that pass cost.

use anyhow::Result;
use itertools::Itertools;
use protocol::case::{Case, HaloMethod, Partitioner};
use protocol::choice::Choice;
use protocol::experiment::{Binding, Experiment, Mapping, Workload};
use protocol::isolation::{Factor, Workaround};
use protocol::outcome::Outcome;

use super::evidence::Bar;
use super::failure::Failure;
use super::finding::Found;
use super::lab::{Lab, ORIGINAL, TrialId};
use super::switches::Switch;

/// Runs for each time that is quoted.
const TIMED_RUNS: usize = 3;

/// One thing to change.
#[derive(Clone)]
pub struct Change {
    topic: String,
    /// What the failure follows if this passes. Some changes only give a workaround.
    factor: Option<Factor>,
    pub name: String,
    pub edit: Edit,
}

#[derive(Clone)]
pub enum Edit {
    Switch(Switch),
    Threads,
    Case(Box<Case>),
    Mapping(Mapping),
    Binding(Binding),
}

impl Change {
    fn new(topic: &str, factor: Option<Factor>, name: String, edit: Edit) -> Self {
        Self {
            topic: topic.into(),
            factor,
            name,
            edit,
        }
    }

    pub fn apply(&self, experiment: &mut Experiment) {
        match (&self.edit, &mut experiment.workload) {
            (Edit::Case(flags), Workload::Solve(case)) => {
                **case = flags.clone().over((**case).clone())
            }
            (Edit::Mapping(mapping), _) => experiment.placement.mapping = *mapping,
            (Edit::Binding(binding), _) => experiment.placement.binding = Some(*binding),
            _ => experiment.env.extend(self.workaround().env),
        }
    }

    fn workaround(&self) -> Workaround {
        let mut workaround = Workaround {
            name: self.name.clone(),
            ..Workaround::default()
        };
        match &self.edit {
            Edit::Switch(switch) => workaround.env = switch.env.clone(),
            Edit::Threads => workaround.env = [("OMP_NUM_THREADS".into(), "1".into())].into(),
            Edit::Case(flags) => workaround.flags = flags.to_args(),
            Edit::Mapping(mapping) => workaround.flags = vec![format!("--placement={mapping}")],
            Edit::Binding(binding) => workaround.flags = vec![format!("--bind={binding}")],
        }
        workaround
    }

    /// `base` with this change, and with the library asked to print its settings.
    fn trial(&self, lab: &mut Lab, base: TrialId, topic: &str, name: String) -> TrialId {
        lab.vary(base, topic, name, |experiment| {
            self.apply(experiment);
            // More output could upset the user's own check of it.
            let checked = matches!(&experiment.workload, Workload::Program(program) if program.check.is_some());
            if let (Edit::Switch(switch), false) = (&self.edit, checked) {
                experiment.env.extend(switch.echo.clone());
            }
        })
    }
}

/// Every change that makes a difference to this case, the library's switches first.
pub fn all(failure: &Failure, switches: &[Switch]) -> Vec<Change> {
    let Experiment {
        placement,
        workload,
        ..
    } = &failure.experiment;
    let switch = |switch: &Switch| {
        let topic = match switch.factor {
            Factor::MessageSize => "eager limit".into(),
            factor => factor.to_string().replace('-', " "),
        };
        Change::new(
            &topic,
            Some(switch.factor),
            switch.name.clone(),
            Edit::Switch(switch.clone()),
        )
    };
    let mut changes = switches.iter().map(switch).collect_vec();

    let mut place = |name: &str, edit| {
        changes.push(Change::new(
            "placement",
            Some(Factor::Placement),
            name.into(),
            edit,
        ))
    };
    if placement.nodes() > 1 && placement.most_per_host() > 1 {
        match placement.mapping {
            Mapping::Block => place(
                "ranks dealt to the hosts in turn",
                Edit::Mapping(Mapping::Cyclic),
            ),
            Mapping::Cyclic => place(
                "consecutive ranks on one host",
                Edit::Mapping(Mapping::Block),
            ),
        }
    }
    match placement.binding {
        Some(Binding::None) | None if failure.outcome.oversubscribed => {}
        Some(Binding::None) => place("ranks bound to cores", Edit::Binding(Binding::Core)),
        _ => place("ranks not bound", Edit::Binding(Binding::None)),
    }

    if let Workload::Solve(case) = workload {
        let mut set = |topic, factor, name, flags| {
            changes.push(Change::new(
                topic,
                factor,
                name,
                Edit::Case(Box::new(flags)),
            ))
        };
        let current = case
            .partitioner
            .or(case.partition.is_none().then_some(Partitioner::Geometric));
        for &other in Partitioner::ALL
            .iter()
            .filter(|&&other| Some(other) != current)
        {
            let flags = Case {
                partitioner: Some(other),
                ..Case::default()
            };
            set(
                "partition",
                Some(Factor::Partition),
                format!("{other} partitioner"),
                flags,
            );
        }
        let current = case.halo.unwrap_or(HaloMethod::Nonblocking);
        for &other in HaloMethod::ALL.iter().filter(|&&other| other != current) {
            set(
                "halo method",
                None,
                format!("{other} halos"),
                Case {
                    halo: Some(other),
                    ..Case::default()
                },
            );
        }
        let (threads, name) = if case.threads() > 1 {
            (1, "1 thread a rank")
        } else {
            (2, "2 threads a rank")
        };
        set(
            "threads",
            None,
            name.into(),
            Case {
                threads: Some(threads),
                ..Case::default()
            },
        );
    } else if let Workload::Program(_) = workload {
        changes.push(Change::new(
            "threads",
            None,
            "1 OpenMP thread a rank".into(),
            Edit::Threads,
        ));
    }
    changes.retain(|change| {
        let mut changed = failure.experiment.clone();
        change.apply(&mut changed);
        changed != failure.experiment
    });
    changes
}

pub fn examine(lab: &mut Lab, changes: &[Change], found: &mut Found) -> Result<()> {
    for (topic, changes) in &changes.iter().chunk_by(|change| &change.topic) {
        let mut cured = false;
        let mut failed = false;
        for change in changes {
            let id = change.trial(lab, ORIGINAL, topic, change.name.clone());
            if let Edit::Switch(switch) = &change.edit {
                found.switches.push((id, switch.clone()));
            }
            // Once a topic has a cure, a second one decides no finding and needs fewer runs.
            if lab.passes(id, if cured { Bar::Single } else { Bar::AmongMany })? {
                if !cured {
                    let sentence = format!("With \"{}\" it fails {}.", change.name, lab.tally(id));
                    match change.factor {
                        Some(factor) => found.follows(factor, sentence),
                        None => found.evidence(sentence),
                    }
                }
                cured = true;
                let workaround = Workaround {
                    runs: lab.tally(id).passed,
                    seconds: median_seconds(&lab[id].passes),
                    ..change.workaround()
                };
                found.cures.push((change.clone(), workaround));
            }
            failed |= lab.tally(id).failed > 0;
        }
        if failed && !cured {
            found.no_matter.push(topic.clone());
        }
    }
    Ok(())
}

/// Times each workaround against the unchanged case, where that passes: at `reference`.
pub fn price(lab: &mut Lab, reference: TrialId, found: &mut Found) -> Result<()> {
    let ranks = lab[reference].experiment.placement.ranks;
    for (change, workaround) in &mut found.cures {
        let id = change.trial(
            lab,
            reference,
            "cost",
            format!("{}, at {ranks} ranks", change.name),
        );
        // In turns, so that a machine that gets busier slows both alike.
        let before = lab[reference].passes.len();
        for _ in 0..TIMED_RUNS {
            lab.launch(id)?;
            lab.launch(reference)?;
        }
        let ratio =
            median_seconds(&lab[id].passes) / median_seconds(&lab[reference].passes[before..]);
        workaround.time_ratio = ratio.is_normal().then_some(ratio);
    }
    Ok(())
}

fn median_seconds(passes: &[Outcome]) -> f64 {
    passes
        .iter()
        .map(Outcome::work_seconds)
        .sorted_by(f64::total_cmp)
        .nth(passes.len() / 2)
        .unwrap_or(0.0)
}
