//! Faults planted in the MPI library under the built-in solve.

use serde_json::json;
use shakedown_tests::{Scratch, fault};

use super::{assert_explains, expect};

/// Enough iterations for a fault to strike in the middle of them.
const CASE: &str = "--cells 12 --pc jacobi --iterations 60 --out out";

#[test]
fn each_fault_gets_its_verdict_and_its_rank() {
    let scratch = Scratch::default();
    let faults = fault(
        "segv call=MPI_Waitall count=3 rank=1 after=20;\
         abort call=MPI_Allreduce count=4 rank=3 after=40;\
         flip_sent call=MPI_Isend count=5 rank=2 after=40 times=1;\
         flip_received call=MPI_Allreduce count=6 rank=4 after=40 times=1;\
         mpi_abort call=MPI_Allreduce count=7 rank=5 after=40",
    );
    let ran = scratch.shakedown(&format!("sweep --ranks 2..8 {CASE} {faults}"));
    ran.exits(1).says("2 ranks were waiting");
    let runs = expect(
        &scratch,
        "2 pass, 3 crash, 4 crash, 5 wrong, 6 wrong, 7 crash, 8 pass",
    );
    let culprits = |key| {
        json!(
            runs[1..6]
                .iter()
                .map(|run| &run["culprit"][key])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(culprits("rank"), json!([1, 3, 2, 4, 5]));
    assert_eq!(
        culprits("signal"),
        json!(["SIGSEGV", "SIGABRT", null, null, null])
    );
    assert_eq!(runs[1]["culprit"]["call"], "MPI_Waitall");
    assert!(runs[3]["culprit"]["peer"].is_u64());
    assert_explains(&runs[1], "iteration");
    assert!(
        scratch
            .read("out/runs/0002-3-ranks/stacks.txt")
            .contains("fault_segv")
    );
    assert_eq!(runs[0]["fingerprint"], runs[6]["fingerprint"]);
}

#[test]
fn a_hang_is_told_from_a_stall() {
    let scratch = Scratch::default();
    let faults = fault(
        "sleep seconds=3 call=MPI_Allreduce count=3 rank=1 after=40 times=1;\
         spin call=MPI_Waitall count=4 rank=2 after=20",
    );
    let limits = "--stall-after 1500ms --hang-after 5s";
    scratch
        .shakedown(&format!("sweep --ranks 3,4,2 {CASE} {faults} {limits}"))
        .exits(1);
    let runs = expect(&scratch, "3 stall, 4 hang, 2 pass");
    assert_eq!(
        [&runs[0]["culprit"]["rank"], &runs[1]["culprit"]["rank"]],
        [1, 2]
    );
    assert_eq!(runs[0]["fingerprint"], runs[2]["fingerprint"]);
}

#[test]
fn a_count_with_another_fingerprint_is_wrong() {
    let scratch = Scratch::default();
    let faults = fault(
        "round call=MPI_Allreduce count=2 after=40 times=1;\
         round_rightly call=MPI_Allreduce count=2 after=44 times=1",
    );
    // With iterations left over, the solve's own repeat would notice first.
    let one_solve = "--cells 12 --pc jacobi --out out";
    scratch
        .shakedown(&format!("sweep --ranks 1..3 {one_solve} {faults}"))
        .exits(1);
    assert_explains(
        &expect(&scratch, "1 pass, 2 wrong, 3 pass")[1],
        "first differ in iteration",
    );
}

#[test]
fn one_launch_solves_every_count_in_one_job() {
    let scratch = Scratch::default();
    scratch
        .shakedown(&format!("sweep --ranks 5..1 --one-launch {CASE}"))
        .exits(0);
    let runs = expect(&scratch, "5 pass, 4 pass, 3 pass, 2 pass, 1 pass");
    assert!(runs[0]["fingerprint"].is_string());
    for run in &runs {
        assert_eq!(run["evidence"]["folder"], "runs/0001-5-ranks");
    }
}

#[test]
fn one_launch_falls_back_to_pin_a_failure_down() {
    let scratch = Scratch::default();
    let faults = fault("segv call=MPI_Allreduce group=3 rank=1 after=40");
    scratch
        .shakedown(&format!("sweep --ranks 1..4 --one-launch {CASE} {faults}"))
        .exits(1);
    let runs = expect(&scratch, "1 pass, 2 pass, 3 crash, 4 pass");
    assert_eq!(runs[2]["culprit"]["rank"], 1);
}

#[test]
fn a_failure_that_only_the_single_launch_shows_still_counts() {
    let scratch = Scratch::default();
    let faults = fault("segv call=MPI_Allreduce count=3 group=2 rank=1 after=40");
    scratch
        .shakedown(&format!("sweep --ranks 1..3 --one-launch {CASE} {faults}"))
        .exits(1);
    assert_explains(
        &expect(&scratch, "1 pass, 2 crash, 3 pass")[1],
        "single launch",
    );
}

#[test]
fn bad_input_is_refused_before_anything_runs() {
    for (flags, words) in [
        ("--ranks 0..4", "not a count"),
        ("--nodes 1..3", "needs 3 hosts"),
        ("--hosts n1:4", "not a host name"),
        ("--hang-after soon", "a time looks like"),
        ("--launcher qsub-run", "template"),
        ("--workload comm:gater", "gater"),
        ("--mesh missing.msh", "missing.msh"),
        ("-- ./missing", "not an executable"),
        ("--one-launch -- true", "built-in solve"),
        ("--resume", "no run folder"),
    ] {
        let scratch = Scratch::default();
        scratch
            .shakedown(&format!("sweep --out out {flags}"))
            .exits(2)
            .says(words);
        assert!(!scratch.path("out").exists(), "{flags}");
    }
}
