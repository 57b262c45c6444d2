//! `repro.sh`, and the files of several isolations.

use std::fs;
use std::process::Command;

use shakedown_tests::{Scratch, run};

/// Fails with status 1 on the input `bad`, and with the same status on none.
const PROGRAM: &str = r#"[ -e input ] || { echo "ERROR: cannot open the input" >&2; exit 1; }
[ "$(cat input)" != bad ] || { echo "ERROR: negative volume in cell $$" >&2; exit 1; }"#;

#[test]
fn a_reproducer_tells_its_failure_from_another_and_outlives_the_next_isolation() {
    let scratch = Scratch::default();
    fs::write(
        scratch.path("launch.sh"),
        r#"shift; PMI_RANK=0 PMI_SIZE=1 exec "$@""#,
    )
    .unwrap();
    fs::write(scratch.path("program.sh"), PROGRAM).unwrap();
    fs::write(scratch.path("input"), "bad").unwrap();
    scratch
        .shakedown("sweep --ranks 1 --launcher 'sh launch.sh {ranks}' --out run -- sh program.sh")
        .exits(1);
    scratch.shakedown("isolate run --budget 2s");
    let script = |name: &str| run(Command::new(scratch.path(name)).env("TMPDIR", scratch.path("")));
    script("run/repro.sh")
        .exits(1)
        .says("fails again in the same way");
    fs::remove_file(scratch.path("input")).unwrap();
    script("run/repro.sh").exits(4).says("another failure");

    fs::write(scratch.path("input"), "good").unwrap();
    let first = scratch.read("run/isolation.json");
    scratch.shakedown("isolate run --budget 1s");
    assert_eq!(scratch.read("run/isolation-1.json"), first);
    script("run/repro-1.sh").exits(0);
    let page = scratch.read("run/report.html");
    assert!(page.contains("An earlier isolation") && page.contains("./repro-1.sh"));
}
