//! From what was seen of a run to its verdict. A run passes only on evidence that it ended well.

mod crash;
mod hints;
mod rank;
mod rules;
mod standstill;
mod testimony;
#[cfg(test)]
mod tests;

use itertools::Itertools;
use protocol::event::Event;
use protocol::experiment::{Experiment, Workload};
use protocol::outcome::{Culprit, Group, Outcome, Verdict};
use protocol::solved::Solved;

use protocol::lists::ranges;
use rank::Rank;
use rules::Ruling;
pub use testimony::Testimony;

/// The most groups of ranks that are kept as evidence.
const MOST_GROUPS: usize = 32;

/// Why a job stopped. Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// The launcher ended by itself, with this status.
    Exited(i32),
    /// The launcher lingered when all was decided.
    Abandoned,
    NotLaunched(f64),
    Standstill(f64),
    Timeout(f64),
    HostLost,
    Interrupted,
}

pub struct Trial<'a> {
    pub experiment: &'a Experiment,
    pub testimony: Testimony,
    pub stop: Stop,
    /// Hosts that did not answer a probe.
    pub lost: Vec<String>,
    pub stall_after: Option<f64>,
    pub threads: u32,
    /// The launcher's status of 0 means that every rank ended well.
    pub trusts_launcher: bool,
    pub output_tail: String,
}

pub fn judge(mut trial: Trial) -> Outcome {
    // With no host answering and no rank started, it is the launcher that does not work.
    if trial.launched() == 0 && trial.lost.len() == trial.experiment.placement.nodes() as usize {
        trial.lost.clear();
    }
    let Ruling(verdict, culprit, explanation) = trial.rule();
    let mut outcome = Outcome {
        culprit,
        seconds: trial.testimony.seconds,
        oversubscribed: trial.is_oversubscribed(),
        refused: trial.refusal(),
        ..Outcome::new(verdict, explanation)
    };
    trial.add_evidence(&mut outcome);
    outcome.lost_hosts = trial.lost;
    outcome.events = trial.testimony.events;
    if !matches!(trial.experiment.workload, Workload::Solves { .. }) {
        outcome.events.retain(|(_, event)| match event {
            Event::Solved(solved) if outcome.solved.is_none() => {
                outcome.solved = Some((**solved).clone());
                false
            }
            _ => true,
        });
    }
    outcome
}

impl Trial<'_> {
    fn ranks(&self) -> &[Rank] {
        &self.testimony.ranks
    }

    fn launched(&self) -> usize {
        self.ranks().iter().filter(|rank| rank.is_launched).count()
    }

    fn events(&self) -> impl Iterator<Item = &Event> {
        self.testimony.events.iter().map(|(_, event)| event)
    }

    fn solves(&self) -> impl Iterator<Item = &Solved> {
        self.events().filter_map(|event| match event {
            Event::Solved(solved) => Some(&**solved),
            _ => None,
        })
    }

    fn refusal(&self) -> Option<String> {
        let refused = self.events().find_map(|event| match event {
            Event::Refused(reason) => Some(reason.clone()),
            _ => None,
        });
        refused.or_else(|| self.misordered_probe())
    }

    /// A probe's readings go to the hosts by rank number, so another order would blame other hosts.
    fn misordered_probe(&self) -> Option<String> {
        let is_probe = matches!(self.experiment.workload, Workload::Probe(_));
        let planned = is_probe.then(|| self.experiment.placement.host_of_each_rank())?;
        let mut places = planned.into_iter().zip(self.ranks()).enumerate();
        places.find_map(|(number, (planned, rank))| {
            let host = rank.host.as_ref().filter(|&host| host != planned)?;
            Some(format!(
                "The launcher put rank {number} on {host} instead of {planned}; give --hosts in the launcher's own order"
            ))
        })
    }

    /// The standstill that the guards saw, if it was long enough to count.
    fn watched_stall(&self) -> Option<&(f64, Vec<Rank>)> {
        let stall = self.testimony.longest_stall.as_ref();
        stall.filter(|stall| self.stall_after.is_some_and(|limit| stall.0 >= limit))
    }

    fn timed_stall(&self) -> Option<&protocol::event::Stalled> {
        let stalls = self.events().filter_map(|event| match event {
            Event::Stalled(stall) => Some(stall),
            _ => None,
        });
        stalls.max_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }

    fn is_oversubscribed(&self) -> bool {
        let seats = self.ranks().iter().filter_map(|rank| rank.seat.as_ref());
        let machines = seats.counts_by(|seat| (&seat.machine, seat.cores));
        // Here a control group or an affinity mask may allow fewer cores than the machine has.
        let is_here = machines
            .keys()
            .all(|(machine, _)| **machine == guard::seat().machine);
        let is_local = is_here && self.experiment.placement.hosts.is_empty();
        let allowed = std::thread::available_parallelism()
            .ok()
            .filter(|_| is_local);
        let is_crowded = |((_, cores), ranks): ((_, u32), usize)| {
            ranks * self.threads as usize > allowed.map_or(cores as usize, usize::from)
        };
        machines.into_iter().any(is_crowded) || self.solves().any(|solved| solved.oversubscribed)
    }

    fn add_evidence(&self, outcome: &mut Outcome) {
        let evidence = &mut outcome.evidence;
        match self.stop {
            Stop::Exited(status) => evidence.exit_status = Some(status),
            Stop::Abandoned => evidence
                .notes
                .push("The launcher did not exit by itself".into()),
            _ => {}
        }
        evidence.notes.extend(self.testimony.untraced.iter().map(|cause| {
            format!("Ranks ran untraced ({cause}), so there are no stacks and handled signals went unseen")
        }));
        evidence.starved_seconds = self.testimony.starved_seconds;
        let watched = self.watched_stall();
        evidence.stall_seconds = watched
            .map(|stall| stall.0)
            .or(self.timed_stall().map(|stall| stall.seconds));
        if outcome.verdict != Verdict::Pass {
            let stalled = watched.filter(|_| outcome.verdict == Verdict::Stall);
            let blamed = outcome.culprit.as_ref().and_then(|culprit| culprit.rank);
            evidence.groups = groups(stalled.map_or(self.ranks(), |stall| &stall.1), blamed);
            evidence.output_tail = self.output_tail.clone();
        }
    }
}

/// Ranks by where they stood: the blamed one alone and first, then the smallest groups.
fn groups(ranks: &[Rank], blamed: Option<u32>) -> Vec<Group> {
    let stack = |rank: &Rank| {
        rank.snapshot
            .as_ref()
            .map(|seen| seen.stack.clone())
            .unwrap_or_default()
    };
    let known = (0..).zip(ranks).filter(|(_, rank)| {
        (rank.signal.is_some() || !rank.ended_well())
            && (rank.snapshot.is_some() || rank.position != Default::default())
    });
    let groups = known.into_group_map_by(|&(number, rank)| {
        let position = &rank.position;
        // The inner frames differ from moment to moment as a rank polls.
        let callers = stack(rank)
            .into_iter()
            .rev()
            .take_while(|frame| !frame.contains("MPI_"));
        let callers = callers.filter(|_| position.call.is_some()).collect_vec();
        (
            Some(number) == blamed,
            &position.call,
            &position.phase,
            position.iteration,
            callers,
        )
    });
    let groups = groups.into_values().map(|members| Group {
        ranks: members.iter().map(|member| member.0).collect(),
        position: members[0].1.position.clone(),
        stack: stack(members[0].1),
    });
    let order = |group: &Group| {
        (
            Some(group.ranks[0]) != blamed,
            group.ranks.len(),
            group.ranks[0],
        )
    };
    groups.sorted_by_key(order).take(MOST_GROUPS).collect()
}

fn culprit(ranks: &[Rank], number: usize) -> Culprit {
    let rank = &ranks[number];
    let peer = rank.position.peer;
    Culprit {
        rank: Some(number as u32),
        host: rank.host.clone(),
        signal: None,
        exit_status: None,
        call: rank.position.call.clone(),
        peer,
        peer_host: peer.and_then(|peer| ranks.get(peer as usize)?.host.clone()),
    }
}

/// "Rank 7 on n4".
fn subject(ranks: &[Rank], number: usize) -> String {
    let host = ranks[number]
        .host
        .as_ref()
        .map(|host| format!(" on {host}"));
    format!("Rank {number}{}", host.unwrap_or_default())
}

/// "Rank 7" or "Ranks 0-6,8".
pub fn name_ranks(ranks: &[u32]) -> String {
    let list = ranges(ranks.iter().copied());
    match ranks.len() {
        1 => format!("Rank {list}"),
        many if list.len() > 60 => protocol::text::plural(many, "rank"),
        _ => format!("Ranks {list}"),
    }
}
