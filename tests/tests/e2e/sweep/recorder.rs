//! What the record of a program's MPI calls shows.

use std::process::Command;

use serde_json::Value;
use shakedown_tests::{Scratch, fault, program, repository, run};

use super::{assert_explains, expect, script};

/// The one run of `sweep --ranks RANKS FLAGS`, which must have this verdict.
#[track_caller]
fn one_run(scratch: &Scratch, ranks: u32, flags: &str, verdict: &str) -> Value {
    // A deadlock that goes unproved must fail the test, and not hold it up for ten minutes.
    scratch.shakedown(&format!(
        "sweep --ranks {ranks} --timeout 60s --out out {flags}"
    ));
    expect(scratch, &format!("{ranks} {verdict}")).remove(0)
}

#[track_caller]
fn sweep(ranks: u32, flags: &str, verdict: &str) -> Value {
    one_run(&Scratch::default(), ranks, flags, verdict)
}

/// `file:line` of the first line of a test program that holds `words`.
fn line(file: &str, words: &str) -> String {
    let text = std::fs::read_to_string(repository(&format!("tests/programs/{file}"))).unwrap();
    format!(
        "{file}:{}",
        text.lines().position(|line| line.contains(words)).unwrap() + 1
    )
}

fn bugs(mode: &str) -> String {
    format!("-- {} {mode}", program("program_bugs"))
}

fn bugs_line(words: &str) -> String {
    line("program_bugs.c", words)
}

#[test]
fn a_wrong_tag_is_blamed_with_the_message_that_was_meant() {
    let run = sweep(5, &bugs("wrong-tag"), "hang");
    let (receive, send) = (bugs_line("? 9 : 0"), bugs_line("MPI_Send(&token"));
    assert_explains(
        &run,
        &format!(
            "Rank 3 waits in MPI_Recv at {receive} for tag 9 from rank 4, which sent tag 0 at {send}. Ranks 0-2 wait behind"
        ),
    );
    assert_eq!(
        (&run["culprit"]["rank"], &run["culprit"]["source"]),
        (&3.into(), &receive.into())
    );
}

#[test]
fn polling_is_no_progress() {
    let run = sweep(5, &bugs("polling"), "hang");
    assert_explains(
        &run,
        &format!(
            "A deadlock. Rank 0 polls in MPI_Test at {}",
            bugs_line("MPI_Test")
        ),
    );
    assert_explains(&run, "Rank 4 never sent it");
    assert_eq!(run["culprit"]["rank"], 4);
}

#[test]
#[ignore = "second tier"]
fn a_cycle_of_sends_and_a_rank_that_finalizes_are_deadlocks() {
    // MPICH buffers such a halo.
    if shakedown_tests::is_open_mpi() {
        let run = sweep(3, &bugs("send-first"), "hang");
        assert_explains(&run, &format!("MPI_Send at {}", bugs_line("MPI_Send(out")));
        assert_explains(&run, "relies on buffering");
    }
    let run = sweep(5, &bugs("extra-barrier"), "hang");
    assert_explains(&run, "Ranks 0-3 wait in MPI_Barrier");
    assert_explains(&run, "for rank 4, which is in MPI_Finalize");
}

#[test]
#[ignore = "second tier"]
fn fortran_has_its_lines_and_each_communicator_its_calls() {
    let run = sweep(
        4,
        &format!("-- {} subgroup", program("program_bugs.f90")),
        "hang",
    );
    let [barrier, sum] =
        ["MPI_Barrier(half", "MPI_SUM, half"].map(|words| line("program_bugs.f90", words));
    assert_explains(
        &run,
        &format!(
            "Rank 3 calls MPI_Barrier at {barrier}, where rank 1 calls MPI_Allreduce at {sum}"
        ),
    );
}

#[test]
#[ignore = "second tier"]
fn a_python_rank_that_raises_is_named_with_its_error() {
    // Debian's mpi4py is built on Debian's Open MPI.
    let is_condas = std::env::var("SHAKEDOWN_STACK").is_ok_and(|stack| stack != "site");
    if is_condas || !shakedown_tests::has("/usr/lib/python3/dist-packages/mpi4py") {
        return;
    }
    let program = repository("tests/programs/empty_rank.py");
    let run = sweep(
        5,
        &format!("-- /usr/bin/python3 {}", program.display()),
        "hang",
    );
    assert_explains(&run, "A deadlock");
    assert_explains(&run, "ValueError");
    assert_eq!(run["culprit"]["rank"], 4);
    assert_eq!(run["culprit"]["source"], line("empty_rank.py", "max(["));
}

#[test]
fn a_truncated_message_is_told_from_both_ends() {
    let run = sweep(5, &bugs("truncated"), "crash");
    assert_explains(
        &run,
        &format!(
            "Rank 4 sent 8 doubles in MPI_Send at {}",
            bugs_line("MPI_Send(block")
        ),
    );
    assert_explains(
        &run,
        &format!(
            "room for 4 doubles in MPI_Recv at {}",
            bugs_line("MPI_Recv(block")
        ),
    );
}

#[test]
fn verifying_finds_what_damages_data() {
    let run = sweep(5, &format!("--verify {}", bugs("overrun")), "crash");
    assert_explains(
        &run,
        &format!(
            "MPI_Gather at {} writes 5120 bytes into 4096",
            bugs_line("MPI_Gather")
        ),
    );
    let misuse = program("misuse");
    let run = sweep(2, &format!("--verify -- {misuse} stack"), "wrong");
    assert_explains(
        &run,
        "writes 20 bytes into 16, past the end of the variable `sums`",
    );
    let run = sweep(2, &format!("-- {misuse} operator"), "wrong");
    assert_eq!(
        run["culprit"]["source"],
        line("misuse.c", "collective-mismatch")
    );
}

#[test]
fn verifying_lists_what_is_only_unsafe() {
    let run = sweep(
        2,
        &format!("--verify -- {} unsafe", program("misuse")),
        "pass",
    );
    let defects = run["defects"].as_array().unwrap();
    for defect in defects {
        let line = line("misuse.c", defect["kind"].as_str().unwrap());
        assert!(
            defect["sources"].as_array().unwrap().contains(&line.into()),
            "{defect}"
        );
    }
    let planted = if shakedown_tests::is_open_mpi() { 7 } else { 5 };
    assert_eq!(defects.len(), planted, "{defects:#?}");
}

#[test]
fn verifying_catches_a_bit_flipped_on_the_way() {
    let correct = program("correct");
    for (call, words) in [
        ("MPI_Isend", "reached rank 0 changed"),
        ("MPI_Gather", "other data than it was given"),
    ] {
        let faults = fault(&format!("flip_sent call={call} rank=1 bit=20 times=1"));
        let run = sweep(2, &format!("--verify {faults} -- {correct} calls"), "wrong");
        assert_explains(&run, words);
    }
}

#[test]
fn correct_calls_pass_with_no_defect_and_a_profile() {
    let scratch = Scratch::default();
    let run = one_run(
        &scratch,
        4,
        &format!("--verify -- {} calls", program("correct")),
        "pass",
    );
    assert_eq!(run["defects"], Value::Array(Vec::new()));
    let cells = run["profile"]["traffic"]["cells"].as_array().unwrap();
    let pairs: Vec<_> = cells
        .iter()
        .map(|cell| format!("{}>{} {}", cell[0], cell[1], cell[2]))
        .collect();
    assert_eq!(pairs, ["0>1 603", "1>2 603", "2>3 603", "3>0 603"]);
}

#[test]
#[ignore = "second tier"]
fn a_program_built_with_address_sanitizer_can_be_verified() {
    let scratch = Scratch::default();
    let mut mpicc = Command::new("mpicc");
    mpicc
        .args(["-fsanitize=address", "-o"])
        .arg(scratch.path("ring"));
    run(mpicc.arg(repository("tests/programs/ring.c"))).exits(0);
    one_run(
        &scratch,
        2,
        "--verify --env ASAN_OPTIONS=detect_leaks=0 -- ./ring",
        "pass",
    );
}

#[test]
fn ranks_that_watch_a_clock_work_or_have_a_sleeping_thread_are_in_no_deadlock() {
    sweep(6, &format!("-- {} patience", program("correct")), "pass");
}

#[test]
fn legal_calls_that_take_long_are_the_librarys() {
    let faults = fault("hang call=MPI_Allreduce rank=1 after=3");
    let run = sweep(
        2,
        &format!("--hang-after 3s {faults} -- {}", program("ring")),
        "hang",
    );
    assert_explains(&run, "The calls are legal");
}

#[test]
fn the_record_outlives_a_kill_and_a_wrapper_that_closes_its_files() {
    let scratch = Scratch::default();
    let faults = fault("kill call=MPI_Allreduce rank=1 after=3");
    let closed = (3..10)
        .map(|file| format!(" {file}>&-"))
        .collect::<String>();
    let wrapper = script(
        &scratch,
        "wrapper",
        &format!("exec '{}'{closed}", program("ring")),
    );
    one_run(&scratch, 2, &format!("{faults} -- {wrapper}"), "crash");
    let journal = scratch.read("out/journal.jsonl");
    let killed = format!(
        r#""ranks":"1","count":1,"current":{{"call":"MPI_Allreduce","place":"{}""#,
        line("ring.c", "MPI_Allreduce")
    );
    assert!(journal.contains(&killed), "{journal}");
}

#[test]
fn ranks_that_are_worlds_of_their_own_are_a_failed_launch() {
    let scratch = Scratch::default();
    let alone = script(
        &scratch,
        "alone",
        r#"exec env -i PATH="$PATH" LD_PRELOAD="$LD_PRELOAD" SHAKEDOWN_RECORD="$SHAKEDOWN_RECORD" TMPDIR="$(mktemp -d -p "$PWD")" "$@""#,
    );
    let run = one_run(
        &scratch,
        2,
        &format!("-- {alone} {} healthy", program("program_bugs")),
        "launch-failed",
    );
    assert_explains(&run, "a world of 1");
}

#[test]
fn a_program_without_mpi_or_without_the_recorder_is_said_to_be_so() {
    let scratch = Scratch::default();
    scratch
        .shakedown("sweep --ranks 2 -- true")
        .exits(0)
        .says("No rank started MPI");
    std::fs::write(scratch.path("static.c"), "int main(void) { return 0; }").unwrap();
    run(Command::new("cc")
        .args(["-static", "static.c"])
        .current_dir(scratch.path("")))
    .exits(0);
    scratch
        .shakedown("sweep --ranks 2 --out static -- ./a.out")
        .exits(0)
        .says("could not be loaded");
    let unrecorded = script(&scratch, "unrecorded", r#"test -z "$LD_PRELOAD""#);
    scratch
        .shakedown(&format!(
            "sweep --ranks 1 --no-record --out off -- {unrecorded}"
        ))
        .exits(0);
}
