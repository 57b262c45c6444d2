//! Sums of doubles as any MPI program makes them, compared with exact sums afterwards.

use std::cell::{Cell, RefCell};

use mpi::collective::SystemOperation;
use mpi::traits::CommunicatorCollectives;
use telemetry::status;

use crate::exact::ExactSum;
use crate::world::World;

/// Sums wait for their audit until there are this many, so that audits seldom interrupt a solve.
const MOST_PENDING: usize = 1024;

pub struct AuditedSums<'w> {
    world: &'w World,
    /// This rank's part of each sum, and the total that came back.
    pending: RefCell<Vec<[f64; 2]>>,
    audited: Cell<usize>,
}

impl<'w> AuditedSums<'w> {
    pub fn new(world: &'w World) -> Self {
        Self {
            world,
            pending: RefCell::default(),
            audited: Cell::new(0),
        }
    }

    /// Replaces each part by its sum over the ranks.
    pub fn add(&self, parts: &mut [f64]) {
        let sent = parts.to_vec();
        self.world.reductions.time(|| {
            let _call = status::call("MPI_Allreduce", None);
            let communicator = self.world.communicator();
            communicator.all_reduce_into(&sent[..], &mut *parts, SystemOperation::sum());
        });
        let pairs = sent.iter().zip(parts).map(|(&part, total)| [part, *total]);
        self.pending.borrow_mut().extend(pairs);
        if self.pending.borrow().len() >= MOST_PENDING {
            self.audit();
        }
    }

    /// Ends the job if a total is further from the exact sum than any order of addition explains.
    pub fn audit(&self) {
        let pending = self.pending.take();
        let rounding = f64::from(self.world.size()) * f64::EPSILON;
        for batch in pending.chunks(16) {
            let terms = batch.iter().flat_map(|&[part, _]| [part, part.abs()]);
            let exact = self
                .world
                .sums(&terms.map(ExactSum::from).collect::<Vec<_>>());
            for (&[_, total], &[sum, size]) in batch.iter().zip(exact.as_chunks().0) {
                if size.is_finite() && (total.is_nan() || (total - sum).abs() > rounding * size) {
                    self.world.stop_for_reduction();
                }
            }
        }
        self.audited.update(|count| count + pending.len());
    }

    pub fn audited(&self) -> usize {
        self.audited.get()
    }
}
