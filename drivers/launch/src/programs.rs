//! Finds the programs that a launch needs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use protocol::runner::CannotLaunch;

/// This program, which is also the guard.
pub fn driver() -> Result<PathBuf, CannotLaunch> {
    std::env::current_exe().map_err(|error| {
        CannotLaunch::new(
            format!("cannot find this program's own path: {error}"),
            "mount /proc",
        )
    })
}

/// `shakedown-solver`, which is installed beside this program.
pub fn solver() -> Result<PathBuf, CannotLaunch> {
    let solver = driver()?.with_file_name("shakedown-solver");
    match is_executable(&solver) {
        true => Ok(solver),
        false => Err(CannotLaunch::new(
            format!("{} is missing", solver.display()),
            "it must be installed beside shakedown",
        )),
    }
}

/// The absolute path of what a shell would run for `name`. Links are kept, as `mpirun` is often one.
pub fn find(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = match name.contains('/') {
        true => Some(PathBuf::from(name)).filter(|file| is_executable(file)),
        false => std::env::split_paths(&path)
            .map(|folder| folder.join(name))
            .find(|file| is_executable(file)),
    };
    std::path::absolute(found?).ok()
}

/// All that a quick question to a program prints; empty if it cannot be asked.
pub(crate) fn output_of(program: &Path, args: &[&str]) -> String {
    let output = Command::new(program)
        .args(args)
        .stdin(Stdio::null())
        .output();
    let text = output.map(|output| [output.stdout, output.stderr].concat());
    String::from_utf8_lossy(&text.unwrap_or_default()).into()
}

fn is_executable(file: &Path) -> bool {
    file.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
