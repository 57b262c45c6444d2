//! The answers are right: against independent programs, exact solutions and each other.

use super::harness::{assert_near, number, solve};

/// The integrals come from a plain PETSc program for the cube, and from scikit-fem for the meshes.
#[test]
fn integrals_match_independent_programs() {
    let cases = [
        ("--problem minife --cells 4", 125.0, 0.2302503881988),
        ("--problem minife --cells 16", 4913.0, 0.1915956563642),
        (
            "--problem unit-load --mesh @inputs/bracket.msh",
            271.0,
            4.786402647078e-03,
        ),
        (
            "--problem unit-load --mesh @inputs/bracket.msh --order 2",
            1540.0,
            8.412456005246e-03,
        ),
        (
            "--problem unit-load --mesh @inputs/hexring.msh",
            295.0,
            3.929654472235e-02,
        ),
        (
            "--problem unit-load --mesh @inputs/hexring.msh --order 2",
            1863.0,
            4.330121484798e-02,
        ),
    ];
    for (flags, unknowns, integral) in cases {
        let result = solve(1, &format!("{flags} --rtol 1e-12"));
        assert_eq!(number(&result, "unknowns"), unknowns);
        assert_near(number(&result, "solution_integral"), integral, 1e-10);
    }
}

/// The same meshes as above, as Gmsh saves them in other ways.
#[test]
fn every_format_of_a_mesh_gives_its_integral() {
    for (file, integral) in [
        ("bracket-22-two-groups", 8.412456005246e-03),
        ("bracket-41-binary", 8.412456005246e-03),
        ("bracket-41-parametric", 8.412456005246e-03),
        ("bracket-41-partitioned", 8.412456005246e-03),
        ("hexring-41-hex27-binary", 4.330121484798e-02),
    ] {
        let result = solve(
            1,
            &format!("--mesh @tests/meshes/{file}.msh --order 2 --problem unit-load --rtol 1e-12"),
        );
        assert_near(number(&result, "solution_integral"), integral, 1e-8);
    }
}

#[track_caller]
fn assert_rate(flags: &str, coarse: u32, order: u32) {
    let error = |refine: u32| {
        number(
            &solve(
                1,
                &format!("{flags} --order {order} --refine {refine} --rtol 1e-13"),
            ),
            "l2_error",
        )
    };
    let rate = (error(coarse) / error(coarse + 1)).log2();
    assert!(
        (rate - f64::from(order + 1)).abs() < 0.35,
        "{flags}, order {order}: rate {rate}"
    );
}

#[test]
fn the_error_falls_at_order_plus_one_on_deformed_cubes() {
    for (order, coarse) in [(1, 2), (2, 1), (3, 1), (4, 0)] {
        assert_rate("--cells 6 --kershaw 0.7", coarse, order);
    }
    assert_rate("--cells 6 --kershaw 0.7 --problem elasticity", 0, 2);
}

#[test]
fn the_error_falls_at_order_plus_one_on_every_shape() {
    assert_rate("--mesh @inputs/bracket.msh", 2, 1);
    assert_rate("--mesh @inputs/bracket.msh --problem elasticity", 0, 2);
    assert_rate("--mesh @inputs/bracket.msh", 0, 3);
    assert_rate("--mesh @inputs/hexring.msh", 0, 3);
    assert_rate("--mesh @tests/meshes/mixed-3d.msh --steps 2", 1, 1);
    assert_rate(
        "--mesh @tests/meshes/mixed-2d.msh --problem elasticity",
        1,
        2,
    );
}

#[test]
fn each_order_beats_the_one_below() {
    let errors = (1..=8).map(|order| {
        number(
            &solve(
                1,
                &format!(
                    "--cells 4 --order {order} --quadrature {} --rtol 1e-13",
                    order + 1 + order % 2
                ),
            ),
            "l2_error",
        )
    });
    let errors: Vec<f64> = errors.collect();
    assert!(
        errors.windows(2).all(|pair| pair[1] < pair[0] / 4.0),
        "{errors:?}"
    );
}

#[test]
fn the_operators_agree() {
    for flags in [
        "--cells 7,6,5",
        "--mesh @inputs/bracket.msh --order 2 --problem elasticity --steps 2",
        "--cells 6 --kershaw 0.3 --order 2 --steps 2",
        "--mesh @inputs/hexring.msh --problem elasticity --order 2 --quadrature 4",
    ] {
        let [free, assembled, petsc] = ["matrix-free", "assembled", "petsc"]
            .map(|operator| solve(1, &format!("{flags} --operator {operator} --rtol 1e-13")));
        for (other, key) in [&assembled, &petsc]
            .into_iter()
            .flat_map(|other| [(other, "solution_integral"), (other, "l2_error")])
        {
            assert_near(number(other, key), number(&free, key), 1e-7);
        }
    }
}

/// Deeper than one macro cell, so that some of those are mirror images of their patch.
#[test]
fn macro_cells_are_the_refined_mesh() {
    for flags in [
        "bar-tetrahedra.msh --refine 3",
        "bar-tetrahedra.msh --refine 2 --order 2 --steps 2",
        "bar-triangles.msh --refine 5 --order 2",
    ] {
        let flags = format!("--mesh @tests/meshes/{flags} --problem unit-load --rtol 1e-12");
        let [free, assembled] = ["matrix-free", "assembled"]
            .map(|operator| solve(1, &format!("{flags} --operator {operator}")));
        for key in ["solution_integral", "cells", "unknowns"] {
            assert_near(number(&free, key), number(&assembled, key), 1e-10);
        }
    }
}

#[test]
fn mixed_meshes_pass_the_patch_test() {
    for flags in [
        "mixed-3d.msh",
        "mixed-3d.msh --refine 2",
        "mixed-2d.msh --refine 1 --order 2",
    ] {
        let result = solve(
            3,
            &format!("--problem patch --rtol 1e-14 --mesh @tests/meshes/{flags}"),
        );
        assert!(number(&result, "l2_error") < 1e-12, "{flags}: {result}");
    }
}
