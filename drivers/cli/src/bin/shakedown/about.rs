//! What the program says about itself: its version, its manual and shell completions.

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result};
use clap_complete::Shell;

pub const EXAMPLES: &str = "Examples:
  shakedown doctor                                check the set-up
  shakedown sweep --ranks 1..16                   solve at every count, and say which fail
  shakedown sweep --nodes 1..8 --ppn 4 -- ./app   the same for your own program
  shakedown isolate DIR                           find what a failure in a run folder follows
  shakedown accept --hosts 'n[1-64]'              pass or fail each host and link

Exit status: 0 all passed, 1 something failed, 2 bad usage or input, 3 nothing could be launched.";

/// The linked libraries are the solver's, so asking for them costs a process. Only `--version` does.
pub fn version() -> String {
    let own = env!("CARGO_PKG_VERSION");
    if env::args_os().nth(1).is_none_or(|word| word != "--version") {
        return own.into();
    }
    let libraries = crate::libraries::of_solver(None)
        .unwrap_or_else(|error| format!("no libraries: {error:#}"));
    format!("{own}\n{}", libraries.trim_end())
}

pub fn completions(mut command: clap::Command, shell: Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "shakedown", &mut script);
    crate::output::print(script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn manual(command: clap::Command, folder: &Path) -> Result<ExitCode> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .with_context(|| format!("cannot write the manual into {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
