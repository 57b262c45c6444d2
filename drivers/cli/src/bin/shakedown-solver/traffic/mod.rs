//! `shakedown comm`.

mod report;

use comm::World;
use fem::Error;
use flags::comm::CommArgs;
use mpi::Threading;
use player::Setup;
use protocol::outcome::Verdict;
use protocol::traffic::Pattern;

use self::report::{Report, write_json};

/// Open MPI takes locks at any level above single, which adds half to the latency of small messages.
pub fn threading(args: &CommArgs) -> Threading {
    match args.traffic().patterns().contains(&Pattern::Threads) {
        true => Threading::Funneled,
        false => Threading::Single,
    }
}

/// Whether the run passed.
pub fn run(world: &World, args: &CommArgs) -> Result<bool, Error> {
    let report = Report::new(args, world.rank());
    let (setup, listener) = (prepare(world, args), |update| report.update(update));
    player::run(world, &args.traffic(), setup, &listener).map_err(Error::BadInput)?;
    match report.finish().map_err(Error::Failed)? {
        // A sweep goes on to its other counts. It reads this verdict from the results.
        Verdict::Refused if telemetry::is_guarded() => Ok(true),
        Verdict::Refused => Err(Error::BadInput(
            "nothing could be run, so nothing was checked".into(),
        )),
        verdict => Ok(verdict == Verdict::Pass),
    }
}

fn prepare(world: &World, args: &CommArgs) -> Result<Setup, String> {
    let traffic = args.traffic();
    let case = flags::case::resolve(traffic.case.clone()).map_err(|error| error.to_string())?;
    let halo = match traffic.patterns().contains(&Pattern::Halo) {
        true => fem::halo_graph(&case, world)?,
        false => Vec::new(),
    };
    if let Some(folder) = &traffic.scratch {
        let rank = world.rank();
        let usable = match rank {
            0 => tempfile::tempfile_in(folder).map(drop),
            _ => folder.metadata().map(drop),
        };
        let name = folder.display();
        usable.map_err(|error| format!("--scratch {name}: rank {rank} cannot use it: {error}"))?;
    }
    if let (0, Some(path)) = (world.rank(), &args.json) {
        // Emptied first, so that a run that dies leaves no earlier verdict behind.
        write_json(path, "")?;
    }
    Ok(Setup {
        halo,
        like_imb: args.imb,
    })
}
