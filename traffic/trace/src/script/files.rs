//! Calls on files. Each open gets a new file, in which every byte has a value that its offset decides.
//! What a rank will read is stored before the open, and what it wrote is read back after the close.

use std::collections::HashMap;
use std::ops::Range;

use calls::call::{Kind, Role};
use calls::table::CallId;
use itertools::Itertools;

use super::instruction::{Argument, Content};
use super::writer::{Block, Pending, Writer};
use crate::datatype::{append, length};
use crate::event::{Event, RECEIVED, SENT, Side};
use crate::legality::has_data;
use crate::model::{BYTE, SELF, Trace, WORLD};

/// Storing and reading back go in pieces of at most this many bytes.
const PIECE: i64 = 1 << 28;

pub struct Files(HashMap<usize, File>);

#[derive(Default)]
struct File {
    /// The communicator that it is opened on.
    comm: usize,
    seed: u32,
    /// The call of `MPI_File_set_view` that is in force.
    view: Option<Event>,
    /// All that this rank reads and writes.
    read: Vec<Range<i64>>,
    written: Vec<Range<i64>>,
    /// Whether any rank does.
    is_read: bool,
    is_written: bool,
}

impl Files {
    pub fn of(trace: &Trace, rank: usize) -> Self {
        let mut files = HashMap::<usize, File>::new();
        for (other, events) in trace.ranks.iter().enumerate() {
            for event in events.iter().filter(|event| event.call.has(Role::File)) {
                let file = files.entry(event.index(Role::File)).or_default();
                file.is_read |= event.call.has(Role::RecvBuffer);
                file.is_written |= event.call.has(Role::SendBuffer);
                if other == rank && event.is(CallId::File_set_view) {
                    file.view = Some(event.clone());
                } else if other == rank && has_data(event) {
                    let ranges = file.ranges(trace, event);
                    if side(event) == SENT {
                        &mut file.written
                    } else {
                        &mut file.read
                    }
                    .extend(ranges);
                }
            }
        }
        Self(files)
    }

    pub fn play(&mut self, writer: &mut Writer, event: &Event, seed: u32) {
        let number = event.product().or(event.subject()).unwrap_or(WORLD);
        let file = self.0.entry(number).or_default();
        if event.is(CallId::File_open) {
            (file.comm, file.seed, file.view) = (event.index(Role::Comm), seed, None);
            if file.is_read {
                file.access_alone(writer, number, CallId::File_write_at, &file.read);
                writer.barrier(file.comm);
            }
            // The program may free its communicator before the file.
            if file.comm > SELF {
                let copy = number + writer.trace.groups.len();
                writer.call(
                    &Event::of(
                        CallId::Comm_dup,
                        &[(Role::Comm, file.comm as i64), (Role::NewComm, copy as i64)],
                    ),
                    Pending::default(),
                );
                file.comm = copy;
            }
        } else if event.is(CallId::File_set_view) {
            file.view = Some(event.clone());
        }
        file.access(writer, event, &file.ranges(writer.trace, event));
        if event.call.kind == Kind::Close {
            file.check_and_delete(writer, number);
        }
    }
}

fn side(event: &Event) -> Side {
    if event.call.has(Role::SendBuffer) {
        SENT
    } else {
        RECEIVED
    }
}

impl File {
    /// The bytes of the file that a call reads or writes, in order.
    fn ranges(&self, trace: &Trace, event: &Event) -> Vec<Range<i64>> {
        let bytes = if has_data(event) {
            trace.bytes(event, &side(event), 0)
        } else {
            0
        };
        let Some(view) = &self.view else {
            return trace.types[BYTE as usize].ranges(event.int(Role::Offset), bytes);
        };
        let [unit, layout] = [2, 3]
            .map(|place| &trace.types[*view.arguments()[place].first().unwrap_or(&BYTE) as usize]);
        let (start, ranges) = (
            view.int(Role::Offset),
            layout.ranges(event.int(Role::Offset) * unit.size, bytes),
        );
        ranges
            .into_iter()
            .map(|range| start + range.start..start + range.end)
            .collect()
    }

    fn access(&self, writer: &mut Writer, event: &Event, ranges: &[Range<i64>]) {
        let (side, mut pending, mut skipped) = (side(event), Pending::default(), 0);
        writer.allocate_side(&mut pending, event, &side, 1);
        for range in ranges {
            let block = Block {
                skipped,
                ..Block::new(0, length(range), Content::bytes(self.seed, range.start))
            };
            match side == SENT {
                true => writer.fill(&pending, event, &side, block),
                false => writer.expect(&mut pending, event, &side, block, None),
            }
            skipped += length(range);
        }
        writer.call(event, pending);
    }

    /// Opens the file on this rank alone, and writes or reads these bytes with the plainest call.
    fn access_alone(&self, writer: &mut Writer, number: usize, id: CallId, ranges: &[Range<i64>]) {
        let mut joined = Vec::new();
        for range in ranges.iter().sorted_by_key(|range| range.start) {
            let end = joined.last().map_or(0, |last: &Range<i64>| last.end);
            append(&mut joined, range.start.max(end)..range.end);
        }
        if joined.is_empty() {
            return;
        }
        let file = number as i64;
        writer.call(
            &Event::of(
                CallId::File_open,
                &[(Role::Comm, SELF as i64), (Role::NewFile, file)],
            ),
            Pending::default(),
        );
        for range in joined {
            for start in range.clone().step_by(PIECE as usize) {
                let piece = start..range.end.min(start + PIECE);
                let event = Event::of(id, &[(Role::File, file), (Role::Offset, start)]);
                self.access(
                    writer,
                    &event.with(side(&event).count, [length(&piece)]),
                    &[piece],
                );
            }
        }
        writer.call(
            &Event::of(CallId::File_close, &[(Role::FileRef, file)]),
            Pending::default(),
        );
    }

    /// Close, barrier and open is MPI's rule for seeing what has been written.
    fn check_and_delete(&self, writer: &mut Writer, number: usize) {
        writer.barrier(self.comm);
        if self.is_written {
            self.access_alone(writer, number, CallId::File_read_at, &self.written);
            writer.barrier(self.comm);
        }
        if writer.trace.member(number, writer.rank) == Some(0) {
            writer.call_with(
                CallId::File_delete,
                vec![Argument::Path(number), Argument::Constant("MPI_INFO_NULL")],
            );
        }
        // The next round makes the file again.
        writer.barrier(self.comm);
        if self.comm > SELF {
            writer.call(
                &Event::of(CallId::Comm_free, &[(Role::CommRef, self.comm as i64)]),
                Pending::default(),
            );
        }
    }
}
