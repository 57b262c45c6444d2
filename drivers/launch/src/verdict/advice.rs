//! What to do next about a failure of a user's program, where its kind suggests something.

use protocol::cause::Cause;
use protocol::frame::Owner;
use protocol::guard_event::Exhausted;
use protocol::outcome::Outcome;

use super::finished::FinishedRun;

const MEMORY_SIGNALS: [&str; 2] = ["SIGSEGV", "SIGBUS"];
/// Where a heap that was damaged earlier is noticed.
const ALLOCATOR: [&str; 4] = ["malloc", "calloc", "realloc", "free"];

pub fn advise(run: &FinishedRun, outcome: &Outcome) -> Option<String> {
    let culprit = outcome
        .culprit
        .as_ref()
        .filter(|_| !run.state.is_built_in)?;
    let rank = run.ranks().get(culprit.rank? as usize)?;
    let exhausted = rank
        .signal
        .as_ref()
        .and_then(|(_, signal)| signal.exhausted.as_ref());
    let has_frame =
        |wanted: &dyn Fn(&protocol::frame::Frame) -> bool| rank.stack().iter().any(wanted);
    let is_memory_error = has_frame(&|frame| ALLOCATOR.contains(&frame.function.as_str()))
        || (rank.call().is_none()
            && culprit
                .signal
                .as_deref()
                .is_some_and(|name| MEMORY_SIGNALS.contains(&name)));
    let advice = match (outcome.cause?, exhausted) {
        (_, Some(Exhausted::Stack(_))) => {
            "Raise the limit with `ulimit -s`, or move large arrays off the stack"
        }
        (_, Some(Exhausted::ThreadStack(_))) => {
            "Give threads more stack, as with --env OMP_STACKSIZE=512M"
        }
        (_, Some(Exhausted::FileSystem(_))) => {
            "Make room on that file system, or use fewer ranks a host"
        }
        (Cause::OutOfMemory, _) => "Use fewer ranks a host (--ppn), or more hosts",
        (Cause::EarlyExit, _) => {
            "Every rank must call MPI_Finalize; one that gives up should call MPI_Abort"
        }
        (Cause::Signal, _) if is_memory_error => {
            "Memory may have been damaged earlier: --verify finds it in MPI calls, and -g -fsanitize=address elsewhere"
        }
        (Cause::Abort | Cause::ExitStatus, _)
            if culprit.source.is_none()
                && culprit.message.is_some()
                && rank.call().is_none_or(|call| call == "MPI_Abort") =>
        {
            "If the program is not meant to run at this count, give its words to --refused"
        }
        _ if culprit.source.is_none() && has_frame(&|frame| frame.owner == Owner::Program) => {
            "Build the program with -g to get the line"
        }
        _ => return None,
    };
    Some(advice.into())
}
