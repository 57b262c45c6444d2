//! A cluster with one planted fault, as a function from experiments to outcomes.

use std::time::Duration;

use protocol::experiment::{Experiment, Placement, Program, Workload};
use protocol::isolation::Isolation;
use protocol::journal::Run;
use protocol::outcome::{Culprit, Outcome, Verdict};
use protocol::runner::Runner;
use shakedown_planners::isolate::Inquiry;
use shakedown_planners::isolate::failure::Failure;
use shakedown_planners::isolate::switches::Table;

type Rule = Box<dyn Fn(&Experiment) -> Option<Outcome>>;

pub struct Simulation {
    fault: Rule,
    pub failure: Failure,
    /// The share of the runs that the fault applies to and that it strikes.
    pub rate: f64,
    /// After this many launches the fault is gone.
    pub heals_after: usize,
    pub random: fastrand::Rng,
    pub runs: Vec<Run>,
    /// Every launch takes a second.
    clock: Duration,
}

impl Simulation {
    /// A sweep that failed on the first `used` of `hosts` hosts, with two ranks on each.
    pub fn new(
        hosts: usize,
        used: usize,
        fault: impl Fn(&Experiment) -> Option<Outcome> + 'static,
    ) -> Self {
        let pool: Vec<_> = (1..=hosts).map(|number| format!("n{number}")).collect();
        let experiment = Experiment {
            placement: Placement::on(pool[..used].to_vec(), 2),
            ..Experiment::default()
        };
        let mut as_program = experiment.clone();
        as_program.workload = Workload::Program(Program::default());
        // A fault that spares the built-in solve was met in a sweep of the user's program.
        let failing = [experiment, as_program]
            .into_iter()
            .find_map(|each| Some((fault(&each)?, each)));
        let (outcome, experiment) = failing.expect("the sweep failed");
        Self {
            fault: Box::new(fault),
            failure: Failure {
                experiment,
                outcome,
                pool,
                ..Failure::default()
            },
            rate: 1.0,
            heals_after: usize::MAX,
            random: fastrand::Rng::with_seed(0),
            runs: Vec::new(),
            clock: Duration::ZERO,
        }
    }

    /// Carries on from any earlier call, as `--resume` does.
    pub fn isolate_within(&mut self, launches: u64) -> Isolation {
        let switches =
            Table::load(&[])
                .unwrap()
                .applicable("libopen-pal", Some("allreduce"), |_| None);
        self.clock = Duration::ZERO;
        let failure = self.failure.clone();
        let inquiry = Inquiry {
            failure: &failure,
            switches: &switches,
            budget: Duration::from_secs(launches),
            earlier: self.runs.clone(),
            output: &|_| String::new(),
        };
        inquiry.run(self).unwrap().isolation
    }

    pub fn isolate(&mut self) -> Isolation {
        self.isolate_within(5000)
    }
}

impl Runner for Simulation {
    fn run(&mut self, experiment: &Experiment) -> anyhow::Result<Outcome> {
        let strikes = self.random.f64() < self.rate && self.runs.len() < self.heals_after;
        let failure = (self.fault)(experiment).filter(|_| strikes);
        let mut outcome = failure.unwrap_or_else(|| Outcome::new(Verdict::Pass, ""));
        outcome.seconds = if sets(experiment, "OMPI_MCA_mpi_leave_pinned", "0") {
            1.5
        } else {
            1.0
        };
        self.clock += Duration::from_secs(1);
        self.runs.push(Run {
            id: 0,
            experiment: experiment.clone(),
            outcome: Some(outcome.clone()),
        });
        Ok(outcome)
    }

    fn elapsed(&self) -> Duration {
        self.clock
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
        ..Outcome::new(Verdict::Crash, "")
    }
}

/// A segfault on the last host, if `condition` holds.
pub fn segfault_if(
    condition: impl Fn(&Experiment) -> bool,
) -> impl Fn(&Experiment) -> Option<Outcome> {
    move |experiment| {
        let last = experiment.placement.shares().last().map(|share| share.0);
        condition(experiment).then(|| crash("SIGSEGV", last))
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
