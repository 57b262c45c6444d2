//! `solve`, `comm` and `replay` belong to `shakedown-solver`. Only their help is answered here.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use clap::Arg;
use protocol::runner::CannotLaunch;

/// Unless these are 1, a lone Open MPI rank starts a daemon, which wants ssh and a port, and OpenBLAS
/// starts a thread for every core on every rank.
pub const QUIET: [&str; 2] = ["OMPI_MCA_ess_singleton_isolated", "OPENBLAS_NUM_THREADS"];

/// For `comm`, where most of a case's flags change nothing.
pub fn hide_case_flags(flag: Arg) -> Arg {
    let is_of_the_case = flag
        .get_help_heading()
        .is_some_and(|heading| heading == flags::case::HEADING);
    flag.hide(is_of_the_case)
}

/// The solver parses its own arguments once MPI has started, so that one rank reports a mistake.
pub fn is_called_for() -> bool {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    words
        .first()
        .is_some_and(|word| word == "solve" || word == "comm" || word == "replay")
        && !words
            .iter()
            .any(|word| word == "--help" || word == "-h" || word == "--print-c")
}

/// Becomes the solver, with the same arguments.
pub fn exec() -> anyhow::Result<ExitCode> {
    let solver = launch::programs::solver()?;
    let quiet = QUIET.into_iter();
    let error = Command::new(&solver)
        .envs(
            quiet
                .filter(|name| std::env::var_os(name).is_none())
                .map(|name| (name, "1")),
        )
        .args(std::env::args_os().skip(1))
        .exec();
    Err(CannotLaunch::new(
        format!("{}: {error}", solver.display()),
        "install Shakedown again",
    )
    .into())
}
