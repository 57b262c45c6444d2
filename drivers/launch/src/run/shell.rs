//! The user's own shell commands, such as `--check`.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Result, bail, ensure};
use protocol::runner::Interrupted;
use protocol::text::duration;
use telemetry::clock::Stopwatch;

use super::interrupt;
use super::job::Job;
use super::output::{blanked, create_private};
use super::process::{Process, TICK};
use crate::console;

/// How a shell exits when it cannot find or start a program.
const NOT_STARTED: [i32; 2] = [126, 127];
/// Seconds after which the user is told what the wait is for.
const NOTICE_AFTER: f64 = 10.0;
const MOST_BYTES_KEPT: usize = 1 << 20;

/// Refuses a command for `--flag` that the shell cannot parse, or whose program does not exist.
pub fn validate(flag: &str, text: &str, has_own_folder: bool) -> Result<()> {
    let shell = |args: &[&str]| Command::new("sh").args(args).stdin(Stdio::null()).output();
    let parsed = shell(&["-n", "-c", text])?;
    ensure!(
        parsed.status.success(),
        "--{flag}: {}",
        String::from_utf8_lossy(&parsed.stderr).trim()
    );
    let is_plain = |word: &&str| {
        word.chars()
            .all(|c| c.is_alphanumeric() || "/._-".contains(c))
    };
    // What a run's own folder will hold is not known yet.
    let is_known = |word: &&str| !(has_own_folder && word.contains('/') && !word.starts_with('/'));
    if let Some(program) = text
        .split_whitespace()
        .next()
        .filter(is_plain)
        .filter(is_known)
    {
        let is_found = match program.contains('/') {
            true => crate::programs::find(program).is_some(),
            false => shell(&["-c", "command -v \"$0\"", program])?
                .status
                .success(),
        };
        ensure!(
            is_found,
            "--{flag}: {program} is not an executable file or a command on the PATH"
        );
    }
    Ok(())
}

/// Runs the command of `--flag` in the run's working folder, and keeps its output as `FLAG.txt`.
/// Gives how it failed, as in "failed with status 1: no match", if it did.
pub fn failure(job: &Job, flag: &str, text: &str, input: Stdio) -> Result<Option<String>> {
    let quote = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    let mut command = job.in_workdir("sh")?;
    let mut process = Process::spawn(command.args(["-c", &job.fill(text, quote)]).stdin(input))?;
    let mut output = Vec::new();
    let mut keep = |_, line: &[u8]| {
        if output.len() < MOST_BYTES_KEPT {
            output.extend_from_slice(&blanked(&job.secret_values, line));
        }
    };
    let (mut clock, limit) = (Stopwatch::start(TICK), job.timeouts.command);
    let mut notice = Some(NOTICE_AFTER);
    while process.pump(TICK, &mut keep) && !interrupt::is_requested() {
        let waited = clock.elapsed().as_secs_f64();
        if waited >= limit {
            break;
        } else if notice.take_if(|after| waited >= *after).is_some() {
            console::say(&format!(
                "--{flag} is still running; it is ended after {} (--timeout)",
                duration(limit)
            ));
        }
    }
    let status = process.end(std::time::Duration::ZERO, &mut keep);
    ensure!(!interrupt::is_requested(), Interrupted);
    create_private(&job.absolute_folder.join(format!("{flag}.txt")))?.write_all(&output)?;
    let output = String::from_utf8_lossy(&output);
    let last_line = output.lines().map(str::trim).rfind(|line| !line.is_empty());
    let said = last_line
        .map(|line| format!(": {line:.200}"))
        .unwrap_or_default();
    Ok(match status {
        Some(0) => None,
        Some(status) if NOT_STARTED.contains(&status) => bail!("--{flag} could not be run{said}"),
        Some(status) => Some(format!("failed with status {status}{said}")),
        None => Some(format!(
            "did not end within {} (--timeout)",
            duration(limit)
        )),
    })
}
