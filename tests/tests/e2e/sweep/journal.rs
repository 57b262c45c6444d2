//! Sweeps that are cut short, and what is kept of them.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use shakedown_tests::{Scratch, binary, run};

use super::{eventually, expect, script};

/// Sends `signal` to a sweep of 1..3 ranks while its second run waits, and gives its exit status.
fn cut_short(scratch: &Scratch, signal: &str) -> Option<i32> {
    let body =
        "echo $1 >>counts\n[ $1 != 2 ] || [ -e go ] || { echo $$ >>waiting; exec sleep 600; }";
    let program = script(scratch, "program", body);
    let mut command = scratch.command(&format!(
        "sweep --ranks 1..3 --out out -- {program} {{ranks}}"
    ));
    let mut sweep = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let waiting = || std::fs::read_to_string(scratch.path("waiting")).unwrap_or_default();
    eventually("two ranks wait", || waiting().lines().count() == 2);
    scratch
        .shakedown("sweep --resume --out out")
        .exits(2)
        .says("another shakedown");
    run(Command::new("sh").args(["-c", &format!("kill -{signal} {}", sweep.id())])).exits(0);
    let status = sweep.wait().unwrap().code();
    let is_gone = |rank: &str| !Path::new("/proc").join(rank).join("exe").exists();
    eventually("the ranks end", || waiting().lines().all(is_gone));
    std::fs::write(scratch.path("go"), "").unwrap();
    status
}

#[test]
fn an_interrupted_sweep_resumes_where_it_stopped() {
    let scratch = Scratch::default();
    assert_eq!(cut_short(&scratch, "INT"), Some(130));
    expect(&scratch, "1 pass");
    scratch
        .shakedown("sweep --out out -- true")
        .exits(2)
        .says("--resume");
    scratch
        .shakedown("sweep --resume --out out --ranks 4")
        .exits(2)
        .says("different sweep");
    scratch.shakedown("sweep --resume --out out").exits(0);
    expect(&scratch, "1 pass, 2 pass, 3 pass");
    assert_eq!(scratch.read("counts").matches('1').count(), 1);
}

#[test]
fn a_run_that_dies_with_the_driver_is_on_record() {
    let scratch = Scratch::default();
    assert_eq!(cut_short(&scratch, "KILL"), None);
    let journal = std::fs::File::options()
        .append(true)
        .open(scratch.path("out/journal.jsonl"));
    journal.unwrap().write_all(b"{\"finished\":{\"ru").unwrap();
    scratch.shakedown("report out").says("never finished");
    scratch
        .shakedown("sweep --resume --out out")
        .exits(0)
        .says("never finished");
    expect(&scratch, "1 pass, 2 pass, 3 pass");
}

#[test]
fn a_full_disk_loses_no_finished_run() {
    let scratch = Scratch::default();
    // A limit on file size stands for the full disk; the launcher lifts it again for itself.
    let launcher = script(
        &scratch,
        "launcher",
        "ulimit -S -f unlimited; shift; exec \"$@\"",
    );
    let line = format!(
        "ulimit -S -f 8; exec \"$0\" sweep --ranks 1 --repeat 8 --out out --launcher '{launcher} {{ranks}}' -- sh -c 'echo >>count'"
    );
    let mut command = Command::new("sh");
    command.args(["-c", &line]).arg(binary("shakedown"));
    run(command.current_dir(scratch.path("")))
        .exits(2)
        .says("--resume");
    scratch.shakedown("sweep --resume --out out").exits(0);
    expect(&scratch, &["1 pass"; 8].join(", "));
    assert!(scratch.read("count").len() <= 9);
}

#[test]
fn a_secret_reaches_the_ranks_and_no_file() {
    let scratch = Scratch::default();
    let line = "sweep --ranks 2 --out out --env DB_PASSWORD=swordfish -- sh -c 'echo $DB_PASSWORD; [ ${#DB_PASSWORD} = 9 ]'";
    scratch.shakedown(line).exits(0);
    run(Command::new("grep")
        .args(["-r", "swordfish"])
        .arg(scratch.path("out")))
    .exits(1);
}

#[test]
fn a_sweep_is_not_resumed_under_other_petsc_options() {
    let scratch = Scratch::default();
    let line = "sweep --ranks 1 --cells 4 --out out";
    scratch.shakedown(line).exits(0);
    let mut resumed = scratch.command(&format!("{line} --resume"));
    run(resumed.env("PETSC_OPTIONS", "-ksp_rtol 1e-3"))
        .exits(2)
        .says("The case changed");
}
