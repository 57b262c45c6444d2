//! Who gives what to whom in each collective.

use std::ops::Range;

use calls::call::{Pattern, Role};

use super::instruction::Content;
use super::writer::{Block, Pending, Writer};
use crate::event::{Event, RECEIVED, SENT, Side};
use crate::model::WORLD;
use crate::reduction::Reduction;

/// One member's view of a collective.
#[derive(Clone, Copy)]
struct Member {
    me: usize,
    size: usize,
    root: usize,
    seed: u32,
}

pub fn play(writer: &mut Writer, event: &Event, pattern: Pattern, seed: u32) {
    let (trace, group) = (writer.trace, event.subject().unwrap_or(WORLD));
    let member = Member {
        me: trace
            .member(group, writer.rank)
            .expect("the trace is legal"),
        size: trace.members(group, &writer.rank).len(),
        root: event.index(Role::Root),
        seed,
    };
    let mut pending = Pending::default();
    match Reduction::of(trace, event) {
        Some(reduction) => reduce(writer, &mut pending, event, pattern, member, &reduction),
        None => distribute(writer, &mut pending, event, pattern, member),
    }
    writer.call(event, pending);
}

fn distribute(
    writer: &mut Writer,
    pending: &mut Pending,
    event: &Event,
    pattern: Pattern,
    member: Member,
) {
    let Member {
        me,
        size,
        root,
        seed,
    } = member;
    let all_if = |holds: bool| 0..usize::from(holds) * size;
    // The members that this one has a block for, and those that it gets a block from.
    let (to, from) = match pattern {
        Pattern::Broadcast => (
            0..usize::from(me == root),
            root..root + usize::from(me != root),
        ),
        Pattern::Gather => (0..1, all_if(me == root)),
        Pattern::Allgather => (0..1, 0..size),
        Pattern::Scatter => (
            all_if(me == root),
            root..root + usize::from(!event.is_in_place(&RECEIVED)),
        ),
        Pattern::Alltoall => (0..size, 0..size),
        _ => return,
    };
    let is_personal = matches!(pattern, Pattern::Scatter | Pattern::Alltoall);
    let content =
        |from: usize, to: usize| Content::bytes(seed.wrapping_add((from + size * to) as u32), 0);
    let trace = writer.trace;
    let block =
        |side: &Side, at: usize, content| Block::new(at, trace.bytes(event, side, at), content);

    if !from.is_empty() {
        writer.allocate_side(pending, event, &RECEIVED, from.len());
    }
    for (at, sender) in from.enumerate() {
        let expected = block(
            &RECEIVED,
            at,
            content(sender, if is_personal { me } else { 0 }),
        );
        writer.expect(
            pending,
            event,
            &RECEIVED,
            expected,
            writer.world_rank(event, sender),
        );
    }
    let in_place = event.is_in_place(&SENT);
    if !in_place && !to.is_empty() {
        writer.allocate_side(pending, event, &SENT, to.len());
    }
    for receiver in to {
        let (side, at) = match in_place {
            true => (RECEIVED, if is_personal { receiver } else { me }),
            false => (SENT, receiver),
        };
        writer.fill(
            pending,
            event,
            &side,
            block(&side, at, content(me, receiver)),
        );
    }
}

fn reduce(
    writer: &mut Writer,
    pending: &mut Pending,
    event: &Event,
    pattern: Pattern,
    member: Member,
    reduction: &Reduction,
) {
    let Member {
        me,
        size,
        root,
        seed,
    } = member;
    let bytes = |at| writer.trace.bytes(event, &RECEIVED, at);
    // The bytes that go in, and the part of the result that comes out here.
    let (given, part) = match pattern {
        Pattern::ReduceScatter => {
            let before = (0..me).map(bytes).sum::<i64>();
            ((0..size).map(bytes).sum(), before..before + bytes(me))
        }
        _ => (bytes(0), 0..bytes(0)),
    };
    let summed = match pattern {
        Pattern::Reduce if me != root => 0..0,
        Pattern::Scan => 0..me + 1,
        Pattern::ExclusiveScan => 0..me,
        _ => 0..size,
    };
    let content = |members: Range<usize>| Content::Numbers {
        number: reduction.number(),
        values: reduction.values(members, size, seed),
    };
    let source = if event.is_in_place(&SENT) {
        RECEIVED
    } else {
        SENT
    };
    let datatype = writer.trace.datatype(event, Role::Type);
    for (side, bytes) in [(source, given), (RECEIVED, part.end - part.start)] {
        writer.allocate(
            pending,
            event,
            side.buffer,
            0..bytes / datatype.size * datatype.extent,
        );
    }
    if !summed.is_empty() {
        let result = Block::new(0, part.end - part.start, content(summed).after(part.start));
        writer.expect(pending, event, &RECEIVED, result, None);
    }
    writer.fill(
        pending,
        event,
        &source,
        Block::new(0, given, content(me..me + 1)),
    );
}
