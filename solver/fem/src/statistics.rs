//! Figures about the ranks and their hosts.

use comm::{World, process};
use protocol::solved::Solved;

use crate::discretisation::Discretisation;

/// What the ranks that share memory with this one have in common.
pub struct Host {
    is_first: bool,
    pub is_oversubscribed: bool,
    /// The sum over these ranks of the amount given to `survey`.
    pub total: u64,
}

impl Host {
    pub fn survey(world: &World, threads: usize, amount: u64) -> Self {
        let host = world.host();
        let mut cores = process::cpu_mask();
        cores.resize(256, 0);
        let count = |cores: &[u64]| process::cpus_in(cores) as usize;
        // This is below the mask's count where a quota, as in a container, holds all ranks together.
        let usable = std::thread::available_parallelism().map_or(1, usize::from);
        let shared = count(&host.union(&cores)).min(if usable < count(&cores) {
            usable
        } else {
            usize::MAX
        });
        Self {
            is_first: host.rank() == 0,
            is_oversubscribed: threads > usable || threads * host.size() as usize > shared,
            total: host.count(amount),
        }
    }
}

/// The figures of the partition and the hosts, in a result that is otherwise blank.
pub fn of_ranks(discretisation: &Discretisation, host: &Host, halo_bytes: usize) -> Solved {
    let (world, cells) = (
        discretisation.network.world,
        discretisation.share.cells.len(),
    );
    let mut sums = [
        host.is_first.into(),
        host.is_oversubscribed.into(),
        (cells == 0).into(),
        cells as u64,
        process::peak_memory(),
    ];
    world.add_words(&mut sums);
    let [nodes, oversubscribed, empty_ranks, all_cells, peak_bytes] = sums;
    let [cells, neighbours, halo_bytes] = world.spreads(
        [
            cells,
            discretisation.layout.seam.neighbours.len(),
            halo_bytes,
        ]
        .map(|count| count as f64),
    );
    Solved {
        ranks: world.size(),
        nodes: nodes as u32,
        cells: all_cells,
        balance: cells.max / cells.mean,
        empty_ranks: empty_ranks as u32,
        neighbours: neighbours.max as u32,
        halo_bytes: halo_bytes.max as u64,
        oversubscribed: oversubscribed > 0,
        peak_bytes,
        ..Solved::default()
    }
}
