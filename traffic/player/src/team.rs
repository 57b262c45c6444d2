//! The ranks' bookkeeping. It travels through the library under test, so it is checked too.

use std::cell::Cell;
use std::fs;
use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;
use telemetry::status;
use twox_hash::XxHash3_64;

use comm::process::{cpu_mask, cpus_in};

pub struct Team<'a> {
    pub world: &'a SimpleCommunicator,
    pub rank: u32,
    pub ranks: u32,
    pub nodes: u32,
    /// The most ranks that share a core, rounded up.
    pub crowd: u32,
    /// The cores that this machine's ranks have between them.
    pub cores: u32,
    /// Where ranks share cores, the time for all to be heard once. If MPI spins, that takes time slices.
    pub turn: Duration,
    /// The ranks on one kernel. Containers that look like hosts still share memory and cores.
    machine: SimpleCommunicator,
    /// A reduction of the bookkeeping came back wrong on this rank.
    pub miscounted: Cell<bool>,
}

impl<'a> Team<'a> {
    pub fn new(world: &'a SimpleCommunicator) -> Self {
        let (machine, node) = {
            let _call = status::call("MPI_Comm_split", None);
            let kernel = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
            // A colour has 31 bits, which two of 10,000 machines would share in one job of 40.
            let split = |ranks: &SimpleCommunicator, shift: u32| {
                let colour =
                    Color::with_value((XxHash3_64::oneshot(&kernel) >> shift) as i32 & i32::MAX);
                (ranks.split_by_color(colour)).expect("every rank gave a colour")
            };
            (split(&split(world, 0), 32), world.split_shared(0))
        };
        let mut team = Self {
            world,
            rank: world.rank() as u32,
            ranks: world.size() as u32,
            nodes: 0,
            crowd: 0,
            cores: 0,
            turn: Duration::ZERO,
            machine,
            miscounted: Cell::new(false),
        };
        let cpus = team.reduce(&team.machine, &cpu_mask(), SystemOperation::bitwise_or());
        team.cores = cpus_in(&cpus).max(1);
        team.crowd = team.most((team.machine.size() as u32).div_ceil(team.cores).into()) as u32;
        team.nodes = team.sum(&[(node.rank() == 0).into()])[0] as u32;
        if team.crowd > 1 {
            team.turn = team.mean_time(|| _ = team.most(0));
        }
        team
    }

    /// Collective. The mean time of a call that waits for every rank.
    pub fn mean_time(&self, call: impl Fn()) -> Duration {
        const CALLS: u32 = 16;
        call();
        let began = Instant::now();
        (0..CALLS).for_each(|_| call());
        Duration::from_nanos(self.most((began.elapsed() / CALLS).as_nanos() as u64))
    }

    pub fn barrier(&self) {
        let _call = status::call("MPI_Barrier", None);
        self.world.barrier();
    }

    pub fn most(&self, value: u64) -> u64 {
        self.max(&[value])[0]
    }

    pub fn any(&self, holds: bool) -> bool {
        self.most(holds.into()) > 0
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
        match self.most(claim) {
            0 => result,
            first => Err(self.share(result.err().filter(|_| claim == first))),
        }
    }

    /// Gives every rank the text of the one rank that has one.
    pub fn share(&self, text: Option<String>) -> String {
        let text = text.unwrap_or_default();
        let length = self.most(text.len() as u64) as usize;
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
            self.miscounted
                .set(self.miscounted.get() || a != b || b != c);
            (a & b) | (a & c) | (b & c)
        };
        (0..values.len()).map(vote).collect()
    }
}
