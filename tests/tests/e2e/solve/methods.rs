//! Preconditioners, PETSc's options, sizes, and the checks on messages.

use shakedown_tests::{Scratch, repository, run, shim};

use super::harness::{assert_near, attempt, command, number, solve, solve_in};

#[test]
fn multigrid_iterations_do_not_grow_with_the_mesh() {
    let families = [
        ["--cells 16", "--cells 63", "--cells 65,33,97"],
        ["--cells 200,4,4", "--cells 2000,4,4", "--cells 100,100,3"],
        [
            "--mesh @inputs/hexring.msh --refine 1",
            "--mesh @inputs/hexring.msh --refine 2",
            "--mesh @inputs/hexring.msh --refine 3",
        ],
        [
            "--cells 5 --order 4 --problem elasticity",
            "--cells 7 --order 4 --problem elasticity",
            "--cells 9 --order 4 --problem elasticity",
        ],
    ];
    for family in families {
        let iterations = family.map(|flags| number(&solve(1, flags), "iterations"));
        assert!(
            iterations
                .iter()
                .all(|&count| count <= iterations[0] + 3.0 && count < 20.0),
            "{family:?}: {iterations:?}"
        );
    }
}

#[test]
fn multigrid_is_the_default_on_every_mesh() {
    for flags in [
        "@inputs/flange.msh",
        "@inputs/flange.msh --order 2",
        "@inputs/bracket.msh --refine 3",
        "@inputs/bracket.msh --refine 1 --order 3",
        "@inputs/bracket.msh --refine 2 --problem elasticity",
        "@inputs/bracket.msh --refine 2 --operator assembled",
        "@tests/meshes/mixed-3d.msh --refine 2",
        "@tests/meshes/mixed-2d.msh --refine 3 --order 2",
    ] {
        let result = solve(1, &format!("--mesh {flags}"));
        assert!(
            result["fingerprint"].is_string() && number(&result, "iterations") <= 25.0,
            "{flags}: {result}"
        );
    }
}

#[test]
fn each_count_can_have_its_own_mesh() {
    let scratch = Scratch::default();
    std::fs::copy(repository("inputs/bracket.msh"), scratch.path("m.1.msh")).unwrap();
    std::fs::copy(repository("inputs/hexring.msh"), scratch.path("m.2.msh")).unwrap();
    scratch
        .shakedown("sweep --ranks 1,2 --mesh m.{ranks}.msh")
        .exits(0);
    assert_eq!(
        solve_in(&scratch, 2, "--mesh m.{ranks}.msh")["unknowns"],
        295
    );
    scratch
        .shakedown("sweep --ranks 1..3 --mesh m.{ranks}.msh")
        .exits(2)
        .says("m.3.msh");
}

#[test]
fn any_krylov_method_reaches_the_tolerance_but_only_cg_claims_a_fingerprint() {
    let expected = number(&solve(1, "--cells 9 --rtol 1e-10"), "solution_integral");
    for options in [
        "-ksp_type gmres",
        "-ksp_type pipecg",
        "-ksp_type bcgs",
        "-ksp_type minres",
        "-pc_type jacobi",
        "-ksp_cg_single_reduction",
    ] {
        let result = solve(3, &format!("--cells 9 --rtol 1e-10 --petsc '{options}'"));
        assert!(
            result["fingerprint"].is_null() && number(&result, "residual") <= 1e-10,
            "{options}: {result}"
        );
        assert_near(number(&result, "solution_integral"), expected, 1e-7);
    }
}

#[test]
fn algebraic_multigrid_runs_on_a_petsc_matrix_with_named_stages() {
    let flags = "--mesh @inputs/bracket.msh --refine 1 --problem elasticity";
    let jacobi = number(&solve(1, &format!("{flags} --pc jacobi")), "iterations");
    for pc in ["gamg", "hypre"] {
        let result = solve(3, &format!("{flags} --pc {pc}"));
        assert!(
            number(&result, "iterations") < jacobi / 2.0 && result["fingerprint"].is_null(),
            "{result}"
        );
    }
    attempt(
        &Scratch::default(),
        5,
        "--cells 1,1,3 --order 2 --pc bjacobi --petsc -log_view",
    )
    .exits(0)
    .says("Set-up")
    .says("MatAssemblyEnd");
}

#[test]
fn a_fixed_number_of_iterations_is_exact_whether_or_not_it_converges() {
    for (iterations, converges) in [(2, false), (23, true)] {
        let result = solve(2, &format!("--cells 12 --iterations {iterations}"));
        assert_eq!(result["iterations"], iterations);
        assert_eq!(number(&result, "residual") <= 1e-8, converges);
    }
}

#[test]
fn a_size_can_be_given_in_unknowns() {
    assert_near(
        number(&solve(1, "--unknowns 50k --order 2"), "unknowns"),
        50e3,
        0.05,
    );
    assert_near(
        number(
            &solve(3, "--unknowns-per-rank 1e4 --problem elasticity"),
            "unknowns",
        ),
        30e3,
        0.05,
    );
    assert_eq!(
        solve(1, "--mesh @inputs/bracket.msh --unknowns 2000")["unknowns"],
        1540
    );
}

#[test]
fn the_lowest_flipped_bit_is_caught_in_a_halo_and_in_any_reduction() {
    let faults = [
        (
            "flip_sent call=MPI_Isend rank=1 peer=0 after=30",
            "the halo from rank 1 to rank 0",
        ),
        (
            "flip_received call=MPI_Allreduce rank=2 bytes=500.. after=5",
            "failed its check on rank 2",
        ),
        (
            "flip_received call=MPI_Allreduce rank=1 bytes=112",
            "failed its check on rank 1",
        ),
        (
            "flip_sent call=MPI_Allreduce rank=2 bytes=500.. after=5",
            "failed its check on",
        ),
    ];
    for (fault, words) in faults {
        let scratch = Scratch::default();
        let mut solve = command(&scratch, 3, "--cells 16");
        run(solve
            .env("LD_PRELOAD", shim())
            .env("FAULT", format!("{fault} times=1")))
        .exits(1)
        .says(words);
        assert!(!scratch.read("result.json").contains("pass"));
    }
}

#[test]
fn an_error_that_mpi_raises_ends_the_solve() {
    let scratch = Scratch::default();
    let ran = run(command(&scratch, 2, "--cells 4")
        .env("LD_PRELOAD", shim())
        .env("FAULT", "mpi_error call=MPI_Isend rank=1 times=1"));
    assert_ne!(ran.status, Some(0), "{}", ran.text());
    assert_eq!(scratch.json("result.json")["verdict"], "crash");
}
