//! One answer, to the bit, however the work is shared out.

use fastrand::Rng;
use shakedown_tests::{Scratch, effort, repository};

use super::harness::{attempt, fingerprint, solve, solve_in};

const HALOS: [&str; 6] = [
    "nonblocking",
    "persistent",
    "sendrecv",
    "neighbor",
    "datatype",
    "rma",
];
const PARTITIONERS: [&str; 3] = ["geometric", "graph", "random"];

const CASES: [&str; 12] = [
    "--cells 2",
    "--cells 37,29,23 --problem minife",
    "--cells 9,7,5 --order 3 --kershaw 0.6",
    "--cells 19,9,11 --problem elasticity --steps 2",
    "--cells 12,11,10 --order 2 --operator assembled --kershaw 0.8",
    "--mesh @inputs/hexring.msh --refine 2 --order 2",
    "--mesh @inputs/bracket.msh --order 2 --problem elasticity --iterations 150 --operator assembled --pc jacobi",
    "--mesh @inputs/bracket.msh --refine 2 --order 2 --steps 2",
    "--mesh @inputs/bracket.msh --refine 2 --problem elasticity --operator assembled",
    "--mesh @tests/meshes/bar-tetrahedra.msh --refine 3 --problem elasticity --fixed far=0,1,0 --traction 'near end=1,2,3' --elastic 'soft=1,0.45;stiff=90,0.2'",
    "--mesh @tests/meshes/mixed-3d.msh --refine 2",
    "--mesh @tests/meshes/mixed-2d.msh --refine 3 --order 2",
];

fn share_out_at_random(seed: u64, rounds: usize) {
    let mut rng = Rng::with_seed(seed);
    let mut turn = 0;
    for case in CASES {
        let alone = solve(1, case);
        for _ in 0..rounds {
            let (halo, partitioner) = (HALOS[turn % 6], PARTITIONERS[(turn + turn / 6) % 3]);
            let (ranks, threads) = (rng.u32(2..=7), rng.u32(1..=3));
            let flags = format!(
                "{case} --halo {halo} --partitioner {partitioner} --threads {threads} --imbalance 1.{}",
                rng.u32(..5)
            );
            let shared = solve(ranks, &flags);
            for key in [
                "fingerprint",
                "trail",
                "iterations",
                "l2_error",
                "solution_integral",
            ] {
                assert_eq!(
                    shared[key], alone[key],
                    "{key} on {ranks} ranks with {flags}"
                );
            }
            assert!(shared["fingerprint"].is_string());
            turn += 1;
        }
    }
}

#[test]
fn ranks_threads_partitions_and_halo_methods_change_no_bit() {
    share_out_at_random(1, 1);
}

#[test]
#[ignore = "second tier"]
fn nor_do_they_in_any_combination() {
    share_out_at_random(2, effort(2, 18));
}

#[test]
fn the_instruction_set_changes_no_bit() {
    for case in [
        "--cells 19,9,5",
        "--mesh @inputs/bracket.msh --refine 1 --order 2",
        "--cells 5,3,3 --order 3 --kershaw 0.6 --problem elasticity",
        "--cells 21,5,5 --operator assembled --steps 2",
    ] {
        let (scratch, portable) = (
            Scratch::default(),
            solve(1, &format!("{case} --simd portable")),
        );
        for simd in ["avx512", "avx2", "neon"] {
            let ran = attempt(&scratch, 1, &format!("{case} --simd {simd}"));
            if ran.status == Some(2) {
                ran.says("this processor has only");
                continue;
            }
            ran.exits(0).says(simd).says(&fingerprint(&portable));
        }
    }
}

#[test]
fn the_users_own_partition_changes_no_bit() {
    let (scratch, mut rng) = (Scratch::default(), Rng::with_seed(3));
    for (case, cells) in [
        ("--cells 6,5,4 --order 2", 120),
        ("--mesh @inputs/bracket.msh --refine 1", 743),
    ] {
        // Rank 2 gets nothing.
        let lines: Vec<String> = (0..cells)
            .map(|_| format!("{}\r\n", [0, 1, 3][rng.usize(..3)]))
            .collect();
        std::fs::write(scratch.path("part.4"), lines.concat()).unwrap();
        let result = solve_in(&scratch, 4, &format!("{case} --partition part.{{ranks}}"));
        assert_eq!(result["empty_ranks"], 1);
        assert_eq!(fingerprint(&result), fingerprint(&solve(1, case)));
    }
}

#[test]
fn every_shipped_case_has_its_fingerprint_listed() {
    let listed = std::fs::read_to_string(repository("inputs/fingerprints.tsv")).unwrap();
    let mut cases: Vec<String> = std::fs::read_dir(repository("inputs"))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .collect();
    cases.retain(|name| name.ends_with(".toml"));
    cases.sort();
    let mut table = String::from("case_id\tfingerprint\tcase\n");
    for (flags, name) in cases
        .iter()
        .map(|name| (format!("@inputs/{name}"), name.as_str()))
        .chain([(String::new(), "the default")])
    {
        let scratch = Scratch::default();
        attempt(&scratch, 1, &flags);
        let result = scratch.json("result.json");
        match result["fingerprint"].as_str() {
            Some(found) => {
                table += &format!("{}\t{found}\t{name}\n", result["case_id"].as_str().unwrap())
            }
            None => assert_eq!(result["verdict"], "pass"),
        }
    }
    assert!(
        listed == table,
        "if the arithmetic was meant to change, inputs/fingerprints.tsv is now:\n{table}"
    );
}
