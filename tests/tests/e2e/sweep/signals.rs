//! Sweeps that a scheduler or the user suspends or ends.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use shakedown_tests::{Scratch, fault, program, run};

use super::{eventually, expect, script};

fn start(scratch: &Scratch, flags: &str) -> Child {
    let mut command = scratch.command(&format!("sweep --ranks 2 --out out {flags}"));
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

/// A sweep of two ranks that print until the file `go` exists, with the processes of its ranks
/// and of their guards.
fn start_waiting(scratch: &Scratch, limits: &str) -> (Child, [String; 2]) {
    let body =
        "echo $PPID >>guards; echo $$ >>ranks; until [ -e go ]; do echo waiting; sleep 0.1; done";
    let sweep = start(
        scratch,
        &format!("{limits} -- {}", script(scratch, "program", body)),
    );
    let read = |name| std::fs::read_to_string(scratch.path(name)).unwrap_or_default();
    eventually("two ranks wait", || read("ranks").lines().count() == 2);
    (
        sweep,
        ["ranks", "guards"].map(|name| read(name).replace('\n', " ")),
    )
}

fn signal(name: &str, processes: &str) {
    run(Command::new("sh").args(["-c", &format!("kill -{name} {processes}")]));
}

#[test]
fn suspended_time_counts_towards_no_limit() {
    let suspend = |reach: usize| {
        let scratch = Scratch::default();
        let (mut sweep, [ranks, guards]) =
            start_waiting(&scratch, "--stall-after 4s --hang-after 6s --timeout 8s");
        let stopped = [ranks, guards, sweep.id().to_string()][..reach].join(" ");
        signal("STOP", &stopped);
        std::thread::sleep(Duration::from_secs(9));
        std::fs::write(scratch.path("go"), "").unwrap();
        signal("CONT", &stopped);
        sweep.wait().unwrap();
        let notes = &expect(&scratch, "2 pass")[0]["evidence"]["notes"];
        assert!(notes.to_string().contains("suspended"), "{notes}");
    };
    std::thread::scope(|scope| (1..=3).for_each(|reach| drop(scope.spawn(move || suspend(reach)))));
}

#[test]
fn one_stopped_rank_is_a_hang() {
    let (scratch, ring) = (Scratch::default(), program("ring"));
    let faults = fault("run call=MPI_Allreduce rank=1 times=1");
    let flags =
        format!("--hang-after 2s {faults} --env 'FAULT_COMMAND=kill -STOP $PPID' -- {ring}");
    start(&scratch, &flags).wait().unwrap();
    assert_eq!(expect(&scratch, "2 hang")[0]["culprit"]["rank"], 1);
}

#[test]
fn a_job_that_the_scheduler_ends_before_the_driver_is_run_again() {
    for reach in 1..=2 {
        let scratch = Scratch::default();
        let (mut sweep, processes) = start_waiting(&scratch, "");
        signal("TERM", &processes[..reach].join(" "));
        std::thread::sleep(Duration::from_millis(300));
        signal("TERM", &sweep.id().to_string());
        assert_eq!(sweep.wait().unwrap().code(), Some(130));
        std::fs::write(scratch.path("go"), "").unwrap();
        scratch.shakedown("sweep --resume --out out").exits(0);
        expect(&scratch, "2 pass");
    }
}

#[test]
fn ctrl_c_in_a_hang_keeps_the_stacks() {
    let (scratch, ring) = (Scratch::default(), program("ring"));
    let faults = fault("run call=MPI_Allreduce rank=1; hang call=MPI_Allreduce rank=1");
    let mut sweep = start(
        &scratch,
        &format!("{faults} --env 'FAULT_COMMAND=touch hung' -- {ring}"),
    );
    eventually("a rank hangs", || scratch.path("hung").exists());
    signal("INT", &sweep.id().to_string());
    assert_eq!(sweep.wait().unwrap().code(), Some(130));
    for kept in ["out/runs/0001-2-ranks/stacks.txt", "out/journal.jsonl"] {
        assert!(scratch.read(kept).contains("ring.c:"), "{kept}");
    }
}
