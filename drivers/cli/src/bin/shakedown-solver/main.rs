//! What runs on the ranks. `shakedown` executes it, so users need only that name.

mod probe;
mod replay;
mod solve;
mod traffic;

use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use comm::{Error, World};
use flags::comm::CommArgs;
use flags::replay::ReplayArgs;
use flags::solve::SolveArgs;
use protocol::event::Event;
use protocol::probe::Probe;
use telemetry::emit;
use telemetry::status;

#[derive(Parser)]
#[command(name = "shakedown", bin_name = "shakedown")]
enum Command {
    Solve(SolveArgs),
    Comm(CommArgs),
    Replay(ReplayArgs),
    /// Checks a case without starting MPI
    Inspect(SolveArgs),
}

#[global_allocator]
static ALLOCATOR: comm::Allocator = comm::Allocator;

fn main() -> ExitCode {
    // Unwinding would wait in collective calls for ranks that are not coming.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::abort();
    }));
    if std::env::args_os()
        .nth(1)
        .is_some_and(|word| word == "--version")
    {
        let mpi = mpi::environment::library_version().unwrap_or_default();
        let mpi = mpi
            .lines()
            .next()
            .unwrap_or_default()
            .trim_end_matches('\0');
        _ = writeln!(std::io::stdout(), "{mpi}\n{}", fem::libraries().join("\n"));
        return ExitCode::SUCCESS;
    }
    let words = std::env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into());
    let probe = Probe::from_args(&words.collect::<Vec<_>>());
    if let Some(probe) = probe.as_ref().filter(|probe| !probe.needs_mpi()) {
        probe::run_without_mpi(probe);
        return ExitCode::SUCCESS;
    }
    let command = Command::try_parse();
    if let Ok(Command::Solve(_) | Command::Inspect(_)) = &command {
        comm::settings::prepare_for_files();
    }
    if let Ok(Command::Inspect(args)) = &command {
        return solve::inspect(args).map_or_else(
            |message| report(&Error::BadInput(message)),
            |()| ExitCode::SUCCESS,
        );
    }

    status::phase("start-up");
    let starting = status::call("MPI_Init", None);
    let threading = match &command {
        Ok(Command::Comm(args)) => traffic::threading(args),
        Ok(Command::Replay(_)) => mpi::Threading::Single,
        _ => mpi::Threading::Funneled,
    };
    let (universe, _) = mpi::initialize_with_threading(threading).expect("MPI starts once");
    drop(starting);
    let (world, started) = (World::new(universe.world()), Instant::now());
    emit(&Event::Started { size: world.size() });
    if let Some(probe) = probe {
        // With no barrier after it, which one dead link would hang.
        return conclude(&world, probe::run(&world, &probe).map(|()| true));
    }
    let passed = match command {
        Ok(Command::Solve(args) | Command::Inspect(args)) => solve::run(&world, &args, started),
        Ok(Command::Comm(args)) => traffic::run(&world, &args),
        Ok(Command::Replay(args)) => replay::run(&world, &args),
        Err(error) => Err(Error::BadInput(
            error
                .to_string()
                .trim_start_matches("error: ")
                .trim_end()
                .into(),
        )),
    };
    let code = conclude(&world, passed);
    // A launcher ends the job at the first failing exit, so nobody leaves before rank 0 has spoken.
    world.barrier();
    let _call = status::call("MPI_Finalize", None);
    drop((world, universe));
    code
}

fn conclude(world: &World, passed: Result<bool, Error>) -> ExitCode {
    match passed {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        // A library may have failed on this rank alone.
        Err(error @ Error::Failed(_)) => error.abort(),
        Err(error) if world.rank() == 0 => report(&error),
        Err(error) => ExitCode::from(error.exit_status()),
    }
}

fn report(error: &Error) -> ExitCode {
    error.report();
    ExitCode::from(error.exit_status())
}
