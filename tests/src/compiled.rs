//! Code that the tests build with the MPI compilers on the path.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

use crate::{binary, repository, run};

/// The library built from `tests/shim`, to preload.
pub fn shim() -> String {
    let files = std::fs::read_dir(repository("tests/shim")).unwrap();
    let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    files.sort();
    compile("shim.so", &files, &["-shared", "-fPIC", "-ldl"])
}

/// The flags of `sweep` or `accept` that plant these faults. `tests/shim/shim.h` has the rules.
pub fn fault(rules: &str) -> String {
    format!("--env 'LD_PRELOAD={}' --env 'FAULT={rules}'", shim())
}

/// The program built from `tests/programs/NAME`, in C unless `NAME` ends in `.cpp` or `.f90`.
pub fn program(name: &str) -> String {
    let (name, extension) = name.split_once('.').unwrap_or((name, "c"));
    let source = repository(&format!("tests/programs/{name}.{extension}"));
    compile(name, &[source], &["-lm", "-pthread"])
}

/// Like `program`, linked with PETSc.
pub fn petsc_program(name: &str) -> String {
    let flags = run(Command::new("pkg-config").args(["--cflags", "--libs", "PETSc"])).exits(0);
    let flags: Vec<_> = flags.stdout.split_whitespace().collect();
    compile(
        name,
        &[repository(&format!("tests/programs/{name}.c"))],
        &flags,
    )
}

/// Builds once for each state of the sources and each MPI library.
fn compile(name: &str, files: &[PathBuf], flags: &[&str]) -> String {
    let mut hasher = DefaultHasher::new();
    std::env::var_os("PATH").hash(&mut hasher);
    for file in files {
        std::fs::read(file).unwrap().hash(&mut hasher);
    }
    let folder = binary(&format!("test-bed/{:x}", hasher.finish()));
    let built = folder.join(name);
    if !built.exists() {
        std::fs::create_dir_all(&folder).unwrap();
        let draft = tempfile::tempdir_in(&folder).unwrap();
        let draft = draft.path().join(name);
        let has = |file: &PathBuf, extension| file.extension().is_some_and(|end| end == extension);
        let (compiler, checks) = match &files[0] {
            file if has(file, "cpp") => ("mpicxx", "-Wall"),
            file if has(file, "f90") => ("mpif90", "-fcheck=bounds"),
            _ => ("mpicc", "-Wall"),
        };
        let mut command = Command::new(compiler);
        command.args(["-g", "-O1", checks, "-o"]).arg(&draft);
        let sources = files.iter().filter(|file| !has(file, "h"));
        run(command.args(sources).args(flags)).exits(0);
        std::fs::rename(draft, &built).unwrap();
    }
    built.to_str().unwrap().into()
}
