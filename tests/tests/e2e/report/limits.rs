//! Reports where output, memory or patience runs out.

use std::process::Command;

use protocol::experiment::Workload;
use protocol::outcome::Verdict;
use shakedown_tests::{Ran, Scratch, binary, effort, run};

use super::invented::{self, failed, solved};

/// `script` calls the program as `$0`.
fn shell(scratch: &Scratch, script: &str) -> Ran {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).arg(binary("shakedown"));
    run(shell.current_dir(scratch.path("")))
}

#[test]
fn a_full_disk_is_a_plain_error_and_a_closed_pipe_none() {
    let scratch = Scratch::default();
    invented::sweep(
        &scratch,
        "run",
        Workload::default(),
        [(1, Some(solved(8, 1.0, 0.0)))],
    );
    for line in [
        "report run",
        "--help",
        "completions bash",
        "sweep --ranks 1 --dry-run -- true",
    ] {
        shell(&scratch, &format!("$0 {line} >/dev/full"))
            .exits(2)
            .says("error: cannot write to standard output");
        shell(&scratch, &format!("$0 {line} >/dev/full 2>&1")).exits(2);
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(
            run(scratch.command(line).stdout(writer)).exits(0).stderr,
            ""
        );
    }
}

#[test]
fn a_large_sweep_fits_in_memory_and_on_a_page() {
    let scratch = Scratch::default();
    let runs: u32 = effort(10_000, 200_000);
    let outcome = |ranks: u32| match ranks % 2 {
        0 => failed(Verdict::Crash, "gone"),
        _ => solved(1 << 30, 1e5 / f64::from(ranks), 0.1),
    };
    invented::sweep(
        &scratch,
        "run",
        Workload::default(),
        (1..=runs).map(|ranks| (ranks, Some(outcome(ranks)))),
    );
    let kilobytes = 60_000 + 8 * runs;
    let ran = shell(&scratch, &format!("ulimit -v {kilobytes}; $0 report run")).exits(0);
    assert!(ran.stdout.lines().count() < 1000);
    assert!(scratch.read("run/report.html").len() < 3 << 20);
    assert_eq!(
        scratch.read("run/results.csv").lines().count(),
        runs as usize + 1
    );
    shell(&scratch, "ulimit -v 30000; $0 report run")
        .exits(2)
        .says("error: out of memory");
}
