//! The flags of `shakedown replay`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use trace::Trace;

#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct ReplayArgs {
    /// The calls.trace that `sweep --trace` left in the folder of a run, or that folder
    pub trace: PathBuf,
    /// Go through the calls this many times [default: as the trace says, which is 1 for a program's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: Option<u32>,
    /// Where the trace's files go; every rank must see it
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub scratch: PathBuf,
    /// Replay nothing; print the trace as a C program
    #[arg(long)]
    pub print_c: bool,
}

/// The file that the user means.
pub fn trace_file(path: &Path) -> PathBuf {
    if path.is_dir() {
        path.join(trace::FILE_NAME)
    } else {
        path.into()
    }
}

pub fn read_trace(path: &Path) -> Result<Trace> {
    let path = trace_file(path);
    let read = || anyhow::Ok(Trace::from_bytes(&std::fs::read(&path)?)?);
    read().with_context(|| path.display().to_string())
}

impl ReplayArgs {
    pub fn read(&self) -> Result<Trace> {
        let trace = read_trace(&self.trace)?;
        Ok(Trace {
            rounds: self.rounds.unwrap_or(trace.rounds),
            ..trace
        })
    }
}
