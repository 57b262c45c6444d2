//! Writes a call's arguments before the call is made, so that one which crashes is in the stream.

use calls::call::{Kind, Pattern, Role};
use calls::element::OPERATORS;
use calls::stream::{ANY, EXCLUSIVE, IN_PLACE, NO_PEER, SELF, WORLD, write_number};
use calls::table::CallId;

use super::output::write_list;
use crate::abi::{ANY_TAG, Abi, Handle};
use crate::arguments::Arguments;
use crate::library;
use crate::recorder::Recorder;

/// The values of `MPI_LOCK_EXCLUSIVE` in Open MPI and in MPICH.
const LOCK_EXCLUSIVE: [i32; 2] = [1, 234];

/// What MPI makes of the arguments that describe one buffer. Those that it ignores may be anything.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Used,
    InPlace,
    Ignored,
}

pub fn group_number(abi: &Abi, handle: Handle) -> i64 {
    match handle {
        _ if handle == abi.world => WORLD,
        _ if handle == abi.this_process => SELF,
        _ => handle as i64,
    }
}

/// The number of requests that the call is given.
pub fn request_count(arguments: Arguments) -> usize {
    if arguments.has(Role::Length) {
        arguments.int(Role::Length).max(0) as usize
    } else {
        1
    }
}

impl Recorder {
    #[inline(never)]
    pub fn trace_entry(&mut self, arguments: Arguments, frame: usize) {
        let call = arguments.call();
        let ([sent, received], members) = self.uses(arguments);
        let (abi, Some(tracer)) = (&self.abi, &mut self.tracer) else {
            return;
        };
        let (record, output, datatypes) = (
            &mut tracer.record,
            &mut tracer.output,
            &mut tracer.datatypes,
        );
        let has_data = arguments.has(Role::SendBuffer) || arguments.has(Role::RecvBuffer);
        let needs_position = has_data && arguments.has(Role::File) && !arguments.has(Role::Offset);
        record.clear();
        write_number(record, arguments.symbol.id as i64);
        write_number(
            record,
            call.arguments.len() as i64 + i64::from(needs_position),
        );
        for (place, (&role, word)) in call
            .arguments
            .iter()
            .zip(arguments.words.iter().map(std::cell::Cell::get))
            .enumerate()
        {
            use Role::*;
            let usage = match role {
                SendBuffer | SendCount | SendCounts | SendOffsets | SendType | SendTypes => sent,
                RecvBuffer | RecvCount | RecvOffsets | RecvType | RecvTypes => received,
                RecvCounts if !arguments.has(Op) => received,
                _ => Use::Used,
            };
            let int = word as i32;
            let value = match role {
                SendBuffer | RecvBuffer if usage == Use::InPlace => Some(IN_PLACE),
                _ if usage != Use::Used => None,
                SendBuffer | RecvBuffer | Buffer | Address => Some(word as i64 & 63),
                SendCount | RecvCount | Count => Some(arguments.count(role)),
                SendType | RecvType | Type => datatypes.number(output, abi, abi.handle(word)),
                Handle if arguments.has(Win) || arguments.has(File) => {
                    datatypes.number(output, abi, abi.handle(word))
                }
                Dest | Source | Target if int == abi.proc_null => Some(NO_PEER),
                Source if int == abi.any_source => Some(ANY),
                RecvTag if int == ANY_TAG => Some(ANY),
                Dest | Source | Target | Root | SendTag | RecvTag => Some(int.into()),
                Op => abi
                    .operators
                    .iter()
                    .position(|&known| known == abi.handle(word))
                    .map(|at| at as i64),
                Comm | Win => Some(group_number(abi, abi.handle(word))),
                File | Aint | Offset => Some(word as i64),
                CommRef | WinRef | FileRef | MessageRef => {
                    Some(group_number(abi, arguments.handle_at(abi, role, 0)))
                }
                Int if has_data || arguments.has(NewWin) => Some(int.into()),
                Int if place == 0 && arguments.symbol.id == CallId::Win_lock => {
                    LOCK_EXCLUSIVE.contains(&int).then_some(EXCLUSIVE)
                }
                SendCounts | RecvCounts | SendOffsets | RecvOffsets => {
                    write_list(record, (0..members).map(|at| arguments.count_at(role, at)));
                    continue;
                }
                SendTypes | RecvTypes => {
                    let handles = (0..members).map(|at| arguments.handle_at(abi, role, at));
                    write_list(
                        record,
                        handles.map(|handle| datatypes.number(output, abi, handle).unwrap_or(-1)),
                    );
                    continue;
                }
                Requests => {
                    let handles = (0..request_count(arguments))
                        .map(|at| arguments.handle_at(abi, role, at) as i64);
                    write_list(record, handles);
                    continue;
                }
                Info => {
                    let hints = library::hints(abi, abi.handle(word)).unwrap_or_default();
                    write_list(record, hints.bytes().map(i64::from));
                    continue;
                }
                _ => None,
            };
            write_list(record, value.into_iter());
        }
        if needs_position {
            write_list(
                record,
                library::file_position(arguments.word(Role::File)).into_iter(),
            );
        }
        output.append(record);
        if !arguments.has(Role::File) {
            arguments.ask_for_statuses(
                abi,
                request_count(arguments),
                &mut self.scratch[frame].statuses,
            );
        }
    }

    /// Of the send and the receive arguments; and the length of a collective's arrays.
    fn uses(&mut self, arguments: Arguments) -> ([Use; 2], usize) {
        let used_if = |holds| if holds { Use::Used } else { Use::Ignored };
        let has_peer = |role| !arguments.has(role) || arguments.int(role) != self.abi.proc_null;
        let pattern = match arguments.call().kind {
            Kind::Collective(pattern) if arguments.has(Role::Comm) => pattern,
            Kind::OneSided => {
                let no_op = self.abi.operators[OPERATORS.len() - 1];
                return (
                    [
                        used_if(arguments.handle(&self.abi, Role::Op) != no_op),
                        Use::Used,
                    ],
                    0,
                );
            }
            _ => return ([Role::Dest, Role::Source].map(has_peer).map(used_if), 0),
        };
        let comm = self.comms.get(arguments.handle(&self.abi, Role::Comm));
        let Some(comm) =
            comm.filter(|comm| !comm.is_between_groups() && pattern != Pattern::Neighbours)
        else {
            return ([Use::Ignored; 2], 0);
        };
        let is_root = arguments.int(Role::Root) as u32 == comm.rank;
        let sides = [
            (Role::SendBuffer, is_root || pattern != Pattern::Scatter),
            (
                Role::RecvBuffer,
                is_root || !matches!(pattern, Pattern::Gather | Pattern::Reduce),
            ),
        ];
        let usage = |(role, is_used)| match is_used && arguments.word(role) == self.abi.in_place {
            true => Use::InPlace,
            false => used_if(is_used),
        };
        (sides.map(usage), comm.size as usize)
    }
}
