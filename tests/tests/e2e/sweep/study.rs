//! A user's program with its files, its input, its refusals and its numbers.

use shakedown_tests::{Scratch, program};

use super::{assert_explains, expect, script};

#[test]
fn each_run_gets_its_own_files_an_untimed_step_and_input() {
    let scratch = Scratch::default();
    std::fs::create_dir(scratch.path("case")).unwrap();
    std::fs::write(scratch.path("case/mesh"), "mesh\n").unwrap();
    let flags = "--copy case/. --before 'echo {ranks} parts >>mesh' --stdin mesh";
    scratch
        .shakedown(&format!("sweep --ranks 1,2 --out out {flags} -- cat"))
        .exits(0);
    assert_eq!(
        scratch.read("out/runs/0002-2-ranks/stdout.txt"),
        "mesh\n2 parts\n"
    );
    assert_eq!(scratch.read("case/mesh"), "mesh\n");
}

#[test]
fn a_refused_count_fails_nothing_and_any_other_error_does() {
    let scratch = Scratch::default();
    let body = "case $1 in 2) echo no grid for 2 >&2; exit 1;; 4) exit 1;; esac";
    let program = script(&scratch, "program", body);
    let flags =
        "--refused 'no grid' --before 'case {ranks} in 3) echo no grid; false;; 5) false;; esac'";
    let sweep = |ranks| {
        let _ = std::fs::remove_dir_all(scratch.path("out"));
        scratch.shakedown(&format!(
            "sweep --ranks {ranks} --out out {flags} -- {program} {{ranks}}"
        ))
    };
    sweep("1..3").exits(0);
    assert_explains(
        &expect(&scratch, "1 pass, 2 refused, 3 refused")[1],
        "no grid for 2",
    );
    sweep("4,5").exits(1);
    expect(&scratch, "4 crash, 5 launch-failed");
}

#[test]
fn a_value_that_is_not_finite_is_wrong_also_at_the_first_count() {
    let (scratch, bugs) = (Scratch::default(), program("program_bugs"));
    let line =
        format!(r"sweep --ranks 5..3 --out out --value 'norm=norm (\S+)' -- {bugs} thin-halo");
    scratch.shakedown(&line).exits(1);
    assert_explains(
        &expect(&scratch, "5 wrong, 4 pass, 3 pass")[0],
        "not finite",
    );
}

#[test]
fn a_value_is_read_only_from_a_file_that_this_run_wrote() {
    let scratch = Scratch::default();
    let program = script(
        &scratch,
        "program",
        "echo took 7.5; [ $1 = 2 ] || echo E 1.5D+00 >result",
    );
    let flags = r"--value 'energy@result=E (\S+)' --time 'took (\S+)'";
    scratch
        .shakedown(&format!(
            "sweep --ranks 1,2 --out out {flags} -- {program} {{ranks}}"
        ))
        .exits(1);
    let first = &expect(&scratch, "1 pass, 2 wrong")[0];
    assert_eq!(
        [&first["values"]["energy"], &first["work_seconds"]],
        [1.5, 7.5]
    );
}

#[test]
fn a_pattern_that_cannot_work_is_bad_input() {
    for (flags, words) in [
        ("--value 'e=(1'", "--value"),
        (r"--value 'e=total-energy (\S+)'", "\"Total energy 3\""),
        (r"--time 'Total (\S+)'", "no number"),
        ("--copy missing", "no such file"),
        ("--copy .", "own folder"),
    ] {
        let line = format!("sweep --ranks 1,2 {flags} -- sh -c 'echo Total energy 3; echo done'");
        Scratch::default().shakedown(&line).exits(2).says(words);
    }
}
