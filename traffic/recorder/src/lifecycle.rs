//! The start and the end of MPI.

use std::collections::BTreeSet;

use calls::layout::{MisuseKind, Stage};

use crate::abi::THREAD_MULTIPLE;
use crate::clock::Clock;
use crate::recorder::Recorder;
use crate::tracing::Tracer;
use crate::{library, shared};

/// The process's threads.
pub fn threads() -> BTreeSet<u32> {
    let entries = std::fs::read_dir("/proc/self/task")
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

impl Recorder {
    /// `earlier` are the threads from before `MPI_Init`.
    pub fn begin(&mut self, earlier: &BTreeSet<u32>) -> Option<()> {
        let header = &mut self.record.header;
        header.stage = Stage::Unsupported as u8;
        (header.world_rank, header.world_size) = library::rank_and_size(self.abi.world)?;
        if library::thread_level()? == THREAD_MULTIPLE {
            header.is_multiple = 1;
            shared::require_lock();
        }
        for &thread in threads().difference(earlier) {
            header.library_threads.push(thread);
        }
        self.comms.add_predefined(self.record, &self.abi);
        self.tracer = Tracer::start(self.record.header.world_rank);
        self.install_error_handler();
        self.record.header.started = Clock::Exact.read();
        self.record.header.stage = Stage::Running as u8;
        Some(())
    }

    pub fn enter_finalize(&mut self) {
        self.record.header.ended = Clock::Exact.read();
        self.record.header.stage = Stage::Finalizing as u8;
    }

    /// Only now is a request lost, since callbacks within `MPI_Finalize` may complete it.
    pub fn leave_finalize(&mut self) {
        let slots = self
            .operations
            .requests
            .values()
            .filter_map(|request| request.slot);
        let lost = slots.filter(|&slot| {
            self.record.slots[slot].stamp != 0 && !self.operations.details[slot].is_cancelled
        });
        let sites: BTreeSet<u16> = lost
            .map(|slot| self.record.slots[slot].entry.site)
            .collect();
        if self.record.header.has_gaps == 0 {
            sites
                .into_iter()
                .for_each(|site| self.misuse(MisuseKind::RequestNeverCompleted, site, 0, 0));
        }
        self.record.header.stage = Stage::Finalized as u8;
    }
}
