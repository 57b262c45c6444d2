//! `shakedown sweep`.

mod faults;
mod hosts;
mod journal;
mod launchers;
mod own_program;
mod reasons;
mod recorder;
mod signals;
mod study;
mod trials;

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use serde_json::Value;
use shakedown_tests::Scratch;

/// The rows of the sweep in the folder `out`.
fn runs(scratch: &Scratch) -> Vec<Value> {
    let mut summary = scratch.json("out/summary.json");
    serde_json::from_value(summary["runs"].take()).unwrap()
}

/// Checks the rows of the sweep in `out` against a list such as "1 pass, 2 crash", and gives them.
#[track_caller]
fn expect(scratch: &Scratch, verdicts: &str) -> Vec<Value> {
    let runs = runs(scratch);
    let show = |run: &Value| format!("{} {}", run["ranks"], run["verdict"].as_str().unwrap());
    let found: Vec<_> = runs.iter().map(show).collect();
    let reasons: Vec<_> = runs.iter().map(|run| &run["explanation"]).collect();
    assert_eq!(found.join(", "), verdicts, "{reasons:#?}");
    runs
}

#[track_caller]
fn assert_explains(run: &Value, words: &str) {
    let explanation = run["explanation"].as_str().unwrap();
    assert!(
        explanation.contains(words),
        "no {words:?} in: {explanation}"
    );
}

fn eventually(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Writes a shell script and gives its path.
fn script(scratch: &Scratch, name: &str, body: &str) -> String {
    let path = scratch.path(name);
    std::fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    path.to_str().unwrap().into()
}
