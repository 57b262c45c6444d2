//! `accept` on one machine, and on a virtual cluster with faults planted in its network and its MPI.

mod fabric;
mod site;

use serde_json::{Value, json};
use shakedown_tests::{Cluster, Ran, Scratch, effort, fault};

/// Little memory and no soak, so that the tests are quick and leave the machine alone.
const BRIEF: &str = "accept --memory 1% --soak 0";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Planted {
    RateLimit(u32),
    Loss(u32),
    Cut(u32, u32),
    SmallMtu(u32),
    Corruption(u32),
    PanicInTranspose(u32),
}

use Planted::*;

/// Plants the faults, runs `accept`, and requires that it names them and nothing else.
#[track_caller]
fn accept(cluster: &Cluster, hosts: u32, launcher: Launcher, faults: &[Planted]) -> Ran {
    let (mut rules, mut flags, mut bad_hosts, mut bad_links) =
        (Vec::new(), String::new(), Vec::new(), Vec::new());
    for &planted in faults {
        match planted {
            RateLimit(host) => drop(cluster.control(&format!("rate n{host} 50mbit"))),
            Loss(host) => drop(cluster.control(&format!("loss n{host} 3"))),
            Cut(a, b) => drop(cluster.control(&format!("cut n{a} n{b}"))),
            SmallMtu(host) => drop(cluster.control(&format!("mtu n{host} 4000"))),
            Corruption(host) => rules.push(format!(
                "flip_sent call=MPI_Send,MPI_Isend host=n{host} bytes=1024.."
            )),
            PanicInTranspose(host) => {
                rules.push(format!(
                    "run host=n{host} call=MPI_Alltoall,MPI_Alltoallv bytes=4096.. times=1"
                ));
                flags = format!(
                    "--env 'FAULT_COMMAND={}'",
                    cluster.control_from_inside(&format!("panic n{host}"))
                );
            }
        }
        match planted {
            Cut(a, b) => bad_links.push([format!("n{a}"), format!("n{b}")]),
            RateLimit(host)
            | Loss(host)
            | SmallMtu(host)
            | Corruption(host)
            | PanicInTranspose(host) => bad_hosts.push(host),
        }
    }
    let _ = std::fs::remove_dir_all(cluster.scratch.path("run"));
    let line = format!(
        "{BRIEF} --out run --ppn 1 --hang-after 20s {flags} {}",
        fault(&rules.join(";"))
    );
    let ran = match launcher {
        Launcher::Slurm => cluster.shakedown_in_allocation(&line),
        Launcher::Mpirun => cluster.shakedown(&format!("{line} --hosts n[1-{hosts}]")),
    };
    let ran = ran.exits(i32::from(!faults.is_empty()));
    let standing = |host| {
        (
            format!("n{host}"),
            json!(if bad_hosts.contains(&host) {
                "fail"
            } else {
                "pass"
            }),
        )
    };
    let summary = cluster.scratch.json("run/summary.json");
    let expected = (
        &Value::Object((1..=hosts).map(standing).collect()),
        &json!(bad_links),
    );
    assert_eq!(
        (&summary["hosts"], &summary["bad_links"]),
        expected,
        "{faults:?}\n{}",
        ran.text()
    );
    assert_eq!(
        summary["verdict"],
        if faults.is_empty() { "pass" } else { "fail" }
    );
    ran
}

#[test]
fn one_machine_passes_and_says_what_it_could_not_test() {
    let scratch = Scratch::default();
    scratch
        .shakedown(&format!("{BRIEF} --ppn 2 --out run"))
        .exits(0)
        .says("Not tested: The network");
    let summary = scratch.json("run/summary.json");
    assert_eq!(summary["verdict"], "pass");
    assert_eq!(summary["hosts"].as_object().unwrap().len(), 1);
    assert!(scratch.read("run/report.html").contains("The network"));

    // The journal answers for every launch, and the contract judges them anew.
    std::fs::write(
        scratch.path("contract.toml"),
        "\u{feff}memory-gib = 1e6\r\n",
    )
    .unwrap();
    let launches = || {
        scratch
            .read("run/journal.jsonl")
            .matches("{\"launched\"")
            .count()
    };
    let before = launches();
    let ran = scratch.shakedown(&format!(
        "{BRIEF} --ppn 2 --out run --resume --contract contract.toml"
    ));
    ran.exits(1)
        .says("against 1000000 in the contract")
        .says("scontrol update NodeName=");
    assert_eq!(launches(), before);
}

#[test]
fn a_budget_that_runs_out_passes_no_host() {
    let scratch = Scratch::default();
    scratch
        .shakedown("accept --budget 20ms --memory 1% --out run")
        .exits(1)
        .says("1 untested");
    assert_eq!(scratch.json("run/summary.json")["verdict"], "incomplete");
}

#[test]
fn bad_input_is_refused_before_anything_is_launched() {
    let scratch = Scratch::default();
    std::fs::write(scratch.path("typo.toml"), "latency = 2").unwrap();
    for (flags, words) in [
        ("--contract typo.toml", "latency-us"),
        ("--contract missing.toml", "missing.toml"),
        ("--baseline .", "--baseline"),
        ("--memory 95%", "--memory"),
        ("--retest .", "--retest"),
        ("--skip counters", "always run"),
        ("--stages nodes,gpus", "fabric"),
        ("--budget soon", "10m"),
        ("--hosts n[1-", "--hosts"),
    ] {
        scratch
            .shakedown(&format!("accept --out run {flags}"))
            .exits(2)
            .says(words);
        assert!(!scratch.path("run").exists(), "{flags}");
    }
}

/// Another library's `mpirun` starts each rank as a job of its own.
#[test]
fn a_launcher_of_another_library_blames_no_host() {
    let Some(cluster) = Cluster::up(2) else {
        return;
    };
    let script = "hosts=$1; shift; rank=0
        for host in $(cat $hosts); do
            words=$(printf '%q ' \"$@\")
            cluster/rsh ${host/localhost/head} PMI_ID=$rank OMPI_MCA_ess_singleton_isolated=1 \"$words\" &
            rank=$((rank + 1))
        done; wait";
    std::fs::write(cluster.scratch.path("apart.sh"), script).unwrap();
    for (number, flags) in ["--ppn 2", "--ppn 1 --hosts n1,n2", "--ppn 2 --hosts n1,n2"]
        .iter()
        .enumerate()
    {
        let line =
            format!("{BRIEF} --launcher 'bash apart.sh {{hostfile}}' {flags} --out run{number}");
        let ran = cluster.shakedown(&line).exits(3);
        let summary = cluster.scratch.json(&format!("run{number}/summary.json"));
        assert_eq!(
            (&summary["verdict"], &summary["exclude"]),
            (&json!("launch-failed"), &json!(""))
        );
        assert!(!ran.text().contains("scontrol"));
    }
}

/// Field failure C: one code's traffic takes a node down, while everything else passes on it.
#[test]
fn a_node_that_panics_under_the_transpose_is_named_with_evidence_that_outlives_it() {
    let Some(cluster) = Cluster::up(3) else {
        return;
    };
    accept(&cluster, 3, Launcher::Mpirun, &[PanicInTranspose(2)])
        .says("n2: went down: comm transpose on 3 hosts")
        .says("--exclude=n2");
    let summary = cluster.scratch.json("run/summary.json");
    let evidence = summary["failures"][0]["evidence"].as_str().unwrap();
    let stacks = cluster.scratch.read(&format!("run/{evidence}/stacks.txt"));
    assert!(stacks.contains("transpose"));
}

#[test]
fn a_corrupting_host_is_told_from_a_cut_link() {
    let Some(cluster) = Cluster::up(4) else {
        return;
    };
    accept(&cluster, 4, Launcher::Mpirun, &[Corruption(4), Cut(1, 3)])
        .says("wrong data")
        .says("link n1 - n3: no message arrives");
}

#[derive(Clone, Copy, PartialEq)]
enum Launcher {
    Mpirun,
    Slurm,
}

fn hosts(count: u32, launcher: Launcher) -> Option<Cluster> {
    let cluster = Cluster::with_mtu(count, 9000)?;
    Some(match launcher {
        Launcher::Mpirun => cluster,
        Launcher::Slurm => cluster.with_slurm(),
    })
}

#[test]
#[ignore = "second tier"]
fn healthy_hosts_pass() {
    let (count, repeats) = effort((3, 1), (8, 10));
    for launcher in [Launcher::Mpirun, Launcher::Slurm] {
        let Some(cluster) = hosts(count, launcher) else {
            return;
        };
        for _ in 0..repeats {
            accept(&cluster, count, launcher, &[]);
        }
    }
}

/// Three faults at once. The thorough run also plants each alone, and takes both launchers.
fn every_fault_is_named(faults: [Planted; 3], launcher: Launcher) {
    let alone = faults.chunks(1).take(effort(0, 3));
    for faults in alone.chain([&faults[..]]) {
        for &launcher in effort(&[launcher][..], &[Launcher::Mpirun, Launcher::Slurm]) {
            let Some(cluster) = hosts(8, launcher) else {
                return;
            };
            let ran = accept(&cluster, 8, launcher, faults);
            println!("{faults:?}\n{}", ran.stdout);
        }
    }
}

#[test]
#[ignore = "second tier"]
fn a_slow_port_a_lossy_one_and_a_cut_link_are_named() {
    every_fault_is_named([RateLimit(2), Loss(7), Cut(3, 5)], Launcher::Mpirun);
}

#[test]
#[ignore = "second tier"]
fn a_small_mtu_corruption_and_a_panic_are_named() {
    every_fault_is_named(
        [SmallMtu(4), Corruption(6), PanicInTranspose(8)],
        Launcher::Slurm,
    );
}
