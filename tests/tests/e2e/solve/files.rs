//! Checkpoints and output.

use std::process::Command;

use shakedown_tests::{Scratch, has, repository, run, shim};

use super::harness::{attempt, attempt_with, command, files_in, fingerprint, solve, solve_in};

fn has_draft(scratch: &Scratch) -> bool {
    files_in(scratch)
        .iter()
        .any(|name| name.ends_with(".partial"))
}

#[test]
fn a_checkpoint_of_the_first_release_restarts() {
    let case = "--cells 3,4,2 --order 2 --problem elasticity --steps 4";
    let restarted = solve(
        3,
        &format!("{case} --restart @tests/fixtures/v1/checkpoint.h5"),
    );
    assert_eq!(fingerprint(&restarted), "43dac41bb04d1447");
    assert_eq!(fingerprint(&solve(1, case)), "43dac41bb04d1447");
}

#[test]
fn a_file_that_does_not_read_back_replaces_nothing() {
    for (flags, name) in [
        ("--output u.h5", "u.h5"),
        ("--steps 1 --checkpoint c.h5", "c.h5"),
    ] {
        let (scratch, flags) = (Scratch::default(), format!("--cells 8 {flags}"));
        std::fs::write(scratch.path(name), "good").unwrap();
        attempt_with(
            "zeros call=MPI_File_write_at_all rank=1 bytes=800..",
            &scratch,
            2,
            &flags,
        )
        .exits(1)
        .says(&format!("{name} did not read back on rank 1"));
        assert!(scratch.read(name) == "good" && !has_draft(&scratch));
    }
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    let scratch = Scratch::default();
    solve_in(&scratch, 1, "--cells 24 --output u.h5");
    let bytes = std::fs::metadata(scratch.path("u.h5")).unwrap().len();
    let solve = command(&scratch, 3, "--cells 24 --output disk/u.h5");
    let script = format!(
        r#"mkdir disk && mount -t tmpfs -o size={} none disk && cp u.h5 disk && "$@"; echo status $?; cmp u.h5 disk/u.h5 && ls -m disk"#,
        2 * bytes - 20_000
    );
    let mut private = Command::new("unshare");
    private.args(["--map-root-user", "--mount", "sh", "-c", &script, "sh"]);
    private.arg(solve.get_program()).args(solve.get_args());
    private.envs(
        solve
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let ran = run(private.current_dir(scratch.path(""))).says("u.h5: No space left on device");
    assert_eq!(
        ran.stdout.lines().rev().take(2).collect::<Vec<_>>(),
        ["u.h5", "status 2"]
    );
}

#[test]
fn a_restart_on_another_count_equals_the_unbroken_run() {
    for case in [
        "--cells 9,8,7 --order 2",
        "--mesh @inputs/bracket.msh --refine 1 --problem elasticity --partitioner graph",
    ] {
        let scratch = Scratch::default();
        solve_in(
            &scratch,
            5,
            &format!("{case} --steps 3 --checkpoint state.h5"),
        );
        // Nobody else can lock it now, as on a file system without locks.
        let checkpoint = std::fs::File::open(scratch.path("state.h5")).unwrap();
        checkpoint.lock().unwrap();
        let restarted = solve_in(&scratch, 3, &format!("{case} --steps 7 --restart state.h5"));
        let unbroken = solve(1, &format!("{case} --steps 7"));
        assert_eq!(fingerprint(&restarted), fingerprint(&unbroken));
        assert!(restarted["iterations"].as_u64() < unbroken["iterations"].as_u64());
    }
}

#[test]
fn a_kill_during_a_checkpoint_leaves_the_previous_one() {
    let (scratch, case) = (Scratch::default(), "--cells 8 --checkpoint state.h5");
    solve_in(&scratch, 2, &format!("{case} --steps 2"));
    let mut doomed = command(&scratch, 2, &format!("{case} --steps 4 --restart state.h5"));
    let killed = run(doomed
        .env("LD_PRELOAD", shim())
        .env("FAULT", "kill call=MPI_File_write_at_all rank=1 after=1"));
    assert!(
        killed.status != Some(0) && has_draft(&scratch),
        "{}",
        killed.text()
    );
    let resumed = solve_in(&scratch, 3, &format!("{case} --steps 4 --restart state.h5"));
    assert!(!has_draft(&scratch));
    assert_eq!(
        fingerprint(&resumed),
        fingerprint(&solve(1, "--cells 8 --steps 4"))
    );
}

#[test]
fn a_checkpoint_of_another_case_or_with_a_flipped_bit_is_refused() {
    let scratch = Scratch::default();
    solve_in(&scratch, 1, "--cells 16 --steps 2 --checkpoint state.h5");
    attempt(&scratch, 2, "--cells 15 --steps 3 --restart state.h5")
        .exits(2)
        .says("another case");
    attempt(&scratch, 1, "--cells 16 --steps 1 --restart state.h5")
        .exits(2)
        .says("past --steps 1");
    let mut bytes = std::fs::read(scratch.path("state.h5")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(scratch.path("state.h5"), bytes).unwrap();
    attempt(&scratch, 2, "--cells 16 --steps 3 --restart state.h5")
        .exits(2)
        .says("damaged");
}

#[test]
fn meshio_reads_the_output_and_finds_the_exact_solution() {
    if !has("meshio") {
        return;
    }
    for case in [
        "--cells 3,2,2 --order 3 --kershaw 0.5",
        "--mesh @inputs/bracket.msh --order 2",
        "--mesh @inputs/bracket.msh --refine 1 --order 3",
        "--mesh @tests/meshes/mixed-3d.msh --refine 1",
        "--mesh @tests/meshes/mixed-2d.msh",
    ] {
        let scratch = Scratch::default();
        let result = solve_in(
            &scratch,
            3,
            &format!("{case} --problem patch --rtol 1e-14 --output 'u&v.h5'"),
        );
        let mut check = Command::new("python3");
        check
            .arg(repository("tests/programs/read_output.py"))
            .arg(scratch.path("u&v.xdmf"));
        run(&mut check)
            .exits(0)
            .says(&format!("{} points, ranks [0, 1, 2]", result["unknowns"]));
    }
}

#[test]
fn a_spoilt_offset_is_caught_before_it_is_written_to() {
    let scratch = Scratch::default();
    run(command(&scratch, 2, "--cells 4 --output u.h5")
        .env("LD_PRELOAD", shim())
        .env(
            "FAULT",
            "flip_received call=MPI_Scan rank=1 bytes=16 times=1",
        ))
    .exits(1)
    .says("a running sum failed its check on rank 1");
    assert!(!scratch.path("u.h5").exists());
}

#[test]
fn a_folder_that_the_ranks_do_not_share_is_refused() {
    let scratch = Scratch::default();
    run(shakedown_tests::mpirun(2)
        .args(["sh", "-c", r#"cd "$(mktemp -d -p .)" && exec "$0" "$@""#])
        .arg(shakedown_tests::binary("shakedown"))
        .args(["solve", "--cells", "4", "--output", "u.h5"])
        .current_dir(scratch.path("")))
    .exits(2)
    .says("all ranks must share its folder");
}
