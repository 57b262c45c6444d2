//! Figures about the ranks and their hosts.

use comm::{World, process};
use protocol::solved::Solved;

use crate::discretisation::Discretisation;

/// No method needs less memory an unknown than the five vectors of conjugate gradients.
const FEWEST_BYTES: u64 = 40;

/// What the ranks that share memory with this one have in common.
pub struct Host {
    is_first: bool,
    pub is_oversubscribed: bool,
}

impl Host {
    /// Refuses a case whose unknowns cannot fit the memory of some host.
    pub fn survey(world: &World, threads: usize, unknowns: u64) -> Result<Self, String> {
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
        let needed = host.count(FEWEST_BYTES * unknowns / u64::from(world.size()));
        world.agree(match comm::memory::total() {
            memory if memory < needed => Err(format!(
                "{unknowns} unknowns need over {} GiB on a host that has {} GiB",
                needed >> 30,
                memory >> 30
            )),
            _ => Ok(()),
        })?;
        Ok(Self {
            is_first: host.rank() == 0,
            is_oversubscribed: threads > usable || threads * host.size() as usize > shared,
        })
    }
}

/// The figures of the partition and the hosts, in a result that is otherwise blank.
pub fn of_ranks(discretisation: &Discretisation, host: &Host, halo_bytes: usize) -> Solved {
    let (world, cells) = (
        discretisation.network.world,
        discretisation.subdomain.cells.len() * discretisation.subdomain.mesh().subcells() as usize,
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
            discretisation.layout.interface.neighbours.len(),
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
