//! `solve` and `comm` belong to `shakedown-solver`. Only their help is answered here.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use campaign::runner::CannotLaunch;
use clap::Args;
use records::case::CaseArgs;

#[derive(Args)]
#[command(after_help = "Examples:
  shakedown solve --cells 64 --order 2
  mpirun -n 8 shakedown solve case.toml --json result.json")]
pub struct SolveArgs {
    /// Write the result as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    case: CaseArgs,
}

#[derive(Args)]
pub struct CommArgs {
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,
}

/// The solver parses its own arguments once MPI has started, so that one rank reports a mistake.
pub fn is_called_for() -> bool {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    words
        .first()
        .is_some_and(|word| word == "solve" || word == "comm")
        && !words.iter().any(|word| word == "--help" || word == "-h")
}

/// Becomes the solver, with the same arguments.
pub fn exec() -> anyhow::Result<ExitCode> {
    let solver = campaign::programs::solver()?;
    let error = Command::new(&solver)
        .args(std::env::args_os().skip(1))
        .exec();
    Err(CannotLaunch(format!("{}: {error}", solver.display())).into())
}
