//! Replays of traces: one at a time, shrunk, and as a C program.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use protocol::experiment::{Experiment, Limits, Program, Purpose, Workload};
use protocol::outcome::{Outcome, Verdict};
use protocol::text::plural;
use trace::{Answer, Trace};

use super::{Executor, OutOfTime};

/// Of a C program, before it counts as one that does not fail.
const PROGRAM_RUNS: usize = 3;
/// Nobody would read a longer one.
const MOST_LINES: usize = 2000;

/// The files of the run folder, which planners do not touch themselves.
pub trait Files {
    /// What a run printed, given the folder in its evidence.
    fn output(&self, run: &str) -> String;
    fn trace(&self, run: &str) -> Option<Trace>;
    /// Equal traces get equal paths, so that the journal can answer for their replays.
    fn store(&self, trace: &Trace) -> Result<PathBuf>;
    fn discard(&self, trace: &Path);
    /// Builds a C program on the MPI library under test.
    fn compile(&self, source: &str) -> Result<PathBuf>;
}

#[derive(Clone)]
pub struct Replays<'a> {
    files: &'a dyn Files,
    /// Gives the hosts, the environment and the limits.
    pub template: Experiment,
}

/// A C program that was seen to fail, or why there is none.
pub type Reproducer = Result<String, String>;

impl<'a> Replays<'a> {
    /// A replay does not compute, so `hang_after` can be short.
    pub fn new(files: &'a dyn Files, like: &Experiment, hang_after: Duration) -> Self {
        let limits = Limits {
            hang_after: Some(hang_after),
            timeout: like.limits.timeout,
            ..Limits::default()
        };
        Self {
            files,
            template: Experiment {
                limits,
                ..like.clone()
            },
        }
    }

    fn experiment(&self, workload: Workload, ranks: u32, step: String) -> Experiment {
        let mut experiment = Experiment {
            purpose: Purpose::Step(step),
            workload,
            ..self.template.clone()
        };
        let placement = &mut experiment.placement;
        // Fewer ranks are spread over the same hosts, since the failure may need the network.
        if ranks < placement.ranks {
            placement.hosts.truncate(placement.nodes() as usize);
            placement.per_host = None;
        }
        placement.ranks = ranks;
        experiment
    }

    /// The replay of a trace, whose file then stays in the folder.
    pub fn keep(&self, trace: &Trace, step: &str) -> Result<Experiment> {
        let workload = Workload::Replay(self.files.store(trace)?);
        Ok(self.experiment(workload, trace.ranks(), step.into()))
    }

    pub fn run(&self, executor: &mut Executor, trace: &Trace, step: &str) -> Result<Outcome> {
        let path = self.files.store(trace)?;
        let size = [(trace.calls(), "call"), (trace.ranks.len(), "rank")];
        let [calls, ranks] = size.map(|(count, noun)| plural(count, noun));
        let step = format!("{step}: {calls} on {ranks}");
        executor.show(&step);
        let outcome =
            executor.run(&self.experiment(Workload::Replay(path.clone()), trace.ranks(), step));
        self.files.discard(&path);
        outcome
    }

    /// The smallest part of `trace` that fails as `failure` did, and its own outcome. It leaves a
    /// third of the time for what follows.
    pub fn shrink(
        &self,
        executor: &mut Executor,
        trace: &Trace,
        failure: &Outcome,
    ) -> Result<Option<(Trace, Outcome)>> {
        let (reserve, mut last_failure) = (executor.time_left() / 3, Ok(failure.clone()));
        let smallest = trace::shrink(trace, |candidate| {
            if executor.time_left() < reserve {
                return Answer::OutOfTime;
            }
            if !is_evidence(candidate, failure) {
                return Answer::DoesNotFail;
            }
            match self.run(executor, candidate, "shrinking") {
                Ok(outcome) if outcome.signature() == failure.signature() => {
                    last_failure = Ok(outcome);
                    Answer::Fails
                }
                Ok(_) => Answer::DoesNotFail,
                Err(error) if error.is::<OutOfTime>() => Answer::OutOfTime,
                Err(error) => {
                    last_failure = Err(error);
                    Answer::OutOfTime
                }
            }
        })?;
        Ok(smallest.zip(Some(last_failure?)))
    }

    /// Writes the trace in C, builds it and runs it. `comment` says what goes wrong.
    pub fn reproducer(
        &self,
        executor: &mut Executor,
        trace: &Trace,
        comment: &str,
    ) -> Result<Reproducer> {
        let source = trace::reproducer(trace, comment)?;
        if source.lines().count() > MOST_LINES {
            return Ok(Err(format!("it would have more than {MOST_LINES} lines")));
        }
        let program = match self.files.compile(&source) {
            Ok(path) => Program {
                command: vec![path.display().to_string()],
                workdir: Some("{dir}".into()),
                ..Program::default()
            },
            Err(error) => return Ok(Err(format!("it could not be built ({error:#})"))),
        };
        let step = "reproducer: the same calls in C".into();
        let experiment = self.experiment(Workload::Program(program.into()), trace.ranks(), step);
        for _ in 0..PROGRAM_RUNS {
            if is_workloads_failure(&executor.run(&experiment)?) {
                return Ok(Ok(source));
            }
        }
        Ok(Err(format!("it did not fail in {PROGRAM_RUNS} runs")))
    }
}

/// Whether the calls themselves went wrong, and not their launch.
pub fn is_workloads_failure(outcome: &Outcome) -> bool {
    matches!(
        outcome.verdict,
        Verdict::Wrong | Verdict::Crash | Verdict::Hang
    ) && !outcome.signature().in_mpi_init
}

/// Whether such a failure of the trace's replay speaks against the library. A hang does not, if MPI
/// allows the calls to block.
pub fn is_evidence(trace: &Trace, failure: &Outcome) -> bool {
    is_workloads_failure(failure)
        && (failure.verdict != Verdict::Hang || trace::may_deadlock(trace) == Ok(None))
}
