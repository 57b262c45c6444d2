//! `isolate` on a user's program: whose bug is it?

use std::process::Command;

use serde_json::{Value, json};
use shakedown_tests::{Ran, Scratch, has, is_open_mpi, mpirun, program, run, shim};

use crate::isolate::plant;

fn isolate(scratch: &Scratch, sweep: &str) -> (Ran, Value) {
    scratch
        .shakedown(&format!("sweep --out run {sweep}"))
        .exits(1);
    let isolated = scratch.shakedown("isolate run").exits(0);
    println!("{}", isolated.stdout);
    (isolated, scratch.json("run/isolation.json"))
}

/// Builds a reproducer as a vendor would, and runs it with these variables.
pub fn run_reproducer(scratch: &Scratch, file: &str, ranks: u32, variables: &[&str]) -> Ran {
    let source = scratch.read(file);
    assert!(source.lines().count() <= 60, "{source}");
    run(Command::new("mpicc")
        .args([file, "-o", "repro"])
        .current_dir(scratch.path("")))
    .exits(0);
    run(mpirun(ranks)
        .arg("env")
        .args(variables)
        .arg("./repro")
        .current_dir(scratch.path("")))
}

fn is_the_programs(sweep: &str, words: &str) {
    let (isolated, found) = isolate(&Scratch::default(), sweep);
    isolated.says(words);
    assert_eq!(found["follows"][0], "application");
    assert_eq!(found["passes_with"], json!([]));
    assert!(found["launches"].as_u64().unwrap() <= 25, "{found}");
}

#[test]
fn a_deadlock_is_the_programs_and_no_setting_is_offered_to_hide_it() {
    is_the_programs(
        &format!("--ranks 2 -- {} send-first", program("program_bugs")),
        "program_bugs.c:",
    );
}

#[test]
#[ignore = "second tier"]
fn an_overrun_in_a_call_is_the_programs() {
    is_the_programs(
        &format!("--ranks 5 -- {} overrun", program("program_bugs")),
        "MPI_Gather",
    );
}

#[test]
#[ignore = "second tier"]
fn a_damaged_heap_is_traced_to_the_line_that_damaged_it() {
    if has("valgrind") {
        is_the_programs(
            &format!("--ranks 2 -- {}", program("heap_overflow")),
            "fill (heap_overflow.c:8)",
        );
    }
}

#[test]
#[ignore = "second tier"]
fn a_fault_in_the_library_ends_in_a_c_program_that_shows_it() {
    let (scratch, rule) = (
        Scratch::default(),
        "segv call=MPI_Isend,MPI_Send bytes=9000..12000",
    );
    let (_, found) = isolate(
        &scratch,
        &format!("--ranks 2 {} -- {} 5 10000", plant(rule), program("ring")),
    );
    assert_eq!(found["follows"][0], "mpi-library");
    let planted = [format!("LD_PRELOAD={}", shim()), format!("FAULT={rule}")];
    assert_ne!(
        run_reproducer(&scratch, "run/repro.c", 2, &[&planted[0], &planted[1]]).status,
        Some(0)
    );
    run_reproducer(&scratch, "run/repro.c", 2, &[]).exits(0);

    std::fs::write(scratch.path("input.dat"), "1 2 3").unwrap();
    scratch
        .shakedown("report run --bundle case.tar.gz --include none.dat")
        .exits(2)
        .says("none.dat");
    scratch
        .shakedown("report run --bundle case.tar.gz --include input.dat")
        .exits(0);
    run(Command::new("tar")
        .args(["xzf", "case.tar.gz"])
        .current_dir(scratch.path("")))
    .exits(0);
    let packed = |name: &str| scratch.read(&format!("shakedown-bundle/{name}"));
    assert!(packed("README.txt").starts_with("Start with repro.c"));
    assert_eq!(packed("repro.c"), scratch.read("run/repro.c"));
    assert_eq!(packed("included/input.dat"), "1 2 3");
    assert!(packed("mpi-build.txt").contains(if is_open_mpi() { "Open MPI" } else { "MPICH" }));
}
