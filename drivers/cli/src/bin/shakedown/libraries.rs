//! The libraries that a workload runs on, and their switches.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use itertools::chain;
use launch::programs;
use planners::isolate::switches::{Switch, SwitchTable};
use protocol::experiment::{Experiment, Workload};

/// The shipped switches, then those that `SHAKEDOWN_SWITCHES` names, then those of `site_files`.
pub fn switch_table(site_files: &[PathBuf]) -> Result<SwitchTable> {
    let mut table = SwitchTable::shipped();
    let from_module = std::env::var_os("SHAKEDOWN_SWITCHES").unwrap_or_default();
    let from_module = std::env::split_paths(&from_module).filter(|path| path != Path::new(""));
    for path in from_module.chain(site_files.iter().cloned()) {
        let mut add = || table.add(&std::fs::read_to_string(&path)?);
        add().with_context(|| path.display().to_string())?;
    }
    Ok(table)
}

/// What `ldd` says of the program that `experiment` runs. A script links no MPI library, and is
/// taken to use the same one as the solver.
pub fn linked(experiment: &Experiment) -> String {
    let solvers = [experiment.solver.clone(), programs::solver().ok()];
    first_with_mpi(
        experiment,
        chain!(own_program(experiment), solvers.into_iter().flatten()),
    )
}

fn own_program(experiment: &Experiment) -> Option<PathBuf> {
    match &experiment.workload {
        Workload::Program(program) => programs::find(program.command.first()?),
        _ => None,
    }
}

fn first_with_mpi(experiment: &Experiment, programs: impl IntoIterator<Item = PathBuf>) -> String {
    let search_path = experiment.env.get_key_value("LD_LIBRARY_PATH");
    let mut links = programs
        .into_iter()
        .filter_map(|path| printed(Command::new("ldd").arg(path).envs(search_path)));
    links
        .find(|text| text.contains("libmpi"))
        .unwrap_or_default()
}

/// The solver's own account of its libraries, or the file of the MPI that a user's program links.
pub fn names(experiment: &Experiment) -> Vec<String> {
    if !matches!(experiment.workload, Workload::Program(_)) {
        let libraries = of_solver(experiment.solver.clone()).unwrap_or_default();
        // After its name and version, Open MPI tells how it was packaged.
        return libraries
            .lines()
            .flat_map(|line| line.split(',').next())
            .map(String::from)
            .collect();
    }
    mpi_files(&first_with_mpi(experiment, own_program(experiment)))
}

pub fn shares_the_solvers_mpi(experiment: &Experiment) -> bool {
    let replay = Experiment {
        workload: Workload::default(),
        ..experiment.clone()
    };
    mpi_files(&linked(experiment)) == mpi_files(&linked(&replay))
}

fn mpi_files(linked: &str) -> Vec<String> {
    let mpi = linked
        .split_whitespace()
        .filter(|word| word.contains("/libmpi.") || word.contains("/libmpich."));
    mpi.flat_map(std::fs::canonicalize)
        .map(|file| file.display().to_string())
        .collect()
}

pub fn of_solver(solver: Option<PathBuf>) -> Result<String> {
    let output = Command::new(solver.map_or_else(programs::solver, Ok)?)
        .arg("--version")
        .output()?;
    anyhow::ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// The switches of the MPI library that `experiment` runs on, for a failure of these calls.
pub fn switches(table: &SwitchTable, experiment: &Experiment, calls: &[String]) -> Vec<Switch> {
    let linked = linked(experiment);
    table.applicable(&linked, calls, |lister| {
        let (name, args) = lister.split_first()?;
        printed(Command::new(tool(&linked, name)).args(args))
    })
}

/// The tool beside the MPI library, if there is one: that on the PATH may be another installation's.
pub fn tool(linked: &str, name: &str) -> PathBuf {
    let library = linked
        .split_whitespace()
        .find(|word| word.contains("/libmpi"));
    let prefix = library.and_then(|path| Path::new(path).ancestors().nth(2));
    let beside = prefix.map(|prefix| prefix.join("bin").join(name));
    beside
        .filter(|path| path.exists())
        .unwrap_or_else(|| name.into())
}

/// From the library's own tool: Open MPI's, or that of MPICH and its relatives.
pub fn build_information(experiment: &Experiment) -> String {
    let linked = linked(experiment);
    let name = if linked.contains("libopen-pal") {
        "ompi_info"
    } else {
        "mpichversion"
    };
    printed(&mut Command::new(tool(&linked, name))).unwrap_or_default()
}

fn printed(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The system, and the files behind the libraries that carry messages.
pub fn versions(experiment: &Experiment) -> Vec<String> {
    let kernel = nix::sys::utsname::uname()
        .map(|name| format!("{} {}", name.release().display(), name.machine().display()))
        .unwrap_or_default();
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let system = release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let linked = linked(experiment);
    let carriers = [
        "mpi", "open-pal", "pmix", "libuc", "fabric", "verbs", "psm", "petsc",
    ];
    let files = linked
        .split_whitespace()
        .filter_map(|word| std::fs::canonicalize(word).ok());
    let files = files.map(|file| file.display().to_string());
    let files = files.filter(|file| {
        carriers.iter().any(|name| {
            file.rsplit('/')
                .next()
                .is_some_and(|file| file.contains(name))
        })
    });
    chain!(
        [format!("Linux {kernel} on the driver's host")],
        system.map(|name| name.trim_matches('"').to_owned()),
        files
    )
    .collect()
}
