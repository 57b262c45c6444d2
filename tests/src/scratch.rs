//! Runs the built programs in a folder of their own.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

/// `shakedown` or `shakedown-solver`, from the profile that the tests were built in.
pub fn binary(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    test.ancestors().nth(2).unwrap().join(name)
}

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    tests.parent().unwrap().join(path)
}

/// A plain `mpirun -n RANKS` that works as root and on few cores. Add the program.
pub fn mpirun(ranks: u32) -> Command {
    let mut command = Command::new("mpirun");
    command.args(["-n", &ranks.to_string()]).envs([
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ]);
    command
}

/// Whether the `mpirun` on the path is Open MPI's rather than MPICH's.
pub fn is_open_mpi() -> bool {
    let version = run(Command::new("mpirun").arg("--version"));
    !version.text().contains("HYDRA")
}

/// The size of a second-tier test: `quick` in CI, and `thorough` under `make test-long`.
pub fn effort<T>(quick: T, thorough: T) -> T {
    match std::env::var_os("THOROUGH") {
        None => quick,
        Some(_) => thorough,
    }
}

/// Whether `program` is on the path. If not, this says that the test is skipped, which CI does not allow.
pub fn has(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).any(|folder| folder.join(program).exists());
    if !found {
        skip(&format!("{program} is not installed"));
    }
    found
}

pub(crate) fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI must not skip: {why}");
    // Written past the harness, which hides what passing tests print.
    writeln!(std::io::stderr().lock(), "skipped: {why}").unwrap();
}

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.stdin(Stdio::null()).output().unwrap();
    Ran {
        status: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    }
}

impl Ran {
    /// Both outputs.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.text());
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let text = self.text();
        assert!(text.contains(words), "no {words:?} in:\n{text}");
        self
    }
}

/// A working folder that is removed with this value, unless it holds the evidence of a failed test.
pub struct Scratch(tempfile::TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("kept {}", self.0.path().display());
            self.0.disable_cleanup(true);
        }
    }
}

impl Scratch {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `shakedown` in this folder, with `line` split into arguments as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(binary("shakedown"));
        command.args(shlex::split(line).unwrap());
        command.current_dir(&self.0);
        command
    }

    pub fn shakedown(&self, line: &str) -> Ran {
        run(&mut self.command(line))
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }
}
