//! Checks that a trace is a legal and whole MPI program, so that its replay tests only the library.

use std::collections::{BTreeSet, HashSet};

use calls::call::{Kind, Pattern, Role};
use calls::element::OPERATORS;
use calls::table::CallId;
use itertools::Itertools;

use crate::event::{
    Event, IN_PLACE, NO_PEER, RECEIVED, SENT, Side, is_datatype, is_per_member, is_product,
    is_subject,
};
use crate::matching::{Matching, Operation};
use crate::model::{BadTrace, SELF, Trace, WORLD};
use crate::reduction::Reduction;

/// The farthest that a buffer or a window may reach.
const MOST_BYTES: i64 = 1 << 38;

/// The calls that a trace may hold. `import` replaces or omits the others.
pub fn can_replay(event: &Event) -> bool {
    use CallId::*;
    let is_any = |ids: &[CallId]| ids.iter().any(|&id| event.is(id));
    match event.call.kind {
        _ if event.call.has(Role::File) => {
            event.call.has(Role::Offset)
                && has_data(event)
                && !is_any(&[File_read_at_all_begin, File_write_at_all_begin])
                || is_any(&[File_set_view, File_sync])
        }
        Kind::Send(_) => is_any(&[Send, Isend, Ssend, Issend]),
        Kind::Receive | Kind::SendReceive | Kind::Close | Kind::FreeComm => true,
        Kind::Collective(pattern) => pattern != Pattern::Neighbours,
        Kind::OneSided => !is_any(&[Win_post, Win_start, Win_complete, Win_wait]),
        _ => is_any(&[
            Probe,
            Wait,
            Waitall,
            Comm_dup,
            Comm_split,
            Win_create,
            Win_allocate,
            File_open,
        ]),
    }
}

pub fn has_data(event: &Event) -> bool {
    event.call.has(Role::SendBuffer) || event.call.has(Role::RecvBuffer)
}

/// Matches the calls, if they are legal.
pub fn check(trace: &Trace) -> Result<Matching, BadTrace> {
    check_arguments(trace)?;
    let matching = Matching::of(trace)?;
    for operation in &matching.operations {
        if let Err(why) = check_operation(trace, &matching, operation) {
            let calls = operation
                .calls(trace)
                .unique_by(|(_, event)| event.call.name);
            let calls = calls.map(|(at, event)| format!("{} on rank {}", event.call.name, at.rank));
            return Err(BadTrace::Illegal(format!(
                "{}: {why}",
                calls.take(2).join(" and ")
            )));
        }
    }
    Ok(matching)
}

pub fn check_arguments(trace: &Trace) -> Result<(), BadTrace> {
    let ranks = trace.ranks.len();
    let is_group =
        |group: &Vec<usize>| group.iter().all(|&rank| rank < ranks) && group.iter().all_unique();
    let has_tables = ranks > 0
        && trace.rounds > 0
        && trace.groups.len() > SELF
        && trace.groups[WORLD].iter().copied().eq(0..ranks)
        && trace.groups.iter().all(is_group)
        && trace.types.first().and_then(|first| first.name()) == Some("MPI_BYTE")
        && trace
            .hints
            .iter()
            .flatten()
            .all(|(key, value)| is_safe_hint(key, value));
    if !has_tables {
        return Err(BadTrace::Unreadable(
            "the trace is damaged: its tables are out of range".into(),
        ));
    }
    for (rank, events) in trace.ranks.iter().enumerate() {
        let illegal = |event: &Event, why| {
            BadTrace::Illegal(format!("{} on rank {rank} has {why}", event.call.name))
        };
        for event in events.iter().collect::<HashSet<_>>() {
            check_event(trace, rank, event).map_err(|why| illegal(event, why))?;
        }
        let mut requests = BTreeSet::new();
        for event in events {
            let is_sound = event
                .list(Role::Requests)
                .iter()
                .all(|request| requests.remove(request))
                && (!event.call.has(Role::NewRequest)
                    || event
                        .get(Role::NewRequest)
                        .is_some_and(|request| requests.insert(request)));
            is_sound
                .then_some(())
                .ok_or_else(|| illegal(event, "a request that is not its own".into()))?;
        }
    }
    Ok(())
}

/// A hint's value could be a path or a secret, so a trace keeps only numbers and a few words.
pub fn is_safe_hint(key: &str, value: &str) -> bool {
    let is_word = key
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let words = [
        "true",
        "false",
        "enable",
        "disable",
        "automatic",
        "none",
        "same_op",
        "same_op_no_op",
    ];
    is_word && (value.parse::<u32>().is_ok() || words.contains(&value))
}

/// The argument that may be `MPI_IN_PLACE`; in a call with a root, only there.
fn in_place_buffer(event: &Event) -> Option<Role> {
    match event.call.kind {
        Kind::Collective(Pattern::Barrier | Pattern::Broadcast) => None,
        Kind::Collective(Pattern::Scatter) => Some(Role::RecvBuffer),
        Kind::Collective(_) => Some(Role::SendBuffer),
        _ => None,
    }
}

fn check_event(trace: &Trace, rank: usize, event: &Event) -> Result<(), String> {
    let is_member =
        |group: usize| group < trace.groups.len() && trace.member(group, rank).is_some();
    let waits = event.call.has(Role::Requests);
    let size = match event.subject() {
        _ if !can_replay(event) => return Err("no way to be replayed".into()),
        None if waits && (event.is(CallId::Waitall) || event.list(Role::Requests).len() == 1) => 0,
        Some(group) if is_member(group) => trace.members(group, &rank).len() as i64,
        _ => return Err("no valid communicator, window, file or request".into()),
    };
    let member = event.subject().and_then(|group| trace.member(group, rank));
    let is_root = event
        .peer(Role::Root)
        .is_none_or(|root| Some(root) == member);
    for (role, list) in event.by_role() {
        let range = match role {
            _ if is_datatype(role) => 0..trace.types.len() as i64,
            _ if is_subject(role) => 0..trace.groups.len() as i64,
            _ if is_product(role) => SELF as i64 + 1..trace.groups.len() as i64,
            Role::Dest | Role::Source => NO_PEER..size,
            Role::Root | Role::Target => 0..size,
            _ if is_root && Some(role) == in_place_buffer(event) => IN_PLACE..64,
            Role::SendBuffer | Role::RecvBuffer | Role::Buffer => 0..64,
            Role::SendOffsets | Role::RecvOffsets | Role::Int => i32::MIN.into()..1 << 31,
            Role::Op => 0..OPERATORS.len() as i64,
            Role::Info => 0..trace.hints.len() as i64,
            Role::Aint => 0..MOST_BYTES,
            Role::Offset => 0..1 << 50,
            _ => 0..1 << 31,
        };
        let is_sent = matches!(role, Role::SendCounts | Role::SendOffsets | Role::SendTypes);
        let is_ignored = list.is_empty() && (!is_root || (is_sent && event.is_in_place(&SENT)));
        if let Some(value) = list.iter().find(|value| !range.contains(value)) {
            return Err(format!("{value} as its {role:?}"));
        } else if is_per_member(role) && !is_ignored && list.len() as i64 != size {
            return Err(format!("{} values in its {role:?}", list.len()));
        }
    }
    let is_in_reach = |(side, member): (&Side, i64)| {
        let span = trace.layout(event, side, member as usize).span();
        -MOST_BYTES < span.start && span.end < MOST_BYTES
    };
    let blocks = if event.is_collective() { size } else { 1 };
    if ![SENT, RECEIVED]
        .iter()
        .cartesian_product(0..blocks)
        .all(is_in_reach)
    {
        return Err("a buffer that is too large".into());
    }
    let makes = matches!(event.call.kind, Kind::Duplicate);
    if event.product().map_or(makes, |made| !is_member(made)) {
        return Err("no valid result".into());
    }
    if event.is_collective() && event.call.has(Role::Op) && Reduction::of(trace, event).is_none() {
        return Err("an operator that does not suit its datatype".into());
    }
    Ok(())
}

fn check_operation(
    trace: &Trace,
    matching: &Matching,
    operation: &Operation,
) -> Result<(), String> {
    let ensure = |holds: bool, why: &str| holds.then_some(()).ok_or_else(|| why.to_owned());
    ensure(operation.is_complete(), "no call matches it")?;
    let calls = operation.calls(trace).map(|(_, event)| event).collect_vec();
    let first = calls[0];
    if operation.is_message {
        let (sent, room) = (
            trace.bytes(first, &SENT, 0),
            trace.bytes(calls[1], &RECEIVED, 0),
        );
        return ensure(
            sent <= room,
            &format!("{sent} bytes are sent into room for {room}"),
        );
    }
    if first.call.kind == Kind::OneSided && has_data(first) {
        let window = &matching.operations[matching.makers[&first.subject().unwrap_or(WORLD)]];
        let (_, made) = window
            .calls(trace)
            .nth(first.index(Role::Target))
            .ok_or("it has no target")?;
        let end = first
            .int(Role::Aint)
            .saturating_mul(made.int(Role::Int))
            .saturating_add(accessed_bytes(trace, first));
        ensure(
            !first.call.has(Role::Handle) || trace.datatype(first, Role::Handle).is_dense(),
            "its target has gaps",
        )?;
        return ensure(
            end <= made.int(Role::Aint),
            "it reaches past the end of the window",
        );
    }
    let essence = |event: &Event| (event.call.name, event.get(Role::Root), event.get(Role::Op));
    ensure(
        calls.iter().map(|event| essence(event)).all_equal(),
        "the calls, roots or operators differ",
    )?;
    let Kind::Collective(pattern) = first.call.kind else {
        return Ok(());
    };
    ensure(
        first.call.has(Role::File) || blocks_agree(trace, pattern, &calls),
        "the sizes differ",
    )
}

/// By a one-sided call.
pub fn accessed_bytes(trace: &Trace, event: &Event) -> i64 {
    let side = if event.call.has(Role::RecvBuffer) {
        RECEIVED
    } else {
        SENT
    };
    trace.bytes(event, &side, 0)
}

fn blocks_agree(trace: &Trace, pattern: Pattern, calls: &[&Event]) -> bool {
    let (root, members) = (calls[0].index(Role::Root), 0..calls.len());
    let sent = |from: usize, block: usize| match calls[from].is_in_place(&SENT) {
        true => trace.bytes(calls[from], &RECEIVED, block),
        false => trace.bytes(calls[from], &SENT, block),
    };
    let room = |to: usize, from: usize| trace.bytes(calls[to], &RECEIVED, from);
    // Where all blocks are equal, one member can stand for the others.
    let others = 0..if calls[0].call.is_uneven() {
        calls.len()
    } else {
        1
    };
    let mut pairs = members.clone().cartesian_product(others);
    let mut members = members;
    match pattern {
        Pattern::Gather => members.all(|from| sent(from, from) == room(root, from)),
        Pattern::Scatter => {
            members.all(|to| calls[to].is_in_place(&RECEIVED) || sent(root, to) == room(to, 0))
        }
        Pattern::Allgather => {
            pairs.all(|(a, b)| sent(a, a) == room(b, a) && sent(b, b) == room(a, b))
        }
        Pattern::Alltoall => {
            pairs.all(|(a, b)| sent(a, b) == room(b, a) && sent(b, a) == room(a, b))
        }
        Pattern::ReduceScatter => members.all(|a| {
            room(a, a) == room(0, a)
                && calls[a].list(Role::RecvCounts) == calls[0].list(Role::RecvCounts)
        }),
        Pattern::Broadcast
        | Pattern::Reduce
        | Pattern::Allreduce
        | Pattern::Scan
        | Pattern::ExclusiveScan => members.all(|member| room(member, 0) == room(0, 0)),
        Pattern::Barrier | Pattern::Neighbours => true,
    }
}
