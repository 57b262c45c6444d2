//! The probes of `accept` and `doctor`, which users never call themselves.

use std::time::{Duration, Instant};

use comm::World;
use fem::Error;
use mpi::topology::SimpleCommunicator;
use petsc::Session;
use player::probe;
use protocol::case::Case;
use protocol::probe::Probe;
use protocol::solved::{Seconds, Solved};

/// These work where MPI cannot start.
pub fn run_without_mpi(probe: &Probe) {
    match probe {
        Probe::Inventory => probe::describe_host(),
        Probe::Scratch { folder, bytes } => probe::test_scratch(folder.as_ref(), *bytes),
        Probe::Check(check) => probe::run_check(check),
        Probe::Cores { .. } | Probe::Fill { .. } | Probe::Pairs { .. } | Probe::Flood { .. } => {
            unreachable!("it needs MPI")
        }
    }
}

pub fn run(world: &World, probe: &Probe) -> Result<(), Error> {
    match *probe {
        Probe::Inventory | Probe::Scratch { .. } | Probe::Check(_) => run_without_mpi(probe),
        Probe::Flood {
            ref rounds,
            per_host,
        } => probe::flood(rounds, per_host, world.rank()),
        Probe::Cores { stream_bytes } => probe::measure_core(stream_bytes, solver_for_one()?)?,
        Probe::Fill { unknowns } => probe::fill(unknowns, solver_for_one()?)?,
        Probe::Pairs {
            ref rounds,
            slot_seconds,
        } => probe::test_pairs(
            rounds,
            Duration::from_secs_f64(slot_seconds),
            world.rank(),
            world.size(),
        ),
    }
    Ok(())
}

/// Solves on this rank alone, with no message to any other.
fn solver_for_one() -> Result<impl Fn(&Case) -> Result<Solved, Error>, Error> {
    let session = Session::start_alone().map_err(|error| Error::Failed(error.to_string()))?;
    Ok(move |case: &Case| {
        let alone = World::new(SimpleCommunicator::self_comm());
        match fem::solve(&session, &alone, case, Instant::now()) {
            Ok(solved) => Ok(solved),
            // The other ranks go on with their own tests. No unknowns were solved for, so the rate is zero.
            Err(Error::Wrong(_)) => Ok(Solved {
                failure: Some("its arithmetic got a known answer wrong".into()),
                seconds: Seconds {
                    solve: 1.0,
                    ..Seconds::default()
                },
                ..Solved::default()
            }),
            // The user gave no input here, and a refusal is this rank's alone.
            Err(error) => Err(Error::Failed(error.to_string())),
        }
    })
}
