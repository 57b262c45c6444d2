//! Bad input gets one message, whatever the number of ranks, and exit status 2.

use shakedown_tests::{Scratch, repository};

use super::harness::{attempt, fingerprint, solve, solve_in};

#[test]
fn each_mistake_is_named_once() {
    let scratch = Scratch::default();
    let mesh = std::fs::read(repository("inputs/bracket.msh")).unwrap();
    std::fs::write(scratch.path("cut.msh"), &mesh[..mesh.len() / 2]).unwrap();
    std::fs::write(scratch.path("typo.toml"), "cells = 4\noder = 2\n").unwrap();
    std::fs::write(scratch.path("short.part"), "0\n0\n").unwrap();
    std::fs::write(scratch.path("high.part"), "0\n7\n").unwrap();
    let mistakes = [
        (3, "--celss 4", "unexpected argument '--celss'"),
        (3, "typo.toml", "unknown field `oder`"),
        (3, "--cells 0", "each from 1 to"),
        (3, "--mesh cut.msh", "cut.msh"),
        (3, "--petsc '-ksp_type nonesuch'", "nonesuch"),
        (
            3,
            "--cells 24 --rtol 1e-15 --problem unit-load",
            "beyond double precision",
        ),
        (1, "/dev/null", "holds no settings"),
        (
            1,
            "--cells 20 --pc jacobi --petsc '-ksp_rtol 1e-300'",
            "beyond double precision",
        ),
        (
            1,
            "--cells 20 --problem unit-load --rtol 1e-15 --petsc '-ksp_type pipecg'",
            "beyond double precision",
        ),
        (1, "--cells 4 --petsc '-pc_type gamg'", "--operator petsc"),
        (1, "--mesh missing.msh", "missing.msh"),
        (1, "--rtol 1e-30", "double precision"),
        (1, "--cells 4000", "unknowns"),
        (1, "--cells 60000000", "too large"),
        (1, "--mesh @inputs/bracket.msh --order 4", "at most 3"),
        (1, "--operator petsc --pc multigrid", "our own operators"),
        (1, "--pc gamg --operator assembled", "--operator petsc"),
        (1, "--cells 4 --pc nonesuch", "nonesuch"),
        (1, "--cells 3 --partition short.part", "27 cells"),
        (1, "--cells 2,1,1 --partition high.part", "line 2"),
        (
            2,
            "--cells 4 --petsc '-log_view :nowhere/log'",
            "nowhere/log",
        ),
        (1, "--output nowhere/u.h5", "no folder"),
        (1, "--steps 2 --restart cut.msh", "not a whole HDF5 file"),
    ];
    std::fs::write(scratch.path("result.json"), "earlier").unwrap();
    for (ranks, flags, words) in mistakes {
        let ran = attempt(&scratch, ranks, flags).exits(2).says(words);
        assert_eq!(scratch.read("result.json"), "earlier");
        assert_eq!(
            ran.stderr.matches("error: ").count(),
            1,
            "{flags}: {}",
            ran.stderr
        );
    }
}

#[test]
fn a_case_file_as_windows_saves_it_means_the_same_and_flags_win() {
    let scratch = Scratch::default();
    std::fs::write(
        scratch.path("case.toml"),
        "\u{feff}cells = [5, 4, 3]\r\nkershaw = 1\r\norder = 3 # high\r\n",
    )
    .unwrap();
    assert_eq!(
        fingerprint(&solve_in(&scratch, 1, "case.toml --order 2")),
        fingerprint(&solve(1, "--cells 5,4,3 --order 2"))
    );
}

#[test]
fn a_file_that_only_rank_0_opens_for_petsc_is_named_and_hangs_nothing() {
    for options in ["-options_file nowhere/f", "-ksp_view ascii:nowhere/f"] {
        let flags = format!("--cells 4 --petsc '{options}'");
        // Rank 0 leaves without MPI_Finalize, and Hydra then reports the ranks that it killed.
        let ran = attempt(&Scratch::default(), 2, &flags).says("nowhere/f");
        assert_ne!(ran.status, Some(0), "{}", ran.text());
    }
}
