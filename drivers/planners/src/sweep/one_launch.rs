//! `--one-launch`: every count on the first ranks of one job.

use anyhow::Result;
use itertools::Itertools;
use protocol::event::Event;
use protocol::experiment::{Experiment, Mapping, Placement, Purpose, Workload};
use protocol::journal::Entry;
use protocol::outcome::{Evidence, Outcome, Verdict};

use super::{Row, Sweep};
use launch::console;
use protocol::runner::Runner;

/// The job that solves all of `rows`, which share a variant, in the place of the largest.
pub(super) fn carrier(rows: &[Row], hosts: &[String]) -> Option<Experiment> {
    let largest = rows
        .iter()
        .max_by_key(|row| row.placement.ranks)?
        .on(hosts)?;
    let Workload::Solve(case) = largest.workload.clone() else {
        return None;
    };
    let counts = rows.iter().map(|row| row.placement.ranks).collect();
    Some(Experiment {
        purpose: Purpose::Carrier,
        workload: Workload::Solves { case, counts },
        ..largest
    })
}

/// Where the first `ranks` of a job run.
fn first_ranks(whole: &Placement, ranks: u32) -> Placement {
    let hosts = whole
        .host_of_each_rank()
        .into_iter()
        .take(ranks as usize)
        .unique();
    Placement {
        ranks,
        hosts: hosts.map(String::from).collect(),
        per_host: (whole.mapping == Mapping::Block && !whole.hosts.is_empty())
            .then(|| whole.most_per_host()),
        ..whole.clone()
    }
}

impl Sweep<'_> {
    pub(super) fn run_in_one_launch(&mut self, rows: &[Row]) -> Result<()> {
        let Some(carrier) = carrier(rows, &self.hosts) else {
            return rows.iter().try_for_each(|row| self.run_row(row).map(drop));
        };
        console::show(&format!("running {} counts in one launch", rows.len()));
        let whole = self.launch(&carrier)?;
        let solves = whole.events.iter().filter_map(|(_, event)| match event {
            Event::Solved(solved) => Some(solved),
            _ => None,
        });
        let sound = solves.zip(rows).take_while(|(solved, row)| {
            solved.failure.is_none() && solved.ranks == row.placement.ranks
        });
        let mut sound = sound.collect_vec();
        if !whole.passed() && (sound.len() == rows.len() || whole.verdict == Verdict::Stall) {
            // The failure cannot be placed in the sequence, so it may belong to any count.
            sound.clear();
        }
        let rest = &rows[sound.len()..];
        for (solved, row) in sound {
            let experiment = row.at(first_ranks(&carrier.placement, solved.ranks));
            let outcome = Outcome {
                seconds: solved.seconds.setup + solved.seconds.solve,
                oversubscribed: solved.oversubscribed || (whole.oversubscribed && solved.nodes > 1),
                solved: Some((**solved).clone()),
                evidence: Evidence {
                    command: whole.evidence.command.clone(),
                    folder: whole.evidence.folder.clone(),
                    ..Evidence::default()
                },
                ..Outcome::new(Verdict::Pass, "")
            };
            self.record_row(&experiment, outcome)?;
        }
        if rest.is_empty() {
            return Ok(());
        }
        let (verdict, explanation) = (whole.verdict, &whole.explanation);
        self.note(format!("The single launch failed ({verdict}. {explanation}), so {} of its counts were launched separately", rest.len()))?;
        let alone = rest
            .iter()
            .map(|row| self.run_row(row))
            .collect::<Result<Vec<_>>>()?;
        if alone.iter().all(Outcome::passed) && verdict != Verdict::LaunchFailed {
            // A failure that does not come again has still happened.
            let outcome = Outcome {
                run: alone[0].run,
                explanation: format!(
                    "In the single launch, though not in one of its own: {explanation}"
                ),
                events: Vec::new(),
                ..whole
            };
            self.cluster.record(Entry::Finished(Box::new(outcome)))?;
        }
        Ok(())
    }
}
