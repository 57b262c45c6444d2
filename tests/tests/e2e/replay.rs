//! `sweep --trace` and `replay`, and what the shrinker and the writer of C make of real traces.

use std::process::Command;

use shakedown_tests::{Ran, Scratch, binary, fault, mpirun, program, run, shim};
use trace::{Answer, Trace};

/// Spares each crash the two seconds that `mpirun` would linger.
const QUICK_END: (&str, &str) = ("OMPI_MCA_odls_base_sigkill_timeout", "0");

/// Runs a program under `--trace`, and leaves its trace in `calls.trace`.
fn record(scratch: &Scratch, ranks: u32, line: &str) -> (Ran, Trace) {
    let (name, value) = QUICK_END;
    let ran = scratch.shakedown(&format!(
        "sweep --ranks {ranks} --out run --trace --env {name}={value} {line}"
    ));
    let bytes = std::fs::read(scratch.path(&format!("run/runs/0001-{ranks}-ranks/calls.trace")));
    let bytes =
        bytes.unwrap_or_else(|_| panic!("{}{}", ran.text(), scratch.read("run/summary.json")));
    std::fs::write(scratch.path("calls.trace"), &bytes).unwrap();
    std::fs::remove_dir_all(scratch.path("run")).unwrap();
    (ran, Trace::from_bytes(&bytes).unwrap())
}

/// `mpirun` with these faults planted. Add the program.
fn launch(scratch: &Scratch, ranks: u32, faults: &str) -> Command {
    let mut command = mpirun(ranks);
    command.current_dir(scratch.path("")).envs([QUICK_END]);
    command.args([
        "env",
        &format!("LD_PRELOAD={}", shim()),
        &format!("FAULT={faults}"),
    ]);
    command
}

fn replay(scratch: &Scratch, trace: &Trace, faults: &str) -> Ran {
    std::fs::write(scratch.path("tried.trace"), trace.to_bytes()).unwrap();
    run(launch(scratch, trace.ranks(), faults)
        .arg(binary("shakedown"))
        .args(["replay", "tried.trace"]))
}

/// Builds `./repro`, and gives the number of its lines.
fn build_reproducer(scratch: &Scratch, trace: &Trace) -> usize {
    let text = trace::reproducer(trace, "A planted fault.").unwrap();
    println!("{text}");
    std::fs::write(scratch.path("repro.c"), &text).unwrap();
    let mut mpicc = Command::new("mpicc");
    run(mpicc
        .args(["-Wall", "-Werror", "repro.c", "-o", "repro"])
        .current_dir(scratch.path("")))
    .exits(0);
    text.lines().count()
}

fn shrunk(scratch: &Scratch, trace: &Trace, faults: &str) -> Trace {
    let oracle = |candidate: &Trace| match replay(scratch, candidate, faults).status {
        Some(0) => Answer::DoesNotFail,
        _ => Answer::Fails,
    };
    trace::shrink(trace, oracle)
        .unwrap()
        .expect("the replay fails")
}

#[test]
fn calls_of_every_kind_replay_cleanly_and_in_c_too() {
    let scratch = Scratch::default();
    let (ran, trace) = record(&scratch, 3, &format!("-- {}", program("many_calls")));
    ran.exits(0);
    let omitted = Vec::from_iter(trace.omitted.keys().map(String::as_str)).join(", ");
    let epoch = "MPI_Put, MPI_Win_complete, MPI_Win_post, MPI_Win_start, MPI_Win_wait";
    assert_eq!(
        omitted,
        format!("MPI_Neighbor_allgather, {epoch}, a hint whose value is text")
    );
    assert!(!format!("{trace:?}").contains("private"));
    replay(&scratch, &trace, "")
        .exits(0)
        .says("not replayed: MPI_Neighbor_allgather (3 in all)")
        .says("replayed as MPI_Comm_split: MPI_Cart_create");
    build_reproducer(&scratch, &Trace { rounds: 2, ..trace });
    run(launch(&scratch, 3, "").arg("./repro"))
        .exits(0)
        .says("right");
}

#[test]
fn a_replay_notices_a_flipped_bit_in_any_kind_of_call() {
    let scratch = Scratch::default();
    let (_, trace) = record(&scratch, 2, &format!("-- {}", program("many_calls")));
    for (rule, words) in [
        (
            "flip_sent call=MPI_Send rank=1 bit=16",
            "MPI_Irecv gave rank 0 wrong data from rank 1: byte 2 is",
        ),
        (
            "flip_sent call=MPI_Alltoall rank=0",
            "MPI_Alltoall gave rank 0 wrong data from rank 0",
        ),
        (
            "flip_received call=MPI_Scan rank=1",
            "MPI_Scan gave rank 1 wrong data: value 0 is",
        ),
        ("skip call=MPI_Reduce", "MPI_Reduce gave rank 0 wrong data"),
        ("skip call=MPI_File_write_at_all", "MPI_File_read_at gave"),
    ] {
        replay(&scratch, &trace, rule).exits(1).says(words);
    }
}

#[test]
fn a_trace_that_a_crash_cut_short_replays_up_to_the_crash_under_a_sweep() {
    let scratch = Scratch::default();
    let crash = fault("segv call=MPI_Sendrecv rank=1 unless=CURE");
    record(
        &scratch,
        3,
        &format!("{crash} -- {}", program("many_calls")),
    )
    .0
    .exits(1);
    let variants = "--vary 'as is:' --vary 'cured: CURE=1'";
    let line = format!("sweep --workload replay:calls.trace --out replayed {variants} {crash}");
    scratch
        .shakedown(&line)
        .exits(1)
        .says("SIGSEGV in MPI_Sendrecv");
    assert_eq!(
        scratch.json("replayed/summary.json")["runs"][1]["verdict"],
        "pass"
    );

    scratch
        .shakedown("sweep --ranks 2 --workload replay:calls.trace")
        .exits(2)
        .says("a trace of 3 ranks");
    scratch
        .shakedown("replay calls.trace")
        .exits(2)
        .says("the trace is of 3 ranks");
    scratch
        .shakedown("replay replayed/journal.jsonl")
        .exits(2)
        .says("this is no trace");
}

#[test]
#[ignore = "second tier"]
fn a_fault_that_needs_two_calls_in_a_row_ends_in_a_short_program() {
    let scratch = Scratch::default();
    let rule = "flip_received call=MPI_Allreduce bytes=64.. previous=MPI_Allreduce";
    let (_, trace) = record(&scratch, 3, &format!("-- {}", program("many_calls")));
    let small = shrunk(&scratch, &trace, rule);
    assert!(small.calls() <= 2, "{small:?}");
    assert!(build_reproducer(&scratch, &small) <= 60);
    run(launch(&scratch, small.ranks(), rule).arg("./repro"))
        .exits(1)
        .says("wrong: rank 0");
    run(launch(&scratch, small.ranks(), "").arg("./repro")).exits(0);
}
