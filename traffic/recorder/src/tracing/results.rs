//! Writes what a call returned: the handle that it made, and what its receives matched.

use calls::call::{Kind, Quorum, Role};
use calls::stream::{RETURN, write_number};

use super::entry::{group_number, request_count};
use super::output::write_list;
use crate::arguments::Arguments;
use crate::library;
use crate::recorder::Recorder;

const MADE: [Role; 5] = [
    Role::NewComm,
    Role::NewRequest,
    Role::NewWin,
    Role::NewFile,
    Role::NewMessage,
];

impl Recorder {
    #[inline(never)]
    pub fn trace_return(&mut self, arguments: Arguments, error: i32) {
        let (abi, Some(tracer)) = (&self.abi, &mut self.tracer) else {
            return;
        };
        let (call, record) = (arguments.call(), &mut tracer.record);
        let is_empty =
            error != 0 || (arguments.has(Role::Flag) && arguments.int_at(Role::Flag, 0) == 0);
        let (statuses, has_indices) = match call.kind {
            _ if is_empty => (0, false),
            Kind::Complete(Quorum::All | Quorum::Peek) => (request_count(arguments), false),
            Kind::Complete(Quorum::Any) => {
                (usize::from(arguments.int_at(Role::Indices, 0) >= 0), true)
            }
            Kind::Complete(_) => (arguments.int_at(Role::Completed, 0).max(0) as usize, true),
            _ => (
                usize::from(arguments.has(Role::Statuses) && !arguments.has(Role::File)),
                false,
            ),
        };
        let is_idle_poll = call.is_poll() && statuses == 0 && error == 0;
        if is_idle_poll && tracer.output.take_back(arguments.symbol.id as i64) {
            return;
        }
        let made = MADE
            .into_iter()
            .find(|&role| arguments.has(role) && !is_empty);
        let made = made.map(|role| arguments.handle_at(abi, role, 0));
        let split = made.filter(|&comm| call.kind == Kind::Split && comm != abi.comm_null);
        let members = split
            .and_then(|comm| library::members(abi, comm))
            .unwrap_or_default()
            .0;
        record.clear();
        [RETURN, 4]
            .into_iter()
            .for_each(|number| write_number(record, number));
        write_list(record, [error.into()].into_iter());
        write_list(
            record,
            made.map(|handle| group_number(abi, handle)).into_iter(),
        );
        write_list(record, members.into_iter().map(i64::from));
        write_number(record, 4 * statuses as i64);
        for nth in 0..statuses {
            let place = if has_indices {
                arguments.int_at(Role::Indices, nth)
            } else {
                nth as i32
            };
            let status = arguments.status(abi, nth);
            let [source, tag, is_cancelled] = status.map_or([-1, -1, 0], |status| {
                [status.source, status.tag, status.is_cancelled.into()]
            });
            [place, source, tag, is_cancelled]
                .into_iter()
                .for_each(|number| write_number(record, number.into()));
        }
        tracer.output.append(record);
    }
}
