//! No pass without a check that could have failed, and no blame on the machine for the method.

use serde_json::{Value, json};
use shakedown_tests::{Scratch, binary, run};

use super::harness::{attempt, attempt_with, solve, solve_in};

fn has(result: &Value, check: &str) -> bool {
    result["checks"].as_array().unwrap().contains(&check.into())
}

#[test]
fn a_result_lists_what_was_checked() {
    let scratch = Scratch::default();
    attempt(&scratch, 1, "")
        .exits(0)
        .says("the fingerprint against the known one");
    assert_eq!(
        scratch.json("result.json")["checks"],
        json!([
            "arithmetic",
            "checksums",
            "tolerance",
            "exact-solution",
            "known-fingerprint"
        ])
    );
    assert_eq!(
        solve(
            2,
            "--cells 9 --problem unit-load --operator petsc --iterations 3"
        )["checks"],
        json!([
            "arithmetic",
            "checksums",
            "reductions",
            "product",
            "recurrence",
            "descent"
        ])
    );
}

#[test]
fn a_rank_that_rounds_wrongly_is_named_with_nothing_to_compare_with() {
    for (fault, words) in [
        ("round rank=1", "arithmetic of rank 1 got"),
        ("round", "arithmetic of all 3 ranks got"),
        (
            "round rank=2 call=MPI_Waitall after=20",
            "arithmetic of rank 2 got",
        ),
    ] {
        let scratch = Scratch::default();
        attempt_with(fault, &scratch, 3, "--cells 12")
            .exits(1)
            .says(words);
        assert_eq!(scratch.json("result.json")["verdict"], "wrong");
    }
    let scratch = Scratch::default();
    let fault = shakedown_tests::fault("round rank=1");
    scratch
        .shakedown(&format!("sweep --ranks 3 --cells 12 --out run {fault}"))
        .exits(1);
    let run = &scratch.json("run/summary.json")["runs"][0];
    assert_eq!(
        (&run["verdict"], &run["culprit"]["rank"]),
        (&"wrong".into(), &1.into())
    );
}

#[test]
fn a_method_that_cannot_converge_is_the_inputs_fault() {
    for (flags, words) in [
        (
            "--cells 8 --pc none --iterations 20 --petsc '-ksp_type richardson -ksp_richardson_scale 30'",
            "richardson does not solve",
        ),
        (
            "--cells 12 --petsc '-ksp_max_it 2'",
            "the residual was still",
        ),
        (
            "--cells 10 --pc asm --problem elasticity --petsc '-ksp_type cg -ksp_max_it 200'",
            "cg does not solve",
        ),
    ] {
        attempt(&Scratch::default(), 3, flags).exits(2).says(words);
    }
}

#[test]
fn the_krylov_method_suits_the_preconditioner() {
    for flags in ["--pc asm", "--operator petsc --petsc '-pc_type asm'"] {
        let result = solve(3, &format!("--cells 10 --problem elasticity {flags}"));
        assert!(result["method"].as_str().unwrap().contains("gmres, asm"));
    }
}

#[test]
fn a_pipelined_method_makes_its_fixed_iterations() {
    let result = solve(
        1,
        "--cells 12 --pc jacobi --iterations 10 --petsc '-ksp_type pipecg'",
    );
    assert!(
        result["iterations"] == 10 && has(&result, "descent"),
        "{result}"
    );
}

#[test]
fn petscs_own_reductions_are_checked_under_fixed_iterations() {
    for fault in ["flip_sent after=70 bit=45", "flip_received after=80 bit=20"] {
        let fault = format!("{fault} call=MPI_Allreduce rank=1 bytes=8 times=1");
        attempt_with(
            &fault,
            &Scratch::default(),
            2,
            "--cells 24 --operator petsc --iterations 40",
        )
        .exits(1)
        .says("a reduction failed its check");
    }
}

#[test]
fn a_bit_flipped_in_petscs_sum_of_sizes_is_wrong_data() {
    for (fault, flags) in [
        ("flip_received", ""),
        ("flip_sent bit=45", "--petsc -ksp_monitor"),
    ] {
        let fault = format!("{fault} call=MPI_Allreduce rank=1 bytes=4..8 after=1 times=2");
        attempt_with(
            &fault,
            &Scratch::default(),
            2,
            &format!("--cells 6 {flags}"),
        )
        .exits(1)
        .says("wrong: ");
    }
}

#[test]
fn all_ranks_take_one_answer_from_metis() {
    let fault = "flip_received call=MPI_Bcast rank=1 bytes=864";
    attempt_with(
        fault,
        &Scratch::default(),
        2,
        "--cells 6 --partitioner graph",
    )
    .exits(1)
    .says("a broadcast failed its checksum on rank 1");
}

#[test]
fn a_solve_with_no_work_says_so_and_a_sweep_of_it_is_refused() {
    let scratch = Scratch::default();
    solve_in(&scratch, 1, "--cells 4 --steps 2 --checkpoint c.h5");
    for flags in ["--cells 1,5,5", "--cells 4 --steps 2 --restart c.h5"] {
        attempt(&scratch, 1, flags)
            .exits(0)
            .says("nothing to solve");
        assert!(!has(&scratch.json("result.json"), "tolerance"));
        scratch
            .shakedown(&format!("sweep --ranks 1..3 {flags}"))
            .exits(2)
            .says("nothing to solve");
    }
    scratch
        .shakedown("sweep --ranks 1..3 --cells 4 --steps 4 --checkpoint c.h5 --restart ./c.h5")
        .exits(2)
        .says("different names");
}

#[test]
fn the_case_id_follows_what_the_fingerprint_depends_on_and_nothing_else() {
    let scratch = Scratch::default();
    solve_in(&scratch, 1, "--cells 5 --steps 1 --checkpoint a.h5");
    solve_in(
        &scratch,
        1,
        "--cells 5 --steps 1 --checkpoint b.h5 --pc jacobi",
    );
    let id = |flags: &str| {
        let result = solve_in(&scratch, 1, &format!("--cells 5 --steps 2 {flags}"));
        result["case_id"].as_str().unwrap().to_owned()
    };
    assert_eq!(
        id("--threads 2 --halo rma --output u.h5 --petsc -ksp_monitor"),
        id("")
    );
    assert_eq!(id("--petsc '-ksp_rtol 1e-5'"), id("--rtol 1e-5"));
    let others = [
        "",
        "--restart a.h5",
        "--restart b.h5",
        "--petsc '-ksp_norm_type natural'",
        "--petsc '-ksp_norm_type preconditioned'",
    ];
    let ids: std::collections::BTreeSet<_> = others.into_iter().map(id).collect();
    assert_eq!(ids.len(), others.len());
}

#[test]
fn traps_limits_and_closed_pipes_give_no_crash() {
    let scratch = Scratch::default();
    solve_in(&scratch, 1, "--cells 7 --kershaw 0.5 --petsc -fp_trap");
    let shell = |line: &str| {
        let mut shell = std::process::Command::new("bash");
        run(shell
            .args(["-o", "pipefail", "-c", line])
            .arg(binary("shakedown")))
    };
    shell(r#""$0" solve --cells 4 | true"#).exits(0);
    shell(r#""$0" solve --cells 4 >/dev/full"#)
        .exits(2)
        .says("error: standard output");
    shell(r#"ulimit -v 1200000; "$0" solve --cells 300"#)
        .exits(2)
        .says("under `ulimit -v 1200000`");
}
