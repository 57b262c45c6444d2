//! Removes operations and ranks from a trace, and leaves the rest legal.

use std::collections::HashSet;

use calls::call::Role;

use crate::event::{Event, NO_PEER, is_per_member};
use crate::matching::Matching;
use crate::model::Trace;

/// Without the operations for which `is_dropped` holds, and without all that need them.
pub fn without_operations(
    trace: &Trace,
    matching: &Matching,
    is_dropped: impl Fn(usize) -> bool,
) -> Trace {
    let mut dropped: Vec<bool> = Vec::new();
    for (number, operation) in matching.operations.iter().enumerate() {
        dropped.push(is_dropped(number) || operation.needs.is_some_and(|needed| dropped[needed]));
    }
    let is_gone = |link: Option<usize>| link.is_some_and(|operation| dropped[operation]);
    let ranks = trace
        .ranks
        .iter()
        .zip(&matching.links)
        .map(|(events, links)| {
            let kept = events.iter().zip(links).filter_map(|(event, links)| {
                match (is_gone(links.own), is_gone(links.incoming)) {
                    (false, false) => Some(event.clone()),
                    _ if !(event.call.has(Role::Dest) && event.call.has(Role::Source)) => None,
                    (true, true) => None,
                    (true, false) => Some(event.with(Role::Dest, [NO_PEER])),
                    (false, true) => Some(event.with(Role::Source, [NO_PEER])),
                }
            });
            tidy(kept)
        });
    with_ranks(trace, ranks.collect())
}

/// Leaves out messages that have no peer, and waits for requests that are gone.
pub fn tidy(events: impl IntoIterator<Item = Event>) -> Vec<Event> {
    let mut requests = HashSet::new();
    let keep = |event: Event| {
        if event.is_point_to_point()
            && event
                .peer(Role::Dest)
                .or(event.peer(Role::Source))
                .is_none()
        {
            return None;
        }
        requests.extend(event.get(Role::NewRequest));
        if !event.call.has(Role::Requests) {
            return Some(event);
        }
        let awaited = event.list(Role::Requests);
        let live: Vec<i64> = awaited
            .iter()
            .copied()
            .filter(|request| requests.remove(request))
            .collect();
        match live.len() {
            0 => None,
            all if all == awaited.len() => Some(event),
            _ => Some(event.with(Role::Requests, live)),
        }
    };
    events.into_iter().filter_map(keep).collect()
}

/// With only the ranks in `kept`, which rise. Collectives go on among the rest, unless their root has gone.
pub fn only_ranks(trace: &Trace, matching: &Matching, kept: &[usize]) -> Trace {
    let is_kept = |rank: &usize| kept.binary_search(rank).is_ok();
    let loses_a_peer = |number: usize| {
        matching.operations[number].calls(trace).any(|(at, event)| {
            let members = event
                .subject()
                .map_or(&[][..], |group| trace.members(group, &at.rank));
            let peers = [Role::Root, Role::Target]
                .into_iter()
                .filter_map(|role| event.peer(role));
            let ends = matching.operations[number].is_message.then_some(at.rank);
            !peers
                .map(|peer| members[peer])
                .chain(ends)
                .all(|rank| is_kept(&rank))
        })
    };
    let trace = without_operations(trace, matching, loses_a_peer);
    let renumber = |rank: usize, event: &Event| {
        let members = event
            .subject()
            .map_or(&[][..], |group| trace.members(group, &rank));
        event.map(|role, list| match (role, list) {
            (Role::Dest | Role::Source | Role::Root | Role::Target, &[peer]) if peer != NO_PEER => {
                vec![
                    members[..peer as usize]
                        .iter()
                        .filter(|rank| is_kept(rank))
                        .count() as i64,
                ]
            }
            _ if is_per_member(role) => {
                let values = list.iter().zip(members).filter(|(_, rank)| is_kept(rank));
                values.map(|(&value, _)| value).collect()
            }
            _ => list.to_vec(),
        })
    };
    let ranks = kept.iter().map(|&rank| {
        trace.ranks[rank]
            .iter()
            .map(|event| renumber(rank, event))
            .collect()
    });
    let group = |members: &Vec<usize>| {
        members
            .iter()
            .filter_map(|rank| kept.binary_search(rank).ok())
            .collect()
    };
    Trace {
        groups: trace.groups.iter().map(group).collect(),
        ..with_ranks(&trace, ranks.collect())
    }
}

/// The same tables with other calls.
pub fn with_ranks(trace: &Trace, ranks: Vec<Vec<Event>>) -> Trace {
    Trace {
        ranks,
        types: trace.types.clone(),
        groups: trace.groups.clone(),
        hints: trace.hints.clone(),
        rounds: trace.rounds,
        replaced: trace.replaced.clone(),
        omitted: trace.omitted.clone(),
    }
}
