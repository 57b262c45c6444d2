//! Why a job has no result, and how one rank ends it.

use std::io::Write;
use std::sync::OnceLock;
use std::time::Duration;

use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use protocol::event::{Event, Wrong};
use telemetry::emit;

/// How long another rank leaves for rank 0 to end the job over the same error.
const RANK_0_FIRST: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The case cannot be solved as it was given.
    #[error("{0}")]
    BadInput(String),
    /// A check found wrong data.
    #[error("{}", .0.what)]
    Wrong(Wrong),
    /// A library or the file system failed.
    #[error("{0}")]
    Failed(String),
}

type Hook = Box<dyn Fn(&Error) + Send + Sync>;
static ON_REPORT: OnceLock<Hook> = OnceLock::new();

/// Has `record` called on the rank that reports an error.
pub fn on_report(record: impl Fn(&Error) + Send + Sync + 'static) {
    ON_REPORT.get_or_init(|| Box::new(record));
}

impl Error {
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::BadInput(_) => 2,
            Self::Wrong(_) | Self::Failed(_) => 1,
        }
    }

    /// Tells the user and the driver.
    pub fn report(&self) {
        let (label, event) = match self {
            Self::BadInput(message) => ("error", Some(Event::Refused(message.clone()))),
            Self::Wrong(wrong) => ("wrong", Some(Event::Wrong(wrong.clone()))),
            Self::Failed(_) => ("error", None),
        };
        _ = std::io::stderr().write_all(format!("{label}: {self}\n").as_bytes());
        if let Some(record) = ON_REPORT.get() {
            record(self);
        }
        event.iter().for_each(emit);
    }

    /// Ends the job over an error that the other ranks may or may not have. They may be waiting in
    /// a collective call, so nothing is freed. Rank 0 goes first, so that the message appears once.
    pub fn abort(self) -> ! {
        if running_job().is_some_and(|job| job.rank() > 0) {
            std::thread::sleep(RANK_0_FIRST);
        }
        self.abort_at_once()
    }

    pub(crate) fn abort_at_once(self) -> ! {
        self.report();
        let status = self.exit_status().into();
        match running_job() {
            Some(job) => job.abort(status),
            None => std::process::exit(status),
        }
    }
}

fn running_job() -> Option<SimpleCommunicator> {
    use mpi::environment::{is_finalized, is_initialized};
    (is_initialized() && !is_finalized()).then(SimpleCommunicator::world)
}
