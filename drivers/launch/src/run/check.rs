//! `--check`: the user's own judge of their program's answer.

use std::fs::File;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::interrupt;
use super::job::Job;
use super::process::Process;
use protocol::runner::Interrupted;

/// Why the answer is wrong, if `check` says that it is. Its output is kept as `check.txt`.
pub fn objection(job: &Job, check: &str) -> Result<Option<String>> {
    let quote = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    let mut command = Command::new("sh");
    command.args(["-c", &job.fill(check, quote)]);
    command.stdin(File::open(job.path.join("stdout.txt"))?);
    command.current_dir(job.workdir().unwrap_or(".".into()));
    let mut process = Process::spawn(&mut command)?;
    let mut output = Vec::new();
    let mut keep = |_, line: &[u8]| {
        if output.len() < 1 << 20 {
            output.extend_from_slice(&job.blanked(line));
        }
    };
    let (began, limit) = (Instant::now(), job.patience.timeout.unwrap_or(f64::MAX));
    while process.pump(Duration::from_millis(100), &mut keep)
        && began.elapsed().as_secs_f64() < limit
        && !interrupt::is_requested()
    {}
    let status = process.end(Duration::ZERO, &mut keep);
    anyhow::ensure!(!interrupt::is_requested(), Interrupted);
    std::fs::write(job.path.join("check.txt"), &output)?;
    let output = String::from_utf8_lossy(&output);
    let last_line = output.lines().rfind(|line| !line.trim().is_empty());
    let said: String = last_line
        .map(|line| format!(": {}", line.trim()))
        .unwrap_or_default()
        .chars()
        .take(200)
        .collect();
    Ok(match status {
        Some(0) => None,
        Some(status) => Some(format!("The check failed with status {status}{said}")),
        None => Some("The check did not end within --timeout".into()),
    })
}
