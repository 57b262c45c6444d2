//! A run folder's files in memory, and an MPI library with planted defects that replays the traces in it.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use protocol::experiment::{Experiment, Workload};
use protocol::outcome::{Group, Outcome, Verdict};
use protocol::position::Position;
use shakedown_planners::engine::replay::Files;
use trace::{Event, Trace};

/// Given rank 0's calls so far and the rank count, how the last of them fails.
pub type Defect = fn(&[Event], u32) -> Option<Verdict>;

#[derive(Clone, Default)]
pub struct Library {
    /// A path is a place in this list.
    traces: Rc<RefCell<Vec<Trace>>>,
}

impl Library {
    /// A rule for the cluster. Every C program crashes.
    pub fn with(
        &self,
        defects: &'static [Defect],
    ) -> impl FnMut(&Experiment, &mut Outcome) + use<> {
        let traces = self.traces.clone();
        move |experiment, outcome| {
            outcome.seconds = 1.0;
            let Workload::Replay(path) = &experiment.workload else {
                outcome.verdict = Verdict::Crash;
                return;
            };
            let trace = &traces.borrow()[path.to_str().unwrap().parse::<usize>().unwrap()];
            let calls = &trace.ranks[0];
            let strikes = |at: usize| {
                defects
                    .iter()
                    .find_map(|defect| Some((at, defect(&calls[..=at], trace.ranks())?)))
            };
            if let Some((at, verdict)) = (0..calls.len())
                .find_map(strikes)
                .filter(|_| !experiment.env.contains_key("CURE"))
            {
                (outcome.verdict, outcome.explanation) = (verdict, calls[at].call.name.into());
                let position = Position {
                    iteration: Some(at as u64),
                    ..Position::default()
                };
                outcome.evidence.groups = vec![Group {
                    ranks: vec![0],
                    position,
                    ..Group::default()
                }];
            }
        }
    }
}

impl Files for Library {
    fn output(&self, _: &str) -> String {
        String::new()
    }

    fn trace(&self, _: &str) -> Option<Trace> {
        None
    }

    fn store(&self, trace: &Trace) -> Result<PathBuf> {
        let mut traces = self.traces.borrow_mut();
        let known = traces
            .iter()
            .position(|known| known == trace)
            .unwrap_or(traces.len());
        if known == traces.len() {
            traces.push(trace.clone());
        }
        Ok(known.to_string().into())
    }

    fn discard(&self, _: &Path) {}

    fn compile(&self, _: &str) -> Result<PathBuf> {
        Ok("repro".into())
    }
}
