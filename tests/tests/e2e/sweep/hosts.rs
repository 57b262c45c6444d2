//! Node sweeps on the virtual cluster, under the MPI library's own launcher and under Slurm.

use shakedown_tests::{Cluster, Ran, Scratch, fault};

use super::{assert_explains, expect, runs};

const CASE: &str = "--cells 12 --pc jacobi --iterations 60 --out out";

/// A healthy sweep, a cut link and a panic, one after another on five hosts.
fn try_hosts(cluster: &Cluster, shakedown: impl Fn(&str) -> Ran) {
    let scratch = &cluster.scratch;
    let sweep = |flags: &str| {
        let _ = std::fs::remove_dir_all(scratch.path("out"));
        shakedown(&format!("sweep {flags}"))
    };
    let strike = |host: &str, action: &str| {
        let rule = fault(&format!(
            "run host={host} call=MPI_Allreduce after=40 times=1"
        ));
        let command = cluster.control_from_inside(action);
        format!("{CASE} --hang-after 4s {rule} --env 'FAULT_COMMAND={command}'")
    };

    let alone = Scratch::default();
    alone.shakedown(&format!("sweep --ranks 1 {CASE}")).exits(0);
    sweep(&format!("--nodes 1,3 --ppn 2 {CASE}")).exits(0);
    for run in expect(scratch, "2 pass, 6 pass") {
        assert_eq!(run["fingerprint"], runs(&alone)[0]["fingerprint"]);
    }

    sweep("--ranks 5 --ppn 2 --placement cyclic --out out -- sh -c 'echo $SHAKEDOWN_RANK $(hostname)'").exits(0);
    let places = scratch.read("out/runs/0001-5-ranks/stdout.txt");
    let mut places: Vec<_> = places.lines().collect();
    places.sort_unstable();
    assert_eq!(places, ["0 n1", "1 n2", "2 n3", "3 n1", "4 n2"]);

    sweep(&format!("--nodes 4 {}", strike("n2", "cut n1 n2"))).exits(1);
    let culprit = &expect(scratch, "4 hang")[0]["culprit"];
    let mut ends = [culprit["host"].as_str(), culprit["peer_host"].as_str()];
    ends.sort_unstable();
    assert_eq!(ends, [Some("n1"), Some("n2")]);
    cluster.control("heal");

    // In Open MPI's tree of radix 2, n1 relays for other hosts.
    let tree = "--env OMPI_MCA_routed_radix=2";
    sweep(&format!("--nodes 5,4 {tree} {}", strike("n1", "panic n1"))).exits(1);
    let lost = &expect(scratch, "5 node-lost, 4 pass")[0];
    assert_eq!(lost["culprit"]["host"], "n1");
    assert_explains(lost, "Host n1 fell silent");

    let left = cluster.control("ps").stdout;
    let is_slurm = |line: &str| line.contains("slurm") || line.contains("munged");
    assert!(
        left.lines()
            .all(|line| is_slurm(line) || line.contains(" Z")),
        "left behind:\n{left}"
    );
}

#[test]
fn under_mpirun() {
    let Some(cluster) = Cluster::up(5) else {
        return;
    };
    try_hosts(&cluster, |line| {
        cluster.shakedown(&line.replacen("sweep", "sweep --hosts n[1-5]", 1))
    });
}

#[test]
fn under_slurm() {
    let Some(cluster) = Cluster::up(5).map(Cluster::with_slurm) else {
        return;
    };
    try_hosts(&cluster, |line| cluster.shakedown_in_allocation(line));
}
