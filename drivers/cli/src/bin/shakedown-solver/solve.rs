//! `shakedown solve`.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use comm::{Error, World};
use flags::solve::SolveArgs;
use protocol::event::Event;
use protocol::solved::Solved;
use telemetry::emit;

static HAS_RESULT: AtomicBool = AtomicBool::new(false);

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
    if let Some(path) = &args.json {
        guard_result_file(world, path)?;
    }
    if let Some(count) = args.counts.iter().find(|&&count| count > world.size()) {
        return Err(Error::BadInput(format!(
            "--counts has {count}, but the job has {} ranks",
            world.size()
        )));
    }
    let session = fem::start_petsc(world, case.petsc.as_deref().unwrap_or_default())?;
    let solve = |ranks: &World, started| {
        let solved = fem::solve(&session, ranks, &case, started)?;
        let announced = ranks
            .on_first_rank(|| announce(&solved, &session.unused_options(), args.json.as_deref()));
        announced.map_err(Error::BadInput)?;
        Ok(solved.failure.is_none())
    };
    let passed = match &args.counts[..] {
        [] => solve(world, started)?,
        counts => on_each_count(world, counts, |ranks| solve(ranks, Instant::now()))?,
    };
    fem::finish_petsc(world, session);
    Ok(passed)
}

/// Solves on that many of the first ranks, for each count in turn.
fn on_each_count(
    world: &World,
    counts: &[u32],
    solve: impl Fn(&World) -> Result<bool, Error>,
) -> Result<bool, Error> {
    let mut passed = true;
    for &count in counts {
        let result = match world.first(count).map_or(Ok(true), |ranks| solve(&ranks)) {
            Err(error @ (Error::Wrong(_) | Error::Failed(_))) => error.abort(),
            result => result,
        };
        world.sleep_until_all_arrive();
        passed &= world.agree(result).map_err(Error::BadInput)?;
    }
    Ok(passed)
}

/// A run that dies must not leave an earlier verdict behind, and one that is refused loses nothing.
fn guard_result_file(world: &World, path: &Path) -> Result<(), Error> {
    let is_ours = world.rank() == 0 && (!path.exists() || path.is_file());
    let earlier = is_ours.then(|| std::fs::read(path).ok()).flatten();
    let unfinished = report::solve::ended_early("crash", "the run did not finish");
    let marked = world.agree(if is_ours {
        write(path, &unfinished)
    } else {
        Ok(())
    });
    let path = path.to_owned();
    comm::on_report(move |error| match (error, &earlier) {
        (Error::Wrong(wrong), _) => {
            _ = write(&path, &report::solve::ended_early("wrong", &wrong.what))
        }
        _ if !is_ours || HAS_RESULT.load(Relaxed) => {}
        (Error::Failed(cause), _) => _ = write(&path, &report::solve::ended_early("crash", cause)),
        (Error::BadInput(_), Some(bytes)) => _ = std::fs::write(&path, bytes),
        (Error::BadInput(_), None) => _ = std::fs::remove_file(&path),
    });
    marked.map_err(Error::BadInput)
}

fn announce(solved: &Solved, unused_options: &[&str], json: Option<&Path>) -> Result<(), String> {
    for option in unused_options {
        _ = writeln!(
            std::io::stderr(),
            "warning: PETSc did not use the option {option}"
        );
    }
    let printed = std::io::stdout().write_all(report::solve::text(solved).as_bytes());
    emit(&Event::Solved(Box::new(solved.clone())));
    json.map_or(Ok(()), |path| write(path, &report::solve::json(solved)))?;
    HAS_RESULT.store(true, Relaxed);
    match printed {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("standard output: {error}"))
        }
        _ => Ok(()),
    }
}

fn write(path: &Path, text: &str) -> Result<(), String> {
    std::fs::write(path, text).map_err(|error| format!("{}: {error}", path.display()))
}
