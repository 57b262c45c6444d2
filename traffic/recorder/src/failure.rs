//! `MPI_Abort` and fatal errors. Launchers answer both by killing every guard, some of them at
//! once, so the rank waits a moment until its guard has reported.
#![allow(unsafe_code)]

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use calls::layout::{Failure, Header};

use crate::abi::{Abi, Handle};
use crate::arguments::Arguments;
use crate::library;
use crate::recorder::Recorder;
use crate::shared::Thread;

const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// A copy for the handler, which may be called while the recorder is in use.
static ABI: OnceLock<Abi> = OnceLock::new();

/// Notes the thread's call as the rank's failure, unless it has one.
pub fn report(thread: &Thread, failure: Failure, code: i32, message: &str) -> Option<()> {
    let (symbol, caller) = thread.call.get()?;
    let header = thread.with_recorder(|recorder| {
        let site = recorder.sites.find(recorder.record, symbol.id, caller);
        let header = &mut recorder.record.header;
        if header.failure == Failure::None as u8 {
            (header.failure_site, header.failure_code) = (site, code);
            header.failure_thread = thread.id.get();
            header.message = message.as_bytes().into();
            std::sync::atomic::fence(std::sync::atomic::Ordering::Release);
            header.failure = failure as u8;
        }
        Some(std::ptr::from_ref::<Header>(header))
    })?;
    let start = Instant::now();
    // SAFETY: the record stays mapped, and the guard sets this byte.
    while unsafe { (&raw const (*header).failure_is_read).read_volatile() } == 0
        && start.elapsed() < LONGEST_WAIT
    {
        std::thread::sleep(Duration::from_millis(5));
    }
    Some(())
}

/// Stands in for `MPI_ERRORS_ARE_FATAL`, and ends in it.
unsafe extern "C" fn on_error(comm: *mut Handle, code: *mut i32, function: usize) {
    let (thread, abi) = (Thread::current(), ABI.wait());
    // SAFETY: the library points to the error's code.
    if let Some((class, message)) = library::describe_error(unsafe { *code }) {
        let failure = if class == abi.truncation_class {
            Failure::Truncation
        } else {
            Failure::Error
        };
        report(thread, failure, class, &message);
    }
    // SAFETY: the library's own arguments.
    unsafe { library::fail(abi, comm, code, function) };
}

impl Recorder {
    /// Other communicators inherit the handler from these two.
    pub fn install_error_handler(&mut self) -> Option<()> {
        ABI.get_or_init(|| self.abi);
        let handler = library::create_error_handler(on_error)?;
        self.error_handler = Some(handler);
        for comm in [self.abi.world, self.abi.this_process] {
            if library::error_handler(comm)? == self.abi.errors_are_fatal {
                library::set_error_handler(comm, handler);
            }
        }
        Some(())
    }
}

/// Answers a program that asks for a communicator's handler as if ours were not there.
pub fn get_error_handler(thread: &Thread, arguments: Arguments) -> usize {
    let disguised = thread.with_recorder(|recorder| {
        let (comm, ours) = (
            arguments.handle(&recorder.abi, calls::call::Role::Comm),
            recorder.error_handler?,
        );
        let is_valid = comm != 0 && comm != recorder.abi.comm_null;
        (is_valid && library::error_handler(comm)? == ours).then(|| {
            library::set_error_handler(comm, recorder.abi.errors_are_fatal);
            let result = arguments.pass_on();
            library::set_error_handler(comm, ours);
            result
        })
    });
    disguised.unwrap_or_else(|| arguments.pass_on())
}
