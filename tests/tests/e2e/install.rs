//! Installed copies, away from the checkout, and the tools that a cluster runs them from.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use shakedown_tests::{Ran, Scratch, binary, fault, has, repository, run};

fn shell(folder: &Path, script: &str) -> Ran {
    let mut shell = Command::new("bash");
    shell.args(["-ec", script]).current_dir(folder);
    run(shell
        .env("REPOSITORY", repository(""))
        .env("BUILT", binary(""))
        .env_remove("CARGO_TARGET_DIR"))
}

fn sweeps_from_an_empty_folder(prefix: &Path) {
    let empty = Scratch::default();
    let mut shakedown = Command::new(prefix.join("bin/shakedown"));
    // Cargo's library path must not do the work of the programs' own.
    let own_libraries = env::var("LD_LIBRARY_PATH").unwrap_or_default();
    let own_libraries =
        env::split_paths(&own_libraries).filter(|folder| !folder.starts_with(binary("")));
    shakedown
        .env("LD_LIBRARY_PATH", env::join_paths(own_libraries).unwrap())
        .current_dir(empty.path(""));
    run(shakedown.args(["sweep", "--ranks", "2"]))
        .exits(0)
        .says("1 of 1 count passed");
}

#[test]
fn the_archive_holds_working_programs_a_manual_and_completions() {
    let scratch = Scratch::default();
    let here = scratch.path("");
    shell(
        &here,
        r#"tar --strip-components 1 -xf "$("$REPOSITORY/scripts/dist" "$BUILT" .)""#,
    )
    .exits(0);
    sweeps_from_an_empty_folder(&here);
    assert!(
        scratch
            .read("share/man/man1/shakedown-sweep.1")
            .contains(r"\-\-ranks")
    );
    assert!(scratch.path("share/shakedown/inputs/bracket.msh").exists());
    let complete = "source share/bash-completion/completions/shakedown
        COMP_WORDS=(shakedown sweep --ran) COMP_CWORD=2; _shakedown shakedown --ran sweep; echo ${COMPREPLY[@]}";
    shell(&here, complete).exits(0).says("--ranks");
}

#[test]
fn the_version_names_the_linked_libraries() {
    Scratch::default()
        .shakedown("--version")
        .exits(0)
        .says("MPI")
        .says("PETSc 3.")
        .says("HDF5 ");
}

#[test]
fn every_job_has_examples_in_its_help() {
    for command in ["", "solve", "sweep", "comm", "isolate", "accept", "report"] {
        Scratch::default()
            .shakedown(&format!("{command} --help"))
            .exits(0)
            .says("Examples:");
    }
}

#[test]
fn the_reframe_check_passes_and_fails_with_the_sweep() {
    if !has("reframe") {
        return;
    }
    let scratch = Scratch::default();
    let check = |flags: &str| {
        let mut reframe = Command::new("reframe");
        reframe
            .current_dir(scratch.path(""))
            .env("HOME", scratch.path(""));
        reframe
            .arg("-c")
            .arg(repository("packaging/reframe"))
            .args(["-r", "-S", "num_tasks=2"]);
        reframe.arg(format!("-Sexecutable={}", binary("shakedown").display()));
        run(reframe.arg(format!("-Sflags=--cells 8 {flags}")))
    };
    check("").exits(0).says("PASSED").says("unknowns/s");
    check(&fault("segv ranks=2 rank=1"))
        .exits(1)
        .says("crash at 2 ranks");
}

#[test]
#[ignore = "makes a release build of a fresh clone"]
fn both_installs_work_once_the_checkout_is_gone() {
    let scratch = Scratch::default();
    let install = r#"git clone -q "$REPOSITORY" clone
        export CARGO_TARGET_DIR=$PWD/clone/target
        make -C clone dist
        mkdir unpacked
        tar -C unpacked --strip-components 1 -xf clone/dist/*.tar.gz
        clone/scripts/with-stack cargo install --locked --git "file://$PWD/clone" --root installed shakedown"#;
    shell(&scratch.path(""), install).exits(0);
    fs::remove_dir_all(scratch.path("clone")).unwrap();
    for prefix in ["unpacked", "installed"] {
        sweeps_from_an_empty_folder(&scratch.path(prefix));
    }
}
