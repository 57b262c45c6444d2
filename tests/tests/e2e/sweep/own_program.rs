//! Sweeps of a program that knows nothing of Shakedown.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::json;
use shakedown_tests::{Scratch, binary, fault, petsc_program, program, run};

use super::{assert_explains, expect, script};

#[test]
fn petsc_cannot_hide_the_signal_nor_a_wrapper_script() {
    let scratch = Scratch::default();
    let faults = fault("segv call=MPI_Allreduce count=3 rank=2 after=5");
    let wrapper = script(
        &scratch,
        "wrapper",
        &format!("'{}'\necho done", petsc_program("petsc_laplace")),
    );
    scratch
        .shakedown(&format!(
            "sweep --ranks 2,3 --out out {faults} -- {wrapper}"
        ))
        .exits(1);
    let culprit = &expect(&scratch, "2 pass, 3 crash")[1]["culprit"];
    assert_eq!(
        [&culprit["rank"], &culprit["signal"]],
        [&json!(2), &json!("SIGSEGV")]
    );
    let stacks = scratch.read("out/runs/0002-3-ranks/stacks.txt");
    assert!(stacks.contains("petsc_laplace.c:"), "{stacks}");
}

#[test]
fn the_first_rank_to_go_is_blamed_however_it_goes() {
    let scratch = Scratch::default();
    let faults = fault(
        "exit code=3 call=MPI_Waitall count=2 rank=1; kill call=MPI_Waitall count=3 rank=1;\
         exit code=0 call=MPI_Waitall count=4 rank=1",
    );
    let ring = program("ring");
    scratch
        .shakedown(&format!("sweep --ranks 2..4 --out out {faults} -- {ring}"))
        .exits(1);
    let runs = expect(&scratch, "2 crash, 3 crash, 4 crash");
    for (run, words) in runs.iter().zip(["exit status 3", "SIGKILL", "left early"]) {
        assert_eq!(run["culprit"]["rank"], 1);
        assert_explains(run, words);
    }
    assert!(
        scratch
            .read("out/runs/0001-2-ranks/stacks.txt")
            .contains("ring.c:")
    );
}

#[test]
fn a_call_through_a_null_pointer_still_shows_its_callers() {
    let (scratch, ring) = (Scratch::default(), program("ring"));
    let faults = fault("null_call call=MPI_Waitall rank=1");
    scratch
        .shakedown(&format!("sweep --ranks 2 --out out {faults} -- {ring}"))
        .exits(1);
    let stacks = scratch.read("out/runs/0001-2-ranks/stacks.txt");
    assert!(
        stacks.contains("0x0 (?)") && stacks.contains("ring.c:"),
        "{stacks}"
    );
}

#[test]
fn a_signal_is_a_crash_only_if_it_is_not_survived() {
    let survivor = program("survivor");
    let sweep =
        |command: &str| Scratch::default().shakedown(&format!("sweep --ranks 2 -- {command}"));
    sweep(&survivor).exits(0);
    sweep(&program("prober")).exits(0);
    sweep(&format!("{} in-a-thread", program("prober"))).exits(0);
    sweep("sh -c 'sh -c \"kill -SEGV \\$\\$\"; true'").exits(0);
    sweep(&format!("{survivor} gives-up"))
        .exits(1)
        .says("SIGSEGV");
}

#[test]
fn a_hang_names_the_rank_that_the_others_wait_for() {
    let scratch = Scratch::default();
    let (faults, ring) = (
        fault("hang call=MPI_Allreduce rank=2 after=3"),
        program("ring"),
    );
    let ran = scratch.shakedown(&format!(
        "sweep --ranks 4 --out out --hang-after 2s {faults} -- {ring}"
    ));
    ran.exits(1).says("3 ranks waited in MPI_Allreduce");
    assert_eq!(expect(&scratch, "4 hang")[0]["culprit"]["rank"], 2);
}

#[test]
fn quiet_work_is_no_hang_but_the_timeout_ends_it() {
    let ring = program("ring");
    let sweep = |flags: &str| Scratch::default().shakedown(&format!("sweep --ranks 2 {flags}"));
    sweep(&format!("--stall-after 1s --hang-after 2s -- {ring} 1 8 4")).exits(0);
    sweep(&format!("--timeout 1s -- {ring} 1 8 600"))
        .exits(1)
        .says("--timeout");
}

#[test]
fn names_are_filled_in_and_the_check_judges_the_output() {
    let scratch = Scratch::default();
    let check = "grep -q 'given [13] : --mca %' && test -f made-by-{ranks}";
    let command = "sh -c 'touch made-by-$1; echo given \"$@\"' sh {ranks} : --mca %";
    let line = format!(
        "sweep --ranks 1..3 --out out --workdir 'a b/{{ranks}}' --check \"{check}\" -- {command}"
    );
    scratch.shakedown(&line).exits(1);
    expect(&scratch, "1 pass, 2 wrong, 3 pass");
    assert!(scratch.path("a b/3/made-by-3").exists());
    assert_eq!(
        scratch.read("out/runs/0001-1-ranks/stdout.txt"),
        "given 1 : --mca %\n"
    );
    assert_eq!(scratch.read("out/runs/0001-1-ranks/stderr.txt"), "");
}

#[test]
fn a_flood_of_output_drowns_no_report() {
    let scratch = Scratch::default();
    let body = "seq 50000 >&2; printf unfinished >&2; [ \"$SHAKEDOWN_RANK\" != 3 ] || kill -BUS $$";
    let noisy = script(&scratch, "noisy", body);
    scratch
        .shakedown(&format!("sweep --ranks 3,4 --out out -- {noisy}"))
        .exits(1);
    assert_eq!(
        expect(&scratch, "3 pass, 4 crash")[1]["culprit"]["signal"],
        "SIGBUS"
    );
}

#[test]
fn without_tracing_the_exit_status_still_tells() {
    let scratch = Scratch::default();
    let (faults, ring) = (fault("segv call=MPI_Waitall rank=1"), program("ring"));
    let line = format!("sweep --ranks 2 --out out --env SHAKEDOWN_TRACE=0 {faults} -- {ring}");
    scratch.shakedown(&line).exits(1);
    assert_eq!(expect(&scratch, "2 crash")[0]["culprit"]["rank"], 1);
    assert!(scratch.read("out/journal.jsonl").contains("untraced"));
}

/// The kernel's counter is replaced by a file, so that no memory has to run out.
#[test]
fn a_kill_for_memory_is_said_to_be_one() {
    let Some(cluster) = shakedown_tests::Cluster::up(0) else {
        return;
    };
    let scratch = &cluster.scratch;
    std::fs::write(scratch.path("vmstat"), "oom_kill 0\n").unwrap();
    let victim = script(scratch, "victim", "echo oom_kill 1 >vmstat; kill -KILL $$");
    let line = "mount --bind vmstat /proc/vmstat && exec \"$0\" sweep --ranks 1 -- \"$1\"";
    let mut command = Command::new("unshare");
    command
        .args(["--mount", "sh", "-c", line])
        .arg(binary("shakedown"))
        .arg(victim);
    run(command.current_dir(scratch.path("")))
        .exits(1)
        .says("out of memory");
}

#[test]
fn the_check_reads_the_real_output_and_no_secret_is_kept() {
    let scratch = Scratch::default();
    let flags =
        "--env MAX_TOKENS=100000 --check 'grep -q \"cells 100000\" && grep -q 100000 {stdout}'";
    scratch
        .shakedown(&format!(
            "sweep --ranks 1 --out out {flags} -- sh -c 'echo cells $MAX_TOKENS'"
        ))
        .exits(0);
    assert_eq!(
        scratch.read("out/runs/0001-1-ranks/stdout.txt"),
        "cells <withheld>\n"
    );
}

#[test]
fn a_check_that_cannot_run_is_bad_input_and_one_that_never_ends_is_ended() {
    for check in [
        "./mistyped.sh",
        "grpe x",
        "grep \"x",
        "true && ./mistyped.sh",
    ] {
        let line = format!("sweep --ranks 1,2 --check '{check}' -- true");
        let ran = Scratch::default().shakedown(&line).exits(2).says("--check");
        assert!(!ran.text().contains("wrong"), "{}", ran.text());
    }
    let line = "sweep --ranks 1 --timeout 5s --check 'sleep 1000' -- true";
    Scratch::default()
        .shakedown(line)
        .exits(1)
        .says("did not end");
}

#[test]
fn the_log_of_another_launch_is_only_output() {
    let scratch = Scratch::default();
    let launch = scratch
        .shakedown("sweep --ranks 2 --dry-run -- false")
        .exits(0)
        .stdout;
    let log = run(Command::new("sh").args(["-c", &launch]))
        .says("@shakedown")
        .stderr;
    std::fs::write(scratch.path("old.log"), log).unwrap();
    scratch
        .shakedown("sweep --ranks 2 -- sh -c 'cat old.log >&2'")
        .exits(0);
}

#[test]
fn other_users_see_neither_settings_nor_output() {
    let scratch = Scratch::default();
    let body = "echo $DBPASS; up=$PPID
        until grep -qas shakedown.sweep lines; do
            cat /proc/$up/cmdline >>lines || exit; up=$(ps -o ppid= $up | tr -d ' ')
        done";
    let program = script(&scratch, "program", body);
    scratch
        .shakedown(&format!(
            "sweep --ranks 1 --out out --env DBPASS=swordfish -- {program}"
        ))
        .exits(0);
    let (lines, kept) = (scratch.read("lines"), "out/runs/0001-1-ranks/stdout.txt");
    assert!(
        lines.contains("DBPASS") && !lines.contains("swordfish"),
        "{lines}"
    );
    assert_eq!(scratch.path(kept).metadata().unwrap().mode() & 0o077, 0);
}

#[test]
fn a_wrapper_script_cannot_hide_a_failing_exit_status() {
    let (scratch, bugs) = (Scratch::default(), program("program_bugs.f90"));
    let line = format!("sweep --ranks 4 --out out -- sh -c '{bugs} bounds; echo done'");
    scratch.shakedown(&line).exits(1);
    assert_eq!(expect(&scratch, "4 crash")[0]["culprit"]["exit_status"], 2);
}

/// The sweep runs as an ordinary user, from a file system of its own that honours setuid.
#[test]
fn a_setuid_program_keeps_its_privilege() {
    let Some(cluster) = shakedown_tests::Cluster::up(0) else {
        return;
    };
    let body =
        "mount -t tmpfs none /mnt && cp \"$1\" /usr/bin/id /mnt && cd /mnt && chmod u+s id || exit
        exec setpriv --reuid 65534 --regid 65534 --clear-groups ./shakedown sweep --ranks 1 \\
        --launcher 'env RANKS={ranks}' -- sh -c '[ $(./id -u) = 0 ]'";
    let mut command = Command::new("unshare");
    command.args(["--mount", &script(&cluster.scratch, "as-user", body)]);
    run(command.arg(binary("shakedown"))).exits(0);
}
