//! The patterns. To add one, write a small file and give it a row here and a name in `protocol`.

mod churn;
mod collectives;
mod file;
mod flood;
mod graph;
mod halo;
mod pingpong;
mod ring;
mod transpose;

use protocol::traffic::{Pattern as Name, Traffic};

use super::control::Control;
use super::plan::Pattern;
use super::setup::Setup;
use collectives::Collective;
use comm::World;

/// Collective. The pattern, or the reason why it cannot run here.
pub fn make<'w>(
    name: Name,
    world: &'w World,
    control: &Control,
    traffic: &Traffic,
    setup: &Setup,
) -> Result<Box<dyn Pattern + 'w>, String> {
    let pairs = || pingpong::Pairs::new(control.ranks, setup.like_imb);
    Ok(match name {
        Name::Pingpong => Box::new(pingpong::Pingpong(pairs()?)),
        Name::Pingping => Box::new(graph::Pingping(pairs()?)),
        Name::Sendrecv => Box::new(ring::Ring::plain()),
        Name::Exchange => Box::new(graph::Exchange),
        Name::Halo => Box::new(halo::Halo::new(
            world,
            control,
            &setup.halo,
            traffic.case.halo,
        )?),
        Name::Barrier => Box::new(collectives::Barrier),
        Name::Bcast => Box::new(Collective::BCAST),
        Name::Gather => Box::new(Collective::GATHER),
        Name::Gatherv => Box::new(Collective::GATHERV),
        Name::Scatter => Box::new(Collective::SCATTER),
        Name::Scatterv => Box::new(Collective::SCATTERV),
        Name::Allgather => Box::new(Collective::ALLGATHER),
        Name::Allgatherv => Box::new(Collective::ALLGATHERV),
        Name::Reduce => Box::new(Collective::REDUCE),
        Name::ReduceScatter => Box::new(Collective::REDUCE_SCATTER),
        Name::Allreduce => Box::new(Collective::ALLREDUCE),
        Name::Alltoall => Box::new(Collective::ALLTOALL),
        Name::Alltoallv => Box::new(Collective::ALLTOALLV),
        Name::Transpose => Box::new(transpose::Transpose::new(control)),
        Name::Flood => Box::new(flood::Flood),
        Name::Remap => Box::new(ring::Ring::remapping()),
        Name::Churn => Box::new(churn::Churn),
        Name::Threads => Box::new(ring::Ring::among_threads(traffic.case.threads.unwrap_or(2))),
        Name::File => Box::new(file::SharedFile::new(control, traffic.scratch.as_deref())?),
        Name::All => unreachable!("Traffic::patterns spells it out"),
    })
}
