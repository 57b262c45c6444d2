//! Has the solver read the input once, without MPI, so that a mistake costs no launch.

use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use itertools::Itertools;
use protocol::experiment::Workload;
use protocol::journal::SweepPlan;

use launch::programs;

const BAD_INPUT: i32 = 2;
/// Keeps the list within the length of one argument.
const MOST_COUNTS: usize = 10_000;

/// Any other failure is left to the runs: the solver may need libraries that only compute nodes have.
pub fn inspect(plan: &SweepPlan) -> Result<()> {
    let counts = plan.placements.iter().map(|placement| placement.ranks);
    let counts = counts.sorted().rev().take(MOST_COUNTS).join(",");
    let mut seen = Vec::new();
    for variant in &plan.variants {
        if matches!(variant.workload, Workload::Program(_)) {
            continue;
        }
        let solver = variant.solver.clone().map_or_else(programs::solver, Ok)?;
        let Workload::Solve(case) = &variant.workload else {
            continue;
        };
        if seen.contains(&case) {
            continue;
        }
        seen.push(case);
        let mut command = Command::new(solver);
        command
            .args(["inspect", "--counts", &counts])
            .args(case.to_args());
        let output = command.stdin(Stdio::null()).output();
        if let Some(output) = output
            .ok()
            .filter(|output| output.status.code() == Some(BAD_INPUT))
        {
            let message = String::from_utf8_lossy(&output.stderr);
            bail!("{}", message.trim().trim_start_matches("error: "));
        }
    }
    Ok(())
}
