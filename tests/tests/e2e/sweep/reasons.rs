//! Why a user's program failed: its own words, its line, and what had run out.

use std::process::Command;

use serde_json::Value;
use shakedown_tests::{Cluster, Scratch, binary, program, repository, run};

use super::{assert_explains, expect, script};

/// The one run of a sweep that must crash.
fn crash(ranks: u32, command: &str) -> Value {
    let scratch = Scratch::default();
    scratch
        .shakedown(&format!("sweep --ranks {ranks} --out out -- {command}"))
        .exits(1);
    expect(&scratch, &format!("{ranks} crash")).remove(0)
}

/// Checks that `run` blames the line of the test program `file` that holds `words`.
#[track_caller]
fn assert_blames(run: &Value, file: &str, words: &str) {
    let text = std::fs::read_to_string(repository(&format!("tests/programs/{file}"))).unwrap();
    let line = 1 + text.lines().position(|line| line.contains(words)).unwrap();
    assert_eq!(
        run["culprit"]["source"],
        format!("{file}:{line}"),
        "{}",
        run["explanation"]
    );
    assert_explains(run, &format!(" at {file}:{line}"));
}

#[track_caller]
fn assert_quotes(run: &Value, words: &str) {
    let message = run["culprit"]["message"].as_str().unwrap_or_default();
    assert!(message.contains(words), "{}", run["explanation"]);
    assert_explains(run, message);
}

#[test]
fn an_abort_is_a_crash_whatever_its_code() {
    let (scratch, bugs) = (Scratch::default(), program("program_bugs"));
    let line = format!("sweep --ranks 1,2 --repeat 2 --no-record --out out -- {bugs} abort-zero");
    scratch.shakedown(&line).exits(1);
    expect(&scratch, "1 crash, 2 crash, 1 crash, 2 crash");
}

#[test]
fn each_languages_runtime_is_quoted_with_the_users_line() {
    let thrown = crash(3, &program("exception.cpp"));
    assert_blames(&thrown, "exception.cpp", "/* thrown */");
    assert_quotes(&thrown, "std::out_of_range");

    let fortran = program("program_bugs.f90");
    let bounds = crash(4, &format!("{fortran} bounds"));
    assert_blames(&bounds, "program_bugs.f90", "a(100 + ranks)");
    assert_quotes(&bounds, "above upper bound");
}

#[test]
fn a_rank_that_leaves_early_is_named_with_its_line_and_words() {
    let stopped = crash(4, &format!("{} stop", program("program_bugs.f90")));
    assert_eq!(stopped["culprit"]["rank"], 2);
    assert_blames(&stopped, "program_bugs.f90", "stop 'negative");
    assert_quotes(&stopped, "negative density");
}

#[test]
fn the_innermost_line_is_found_through_inlining() {
    let run = crash(2, &format!("{} inlined", program("crashes")));
    assert_blames(&run, "crashes.c", "/* inlined */");
    assert_eq!(run["culprit"]["message"], Value::Null);
}

#[test]
fn a_stack_overflow_is_named_with_its_limit() {
    let bugs = program("program_bugs");
    let main = crash(
        1,
        &format!("sh -c 'ulimit -s 4096; exec {bugs} deep-stack'"),
    );
    assert_explains(&main, "a stack overflow, past the limit of 4.00 MiB");

    let thread = crash(1, &format!("{} thread", program("crashes")));
    assert_explains(&thread, ", in thread ");
    assert_explains(&thread, "a stack overflow");
    let stack = thread["evidence"]["groups"][0]["stack"].as_array().unwrap();
    assert!(stack.len() < 5, "{stack:#?}");
}

#[test]
fn a_full_file_system_is_named() {
    let Some(cluster) = Cluster::up(0) else {
        return;
    };
    let line = "mkdir shm && mount -t tmpfs -o size=64k none shm && exec \"$0\" sweep --ranks 1 --out out -- \"$1\" mapped shm/x";
    let mut command = Command::new("unshare");
    command
        .args(["--mount", "sh", "-c", line])
        .arg(binary("shakedown"))
        .arg(program("crashes"));
    run(command.current_dir(cluster.scratch.path(""))).exits(1);
    let full = &expect(&cluster.scratch, "1 crash")[0];
    assert_explains(full, "/shm is full");
    assert_blames(full, "crashes.c", "/* mapped */");
}

#[test]
fn input_that_was_not_passed_on_matters_only_to_a_program_that_reads_it() {
    for (body, status, words) in [("cat", 2, "--stdin"), ("true", 0, "pass")] {
        let scratch = Scratch::default();
        let program = script(&scratch, "program", body);
        let line = format!("exec \"$0\" sweep --ranks 2 -- {program} <{program}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &line]).arg(binary("shakedown"));
        run(shell.current_dir(scratch.path("")))
            .exits(status)
            .says(words);
    }
}
