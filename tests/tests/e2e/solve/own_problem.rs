//! Fixed values, loads and materials on physical groups.

use shakedown_tests::Scratch;

use super::harness::{assert_near, attempt, number, solve};

const BARS: [&str; 6] = [
    "bar-tetrahedra.msh --order 2",
    "bar-tetrahedra.msh --refine 2 --order 3",
    "bar-tetrahedra.msh --order 2 --pc gamg",
    "bar-tetrahedra.msh --refine 2 --order 2 --pc jacobi",
    "bar-hexahedra-22-binary.msh --refine 1 --order 2",
    "bar-plane-partitioned.msh --refine 1 --order 2",
];

/// The bar has k = 2 and then 5, u = 1 at x = 0, a source of 6 and a flux of 3 at x = 2. So k u' = 15 - 6 x,
/// and the integral of u is 2 + ∫ (2 - x) u' = 2 + 9.25 + 0.7. With no lateral contraction a pulled bar is the same.
#[test]
fn a_bar_of_two_materials_gives_its_exact_solution() {
    for (index, bar) in BARS.into_iter().enumerate() {
        let rest = if bar.contains("plane") { ",0" } else { ",0,0" };
        let conduction =
            "--fixed 'near end=1' --flux far=3 --body-force 6 --conductivity 'soft=2; stiff=5'";
        let tension = format!(
            "--problem elasticity --fixed 'near end=1{rest}' --traction far=3{rest} --body-force 6{rest} --elastic 'soft=2,0; stiff=5,0'"
        );
        for problem in [conduction, &tension] {
            let result = solve(
                1 + index as u32 % 2,
                &format!("--mesh @tests/meshes/{bar} {problem} --rtol 1e-11"),
            );
            assert_near(number(&result, "solution_integral"), 11.95, 1e-8);
        }
    }
}

#[test]
fn hexahedra_stay_matrix_free_without_materials_and_straightening_is_noted() {
    let result = solve(
        2,
        "--mesh @tests/meshes/bar-hexahedra-22-binary.msh --refine 2 --order 3 --fixed far=1 --flux 'near end=3'",
    );
    assert_near(number(&result, "solution_integral"), 8.0, 1e-7);
    assert!(
        result["method"]
            .as_str()
            .unwrap()
            .starts_with("matrix-free")
    );
    assert!(
        result["notes"][0]
            .as_str()
            .unwrap()
            .contains("straightened")
    );
}

/// The integral is that of DOLFINx 0.5 with a direct solver.
#[test]
fn the_flange_agrees_with_an_independent_program() {
    assert_near(
        number(&solve(2, "@inputs/flange.toml"), "solution_integral"),
        2.559681719514e4,
        1e-6,
    );
}

#[test]
fn a_problem_with_no_load_says_so() {
    let result = solve(1, "--mesh @tests/meshes/bar-tetrahedra.msh --fixed far=0");
    assert!(
        result["notes"][0]
            .as_str()
            .unwrap()
            .contains("nothing to solve")
    );
}

#[test]
fn each_mistake_in_a_problem_is_named() {
    for (flags, words) in [
        (
            "--fixed fra=1",
            "no physical group `fra`. The groups are `hinge` (curve 5), `near end` (surface 3)",
        ),
        ("--flux far=1", "nothing holds the body"),
        (
            "--problem elasticity --fixed hinge=0",
            "keeps it from turning",
        ),
        (
            "--problem elasticity --fixed far=1",
            "takes 3 numbers, not 1",
        ),
        ("--fixed far=1 --flux soft=1", "wrong dimension"),
        (
            "--fixed far=1 --conductivity soft=1",
            "no material is given for",
        ),
        ("--fixed 'far=1;4=2'", "given twice"),
        (
            "--problem elasticity --fixed far=0 --elastic 'soft=1,0.5;stiff=1,0'",
            "Poisson's ratio",
        ),
        (
            "--fixed 3=0 --flux far=1 --conductivity 'soft=1;stiff=1e16' --refine 2",
            "error: ",
        ),
        (
            "--fixed far=0 --traction far=1,0,0",
            "need --problem elasticity",
        ),
    ] {
        let flags = format!("--mesh @tests/meshes/bar-tetrahedra.msh {flags}");
        attempt(&Scratch::default(), 1, &flags).exits(2).says(words);
    }
}
