//! The files that planners need: runs' output, traces and compiled reproducers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use planners::engine::replay::Files;
use trace::Trace;
use xxhash_rust::xxh3::xxh3_64;

pub struct FolderFiles {
    /// Absolute, since ranks are given paths within it.
    pub folder: PathBuf,
    pub compiler: PathBuf,
}

impl FolderFiles {
    fn write(&self, contents: &[u8], extension: &str) -> Result<PathBuf> {
        let folder = self.folder.join("replays");
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let path = folder.join(format!("{:016x}.{extension}", xxh3_64(contents)));
        report::replace(&path, contents)?;
        Ok(path)
    }
}

impl Files for FolderFiles {
    fn output(&self, run: &str) -> String {
        let read = |name| fs::read(self.folder.join(run).join(name)).unwrap_or_default();
        String::from_utf8_lossy(&["stdout.txt", "stderr.txt"].map(read).concat()).into_owned()
    }

    fn trace(&self, run: &str) -> Option<Trace> {
        flags::replay::read_trace(&self.folder.join(run)).ok()
    }

    fn store(&self, trace: &Trace) -> Result<PathBuf> {
        self.write(&trace.to_bytes(), "trace")
    }

    fn discard(&self, trace: &Path) {
        let _ = fs::remove_file(trace);
    }

    fn compile(&self, source: &str) -> Result<PathBuf> {
        let (source, name) = (self.write(source.as_bytes(), "c")?, self.compiler.display());
        let program = source.with_extension("");
        let mut command = Command::new(&self.compiler);
        command
            .arg(&source)
            .arg("-o")
            .arg(&program)
            .stdin(Stdio::null());
        let output = command
            .output()
            .with_context(|| format!("cannot start {name}"))?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{name}: {}",
            errors.lines().next().unwrap_or("failed")
        );
        Ok(program)
    }
}
