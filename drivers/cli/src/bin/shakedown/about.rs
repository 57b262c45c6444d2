//! What the program says about itself: its version, its manual and shell completions.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};
use clap_complete::Shell;
use protocol::experiment::{Experiment, Workload};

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
    let libraries =
        solver_libraries(None).unwrap_or_else(|error| format!("no libraries: {error:#}"));
    format!("{own}\n{}", libraries.trim_end())
}

/// The solver's own account of its libraries, or the file of the MPI that a user's program links.
pub fn libraries_of(experiment: &Experiment) -> Vec<String> {
    let Workload::Program(program) = &experiment.workload else {
        let libraries = solver_libraries(experiment.solver.clone()).unwrap_or_default();
        // After its name and version, Open MPI tells how it was packaged.
        return libraries
            .lines()
            .flat_map(|line| line.split(',').next())
            .map(String::from)
            .collect();
    };
    let linked = Command::new("ldd")
        .args(program.command.first())
        .stdin(Stdio::null())
        .output();
    let linked = linked.map(|output| output.stdout).unwrap_or_default();
    let linked = String::from_utf8_lossy(&linked);
    let mpi = linked
        .split_whitespace()
        .filter(|word| word.contains("/libmpi.") || word.contains("/libmpich."));
    mpi.flat_map(fs::canonicalize)
        .map(|file| file.display().to_string())
        .collect()
}

fn solver_libraries(solver: Option<PathBuf>) -> Result<String> {
    let output = Command::new(solver.map_or_else(launch::programs::solver, Ok)?)
        .arg("--version")
        .output()?;
    anyhow::ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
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
