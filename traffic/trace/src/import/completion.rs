//! Adds the calls that a trace lacks to end in good order. After a crash, the rank that failed has
//! made its last call and its partners may not have.

use std::collections::BTreeSet;

use calls::call::{Kind, Pattern, Role};
use calls::table::CallId;
use itertools::Itertools;

use crate::edit::without_operations;
use crate::event::{Event, RECEIVED, SENT};
use crate::matching::{At, Matching, Operation};
use crate::model::{BadTrace, Trace, WORLD};

pub fn complete(mut trace: Trace) -> Result<Trace, BadTrace> {
    let matching = Matching::of(&trace)?;
    let is_hopeless =
        |operation: &Operation| !operation.is_complete() && !can_complete(&trace, operation);
    let hopeless = matching.operations.iter().map(is_hopeless).collect_vec();
    let lost = matching
        .operations
        .iter()
        .zip(&hopeless)
        .filter(|(operation, is)| **is && !operation.is_closing);
    let names = lost.filter_map(|(operation, _)| Some(operation.calls(&trace).next()?.1.call.name));
    for name in names.collect_vec() {
        *trace
            .omitted
            .entry(format!("{name} that not all ranks reached"))
            .or_default() += 1;
    }
    let mut trace = without_operations(&trace, &matching, |number| hopeless[number]);

    let matching = Matching::of(&trace)?;
    let mut added = vec![Vec::new(); trace.ranks.len()];
    let unfinished = matching
        .operations
        .iter()
        .filter(|operation| !operation.is_complete());
    let firsts =
        unfinished.filter_map(|operation| Some((operation, operation.calls(&trace).next()?)));
    // Messages first, since they do not block. Then collectives, in the order of a rank that made them.
    for (operation, (at, event)) in
        firsts.sorted_by_key(|(operation, (at, _))| (!operation.is_message, at.index))
    {
        for (rank, event) in missing_calls(&trace, operation, at, event) {
            added[rank].push(event);
        }
    }
    for (events, added) in trace.ranks.iter_mut().zip(added) {
        end(events, added);
    }
    Ok(trace)
}

/// A collective can be copied to other ranks if all members call it alike.
fn can_complete(trace: &Trace, operation: &Operation) -> bool {
    use Pattern::*;
    operation
        .calls(trace)
        .next()
        .is_some_and(|(_, event)| match event.call.kind {
            _ if operation.is_message => true,
            _ if event.call.has(Role::NewRequest)
                || event.call.has(Role::File)
                || event.call.is_uneven() =>
            {
                false
            }
            Kind::Collective(pattern) => !matches!(pattern, Gather | Scatter | Reduce),
            _ => false,
        })
}

fn missing_calls(
    trace: &Trace,
    operation: &Operation,
    at: At,
    event: &Event,
) -> Vec<(usize, Event)> {
    let group = event.subject().unwrap_or(WORLD);
    let members = trace.members(group, &at.rank);
    if !operation.is_message {
        let absent = members
            .iter()
            .zip(&operation.parts)
            .filter(|(_, part)| part.is_none());
        return absent.map(|(&rank, _)| (rank, event.clone())).collect();
    }
    let (id, known, missing) = match operation.parts[0] {
        Some(_) => (CallId::Irecv, SENT, RECEIVED),
        None => (CallId::Isend, RECEIVED, SENT),
    };
    let arguments = [
        (missing.buffer, 0),
        (missing.count, event.int(known.count)),
        (missing.datatype, event.int(known.datatype)),
        (
            missing.peer,
            trace.member(group, at.rank).unwrap_or(0) as i64,
        ),
        (missing.tag, event.int(known.tag)),
        (Role::Comm, group as i64),
    ];
    vec![(members[event.index(known.peer)], Event::of(id, &arguments))]
}

/// Appends `added`, and then ends every lock, request and group that is still open.
fn end(events: &mut Vec<Event>, added: Vec<Event>) {
    let (mut requests, mut unlocks, mut frees) = (BTreeSet::new(), Vec::new(), Vec::new());
    for event in events.iter() {
        event
            .list(Role::Requests)
            .iter()
            .for_each(|request| _ = requests.remove(request));
        requests.extend(event.get(Role::NewRequest));
        for (lock, unlock) in [
            (CallId::Win_lock, CallId::Win_unlock),
            (CallId::Win_lock_all, CallId::Win_unlock_all),
        ] {
            if event.is(lock) {
                unlocks.push(event.renamed(unlock));
            } else if event.is(unlock) {
                unlocks.retain(|open| open != event);
            }
        }
        if let Some(group) = event.product() {
            frees.push(free(event, group));
        } else if matches!(event.call.kind, Kind::Close | Kind::FreeComm) {
            frees.retain(|free| free.subject() != event.subject());
        }
    }
    events.extend(unlocks);
    for event in added {
        let request = requests.last().map_or(0, |last| last + 1);
        requests.extend(event.call.has(Role::NewRequest).then_some(request));
        events.push(event.with(Role::NewRequest, [request]));
    }
    if !requests.is_empty() {
        events.push(Event::of(CallId::Waitall, &[]).with(Role::Requests, Vec::from_iter(requests)));
    }
    // In one order on all ranks.
    for free in frees.into_iter().sorted_by_key(Event::subject).rev() {
        let fence = Event::of(CallId::Win_fence, &[(Role::Win, free.int(Role::WinRef))]);
        if free.is(CallId::Win_free) && events.contains(&fence) {
            events.push(fence);
        }
        events.push(free);
    }
}

fn free(maker: &Event, group: usize) -> Event {
    let (id, role) = match () {
        () if maker.call.has(Role::NewWin) => (CallId::Win_free, Role::WinRef),
        () if maker.call.has(Role::NewFile) => (CallId::File_close, Role::FileRef),
        () => (CallId::Comm_free, Role::CommRef),
    };
    Event::of(id, &[(role, group as i64)])
}
