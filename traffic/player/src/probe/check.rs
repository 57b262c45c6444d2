//! Runs a command of the site's own, as if from a shell on this host.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use itertools::Itertools;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use protocol::event::{RANK_VARIABLE, TOKEN_VARIABLE};
use protocol::probe::{Check, CheckEnd, CheckResult, Reading};
use regex::Regex;
use telemetry::status;

use super::report::report;

/// With these, an MPI program or a launcher in the command would take itself for one of our ranks.
const OF_OUR_JOB: [&str; 17] = [
    "OMPI_COMM_WORLD_",
    "OMPI_UNIVERSE_SIZE",
    "OMPI_APP_CTX",
    "OMPI_NUM_APP_CTX",
    "OMPI_FIRST_RANKS",
    "OMPI_FILE_LOCATION",
    "OMPI_MCA_orte_",
    "OMPI_MCA_ess",
    "OMPI_MCA_pmix",
    "OMPI_MCA_initial_wdir",
    "PMIX_",
    "PMI_",
    "PRTE_LAUNCHED",
    "HYDI_",
    RANK_VARIABLE,
    TOKEN_VARIABLE,
    status::PAGE_VARIABLE,
];

const LINES_KEPT: usize = 12;
/// As a shell exits when it cannot start a program.
const NOT_STARTED: i32 = 126;

pub fn run_check(check: &Check) {
    status::phase("site check");
    let result = run(check).unwrap_or_else(|error| CheckResult {
        end: CheckEnd::Status(NOT_STARTED),
        figure: None,
        output: error.to_string(),
    });
    report(Reading::Check(Box::new(result)));
}

fn run(check: &Check) -> io::Result<CheckResult> {
    // The launcher may have bound this rank to one core. The job's control group still holds.
    let mut every_cpu = CpuSet::new();
    (0..CpuSet::count()).try_for_each(|cpu| every_cpu.set(cpu))?;
    sched_setaffinity(Pid::from_raw(0), &every_cpu)?;

    let mut output = tempfile::tempfile()?;
    let mut command = command(check);
    command
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?);
    let (mut child, start) = (command.spawn()?, Instant::now());
    let end = loop {
        if let Some(status) = child.try_wait()? {
            break CheckEnd::Status(status.code().unwrap_or(128 + status.signal().unwrap_or(0)));
        } else if start.elapsed().as_secs_f64() > check.timeout_seconds {
            killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL)?;
            break CheckEnd::TimedOut;
        }
        status::progress();
        std::thread::sleep(Duration::from_millis(20));
    };
    output.rewind()?;
    let pattern = check.figure.as_deref().map(Regex::new).transpose();
    let (figure, output) = read_output(output, pattern.map_err(io::Error::other)?)?;
    Ok(CheckResult {
        end,
        figure,
        output,
    })
}

fn command(check: &Check) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", &check.command])
        .stdin(Stdio::null())
        .process_group(0);
    for (name, _) in std::env::vars_os() {
        if OF_OUR_JOB
            .iter()
            .any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
        {
            command.env_remove(name);
        }
    }
    command.env("SHAKEDOWN_CORES", check.cores.to_string());
    let rank = std::env::var(RANK_VARIABLE)
        .ok()
        .and_then(|rank| rank.parse().ok());
    if let Some([host, peer]) = check.pairs.get(rank.unwrap_or(0usize)) {
        command
            .env("SHAKEDOWN_HOST", host)
            .env("SHAKEDOWN_PEER", peer);
    }
    command
}

/// The last number that the pattern finds in any line, and the last lines.
fn read_output(output: File, pattern: Option<Regex>) -> io::Result<(Option<f64>, String)> {
    let (mut figure, mut tail) = (None, VecDeque::new());
    for line in BufReader::new(output).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        if let Some(found) = pattern
            .as_ref()
            .and_then(|pattern| pattern.captures_iter(&line).last())
        {
            let text = found
                .get(1)
                .or(found.get(0))
                .map_or("", |text| text.as_str());
            figure = text
                .trim()
                .parse()
                .ok()
                .filter(|value: &f64| value.is_finite());
        }
        tail.extend((!line.is_empty()).then(|| format!("{line:.200}")));
        if tail.len() > LINES_KEPT {
            tail.pop_front();
        }
    }
    Ok((figure, tail.iter().join("\n")))
}
