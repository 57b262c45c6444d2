//! Calls that a replay cannot make as they are, and what it makes instead.

use calls::call::{Kind, Role, SendMode};
use calls::table::CallId;
use itertools::Itertools;

use super::tables::Tables;
use crate::event::{Event, RECEIVED, SENT, Side, operator_named};
use crate::legality::{can_replay, has_data};
use crate::model::{BYTE, Trace};
use crate::reduction::Reduction;

/// Calls that use the file's own position, and those that take an offset.
const AT_AN_OFFSET: [(CallId, CallId); 8] = {
    use CallId::*;
    [
        (File_read, File_read_at),
        (File_iread, File_iread_at),
        (File_read_all, File_read_at_all),
        (File_iread_all, File_iread_at_all),
        (File_write, File_write_at),
        (File_iwrite, File_iwrite_at),
        (File_write_all, File_write_at_all),
        (File_iwrite_all, File_iwrite_at_all),
    ]
};

/// `None` if there is no equivalent. `position` is that of the call's file.
pub fn equivalent(tables: &mut Tables, event: &Event, position: &[i64]) -> Option<Event> {
    let new = other_call(event).map_or_else(|| event.clone(), |id| event.renamed(id));
    let new = match new.call.has(Role::Offset) && !event.call.has(Role::Offset) {
        true => new.with(Role::Offset, position),
        false => new,
    };
    let has_gaps = |role| !tables.trace.datatype(&new, role).is_dense();
    if !can_replay(&new)
        || (new.call.kind == Kind::OneSided && has_data(&new) && has_gaps(Role::Handle))
    {
        return None;
    }
    tables.note_replaced(event.call.name, new.call.name);
    let new = [SENT, RECEIVED].iter().fold(new, |event, side| {
        without_overlaps(&tables.trace, event, side)
    });
    Some(with_known_operator(tables, new))
}

fn other_call(event: &Event) -> Option<CallId> {
    use CallId::*;
    let is_blocking = !event.call.has(Role::NewRequest);
    Some(match event.call.kind {
        // Nothing waits for a buffered send, and after shrinking a ready one may be early.
        Kind::Send(SendMode::Ready) if is_blocking => Send,
        Kind::Send(SendMode::Ready | SendMode::Buffered) => Isend,
        Kind::PersistentSend(SendMode::Synchronous) => Issend,
        Kind::PersistentSend(_) => Isend,
        Kind::PersistentReceive => Irecv,
        Kind::MatchedReceive if is_blocking => Recv,
        Kind::MatchedReceive => Irecv,
        Kind::Probe => Probe,
        // On other hosts, only a split gives the same members.
        Kind::Split => Comm_split,
        Kind::FreeComm => Comm_free,
        _ if event.is(Comm_dup_with_info) => Comm_dup,
        _ if event.is(Win_allocate_shared) => Win_allocate,
        _ => AT_AN_OFFSET.iter().find(|row| event.is(row.0))?.1,
    })
}

/// A program may send the same bytes to several ranks. Ours differ for each, so they need their own places.
fn without_overlaps(trace: &Trace, event: Event, side: &Side) -> Event {
    let blocks =
        (0..event.list(side.offsets).len()).map(|member| trace.layout(&event, side, member));
    let ranges = blocks
        .clone()
        .flat_map(|block| block.ranges(0, block.bytes().max(0)));
    if ranges
        .sorted_by_key(|range| range.start)
        .tuple_windows()
        .all(|(first, next)| first.end <= next.start)
    {
        return event;
    }
    let mut end = 0;
    let offsets = blocks.map(|block| {
        let span = block.datatype.span(block.count);
        let unit = if event.call.has(side.datatypes) {
            8
        } else {
            block.datatype.extent.max(1)
        };
        let units = -(span.start - end).div_euclid(unit);
        end = units * unit + span.end;
        if event.call.has(side.datatypes) {
            units * unit
        } else {
            units
        }
    });
    event.with(side.offsets, offsets.collect_vec())
}

fn with_known_operator(tables: &mut Tables, event: Event) -> Event {
    if !event.call.has(Role::Op) {
        return event;
    }
    let operator = event
        .operator()
        .map_or("a user's operator".into(), |name| format!("MPI_{name}"));
    if event.call.kind == Kind::OneSided {
        if matches!(
            event.operator(),
            Some("PROD" | "LAND" | "LOR" | "LXOR" | "MINLOC" | "MAXLOC") | None
        ) {
            tables.note_replaced(&format!("{operator} in a window"), "MPI_REPLACE");
            return event.with(Role::Op, [operator_named("REPLACE")]);
        }
    } else if Reduction::of(&tables.trace, &event).is_none() {
        let datatype = tables.trace.datatype(&event, Role::Type);
        let (name, size) = (
            datatype.name().unwrap_or("a derived datatype"),
            datatype.size,
        );
        tables.note_replaced(&format!("{operator} on {name}"), "MPI_BXOR on bytes");
        return event.map(|role, list| match role {
            Role::Count | Role::RecvCounts => list.iter().map(|count| count * size).collect(),
            Role::Type => vec![BYTE],
            Role::Op => vec![operator_named("BXOR")],
            _ => list.to_vec(),
        });
    }
    event
}
