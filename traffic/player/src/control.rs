//! The control messages by which ranks agree on what to do next. They travel through the library
//! under test, so they are checked too.

use std::cell::Cell;
use std::time::{Duration, Instant};

use comm::process::{cpu_mask, cpus_in};
use mpi::collective::SystemOperation;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;
use telemetry::status;
use xxhash_rust::xxh3::xxh3_64;

use crate::allowance::CoreSharing;

pub struct Control<'a> {
    pub world: &'a SimpleCommunicator,
    pub rank: u32,
    pub ranks: u32,
    pub nodes: u32,
    /// The most ranks that share a core, rounded up.
    pub ranks_per_core: u32,
    /// The cores that this machine's ranks have between them.
    pub cores: u32,
    pub sharing: Option<CoreSharing>,
    /// The ranks on one kernel. Containers that look like hosts still share memory and cores.
    machine: SimpleCommunicator,
    /// A control message came back wrong on this rank.
    pub is_corrupted: Cell<bool>,
}

impl<'a> Control<'a> {
    pub fn new(world: &'a SimpleCommunicator) -> Self {
        let (machine, node) = {
            let _call = status::call("MPI_Comm_split", None);
            let kernel = procfs::sys::kernel::random::boot_id().unwrap_or_default();
            // Two splits, since one 31-bit colour would collide in one of 40 jobs on 10,000 machines.
            let split = |ranks: &SimpleCommunicator, shift: u32| {
                let colour =
                    Color::with_value((xxh3_64(kernel.as_bytes()) >> shift) as i32 & i32::MAX);
                (ranks.split_by_color(colour)).expect("every rank gave a colour")
            };
            (split(&split(world, 0), 32), world.split_shared(0))
        };
        let mut control = Self {
            world,
            rank: world.rank() as u32,
            ranks: world.size() as u32,
            nodes: 0,
            ranks_per_core: 0,
            cores: 0,
            sharing: None,
            machine,
            is_corrupted: Cell::new(false),
        };
        let cpus = control.reduce(&control.machine, &cpu_mask(), SystemOperation::bitwise_or());
        control.cores = cpus_in(&cpus).max(1);
        control.ranks_per_core = control.max_of(
            (control.machine.size() as u32)
                .div_ceil(control.cores)
                .into(),
        ) as u32;
        control.nodes = control.sum(&[(node.rank() == 0).into()])[0] as u32;
        if control.ranks_per_core > 1 {
            control.sharing = Some(CoreSharing {
                waits: control.ranks.saturating_mul(control.ranks_per_core),
                reduction_time: control.mean_time(|| _ = control.max_of(0)),
            });
        }
        control
    }

    /// Collective. The mean time of a call that waits for every rank.
    pub fn mean_time(&self, call: impl Fn()) -> Duration {
        const CALLS: u32 = 16;
        call();
        let began = Instant::now();
        (0..CALLS).for_each(|_| call());
        Duration::from_nanos(self.max_of((began.elapsed() / CALLS).as_nanos() as u64))
    }

    pub fn barrier(&self) {
        let _call = status::call("MPI_Barrier", None);
        self.world.barrier();
    }

    pub fn max_of(&self, value: u64) -> u64 {
        self.max(&[value])[0]
    }

    pub fn any(&self, holds: bool) -> bool {
        self.max_of(holds.into()) > 0
    }

    /// For values below 2^63: some libraries compare unsigned words as signed.
    pub fn max(&self, values: &[u64]) -> Vec<u64> {
        self.reduce(self.world, values, SystemOperation::max())
    }

    pub fn sum(&self, values: &[u64]) -> Vec<u64> {
        self.reduce(self.world, values, SystemOperation::sum())
    }

    pub fn sum_on_machine(&self, values: &[u64]) -> Vec<u64> {
        self.reduce(&self.machine, values, SystemOperation::sum())
    }

    /// Gives every rank the error of the lowest rank that has one.
    pub fn agree<T>(&self, result: Result<T, String>) -> Result<T, String> {
        let claim = u64::from(result.is_err()) * u64::from(self.ranks - self.rank);
        match self.max_of(claim) {
            0 => result,
            first => Err(self.share(result.err().filter(|_| claim == first))),
        }
    }

    /// Gives every rank the text of the one rank that has one.
    pub fn share(&self, text: Option<String>) -> String {
        let text = text.unwrap_or_default();
        let length = self.max_of(text.len() as u64) as usize;
        let mut words = vec![0u64; length.div_ceil(8)];
        bytemuck::cast_slice_mut(&mut words)[..text.len()].copy_from_slice(text.as_bytes());
        let words = self.reduce(self.world, &words, SystemOperation::bitwise_or());
        String::from_utf8_lossy(&bytemuck::cast_slice(&words)[..length]).into_owned()
    }

    /// Reduces three copies and lets them vote. Ranks that disagreed on what to do next would
    /// deadlock, and wrong data would then be reported as a hang.
    fn reduce(&self, over: &SimpleCommunicator, values: &[u64], how: SystemOperation) -> Vec<u64> {
        let copies = values.repeat(3);
        let mut results = vec![0; copies.len()];
        let _call = status::call("MPI_Allreduce", None);
        over.all_reduce_into(&copies, &mut results, how);
        let vote = |index| {
            let [a, b, c]: [u64; 3] = [0, 1, 2].map(|copy| results[copy * values.len() + index]);
            self.is_corrupted
                .set(self.is_corrupted.get() || a != b || b != c);
            (a & b) | (a & c) | (b & c)
        };
        (0..values.len()).map(vote).collect()
    }
}
