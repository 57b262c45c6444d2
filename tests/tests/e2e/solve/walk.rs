//! A seeded random walk over the flags of a case. On a sound machine no step may raise an alarm.

use fastrand::Rng;
use shakedown_tests::{Scratch, binary, effort, run};

use super::harness::command;

const BAR: &str = "tests/meshes/bar-tetrahedra.msh";
const MESHES: [(&str, u32); 5] = [
    ("inputs/bracket.msh", 3),
    (BAR, 3),
    ("inputs/hexring.msh", 4),
    ("tests/meshes/mixed-2d.msh", 2),
    ("tests/meshes/mixed-3d.msh", 1),
];
const PETSC_PRECONDITIONERS: [&str; 8] = [
    "gamg",
    "hypre",
    "asm",
    "gasm",
    "bjacobi",
    "sor",
    "pbjacobi",
    "redundant",
];
const SERIAL_PRECONDITIONERS: [&str; 4] = ["ilu", "icc", "lu", "cholesky"];
const KRYLOV_METHODS: [&str; 7] = [
    "cg", "gmres", "fgmres", "pipecg", "groppcg", "bcgs", "minres",
];

/// What a valid case may be refused for: its method, or its tolerance.
const REFUSALS: [&str; 2] = ["does not solve this case", "beyond double precision"];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn random_case(rng: &mut Rng, ranks: u32) -> String {
    let mut problems = vec!["poisson", "elasticity", "unit-load", "patch"];
    let (mesh, highest_order) = match MESHES.get(rng.usize(..2 * MESHES.len())) {
        Some(&(file, order)) => (format!("--mesh @{file} --refine {}", rng.u32(..2)), order),
        None => {
            problems.push("minife");
            let [x, y, z] = [(); 3].map(|()| rng.u32(1..=7));
            let size = match rng.u32(..6) {
                0 => format!("--unknowns {}", rng.u32(1..3000)),
                1 => format!("--unknowns-per-rank {}", rng.u32(1..400)),
                _ => format!("--cells {x},{y},{z}"),
            };
            (
                format!("{size} --kershaw {}", pick(rng, &["1", "1", "0.8", "0.3"])),
                5,
            )
        }
    };
    let method = match rng.u32(..8) {
        0..3 => String::new(),
        3 => format!("--pc {}", pick(rng, &["jacobi", "none"])),
        4 => format!("--operator {}", pick(rng, &["assembled", "petsc"])),
        5 if ranks == 1 => format!("--pc {}", pick(rng, &SERIAL_PRECONDITIONERS)),
        _ => format!("--pc {}", pick(rng, &PETSC_PRECONDITIONERS)),
    };
    let order = rng.u32(1..=highest_order.min(if method.is_empty() { 8 } else { 2 }));
    let mut flags = format!(
        "{mesh} {method} --order {order} --problem {}",
        pick(rng, &problems)
    );
    if mesh.contains(BAR) && flags.ends_with("poisson") {
        flags +=
            " --fixed far=2 --flux 'near end=1' --conductivity 'soft=1;stiff=30' --body-force 1";
    } else if mesh.contains(BAR) && flags.ends_with("elasticity") {
        flags += " --fixed far=0 --traction 'near end=0,0,1' --elastic 'soft=1,0.4;stiff=30,0.3'";
    }
    let extras = [
        format!("--quadrature {}", order + 2),
        format!("--rtol 1e-{}", rng.u32(2..=12)),
        format!("--iterations {}", rng.u32(1..60)),
        format!("--partitioner {}", pick(rng, &["graph", "random"])),
        format!("--imbalance {}", rng.u32(1..=4)),
        format!(
            "--halo {}",
            pick(
                rng,
                &["persistent", "sendrecv", "neighbor", "datatype", "rma"]
            )
        ),
        format!("--threads {}", rng.u32(2..=3)),
        "--simd portable".into(),
        format!("--petsc '-ksp_type {}'", pick(rng, &KRYLOV_METHODS)),
        "--output u.h5".into(),
        format!(
            "--steps {} {}",
            rng.u32(1..=3),
            pick(rng, &["", "--checkpoint c.h5"])
        ),
    ];
    for extra in extras.iter().filter(|_| rng.u32(..4) == 0) {
        flags += &format!(" {extra}");
    }
    flags
}

/// `library` is preloaded in place of the PETSc that was linked.
fn walk(seeds: std::ops::Range<u64>, most_ranks: u32, library: &str) {
    let (mut alarms, mut refusals) = (Vec::new(), Vec::new());
    for seed in seeds.clone() {
        let mut rng = Rng::with_seed(seed);
        let ranks = rng.u32(1..=most_ranks);
        let flags = random_case(&mut rng, ranks);
        let ran = run(command(&Scratch::default(), ranks, &flags).env("LD_PRELOAD", library));
        let story = format!("seed {seed}, {ranks} ranks, {flags}:\n{}", ran.text());
        match ran.status {
            Some(0) => {}
            Some(2) if REFUSALS.iter().any(|words| ran.stderr.contains(words)) => {
                refusals.push(story)
            }
            _ => alarms.push(story),
        }
    }
    assert!(alarms.is_empty(), "{}", alarms.join("\n"));
    assert!(
        refusals.len() <= 1 + seeds.count() / 30,
        "{}",
        refusals.join("\n")
    );
}

/// Debian's debug build of the PETSc that was linked. Other stacks have no such twin.
fn debug_petsc() -> Option<String> {
    let linked = run(std::process::Command::new("ldd").arg(binary("shakedown-solver"))).stdout;
    let optimised = linked
        .split_whitespace()
        .find(|word| word.contains("/petscdir/"))?;
    let debug = optimised.replace("-real/", "-real-debug/");
    shakedown_tests::has(&debug).then_some(debug)
}

#[test]
fn a_short_walk_raises_no_alarm() {
    walk(0..10, 4, "");
}

#[test]
fn a_debug_petsc_takes_ranks_with_no_unknowns() {
    let Some(library) = debug_petsc() else { return };
    let scratch = Scratch::default();
    let mut solve = command(
        &scratch,
        3,
        "--cells 2,1,1 --order 2 --operator petsc --petsc -log_view",
    );
    run(solve.env("LD_PRELOAD", &library))
        .exits(0)
        .says("compiled with a debugging option");
    walk(10..13, 4, &library);
}

#[test]
#[ignore = "second tier"]
fn a_long_walk_raises_no_alarm() {
    walk(effort(100..130, 100..400), 9, "");
}

#[test]
#[ignore = "second tier"]
fn nor_does_it_on_a_debug_petsc() {
    if let Some(library) = debug_petsc() {
        walk(effort(130..145, 100..400), 9, &library);
    }
}
