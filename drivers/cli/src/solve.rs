//! The flags of `shakedown solve`.

use std::path::PathBuf;

use clap::Args;

use crate::case::CaseArgs;

#[derive(Args)]
#[command(after_help = "Examples:
  shakedown solve --cells 64 --order 2
  mpirun -n 8 shakedown solve case.toml --json result.json")]
pub struct SolveArgs {
    /// Write the result as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Solve on each of these numbers of the first ranks in turn
    #[arg(long, hide = true, value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    pub counts: Vec<u32>,
    #[command(flatten)]
    pub case: CaseArgs,
}
