//! What can be known of a case without solving it.

use comm::World;
use mesh::{Basis, Interface, Space, Subdomain};
use protocol::case::Case;

use crate::model::Model;
use crate::plan::Plan;

/// Finds the bad input that a series of solves would meet at these rank counts, before one is launched.
/// Runs that would do no work, or not the same work, are bad input here: they could show no fault.
pub fn inspect(case: &Case, counts: &[u32]) -> Result<(), String> {
    let common = (!case.has_a_mesh_for_each_count())
        .then(|| Model::new(case))
        .transpose()?;
    let is_alike =
        case.is_same_at_every_count() && case.partition.is_none() && case.restart.is_none();
    for &ranks in counts
        .iter()
        .filter(|&ranks| !is_alike || Some(ranks) == counts.iter().min())
    {
        let plan = match &common {
            Some(model) => Plan::on(case, model, ranks)?,
            None => Plan::new(case, ranks)?,
        };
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
    let basis = Basis {
        order: case.order(),
        cuts: plan.mesh.cuts(),
    };
    let interface = Interface::new(
        &subdomain,
        &Space::with_basis(&plan.mesh, &subdomain.cells, basis),
    );
    let components = (plan.unknowns / plan.mesh.nodes(basis.steps())) as usize;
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
