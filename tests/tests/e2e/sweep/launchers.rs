//! Templates, launchers that misbehave, and what is printed instead of run.

use std::process::Command;

use shakedown_tests::{Scratch, program, run};

use super::{assert_explains, expect, script};

/// Starts its command that many times on this machine, numbered as Hydra would.
const FORK: &str =
    "n=$1; shift\nfor rank in $(seq 0 $((n - 1))); do PMI_RANK=$rank \"$@\" & done; wait";

#[test]
fn a_template_serves_any_launcher_whose_status_says_nothing() {
    let scratch = Scratch::default();
    let fork = script(&scratch, "fork", FORK);
    let line = format!(
        "sweep --ranks 2,3 --out out --launcher '{fork} {{ranks}}' -- sh -c '[ $PMI_RANK != 2 ]'"
    );
    scratch.shakedown(&line).exits(1);
    assert_eq!(expect(&scratch, "2 pass, 3 crash")[1]["culprit"]["rank"], 2);
}

#[test]
fn a_launch_of_anything_but_the_ranks_asked_for_fails() {
    for (body, workload, words) in [
        ("echo no such queue; exit 0", "-- true", "no such queue"),
        ("shift; exec \"$@\"", "-- true", "started 1 of 2"),
        ("shift; \"$@\"; \"$@\"", "-- true", "twice"),
        // Each copy becomes a job of one rank, as under another library's launcher.
        (
            &FORK.replace("PMI_RANK", "ALPS_APP_PE"),
            "--cells 4",
            "a world of 1",
        ),
    ] {
        let scratch = Scratch::default();
        let launcher = script(&scratch, "launcher", body);
        let line =
            format!("sweep --ranks 2 --out out --launcher '{launcher} {{ranks}}' {workload}");
        scratch.shakedown(&line).exits(3);
        assert_explains(&expect(&scratch, "2 launch-failed")[0], words);
    }
}

#[test]
fn a_launcher_that_hangs_is_not_blamed_on_the_workload() {
    let scratch = Scratch::default();
    let launcher = script(&scratch, "launcher", "trap '' TERM; exec sleep 600");
    let line = format!(
        "sweep --ranks 2 --out out --timeout 200ms --launcher '{launcher} {{ranks}}' -- true"
    );
    scratch.shakedown(&line).exits(3);
    expect(&scratch, "2 launch-failed");
}

#[test]
fn without_a_launcher_nothing_can_be_launched() {
    let scratch = Scratch::default();
    let mut command = scratch.command("sweep -- /bin/true");
    run(command.env("PATH", scratch.path("")))
        .exits(3)
        .says("mpirun");
}

#[test]
fn a_dry_run_prints_commands_that_work() {
    let scratch = Scratch::default();
    let line = format!(
        "sweep --ranks 2,3 --dry-run --out out -- {}",
        program("ring")
    );
    let commands = scratch.shakedown(&line).exits(0).stdout;
    assert!(!scratch.path("out").exists());
    let ran = run(Command::new("sh").args(["-c", &commands]));
    ran.exits(0).says("ranks 2 sum 1").says("ranks 3 sum 3");
}

#[test]
fn a_batch_script_runs_the_sweep_and_holds_no_secret() {
    let scratch = Scratch::default();
    let line = "sweep --ranks 1 --sbatch job.sh --out out --env API_TOKEN=swordfish -- sh -c 'echo $0 ${#API_TOKEN}' '$(id)'";
    scratch.shakedown(line).exits(0);
    scratch.shakedown(line).exits(2).says("exists");
    let text = scratch.read("job.sh");
    assert!(text.contains("#SBATCH --no-kill") && !text.contains("swordfish"));
    run(Command::new("bash")
        .arg(scratch.path("job.sh"))
        .env("API_TOKEN", "four"))
    .exits(0);
    assert_eq!(
        scratch.read("out/runs/0001-1-ranks/stdout.txt"),
        "$(id) 4\n"
    );
}
