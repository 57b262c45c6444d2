//! What can be known of a case without solving it.

use comm::World;
use mesh::{Interface, Space, Subdomain};
use protocol::case::Case;

use crate::plan::Plan;
use crate::size::unrefined;

/// Finds the bad input that a series of solves would meet at these rank counts, before one is launched.
/// Runs that would do no work, or not the same work, are bad input here: they could show no fault.
pub fn inspect(case: &Case, counts: &[u32]) -> Result<(), String> {
    let mesh = unrefined(case)?;
    let is_alike =
        case.is_same_at_every_count() && case.partition.is_none() && case.restart.is_none();
    for &ranks in counts
        .iter()
        .filter(|&ranks| !is_alike || Some(ranks) == counts.iter().min())
    {
        let plan = Plan::on(case, &mesh, ranks)?;
        plan.read_partition()?;
        let [saved, read] = [&plan.case.checkpoint, &plan.case.restart]
            .map(|path| path.as_ref()?.canonicalize().ok());
        if read.is_some() && saved == read {
            return Err("each run would overwrite the checkpoint that the next one restarts from: give --checkpoint and --restart different names".into());
        } else if let Some(reason) = plan.lack_of_work() {
            return Err(reason);
        }
    }
    Ok(())
}

/// The solve's halo on one rank: each neighbour, the values sent to it, and the values received.
pub fn halo_graph(case: &Case, world: &World) -> Result<Vec<(u32, usize, usize)>, String> {
    let plan = world.agree(Plan::new(case, world.size()))?;
    let subdomain = Subdomain::new(plan.partition(world)?, world.rank());
    let interface = Interface::new(
        &subdomain,
        &Space::new(&plan.mesh, &subdomain.cells, case.order()),
    );
    let components = (plan.unknowns / plan.mesh.nodes(case.order())) as usize;
    let sent = |other: &mesh::interface::Neighbour| {
        other
            .sends
            .iter()
            .map(|slots| slots.places.len())
            .sum::<usize>()
    };
    Ok(interface
        .neighbours
        .iter()
        .map(|other| {
            (
                other.rank,
                components * sent(other),
                components * other.receives,
            )
        })
        .collect())
}
