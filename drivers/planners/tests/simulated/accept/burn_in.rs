//! Hosts that go bad while the soak runs.

use protocol::acceptance::Metric;
use protocol::probe::{Counter, CounterKind};

use super::*;

fn long_soak(hosts: u32) -> Plan {
    Plan {
        soak: Duration::MAX,
        ..plan(hosts, 30)
    }
}

#[test]
fn a_host_that_slows_at_any_time_is_named_and_plotted() {
    for (seed, time) in (0..).zip([600, 1000, 1700]) {
        for (fault, metric) in [
            (SlowsAfter(3, time), Metric::SolveRate),
            (PortSlowsAfter(3, time), Metric::Injection),
        ] {
            let found = run(&mut Cluster::new(seed, &[fault]), &long_soak(8));
            names_exactly(&found, &[3], &[], &format!("{fault:?}"));
            assert_eq!(found.failures[0].stage, "soak");
            let line = &found
                .trends
                .iter()
                .find(|trend| trend.metric == metric)
                .unwrap()
                .hosts["n3"];
            assert!(line[line.len() - 1].1 < line[0].1 / 10.0);
        }
    }
}

#[test]
fn many_measurements_in_noise_fail_no_healthy_host() {
    for seed in 0..24 {
        let mut cluster = Cluster::new(seed, &[]);
        cluster.noise = [0.02, 0.1, 0.2][seed as usize % 3];
        names_exactly(
            &run(&mut cluster, &long_soak([3, 8][seed as usize % 2])),
            &[],
            &[],
            &format!("seed {seed}"),
        );
    }
}

#[test]
fn hosts_that_all_slow_down_do_not_pass() {
    for size in [1, 4] {
        let faults = (0..size).map(|host| SlowsAfter(host, 900)).collect_vec();
        let found = run(&mut Cluster::new(0, &faults), &long_soak(size));
        assert_eq!(found.verdict, ClusterVerdict::Incomplete);
        assert!(found.not_tested.concat().contains("fell from"));
    }
}

#[test]
fn a_rising_counter_fails_its_host_unless_all_throttle() {
    use CounterKind::*;
    for (kind, hosts, failed) in [
        (CorrectedMemory, 2..3, vec![2]),
        (MachineCheck, 2..3, vec![2]),
        (Throttle, 2..3, vec![2]),
        (Throttle, 0..4, vec![]),
    ] {
        let mut looks = 0;
        let mut cluster = altered(0, move |host, _, reading| {
            if let Reading::Inventory(inventory) = reading {
                looks += 1;
                let count = if hosts.contains(&host) { looks } else { 7 };
                inventory
                    .counters
                    .insert("count".into(), Counter { kind, count });
                inventory.kernel_errors = Some([(count, "I/O timeout".into())].into());
            }
        });
        let found = run(&mut cluster, &plan(4, 60));
        names_exactly(&found, &failed, &[], &format!("{kind:?}"));
        assert!(
            found
                .notes
                .concat()
                .contains("the kernel logged during the run: I/O timeout")
        );
    }
}

#[test]
fn one_slow_numa_node_is_named_though_its_host_keeps_up() {
    let mut rank = 0;
    let mut cluster = altered(0, move |host, _, reading| match reading {
        Reading::Inventory(inventory) => inventory.numa_nodes = 8,
        Reading::Core(core) => {
            rank += 1;
            core.numa_node = Some(rank % 8);
            let factor = if (host, rank % 8) == (1, 5) { 0.6 } else { 1.0 };
            core.stream.iter_mut().for_each(|rate| *rate *= factor);
        }
        _ => {}
    });
    let found = run(
        &mut cluster,
        &Plan {
            per_host: Some(8),
            ..plan(6, 60)
        },
    );
    names_exactly(&found, &[1], &[], "");
    assert!(
        found
            .failures
            .iter()
            .any(|failure| failure.reason.contains("NUMA node 5"))
    );
}
