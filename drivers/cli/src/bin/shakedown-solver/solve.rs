//! `shakedown solve`.

use std::path::Path;
use std::time::Instant;

use comm::World;
use fem::Error;
use flags::solve::SolveArgs;
use petsc::Session;
use protocol::case::Case;
use protocol::event::Event;
use protocol::solved::Solved;
use telemetry::emit;

use crate::write;

pub fn inspect(args: &SolveArgs) -> Result<(), String> {
    let case = args.case.resolve().map_err(|error| format!("{error:#}"))?;
    fem::inspect(
        &case,
        if args.counts.is_empty() {
            &[1]
        } else {
            &args.counts
        },
    )
}

/// Whether every solve passed.
pub fn run(world: &World, args: &SolveArgs, started: Instant) -> Result<bool, Error> {
    let case = world
        .agree(args.case.resolve().map_err(|error| format!("{error:#}")))
        .map_err(Error::BadInput)?;
    let json = args.json.as_deref().filter(|_| world.rank() == 0);
    // A run that dies must not leave an earlier verdict behind, and one that is refused loses nothing.
    let file = json.filter(|path| !path.exists() || path.is_file());
    let earlier = file.and_then(|path| std::fs::read(path).ok());
    let unfinished = report::solve::ended_early("crash", "the run did not finish");
    world
        .agree(file.map_or(Ok(()), |path| write(path, &unfinished)))
        .map_err(Error::BadInput)?;
    if let Some(path) = args.json.clone() {
        comm::before_stopping(move |wrong| {
            _ = write(&path, &report::solve::ended_early("wrong", &wrong.what))
        });
    }
    let passed = solve_each_count(world, args, &case, json, started);
    if let (Err(Error::BadInput(_)), Some(path)) = (&passed, file) {
        _ = earlier.map_or_else(
            || std::fs::remove_file(path),
            |bytes| std::fs::write(path, bytes),
        );
    }
    passed
}

fn solve_each_count(
    world: &World,
    args: &SolveArgs,
    case: &Case,
    json: Option<&Path>,
    started: Instant,
) -> Result<bool, Error> {
    if let Some(count) = args.counts.iter().find(|&&count| count > world.size()) {
        return Err(Error::BadInput(format!(
            "--counts has {count}, but the job has {} ranks",
            world.size()
        )));
    }
    let session = Session::start(case.petsc.as_deref().unwrap_or_default())?;
    let solve = |ranks: &World, started| {
        let solved = fem::solve(&session, ranks, case, started)?;
        if ranks.rank() == 0 {
            session
                .unused_options()
                .iter()
                .for_each(|option| eprintln!("warning: PETSc did not use the option {option}"));
            announce(&solved, json).map_err(Error::Failed)?;
        }
        Ok(solved.failure.is_none())
    };
    if args.counts.is_empty() {
        return solve(world, started);
    }
    let mut passed = true;
    for &count in &args.counts {
        let result = world
            .first(count)
            .map_or(Ok(true), |ranks| solve(&ranks, Instant::now()));
        if let Err(Error::Failed(_)) = result {
            return result;
        }
        world.sleep_until_all_arrive();
        passed &= world.agree(result).map_err(Error::BadInput)?;
    }
    Ok(passed)
}

fn announce(solved: &Solved, json: Option<&Path>) -> Result<(), String> {
    print!("{}", report::solve::text(solved));
    emit(&Event::Solved(Box::new(solved.clone())));
    json.map_or(Ok(()), |path| write(path, &report::solve::json(solved)))
}
