//! The failures of docs/field-failures.md, planted. Each must reach its answer within two commands.

use serde_json::json;
use shakedown_tests::{Cluster, Scratch, effort, is_open_mpi, program};

use crate::isolate::{cache_switch, plant};

/// Without these, Open MPI uses UCX only on InfiniBand.
const ANY_DEVICE: &str = "OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any";

/// The verdicts in the row of the variants' table that begins with `name`.
fn row<'a>(table: &'a str, name: &str) -> Vec<&'a str> {
    let row = table
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix("  "));
    let words = row
        .unwrap_or_else(|| panic!("no {name} in\n{table}"))
        .split(' ');
    words
        .filter(|word| ["pass", "crash"].contains(word))
        .collect()
}

#[test]
#[ignore = "second tier"]
fn two_bad_counts() {
    let hosts = effort(12, 16);
    let Some(cluster) = Cluster::up(hosts) else {
        return;
    };
    let faults = plant("segv count=10,11 rank=7 call=MPI_Waitall after=3");
    let swept = cluster.shakedown(&format!(
        "sweep --nodes {hosts}..1 --hosts n[1-{hosts}] --out run {faults} -- {}",
        program("ring")
    ));
    let swept = swept
        .exits(1)
        .says("crash at 10, 11 ranks")
        .says("Rank 7 on n8, SIGSEGV in MPI_Waitall");
    let isolated = cluster
        .shakedown("isolate run")
        .exits(0)
        .says("no single host or link")
        .says("fail without its code or data");
    println!("{}{}", swept.stdout, isolated.stdout);
    assert_eq!(
        cluster.scratch.json("run/isolation.json")["follows"],
        json!(["mpi-library", "rank-count"])
    );
}

#[test]
#[ignore = "second tier"]
fn the_long_stall() {
    let scratch = Scratch::default();
    let cure = if is_open_mpi() {
        "OMPI_MCA_coll_tuned_gather_algorithm=2"
    } else {
        "MPIR_CVAR_GATHER_INTRA_ALGORITHM=binomial"
    };
    let faults = plant(&format!(
        "sleep seconds=3 times=1 call=MPI_Gather rank=0 count=4.. bytes=6001.. unless={cure}; hang call=MPI_Bcast rank=2 count=6 bytes=1024"
    ));
    let workload = "--workload 'comm:gather,bcast --forms plain --bytes 8..64k'";
    let swept = scratch.shakedown(&format!(
        "sweep --ranks 2..6 {workload} --stall-after 2s --hang-after 8s --out run {faults}"
    ));
    let swept = swept.exits(1).says("hang at 6 ranks; stall at 4, 5 ranks");
    let isolated = scratch
        .shakedown("isolate run --ranks 4")
        .exits(0)
        .says("eager limit");
    println!("{}{}", swept.stdout, isolated.stdout);
    let found = scratch.json("run/isolation.json");
    assert_eq!(
        found["follows"],
        json!(["collective-algorithm", "message-size", "rank-count"])
    );
    assert_eq!(found["bytes"], 6001);
}

#[test]
fn one_bad_transport() {
    let scratch = Scratch::default();
    let (bad, setting, good) = match is_open_mpi() {
        true => ("Open MPI: UCX", "OMPI_MCA_pml=ucx", "Open MPI: TCP only"),
        false => ("MPICH: libfabric", "MPIR_CVAR_CH4_NETMOD=ofi", "MPICH: UCX"),
    };
    let threads = format!(
        "--vary 'two threads: --threads 2' --vary 'two threads, bad transport: --threads 2 {setting} {ANY_DEVICE}'"
    );
    let faults = plant(&format!("abort rank=1 if={setting}"));
    // Left to itself, Open MPI avoids loopback, and may not reach the host's other addresses.
    let loopback = "--env OMPI_MCA_btl_tcp_if_include=lo";
    let table = scratch
        .shakedown(&format!(
            "sweep --ranks 2 --cells 12 --vary transport {threads} {faults} {loopback}"
        ))
        .exits(1)
        .stdout;
    println!("{table}");
    let rows =
        [bad, "two threads, bad transport", good, "two threads"].map(|name| row(&table, name));
    assert_eq!(rows, [["crash"], ["crash"], ["pass"], ["pass"]]);
    let mut crashes = table.lines().filter(|line| line.contains(": crash. "));
    assert!(crashes.all(|line| line.contains("SIGABRT")), "{table}");
}

#[test]
fn lazy_deregistration() {
    let scratch = Scratch::default();
    std::fs::copy(program("ring"), scratch.path("ring-O0")).unwrap();
    let (off, rebuilt) = (cache_switch(), "--program ./ring-O0");
    let variants = format!(
        "--vary 'as built:' --vary 'no cache: {off}' --vary 'O0: {rebuilt}' --vary 'both: {off} {rebuilt}'"
    );
    let faults = plant(&format!("segv rank=1 unless={off}"));
    let table = scratch
        .shakedown(&format!(
            "sweep --ranks 2 --out run {variants} {faults} -- {}",
            program("ring")
        ))
        .exits(1)
        .stdout;
    println!("{table}");
    let rows = ["as built", "no cache", "O0", "both"].map(|name| row(&table, name));
    assert_eq!(rows, [["crash"], ["pass"], ["crash"], ["pass"]]);
    assert!(
        scratch
            .read("run/runs/0003-2-ranks/stacks.txt")
            .contains("ring-O0")
    );
}
