//! Faults that show only under load, on one rail, or late in the soak. Rate limits on every link make
//! the network, and not the processor, the bottleneck.

use shakedown_tests::{Cluster, effort};

use super::site::names;

const LOAD: &str = "accept --memory 1% --ppn 1 --out run";

/// For what takes too long for CI, where the simulated cluster has the same faults.
fn in_long_tests(up: fn() -> Option<Cluster>) -> Option<Cluster> {
    effort(None, Some(up))?()
}

fn limit_all(cluster: &Cluster, hosts: u32, rail: &str) {
    (1..=hosts).for_each(|host| drop(cluster.control(&format!("{rail} n{host} 40mbit"))));
}

#[test]
#[ignore = "second tier"]
fn a_narrow_uplink_is_named_from_slurms_topology() {
    let Some(cluster) = in_long_tests(|| Cluster::with(8, "VC_SWITCHES", 2)) else {
        return;
    };
    let cluster = cluster.with_slurm();
    limit_all(&cluster, 8, "rate");
    cluster.control("uplink 40mbit");
    cluster
        .shakedown_in_allocation(&format!("{LOAD} --stages fabric"))
        .exits(1);
    names(
        &cluster.scratch,
        "run",
        &[("uplink between switches s1 and s2", "")],
    );
}

#[test]
#[ignore = "second tier"]
fn a_slow_rail_is_named() {
    let Some(cluster) = Cluster::with(4, "VC_RAILS", 2) else {
        return;
    };
    limit_all(&cluster, 4, "rate");
    limit_all(&cluster, 4, "rail");
    cluster.control("rail n3 8mbit");
    cluster
        .shakedown(&format!("{LOAD} --stages rails --hosts n[1-4]"))
        .exits(1);
    names(&cluster.scratch, "run", &[("n3", "rail eth1")]);
}

#[test]
#[ignore = "second tier"]
fn a_host_that_slows_in_the_soak_is_named() {
    let Some(cluster) = in_long_tests(|| Cluster::up(3)) else {
        return;
    };
    let slow_down = cluster.control_from_inside("rate n2 10mbit");
    let fault = shakedown_tests::fault("run host=n2 call=MPI_Alltoall,MPI_Alltoallv times=1");
    let line = format!(
        "{LOAD} --stages soak --soak 30s --hosts n[1-3] --env 'FAULT_COMMAND={slow_down}' {fault}"
    );
    cluster.shakedown(&line).exits(1);
    names(&cluster.scratch, "run", &[("n2", "in the soak")]);
    assert!(
        cluster
            .scratch
            .read("run/report.html")
            .contains("Over time: all-core bandwidth")
    );
}
