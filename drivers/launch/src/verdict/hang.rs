//! Rules for ranks that all make no progress: finds the one that the others wait for.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;
use protocol::cause::Cause;
use protocol::frame::Owner;
use protocol::outcome::{Culprit, Verdict};
use protocol::text::{duration, plural};

use super::finding::{Finding, at_source, culprit, name_rank};
use super::finished::FinishedRun;
use crate::state::{Rank, Stop};

const FINALIZE: &str = "MPI_Finalize";

pub fn hang(run: &FinishedRun) -> Option<Finding> {
    let (cause, lead) = match run.stop {
        _ if run.state.all_ended_at().is_some() => return None,
        Stop::Hang(seconds) => (
            Cause::NoProgress,
            format!("No progress for {}", duration(seconds)),
        ),
        Stop::Timeout(limit) => (
            Cause::Timeout,
            format!("Still running at the --timeout of {}", duration(limit)),
        ),
        _ => return None,
    };
    Some(finding(Verdict::Hang, cause, lead, run.ranks()))
}

/// No verdict on the machine: only where the ranks were.
pub fn interrupted(run: &FinishedRun) -> Option<Finding> {
    let lead = format!("Interrupted after {}", duration(run.wall_seconds));
    (run.stop == Stop::Interrupted)
        .then(|| finding(Verdict::Hang, Cause::Interrupted, lead, run.ranks()))
}

pub fn stall(run: &FinishedRun) -> Option<Finding> {
    let stall = run.timeouts.stall(&run.state)?;
    let lead = format!("Went on after {} without progress", duration(stall.seconds));
    Some(finding(
        Verdict::Stall,
        Cause::NoProgress,
        lead,
        stall.ranks,
    ))
}

fn finding(verdict: Verdict, cause: Cause, lead: String, ranks: &[Rank]) -> Finding {
    if !ranks
        .iter()
        .any(|rank| rank.is_running() && rank.snapshot.is_some())
    {
        return Finding::new(verdict, cause, lead);
    }
    let (culprit, clause) = broken_link(ranks).unwrap_or_else(|| awaited_rank(ranks));
    Finding::new(verdict, cause, format!("{lead}: {clause}")).blaming(culprit)
}

/// The culprit, and a clause that says where it and the others were.
fn awaited_rank(ranks: &[Rank]) -> (Option<Culprit>, String) {
    let running = ranks.iter().positions(Rank::is_running).collect_vec();
    let others = |blamed: Option<usize>| {
        let others = running.iter().filter(|&&rank| Some(rank) != blamed);
        let calls = others.map(|&rank| ranks[rank].call()).counts().into_iter();
        let calls = calls.sorted_by_key(|&(call, count)| (Reverse(count), call));
        let clause = |(call, count): (Option<&str>, usize)| match call {
            Some(call) => format!("{} waited in {call}", plural(count, "rank")),
            None => format!("{} outside MPI", plural(count, "rank")),
        };
        calls.take(3).map(clause).join(", ")
    };
    let is_held_up =
        |&rank: &usize| ranks[rank].call().is_some() || ranks[rank].stopped_since.is_some();
    // Where no rank waits in MPI, none waits for another.
    let can_blame = running.len() == 1 || running.iter().any(is_held_up);
    let blamed = left_early(ranks).or_else(|| odd_one_out(ranks, &running));
    let Some(blamed) = blamed.filter(|_| can_blame) else {
        return (None, format!("no rank stands out: {}", others(None)));
    };
    let rank = &ranks[blamed];
    let state = match rank.call() {
        _ if !rank.is_running() => "had already exited",
        _ if rank.stopped_since.is_some() => "was stopped by a signal",
        _ if rank.is_computing() => "was computing outside MPI",
        None => "was idle outside MPI",
        Some(FINALIZE) => "was already",
        Some(_) => "was blocked",
    };
    let own = format!(
        "{} {state}{}{}",
        name_rank(ranks, blamed),
        rank.position,
        at_source(rank)
    );
    let clauses = [own, others(Some(blamed))];
    let text = clauses
        .iter()
        .filter(|clause| !clause.is_empty())
        .join("; ");
    (Some(culprit(ranks, blamed)), text)
}

/// A rank that has exited while all the rest wait in MPI, or one of a few in `MPI_Finalize` while
/// most wait together in one other call.
fn left_early(ranks: &[Rank]) -> Option<usize> {
    let running = ranks.iter().filter(|rank| rank.is_running());
    let (finalizing, waiting): (Vec<_>, Vec<_>) = running
        .map(Rank::call)
        .partition(|&call| call == Some(FINALIZE));
    if waiting.contains(&None) {
        None
    } else if finalizing.is_empty() {
        ranks.iter().position(Rank::ended_well)
    } else {
        let is_outnumbered = waiting.len() > finalizing.len() && waiting.iter().all_equal();
        ranks
            .iter()
            .position(|rank| is_outnumbered && rank.call() == Some(FINALIZE))
    }
}

/// Narrows the running ranks by one sign of guilt after another. `None` if all are alike.
fn odd_one_out(ranks: &[Rank], running: &[usize]) -> Option<usize> {
    let all = || running.iter().map(|&rank| &ranks[rank]);
    let awaited: HashSet<_> = all().filter_map(|rank| rank.position.peer).collect();
    let place = |rank: &Rank| (rank.position.call.clone(), rank.position.iteration);
    let crowds = all().map(place).counts();
    let in_one_phase = all().map(|rank| &rank.position.phase).all_equal();
    // The lowest score is the guiltiest, and earlier parts weigh more.
    let score = |&number: &usize| {
        let rank = &ranks[number];
        (
            rank.stopped_since.is_none(),
            rank.call() == Some(FINALIZE),
            rank.call().is_some(),
            // A rank that waits for another does so inside the library, and polls.
            rank.stack().iter().any(|frame| frame.owner == Owner::Mpi),
            rank.snapshot.as_ref().is_some_and(|seen| seen.busy),
            rank.position
                .iteration
                .filter(|_| in_one_phase)
                .unwrap_or(u64::MAX),
            !awaited.contains(&(number as u32)),
            // Nobody leaves a collective call until the last rank has finished its messages.
            !rank.call().is_some_and(is_point_to_point),
            crowds[&place(rank)],
        )
    };
    let suspects = running.iter().copied().min_set_by_key(score);
    let stand_out = suspects.len() == 1 || 2 * suspects.len() <= running.len();
    suspects.first().copied().filter(|_| stand_out)
}

fn is_point_to_point(call: &str) -> bool {
    let call = call.to_lowercase();
    ["send", "recv", "wait", "host-check"]
        .iter()
        .any(|word| call.contains(word))
}

/// Two hosts of the job, one of which sends to the other in vain.
fn broken_link(ranks: &[Rank]) -> Option<(Option<Culprit>, String)> {
    let seen = || {
        ranks
            .iter()
            .enumerate()
            .filter_map(|(number, rank)| Some((number, rank.snapshot.as_ref()?)))
    };
    let owners =
        seen().flat_map(|(rank, seen)| seen.addresses.iter().map(move |address| (address, rank)));
    let mut owners = owners.into_group_map();
    // An address that several hosts have, such as a container bridge's, identifies none.
    owners.retain(|_, owners| owners.iter().map(|&rank| &ranks[rank].host).all_equal());
    let links = seen().flat_map(|(rank, seen)| {
        let far_ends = seen
            .unanswered
            .iter()
            .filter_map(|address| owners.get(address));
        far_ends.flatten().map(move |&far| (rank, far))
    });
    let links = links.filter(|&(near, far)| ranks[near].host != ranks[far].host);
    let (near, far) =
        links.min_by_key(|&(near, far)| ranks[near].position.peer != Some(far as u32))?;
    let host = |rank: usize| ranks[rank].host.clone().unwrap_or_default();
    let text = format!(
        "packets from {} to {} go unanswered; rank {near} was blocked{}, and rank {far} at the other end was blocked{}",
        host(near),
        host(far),
        ranks[near].position,
        ranks[far].position,
    );
    let culprit = Culprit {
        peer: Some(far as u32),
        peer_host: Some(host(far)),
        ..culprit(ranks, near)
    };
    Some((Some(culprit), text))
}
