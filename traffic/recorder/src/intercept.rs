//! Where every exported function leads.

use calls::call::{Call, Kind, Role};
use calls::layout::{Failure, Stage};
use calls::table::CallId;

use crate::arguments::{Arguments, Symbol, Words};
use crate::shared::Thread;
use crate::stack::Caller;
use crate::{failure, lifecycle};

/// The calls that programs make by the million get code of their own, in which the compiler has
/// read their row of the table.
pub extern "C-unwind" fn intercept(
    symbol: &'static Symbol,
    words: &Words,
    return_address: usize,
    stack_pointer: usize,
) -> usize {
    let caller = Caller {
        return_address,
        stack_pointer,
    };
    macro_rules! specialised {
        ($($id:ident)*) => {
            match symbol.id {
                $(CallId::$id => follow(|_| &const { *CallId::$id.call() }, symbol, words, caller),)*
                _ => follow(|symbol| symbol.call, symbol, words, caller),
            }
        };
    }
    specialised!(Send Recv Isend Irecv Sendrecv Wait Waitall Test Iprobe Barrier Bcast Allreduce)
}

#[inline(never)]
fn follow(
    row: impl Fn(&Symbol) -> &'static Call,
    symbol: &'static Symbol,
    words: &Words,
    caller: Caller,
) -> usize {
    let (thread, call) = (Thread::current(), row(symbol));
    let arguments = Arguments {
        symbol,
        call,
        words,
    };
    if let Some((outer, outer_caller)) = thread.call.get() {
        if caller.stack_pointer < outer_caller.stack_pointer {
            return nested(thread, outer, arguments, caller);
        }
        // A `longjmp` has left that call.
        drop(InCall(thread));
    }
    thread.call.set(Some((symbol, caller)));
    let _in_call = InCall(thread);
    match call.kind {
        Kind::Local => arguments.pass_on(),
        Kind::Init | Kind::SessionInit => start(thread, arguments),
        Kind::Abort => abort(thread, arguments),
        Kind::GetErrorHandler => failure::get_error_handler(thread, arguments),
        _ => {
            let Some(visit) = thread.with_recorder(
                #[inline(always)]
                |recorder| recorder.enter(arguments, caller, thread.id.get()),
            ) else {
                return arguments.pass_on();
            };
            thread.frame.set(Some(visit.frame));
            let result = arguments.pass_on();
            if thread.frame.take().is_some() {
                thread.with_recorder(
                    #[inline(always)]
                    |recorder| {
                        recorder.leave(arguments, visit, result as i32);
                        Some(())
                    },
                );
            }
            result
        }
    }
}

/// Ends the thread's call, also when an error handler throws an exception through it.
struct InCall(&'static Thread);

impl Drop for InCall {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(frame) = self.0.frame.take() {
            abandon(self.0, frame);
        }
        self.0.call.set(None);
    }
}

#[cold]
fn abandon(thread: &Thread, frame: usize) {
    thread.with_recorder(|recorder| {
        recorder.abandon(frame);
        Some(())
    });
}

/// A call from within another: by a tool, by the library itself, or by the program's callback.
#[cold]
fn nested(thread: &Thread, outer: &Symbol, arguments: Arguments, caller: Caller) -> usize {
    let runs_callbacks = matches!(
        outer.call.kind,
        Kind::Finalize | Kind::FreeComm | Kind::FreeType
    );
    let kind = arguments.call().kind;
    match kind {
        Kind::Local => {}
        Kind::Abort => {
            let outer = thread.call.replace(Some((arguments.symbol, caller)));
            let result = abort(thread, arguments);
            thread.call.set(outer);
            return result;
        }
        Kind::FreeComm | Kind::FreeType | Kind::Close => {
            thread.with_recorder(|recorder| {
                recorder.forget(arguments);
                Some(())
            });
        }
        Kind::Finalize | Kind::CommitType | Kind::GetErrorHandler => {}
        _ if runs_callbacks => {
            thread.with_recorder(|recorder| {
                recorder.record.header.has_gaps = 1;
                Some(())
            });
        }
        _ => {}
    }
    arguments.pass_on()
}

#[cold]
fn start(thread: &Thread, arguments: Arguments) -> usize {
    let is_first = thread.with_recorder(|recorder| {
        let header = &mut recorder.record.header;
        let is_first = header.stage == Stage::NotStarted as u8;
        match arguments.call().kind {
            Kind::Init if is_first => header.stage = Stage::Starting as u8,
            Kind::Init => {}
            // A session's communicators are unknown, and outlast `MPI_Finalize`.
            _ => header.stage = Stage::Unsupported as u8,
        }
        (header.stage == Stage::Starting as u8).then_some(())
    });
    let earlier = is_first.map(|()| lifecycle::threads());
    let result = arguments.pass_on();
    if let Some(earlier) = earlier.filter(|_| result as i32 == 0) {
        thread.with_recorder(|recorder| recorder.begin(&earlier));
    }
    result
}

#[cold]
fn abort(thread: &Thread, arguments: Arguments) -> usize {
    failure::report(thread, Failure::Abort, arguments.int(Role::Int), "");
    arguments.pass_on()
}
