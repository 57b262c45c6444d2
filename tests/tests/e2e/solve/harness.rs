//! Runs solves, and reads their results.

use std::process::Command;

use serde_json::Value;
use shakedown_tests::{Ran, Scratch, binary, mpirun, repository, run, shim};

/// `@` in the flags stands for the checkout.
pub fn command(scratch: &Scratch, ranks: u32, flags: &str) -> Command {
    let mut command = if ranks == 1 {
        Command::new("env")
    } else {
        mpirun(ranks)
    };
    let words = shlex::split(flags)
        .unwrap()
        .into_iter()
        .map(|word| match word.strip_prefix('@') {
            Some(path) => repository(path).into_os_string(),
            None => word.into(),
        });
    command
        .arg(binary("shakedown"))
        .args(["solve", "--json", "result.json"])
        .args(words)
        .current_dir(scratch.path(""));
    // The tests are about our code, so they spare themselves the search for networks.
    command.env("OMPI_MCA_pml", "ob1");
    command
}

pub fn attempt(scratch: &Scratch, ranks: u32, flags: &str) -> Ran {
    run(&mut command(scratch, ranks, flags))
}

#[track_caller]
pub fn solve_in(scratch: &Scratch, ranks: u32, flags: &str) -> Value {
    let ran = attempt(scratch, ranks, flags);
    assert_eq!(
        ran.status,
        Some(0),
        "{ranks} ranks, {flags}:\n{}",
        ran.text()
    );
    let result = scratch.json("result.json");
    assert_eq!(
        (&result["verdict"], &result["ranks"]),
        (&"pass".into(), &ranks.into())
    );
    result
}

#[track_caller]
pub fn solve(ranks: u32, flags: &str) -> Value {
    solve_in(&Scratch::default(), ranks, flags)
}

pub fn number(result: &Value, key: &str) -> f64 {
    result[key]
        .as_f64()
        .unwrap_or_else(|| panic!("no {key} in {result}"))
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance * expected.abs(),
        "{found} is not {expected}"
    );
}

#[track_caller]
pub fn fingerprint(result: &Value) -> String {
    result["fingerprint"]
        .as_str()
        .expect("an exact solve")
        .into()
}

/// With a fault from `tests/shim`.
pub fn attempt_with(fault: &str, scratch: &Scratch, ranks: u32, flags: &str) -> Ran {
    run(command(scratch, ranks, flags)
        .env("LD_PRELOAD", shim())
        .env("FAULT", fault))
}

/// The names of the files in the folder.
pub fn files_in(scratch: &Scratch) -> Vec<String> {
    let entries = std::fs::read_dir(scratch.path("")).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}
