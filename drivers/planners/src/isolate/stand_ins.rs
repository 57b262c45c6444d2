//! Does the failure need the workload? Simpler ones run in its place, at its count and on its hosts.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use protocol::case::{Case, Count, Operator};
use protocol::experiment::Workload;
use protocol::isolation::Reading;
use protocol::outcome::Verdict;
use protocol::traffic::{Form, Pattern, Traffic};

use super::failure::Failure;
use super::findings::Findings;
use super::rerun::Trials;
use crate::engine::significance::Significance;
use crate::engine::trials::TrialId;

/// Of the solve that stands in for a user's program: enough for halos on every side.
const UNKNOWNS_PER_RANK: u64 = 8_000;
/// A fixed number of iterations gives a fault that comes late the time to come.
const ITERATIONS: u64 = 100;

/// Which workloads show the failure.
#[derive(Default)]
pub struct Failing {
    /// Traffic with no FEM and no PETSc.
    pub traffic: Option<TrialId>,
    pub solve: Option<TrialId>,
    /// It is a user's program, and every stand-in for it passed.
    pub only_the_program: bool,
}

pub fn ask(trials: &mut Trials, findings: &mut Findings) -> Result<Failing> {
    let (failure, base) = (trials.runner.failure, findings.smallest);
    let mut failing = Failing::default();
    let test = |trials: &mut Trials, name: &str, workload| {
        let id = trials.vary(base, "layer", name, |experiment| {
            experiment.workload = workload
        });
        anyhow::Ok((trials.test(id, Significance::Medium)?, id))
    };
    let test_traffic = |trials: &mut Trials, case: &Case| {
        let traffic = Workload::Comm(Box::new(traffic_like(failure, case)));
        test(trials, "plain traffic, with no FEM and no PETSc", traffic)
    };
    let if_failing = |(reading, id)| (reading == Reading::Fails).then_some(id);
    let fails_too = |what: &str, needless: &str| {
        format!("{what} fails in the same way, so it does not need {needless}.")
    };
    match trials[base].experiment.workload.clone() {
        _ if failure.is_by_comparison() => {}
        Workload::Solves { .. } | Workload::Probe(_) => {}
        // Only a crash or a hang is likely to go by the size alone.
        Workload::Replay(_) if failure.outcome.verdict == Verdict::Wrong => {}
        Workload::Replay(_) => {
            failing.traffic = if_failing(test_traffic(trials, &Case::default())?)
        }
        Workload::Comm(_) => failing.traffic = Some(base),
        Workload::Solve(case) => {
            (failing.solve, failing.traffic) =
                (Some(base), if_failing(test_traffic(trials, &case)?));
            if failing.traffic.is_some() {
                findings.evidence(fails_too("Plain MPI traffic", "the solver"));
            }
        }
        Workload::Program(_) => {
            let case = Case {
                unknowns_per_rank: Some(Count(UNKNOWNS_PER_RANK)),
                ..Case::default()
            };
            let solve = |operator| {
                let iterations = Some(ITERATIONS);
                Workload::Solve(Box::new(Case {
                    operator,
                    iterations,
                    ..case.clone()
                }))
            };
            let results @ [traffic, ours, petsc] = [
                test_traffic(trials, &case)?,
                test(trials, "the built-in solve", solve(None))?,
                test(
                    trials,
                    "the built-in solve on PETSc's own matrix",
                    solve(Some(Operator::Petsc)),
                )?,
            ];
            (failing.traffic, failing.solve) =
                (if_failing(traffic), if_failing(ours).or(if_failing(petsc)));
            failing.only_the_program = results.iter().all(|result| result.0 == Reading::Passes);
            if failing.traffic.is_some() {
                findings.evidence(fails_too("Plain MPI traffic", "your program"));
            } else if failing.solve.is_some() {
                findings.evidence(fails_too("The built-in solve", "your program"));
            }
        }
    }
    findings.smallest = failing.traffic.or(failing.solve).unwrap_or(base);
    Ok(failing)
}

/// The pattern of the call that failed, and then a solve's kinds of traffic.
fn traffic_like(failure: &Failure, case: &Case) -> Traffic {
    let own = failure.operation().and_then(|name| name.parse().ok());
    let patterns = own
        .into_iter()
        .chain([Pattern::Halo, Pattern::Allreduce, Pattern::Pingpong]);
    // What the sweep did not count as a stall must not count as one here.
    let stall_after = failure
        .experiment
        .limits
        .stall_after
        .unwrap_or(Duration::from_secs(30));
    Traffic {
        forms: vec![Form::Plain],
        rounds: Some(3),
        no_cliffs: true,
        stall_after: Some(stall_after),
        case: Case {
            output: None,
            checkpoint: None,
            restart: None,
            steps: None,
            ..case.clone()
        },
        ..Traffic::of(&patterns.unique().collect_vec())
    }
}
