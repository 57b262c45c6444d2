//! A sweep that failed on the simulated cluster, through one planted rule.

use std::time::Duration;

use protocol::cause::Cause;
use protocol::experiment::{Experiment, Placement, Workload};
use protocol::isolation::Isolation;
use protocol::journal::Entry;
use protocol::outcome::{Culprit, Outcome, Verdict};
use protocol::runner::Runner;
use shakedown_planners::isolate::switches::SwitchTable;
use shakedown_planners::isolate::{self, Failure, Plan};

use crate::cluster::Cluster;

pub struct FailedSweep {
    pub cluster: Cluster,
    pub failure: Failure,
}

impl FailedSweep {
    /// It failed on the first `used` of `hosts` hosts, with two ranks on each. Every launch takes a second.
    pub fn new(
        hosts: usize,
        used: usize,
        mut fault: impl FnMut(&Experiment) -> Option<Outcome> + 'static,
    ) -> Self {
        let pool: Vec<_> = (1..=hosts).map(|number| format!("n{number}")).collect();
        let experiment = Experiment {
            placement: Placement::on(pool[..used].to_vec(), 2),
            ..Experiment::default()
        };
        let mut as_program = experiment.clone();
        as_program.workload = Workload::Program(Box::default());
        // A fault that spares the built-in solve was met in a sweep of the user's program.
        let failing = [experiment, as_program]
            .into_iter()
            .find_map(|each| Some((fault(&each)?, each)));
        let (outcome, experiment) = failing.expect("the sweep failed");
        let mut cluster = Cluster::new(0, &[]).with_rule(move |experiment, outcome| {
            *outcome = fault(experiment).unwrap_or_else(|| Outcome::new(Verdict::Pass, ""));
            let is_unpinned = sets(experiment, "OMPI_MCA_mpi_leave_pinned", "0");
            outcome.seconds = if is_unpinned { 1.5 } else { 1.0 };
        });
        cluster
            .record(Entry::Isolating { of: 0, after: 0 })
            .unwrap();
        let failure = Failure {
            experiment,
            outcome,
            pool,
            ..Failure::default()
        };
        Self { cluster, failure }
    }

    /// The fault then strikes only the launches for which `strikes` says so.
    pub fn only_when(mut self, mut strikes: impl FnMut() -> bool + 'static) -> Self {
        let mut rule = self.cluster.rule;
        self.cluster.rule = Box::new(move |experiment, outcome| {
            rule(experiment, outcome);
            if !strikes() {
                (outcome.verdict, outcome.culprit) = (Verdict::Pass, None);
            }
        });
        self
    }

    /// Carries on from any earlier call, as `--resume` does.
    pub fn isolate_within(&mut self, seconds: u64) -> Isolation {
        let plan = Plan {
            failure: &self.failure,
            switches: &|_| {
                SwitchTable::shipped()
                    .applicable("libopen-pal", &["MPI_Allreduce".into()], |_| None)
            },
            budget: Duration::from_secs(seconds),
            files: &crate::library::Library::default(),
            shares_the_solvers_mpi: true,
            valgrind: None,
        };
        isolate::run(&mut self.cluster, &plan).unwrap().isolation
    }

    pub fn isolate(&mut self) -> Isolation {
        self.isolate_within(5000)
    }
}

/// A crash by `signal` that points to `host`, rightly or not.
pub fn crash(signal: &str, host: Option<&str>) -> Outcome {
    let culprit = Culprit {
        signal: Some(signal.into()),
        host: host.map(Into::into),
        ..Culprit::default()
    };
    Outcome {
        culprit: Some(culprit),
        ..Outcome::failure(Verdict::Crash, Cause::Signal, "")
    }
}

/// A segfault on the last host, if `condition` holds.
pub fn segfault_if(
    condition: impl Fn(&Experiment) -> bool,
) -> impl Fn(&Experiment) -> Option<Outcome> {
    move |experiment| {
        let last = experiment.placement.shares().last().map(|share| share.0);
        let mut outcome = crash("SIGSEGV", last);
        if let (Workload::Program(_), Some(culprit)) = (&experiment.workload, &mut outcome.culprit)
        {
            culprit.source = Some("heat.c:12".into());
        }
        condition(experiment).then_some(outcome)
    }
}

pub fn uses(experiment: &Experiment, host: &str) -> bool {
    experiment
        .placement
        .shares()
        .iter()
        .any(|share| share.0 == host)
}

pub fn sets(experiment: &Experiment, key: &str, value: &str) -> bool {
    experiment.env.get(key).is_some_and(|set| set == value)
}

/// The largest message of a run; the solve's halos shrink as the count grows.
pub fn largest_message(experiment: &Experiment) -> u64 {
    let Workload::Comm(traffic) = &experiment.workload else {
        return 80_000 / u64::from(experiment.placement.ranks);
    };
    traffic.sizes().max
}
