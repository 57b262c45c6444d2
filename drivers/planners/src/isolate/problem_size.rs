//! How small can a failing solve be?

use anyhow::Result;
use protocol::case::{Case, Cells, Count};
use protocol::experiment::Workload;
use protocol::isolation::Reading;
use protocol::outcome::Verdict;

use super::findings::Findings;
use super::rerun::Trials;
use crate::engine::significance::Significance;
use crate::engine::trials::TrialId;

pub fn ask(trials: &mut Trials, failing: TrialId, findings: &mut Findings) -> Result<()> {
    let Workload::Solve(mut case) = trials[failing].experiment.workload.clone() else {
        return Ok(());
    };
    // A smaller problem ends sooner, and must not pass for that reason alone.
    if trials.runner.failure.outcome.verdict != Verdict::Wrong && case.steps.is_none() {
        case.iterations = case.iterations.or(Some(200));
    }
    let ranks = trials[failing].experiment.placement.ranks;
    trials.measure_control(failing)?;
    while let Some(size) = smaller(&case, ranks) {
        let change = size.to_args().join(" ");
        *case = size.over(*case);
        let id = trials.vary(failing, "problem size", &change, |experiment| {
            experiment.workload = Workload::Solve(case.clone())
        });
        match trials.test(id, Significance::High)? {
            Reading::Fails => findings.smallest = id,
            Reading::Passes => {
                findings.evidence(format!(
                    "A smaller problem ({change}) fails {}.",
                    trials.tally(id)
                ));
                break;
            }
            Reading::NotSeen | Reading::Differs => break,
        }
    }
    Ok(())
}

/// About an eighth of the size, while every rank keeps some cells.
fn smaller(case: &Case, ranks: u32) -> Option<Case> {
    const LEAST_PER_RANK: u64 = 27;
    let least = LEAST_PER_RANK * u64::from(ranks);
    let eighth = |Count(count), least| (count / 8 >= least).then_some(Count(count / 8));
    let mut size = Case::default();
    if case.partition.is_some() || case.restart.is_some() {
        return None;
    } else if let Some(count) = case.unknowns {
        size.unknowns = Some(eighth(count, least)?);
    } else if let Some(count) = case.unknowns_per_rank {
        size.unknowns_per_rank = Some(eighth(count, LEAST_PER_RANK)?);
    } else if let Some(times) = case.refine.filter(|&times| times > 0) {
        size.refine = Some(times - 1);
    } else if case.mesh.is_none() {
        let cells = case
            .cells
            .map_or([32; 3], |cells| cells.0)
            .map(|side| side.div_ceil(2));
        let count: u128 = cells.iter().map(|&side| u128::from(side)).product();
        size.cells = Some((count >= least.into()).then_some(Cells(cells))?);
    } else {
        return None;
    }
    Some(size)
}
