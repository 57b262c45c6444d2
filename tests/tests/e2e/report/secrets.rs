//! What leaves a run folder holds only values that are known to be safe.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use shakedown_tests::{Ran, Scratch, run};

/// Each secret ends in this.
const MARK: &str = "quince";

/// Prints all that it was given, and fails unless it got it.
const PROGRAM: &str =
    r#"echo "$@" "$DBPASS" "$ACCESSKEY" "${HOOK##*/}" "$OWNER"; env; [ -n "$DBPASS$2" ] && exit 3"#;

const SWEEP: &str = "sweep --ranks 1 --env DBPASS=aquince --env ACCESSKEY=B7quince --env UCX_TLS=self,tcp \
    --env HOOK=https://hooks.invalid/T0/cquince --launcher 'sh launch.sh {ranks} --token dquince' \
    --vary 'mine: OWNER=equince' --check 'grep -q fquince' --out run";
const ARGUMENTS: &str = "-- sh program.sh --password gquince hquince --steps 250";

fn shell(scratch: &Scratch, line: &str) -> Ran {
    run(Command::new("sh")
        .args(["-c", line])
        .current_dir(scratch.path("")))
}

fn prepared() -> Scratch {
    let scratch = Scratch::default();
    let launcher = r#"echo "$@"; shift 3; PMI_RANK=0 PMI_SIZE=1 exec "$@""#;
    std::fs::write(scratch.path("launch.sh"), launcher).unwrap();
    std::fs::write(scratch.path("program.sh"), PROGRAM).unwrap();
    scratch
}

fn mode(scratch: &Scratch, name: &str) -> u32 {
    scratch.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn reports_and_the_bundle_hold_no_secret_and_stay_useful() {
    let scratch = prepared();
    scratch.shakedown(&format!("{SWEEP} {ARGUMENTS}")).exits(1);
    scratch.shakedown("isolate run --budget 2s");
    scratch
        .shakedown("report run --bundle case.tar.gz")
        .exits(0);
    shell(&scratch, "tar xf case.tar.gz").exits(0);
    let holders = shell(
        &scratch,
        &format!(
            "grep -rl {MARK} run shakedown-bundle --exclude-dir=runs; grep -rl {MARK} shakedown-bundle"
        ),
    );
    let mut holders: Vec<_> = holders.stdout.lines().collect();
    holders.sort_unstable();
    assert_eq!(holders, ["run/journal.jsonl", "run/repro.sh"]);
    let modes = ["run/journal.jsonl", "run/repro.sh", "run/runs/0001-1-ranks"]
        .map(|name| mode(&scratch, name));
    assert_eq!(modes, [0o600, 0o700, 0o700]);

    let script = scratch.read("shakedown-bundle/repro.sh");
    for words in [
        "UCX_TLS=self,tcp",
        "${DBPASS:?}",
        "program.sh --password",
        "--steps 250",
    ] {
        assert!(script.contains(words), "no {words} in {script}");
    }
    scratch
        .shakedown("report shakedown-bundle")
        .exits(0)
        .says("1 of 1 count failed");
}

#[test]
fn a_batch_script_takes_private_values_from_a_private_file() {
    let scratch = prepared();
    scratch
        .shakedown(&format!("{SWEEP} --sbatch job.sh {ARGUMENTS}"))
        .exits(0);
    let script = scratch.read("job.sh");
    assert!(
        !script.contains(MARK) && script.contains("--steps 250"),
        "{script}"
    );
    assert_eq!(mode(&scratch, "job.sh.private"), 0o600);
    shell(&scratch, "bash job.sh").exits(1);
    let printed = scratch.read("run/runs/0001-1-ranks/stdout.txt");
    assert!(
        printed.contains("gquince hquince --steps 250 aquince"),
        "{printed}"
    );
}
