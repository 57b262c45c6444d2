//! `doctor` on a sound set-up and on broken ones.

use std::os::unix::fs::PermissionsExt;

use shakedown_tests::{Scratch, fault};

#[test]
fn a_sound_set_up_has_no_problem_and_leaves_no_files() {
    let scratch = Scratch::default();
    scratch
        .shakedown("doctor")
        .exits(0)
        .says("libpetsc")
        .says("gave the known fingerprint");
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
fn a_library_that_crashes_is_a_problem_with_a_fix() {
    let ran = Scratch::default().shakedown(&format!(
        "doctor {}",
        fault("segv rank=1 call=MPI_Allreduce")
    ));
    ran.exits(1).says("SIGSEGV").says("fix: ");
}

#[test]
fn a_launcher_from_another_release_is_named() {
    let scratch = Scratch::default();
    let script = "#!/bin/sh\n[ \"$1\" = --version ] && echo 'mpirun (Open MPI) 1.10.7'\n";
    std::fs::write(scratch.path("mpirun"), script).unwrap();
    std::fs::set_permissions(scratch.path("mpirun"), PermissionsExt::from_mode(0o755)).unwrap();
    let ran = scratch.shakedown("doctor --launcher ./mpirun");
    ran.exits(3)
        .says("1.10.7 does not belong to")
        .says("first in PATH");
}
