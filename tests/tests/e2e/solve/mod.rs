//! `shakedown solve`, alone and under `mpirun`.

mod answers;
mod bad_input;
mod exactness;
mod files;
mod methods;

use std::process::Command;

use serde_json::Value;
use shakedown_tests::{Ran, Scratch, binary, mpirun, repository, run};

/// `@` in the flags stands for the checkout.
fn command(scratch: &Scratch, ranks: u32, flags: &str) -> Command {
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

fn attempt(scratch: &Scratch, ranks: u32, flags: &str) -> Ran {
    run(&mut command(scratch, ranks, flags))
}

#[track_caller]
fn solve_in(scratch: &Scratch, ranks: u32, flags: &str) -> Value {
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
fn solve(ranks: u32, flags: &str) -> Value {
    solve_in(&Scratch::default(), ranks, flags)
}

fn number(result: &Value, key: &str) -> f64 {
    result[key]
        .as_f64()
        .unwrap_or_else(|| panic!("no {key} in {result}"))
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance * expected.abs(),
        "{found} is not {expected}"
    );
}

#[track_caller]
fn fingerprint(result: &Value) -> String {
    result["fingerprint"]
        .as_str()
        .expect("an exact solve")
        .into()
}
