//! The settings that can be changed in a failing case, one at a time.

use itertools::Itertools;
use protocol::case::{Case, HaloMethod, Partitioner};
use protocol::choice::Choice;
use protocol::experiment::{Binding, Experiment, Mapping, Workload};
use protocol::isolation::{Factor, Workaround};

use super::failure::Failure;
use super::switches::Switch;

#[derive(Clone)]
pub enum Change {
    Switch(Switch),
    Mapping(Mapping),
    Binding(Binding),
    Partitioner(Partitioner),
    Halo(HaloMethod),
    SolverThreads(usize),
    OneOpenMpThread,
}

impl Change {
    /// Every change that makes a difference to this case, the library's switches first.
    pub fn all(failure: &Failure, switches: &[Switch]) -> Vec<Self> {
        let Experiment {
            placement,
            workload,
            ..
        } = &failure.experiment;
        let mut changes = switches.iter().cloned().map(Self::Switch).collect_vec();
        if placement.nodes() > 1 && placement.most_per_host() > 1 {
            changes.extend(Mapping::ALL.iter().copied().map(Self::Mapping));
        }
        match placement.binding {
            Some(Binding::None) | None if failure.outcome.oversubscribed => {}
            Some(Binding::None) => changes.push(Self::Binding(Binding::Core)),
            _ => changes.push(Self::Binding(Binding::None)),
        }
        match workload {
            Workload::Solve(case) => {
                let partitioner = case
                    .partitioner
                    .or(case.partition.is_none().then_some(Partitioner::Geometric));
                let partitioners = Partitioner::ALL
                    .iter()
                    .filter(|&&other| Some(other) != partitioner);
                changes.extend(partitioners.copied().map(Self::Partitioner));
                let halo = case.halo.unwrap_or(HaloMethod::Nonblocking);
                changes.extend(
                    HaloMethod::ALL
                        .iter()
                        .filter(|&&other| other != halo)
                        .copied()
                        .map(Self::Halo),
                );
                changes.push(Self::SolverThreads(if case.threads() > 1 { 1 } else { 2 }));
            }
            Workload::Program(_) => changes.push(Self::OneOpenMpThread),
            Workload::Solves { .. }
            | Workload::Comm(_)
            | Workload::Probe(_)
            | Workload::Replay(_) => {}
        }
        changes.retain(|change| {
            let mut changed = failure.experiment.clone();
            change.apply(&mut changed);
            changed != failure.experiment
        });
        changes
    }

    /// What the failure follows if it passes with this change. Some changes only give a workaround.
    pub fn factor(&self) -> Option<Factor> {
        match self {
            Self::Switch(switch) => Some(switch.factor),
            Self::Mapping(_) | Self::Binding(_) => Some(Factor::Placement),
            Self::Partitioner(_) => Some(Factor::Partition),
            Self::Halo(_) | Self::SolverThreads(_) | Self::OneOpenMpThread => None,
        }
    }

    /// The heading of its experiments.
    pub fn topic(&self) -> String {
        match (self, self.factor()) {
            (_, Some(Factor::MessageSize)) => "eager limit".into(),
            (_, Some(factor)) => factor.in_words(),
            (Self::Halo(_), None) => "halo method".into(),
            (_, None) => "threads".into(),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Switch(switch) => switch.name.clone(),
            Self::Mapping(Mapping::Block) => "consecutive ranks on one host".into(),
            Self::Mapping(Mapping::Cyclic) => "ranks dealt to the hosts in turn".into(),
            Self::Binding(Binding::None) => "ranks not bound".into(),
            Self::Binding(binding) => format!("ranks bound to {binding}s"),
            Self::Partitioner(partitioner) => format!("{partitioner} partitioner"),
            Self::Halo(method) => format!("{method} halos"),
            Self::SolverThreads(threads) => {
                format!("{} a rank", protocol::text::plural(*threads, "thread"))
            }
            Self::OneOpenMpThread => "1 OpenMP thread a rank".into(),
        }
    }

    pub fn apply(&self, experiment: &mut Experiment) {
        experiment.env.extend(self.workaround().env);
        match (self, &mut experiment.workload) {
            (Self::Mapping(mapping), _) => experiment.placement.mapping = *mapping,
            (Self::Binding(binding), _) => experiment.placement.binding = Some(*binding),
            (_, Workload::Solve(case)) => **case = self.case_flags().over((**case).clone()),
            _ => {}
        }
    }

    fn case_flags(&self) -> Case {
        let mut flags = Case::default();
        match *self {
            Self::Partitioner(partitioner) => flags.partitioner = Some(partitioner),
            Self::Halo(method) => flags.halo = Some(method),
            Self::SolverThreads(threads) => flags.threads = Some(threads),
            Self::Switch(_) | Self::Mapping(_) | Self::Binding(_) | Self::OneOpenMpThread => {}
        }
        flags
    }

    /// How a user makes this change.
    pub fn workaround(&self) -> Workaround {
        let mut workaround = Workaround {
            name: self.name(),
            flags: self.case_flags().to_args(),
            ..Workaround::default()
        };
        match self {
            Self::Switch(switch) => workaround.env = switch.env.clone(),
            Self::OneOpenMpThread => {
                workaround.env = [("OMP_NUM_THREADS".into(), "1".into())].into()
            }
            Self::Mapping(mapping) => workaround.flags = vec![format!("--placement={mapping}")],
            Self::Binding(binding) => workaround.flags = vec![format!("--bind={binding}")],
            Self::Partitioner(_) | Self::Halo(_) | Self::SolverThreads(_) => {}
        }
        workaround
    }
}
