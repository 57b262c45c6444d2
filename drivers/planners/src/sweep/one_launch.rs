//! `--one-launch`: every count on the first ranks of one job, the carrier.

use itertools::Itertools;
use protocol::event::Event;
use protocol::experiment::{Experiment, Mapping, Placement, Purpose, Workload};
use protocol::outcome::{Evidence, Outcome, Verdict};
use protocol::solved::Solved;

use super::rows::Row;

/// The job that solves several `rows` of one variant, in the place of the largest.
pub fn carrier(rows: &[Row]) -> Option<Experiment> {
    let largest = rows
        .iter()
        .max_by_key(|row| row.placement.ranks)?
        .experiment();
    let (Workload::Solve(case), [_, _, ..]) = (largest.workload.clone(), rows) else {
        return None;
    };
    let counts = rows.iter().map(|row| row.placement.ranks).collect();
    Some(Experiment {
        purpose: Purpose::Carrier,
        workload: Workload::Solves { case, counts },
        ..largest
    })
}

/// The counts of a carrier, in the order in which it solves them.
pub fn counts(carrier: &Experiment) -> &[u32] {
    match &carrier.workload {
        Workload::Solves { counts, .. } => counts,
        _ => &[],
    }
}

/// The solves that a carrier finished before anything went wrong.
pub fn sound_solves<'a>(carrier: &Experiment, whole: &'a Outcome) -> Vec<&'a Solved> {
    let solves = whole.events.iter().filter_map(|(_, event)| match event {
        Event::Solved(solved) => Some(&**solved),
        _ => None,
    });
    let counts = counts(carrier);
    let sound = solves
        .zip(counts)
        .take_while(|(solved, count)| solved.failure.is_none() && solved.ranks == **count);
    let sound = sound.map(|(solved, _)| solved).collect_vec();
    // A failure that cannot be placed in the sequence may belong to any count.
    let is_unplaced =
        !whole.passed() && (sound.len() == counts.len() || whole.verdict == Verdict::Stall);
    if is_unplaced { Vec::new() } else { sound }
}

/// One sound solve of the carrier as a run of its own.
pub fn outcome_of(solved: &Solved, whole: &Outcome) -> Outcome {
    Outcome {
        seconds: solved.seconds.setup + solved.seconds.solve,
        oversubscribed: solved.oversubscribed || (whole.oversubscribed && solved.nodes > 1),
        solved: Some(solved.clone()),
        evidence: Evidence {
            command: whole.evidence.command.clone(),
            folder: whole.evidence.folder.clone(),
            ..Evidence::default()
        },
        ..Outcome::new(Verdict::Pass, "")
    }
}

/// Where the first `ranks` of a job run.
pub fn first_ranks(whole: &Placement, ranks: u32) -> Placement {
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
