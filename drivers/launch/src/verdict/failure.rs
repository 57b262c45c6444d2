//! How one rank failed.

use protocol::cause::Cause;
use protocol::guard_event::{Ending, Exhausted, FatalSignal};
use protocol::text::bytes;

use crate::state::{Abort, Moment, Rank};

#[derive(Clone, PartialEq)]
pub enum Failure {
    Signal(FatalSignal),
    Abort(Abort),
    Exit(i32),
    OutOfMemory { resident_bytes: u64 },
    EarlyExit,
    KilledWithGuard,
}

impl Failure {
    pub fn of(rank: &Rank) -> Option<(Moment, Self)> {
        if let Some((moment, signal)) = &rank.signal {
            return Some((*moment, Self::Signal(signal.clone())));
        }
        let seen = rank.abort.map(|moment| match rank.call() {
            Some("MPI_Abort") => (moment, Abort::Called),
            _ => (moment, Abort::MpiError),
        });
        match rank.abort_line.filter(|_| !rank.ended_well()).or(seen) {
            // The guard, if it survived, knows more.
            Some((_, Abort::OutOfMemory))
                if rank
                    .ending
                    .as_ref()
                    .is_some_and(|end| end.1 != Ending::Terminated) => {}
            Some((moment, how)) => return Some((rank.abort.unwrap_or(moment), Self::Abort(how))),
            None => {}
        }
        let (moment, ending) = rank.ending.clone()?;
        let failure = match ending {
            Ending::Exit(0) | Ending::Terminated => return None,
            Ending::Exit(status) => Self::Exit(status),
            Ending::Signal(name) => Self::Signal(FatalSignal {
                name,
                ..FatalSignal::default()
            }),
            Ending::OutOfMemory { resident_bytes } => Self::OutOfMemory { resident_bytes },
        };
        Some((moment, failure))
    }

    pub fn cause(&self) -> Cause {
        match self {
            Self::Signal(_) => Cause::Signal,
            Self::OutOfMemory { .. } | Self::Abort(Abort::OutOfMemory) => Cause::OutOfMemory,
            Self::Abort(_) => Cause::Abort,
            Self::Exit(_) => Cause::ExitStatus,
            Self::EarlyExit => Cause::EarlyExit,
            Self::KilledWithGuard => Cause::Killed,
        }
    }

    pub fn words(&self) -> String {
        match self {
            Self::Signal(signal) => signal.name.clone(),
            Self::Abort(Abort::Called) => "MPI_Abort".into(),
            Self::Abort(Abort::MpiError) => "a fatal MPI error".into(),
            Self::Abort(Abort::PetscError) => "a PETSc error".into(),
            Self::Exit(status) => format!("exit status {status}"),
            Self::OutOfMemory { resident_bytes: 0 } | Self::Abort(Abort::OutOfMemory) => {
                "killed for running out of memory".into()
            }
            Self::OutOfMemory { resident_bytes } => {
                format!(
                    "killed for running out of memory at {} MiB",
                    resident_bytes >> 20
                )
            }
            Self::EarlyExit => "left early with status 0".into(),
            Self::KilledWithGuard => "killed together with its guard".into(),
        }
    }

    /// ", in thread 2: a stack overflow", where there is such a thing to say.
    pub fn circumstances(&self) -> Option<String> {
        let Self::Signal(signal) = self else {
            return None;
        };
        let thread = (signal.thread > 0).then(|| format!(", in thread {}", signal.thread));
        let exhausted = signal.exhausted.as_ref().map(|exhausted| match exhausted {
            Exhausted::Stack(limit) => {
                format!(": a stack overflow, past the limit of {}", bytes(*limit))
            }
            Exhausted::ThreadStack(size) => {
                format!(": a stack overflow, past the thread's {}", bytes(*size))
            }
            Exhausted::FileSystem(folder) => format!(": the file system of {folder} is full"),
        });
        Some(thread.into_iter().chain(exhausted).collect())
    }
}
