//! Among ranks that all stand still, finds the one that the others wait for.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use protocol::outcome::Culprit;
use protocol::sighting::Snapshot;

use super::rank::Rank;
use super::{culprit, subject};

/// The culprit, and a clause that says where it and the others stood.
pub fn explain(ranks: &[Rank]) -> (Option<Culprit>, String) {
    if let Some(link) = broken_link(ranks) {
        return link;
    }
    let running = (0..ranks.len())
        .filter(|&rank| ranks[rank].is_running())
        .collect_vec();
    let others = |blamed: Option<usize>| {
        let others = running.iter().filter(|&&rank| Some(rank) != blamed);
        let calls = others
            .map(|&rank| ranks[rank].position.call.as_deref())
            .counts();
        let calls = calls
            .into_iter()
            .sorted_by_key(|&(call, count)| (std::cmp::Reverse(count), call));
        let clause = |(call, count): (Option<&str>, usize)| match call {
            Some(call) => format!("{} waited in {call}", protocol::text::plural(count, "rank")),
            None => format!(
                "{} stood outside MPI",
                protocol::text::plural(count, "rank")
            ),
        };
        calls.take(3).map(clause).join(", ")
    };
    let is_waiting = |&rank: &usize| call(&ranks[rank]).is_some_and(|call| call != "MPI_Finalize");
    let deserter = ranks
        .iter()
        .position(Rank::ended_well)
        .filter(|_| running.iter().all(is_waiting));
    let Some(blamed) = deserter.or_else(|| odd_one_out(ranks, running.clone())) else {
        return (None, format!("no rank stands out: {}", others(None)));
    };
    let rank = &ranks[blamed];
    let place = match rank.snapshot.as_ref() {
        _ if deserter.is_some() => " had already exited".into(),
        Some(seen) if seen.is_computing() => format!(" was computing outside MPI{}", rank.position),
        _ if call(rank).is_none() => format!(" stood outside MPI{}", rank.position),
        _ => format!(" stood{}", rank.position),
    };
    let subject = subject(ranks, blamed).replacen("Rank", "rank", 1);
    let clauses = [subject + &place, others(Some(blamed))];
    let text = clauses
        .iter()
        .filter(|clause| !clause.is_empty())
        .join("; ");
    (Some(culprit(ranks, blamed)), text)
}

fn call(rank: &Rank) -> Option<&str> {
    rank.position.call.as_deref()
}

/// Narrows the running ranks by one sign of guilt after another. `None` if all are alike.
fn odd_one_out(ranks: &[Rank], running: Vec<usize>) -> Option<usize> {
    let seen =
        |rank: usize, sign: fn(&Snapshot) -> bool| ranks[rank].snapshot.as_ref().is_some_and(sign);
    let calls = |rank: usize, parts: &[&str]| {
        call(&ranks[rank]).is_some_and(|call| parts.iter().any(|part| call.contains(part)))
    };
    let awaited: HashSet<_> = running
        .iter()
        .filter_map(|&rank| ranks[rank].position.peer)
        .collect();
    let place = |rank: usize| (call(&ranks[rank]), ranks[rank].position.iteration);
    let crowds: HashMap<_, _> = running.iter().map(|&rank| place(rank)).counts();
    let phases = running
        .iter()
        .map(|&rank| &ranks[rank].position.phase)
        .all_equal();
    // For each sign, the ranks with the lowest score stay.
    let signs: [&dyn Fn(usize) -> u64; 8] = [
        &|rank| calls(rank, &["MPI_Finalize"]).into(),
        &|rank| call(&ranks[rank]).is_some().into(),
        // A rank that waits for another does so inside the library, and polls.
        &|rank| seen(rank, |seen| seen.in_library).into(),
        &|rank| seen(rank, |seen| seen.busy).into(),
        &|rank| {
            ranks[rank]
                .position
                .iteration
                .filter(|_| phases)
                .unwrap_or(u64::MAX)
        },
        &|rank| (!awaited.contains(&(rank as u32))).into(),
        // Nobody leaves a collective call until the last rank has finished its messages.
        &|rank| (!calls(rank, &["end", "ecv", "Wait", "robe"])).into(),
        &|rank| crowds[&place(rank)] as u64,
    ];
    let all = running.len();
    let suspects = signs.iter().fold(running.clone(), |suspects, sign| {
        suspects.into_iter().min_set_by_key(|&rank| sign(rank))
    });
    suspects
        .first()
        .copied()
        .filter(|_| suspects.len() == 1 || 2 * suspects.len() <= all)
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
        "packets from {} to {} go unanswered; rank {near} stood{}, and rank {far} at the other end stood{}",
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
