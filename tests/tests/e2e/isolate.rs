//! `isolate`, `sweep --vary` and `report --bundle`, with planted faults.

use std::process::Command;

use serde_json::{Value, json};
use shakedown_tests::{Cluster, Scratch, fault, is_open_mpi, program, run};

/// A workload of one small message, for tests that are about the environment.
pub const PING: &str = "--workload 'comm:pingpong --bytes 8 --forms plain --no-cliffs'";

/// The flags that plant `rules`, and spare each crash the two seconds that `mpirun` would linger.
pub fn plant(rules: &str) -> String {
    format!(
        "{} --env OMPI_MCA_odls_base_sigkill_timeout=0",
        fault(rules)
    )
}

/// The variable that turns the cache off, of the MPI library on the path.
pub fn cache_switch() -> &'static str {
    if is_open_mpi() {
        "OMPI_MCA_mpi_leave_pinned=0"
    } else {
        "UCX_RCACHE_ENABLE=n"
    }
}

/// Sweeps on the virtual cluster, isolates, and runs the reproducer with an empty environment.
fn isolate_on(cluster: &Cluster, out: &str, sweep: &str) -> Value {
    cluster
        .shakedown(&format!("sweep --out {out} {sweep}"))
        .exits(1);
    let isolated = cluster.shakedown(&format!("isolate {out}")).exits(0);
    println!("{}", isolated.stdout);
    let found = cluster.scratch.json(&format!("{out}/isolation.json"));
    let verdict = found["failure"]
        .as_str()
        .unwrap()
        .split([':', '.'])
        .nth(1)
        .unwrap();
    let mut shell = cluster.on_head();
    shell
        .args(["env", "-i"])
        .arg(format!("TMPDIR={}", cluster.scratch.path("").display()));
    run(shell.arg(format!("{out}/repro.sh")))
        .exits(1)
        .says(&format!("failed:{verdict} at"));
    found
}

fn failing_counts(scratch: &Scratch, out: &str) -> Vec<Value> {
    let summary = scratch.json(&format!("{out}/summary.json"));
    let runs = summary["runs"].as_array().unwrap().iter();
    runs.filter(|run| run["verdict"] != "pass")
        .map(|run| run["ranks"].clone())
        .collect()
}

#[test]
fn a_bad_host_is_named() {
    let Some(cluster) = Cluster::up(3) else {
        return;
    };
    let sweep = format!(
        "--nodes 2 --hosts n[1-3] {} -- {}",
        plant("segv host=n2"),
        program("ring")
    );
    let found = isolate_on(&cluster, "run", &sweep);
    assert_eq!(
        [&found["follows"], &found["hosts"]],
        [&json!(["host"]), &json!(["n2"])]
    );
}

#[test]
fn a_cache_fault_is_isolated_in_two_sittings_and_bundled_without_secrets() {
    let scratch = Scratch::default();
    let secret = "a-value-to-keep-quiet";
    let faults = plant(&format!("abort rank=1 unless={}", cache_switch()));
    let sweep = format!("sweep --ranks 2 --out run {PING} {faults} --env SITE_TOKEN={secret}");
    scratch.shakedown(&sweep).exits(1);
    scratch.shakedown("isolate run").exits(2).says("SITE_TOKEN");

    let shakedown = |line: &str| {
        run(scratch
            .command(line)
            .env("SITE_TOKEN", secret)
            .env("UNLISTED", secret))
    };
    shakedown("isolate run --budget 1s")
        .exits(1)
        .says("too thin")
        .says("--resume");
    assert_eq!(scratch.json("run/isolation.json")["follows"], json!([]));
    shakedown("isolate run --resume")
        .exits(0)
        .says("follows the registration cache");
    let found = scratch.json("run/isolation.json");
    assert_eq!(found["follows"], json!(["registration-cache"]));
    let (name, value) = cache_switch().split_once('=').unwrap();
    assert_eq!(found["passes_with"][0]["env"], json!({ name: value }));
    let mut rows = found["experiments"].as_array().unwrap().iter();
    assert!(rows.any(|row| row["reading"] == "passes" && row["took_effect"] == true));

    shakedown("report run --bundle case.tar.gz").exits(0);
    let in_scratch = |line: &str| {
        run(Command::new("sh")
            .args(["-c", line])
            .current_dir(scratch.path("")))
    };
    in_scratch("tar xf case.tar.gz && test -x shakedown-bundle/repro.sh").exits(0);
    for (file, words) in [
        ("finding.txt", "follows the registration cache"),
        ("repro.sh", "${SITE_TOKEN:?}"),
        ("nearest-passing.txt", cache_switch()),
        ("runs/0001-2-ranks/stacks.txt", "abort"),
        ("hosts.txt", "2 ranks"),
        ("versions.txt", "libmpi"),
    ] {
        let text = scratch.read(&format!("shakedown-bundle/{file}"));
        assert!(text.contains(words), "{file}: {text}");
    }
    in_scratch(&format!("grep -r {secret} run shakedown-bundle")).exits(1);
}

#[test]
fn variants_share_one_table() {
    let scratch = Scratch::default();
    let sweep = format!(
        "sweep --ranks 2,3 --out run --vary 'as is:' --vary 'cured: CURE=1' {} -- {}",
        plant("segv count=3 unless=CURE"),
        program("ring")
    );
    let swept = scratch.shakedown(&sweep).exits(1);
    let verdicts = |name: &str| {
        let row = swept
            .stdout
            .lines()
            .find(|line| line.starts_with(name))
            .unwrap();
        row.split(' ')
            .filter(|word| ["pass", "crash"].contains(word))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [verdicts("as is"), verdicts("cured")],
        [["pass", "crash"], ["pass", "pass"]]
    );
    scratch
        .shakedown("isolate run --variant cured")
        .exits(2)
        .says("at 3 ranks, in the variants as is");
}

#[test]
fn there_must_be_a_failure_to_isolate() {
    let scratch = Scratch::default();
    scratch
        .shakedown("isolate nowhere")
        .exits(2)
        .says("no run folder");
    scratch
        .shakedown(&format!("sweep --ranks 1 --out run -- {}", program("ring")))
        .exits(0);
    scratch
        .shakedown("isolate run")
        .exits(2)
        .says("nothing to isolate");
    scratch
        .shakedown("isolate run --switches site.toml")
        .exits(2)
        .says("site.toml");
}

#[test]
#[ignore = "second tier"]
fn the_same_failing_counts_are_traced_to_the_count_or_to_a_host() {
    let Some(cluster) = Cluster::up(5) else {
        return;
    };
    let sweep = |rule| format!("--nodes 1..5 --hosts n[1-5] --cells 12 {}", plant(rule));
    let count = isolate_on(
        &cluster,
        "count",
        &sweep("segv count=4.. rank=3 call=MPI_Allreduce after=5"),
    );
    let host = isolate_on(
        &cluster,
        "host",
        &sweep("segv host=n4 call=MPI_Allreduce after=5"),
    );
    for out in ["count", "host"] {
        assert_eq!(failing_counts(&cluster.scratch, out), [4, 5]);
    }
    assert_eq!(
        [&count["follows"], &count["hosts"]],
        [&json!(["rank-count"]), &json!([])]
    );
    assert_eq!(
        [&host["follows"], &host["hosts"]],
        [&json!(["host"]), &json!(["n4"])]
    );
}

#[test]
#[ignore = "second tier"]
fn a_cut_link_is_named_by_both_ends() {
    let Some(cluster) = Cluster::up(4) else {
        return;
    };
    cluster.control("cut n2 n4");
    let found = isolate_on(
        &cluster,
        "run",
        "--nodes 3,4 --hosts n[1-4] --cells 12 --hang-after 4s",
    );
    assert_eq!(
        [&found["follows"], &found["hosts"]],
        [&json!(["link"]), &json!(["n2", "n4"])]
    );
}

#[test]
#[ignore = "second tier"]
fn a_port_with_a_small_mtu_is_named_with_the_size_that_hangs() {
    let Some(cluster) = Cluster::with_mtu(3, 9000) else {
        return;
    };
    cluster.control("mtu n2 4000");
    let found = isolate_on(
        &cluster,
        "run",
        "--nodes 2 --hosts n[1-3] --hang-after 4s --workload 'comm:pingpong --forms plain --no-cliffs'",
    );
    assert_eq!(
        [&found["follows"], &found["hosts"]],
        [&json!(["host", "message-size"]), &json!(["n2"])]
    );
    assert!((3800..4000).contains(&found["bytes"].as_u64().unwrap()));
}

#[test]
#[ignore = "second tier"]
fn a_fault_of_one_transport_follows_the_transport() {
    let Some(cluster) = Cluster::up(3).filter(|_| is_open_mpi()) else {
        return;
    };
    let sweep = format!(
        "--nodes 3 --hosts n[1-3] --cells 12 --env OMPI_MCA_pml=ucx --env OMPI_MCA_pml_ucx_tls=any --env OMPI_MCA_pml_ucx_devices=any {}",
        plant("abort rank=1 if=OMPI_MCA_pml=ucx")
    );
    let found = isolate_on(&cluster, "run", &sweep);
    assert_eq!(found["follows"], json!(["transport"]));
    assert_eq!(found["passes_with"][0]["env"]["OMPI_MCA_btl"], "self,tcp");
}

#[test]
#[ignore = "second tier"]
fn a_fault_above_one_message_size_is_found_to_the_byte() {
    let Some(cluster) = Cluster::up(3) else {
        return;
    };
    let sweep = format!(
        "--nodes 2 --hosts n[1-3] {} -- {} 5 50000",
        plant("segv call=MPI_Isend,MPI_Send bytes=6001.."),
        program("ring")
    );
    let found = isolate_on(&cluster, "run", &sweep);
    assert_eq!(
        [&found["follows"], &found["bytes"]],
        [&json!(["mpi-library", "message-size"]), &json!(6001)]
    );
}

#[test]
#[ignore = "second tier"]
fn a_bug_in_the_users_program_follows_the_application() {
    let Some(cluster) = Cluster::up(4) else {
        return;
    };
    let found = isolate_on(
        &cluster,
        "run",
        &format!("--nodes 2..4 --hosts n[1-4] -- {}", program("slabs")),
    );
    assert_eq!(failing_counts(&cluster.scratch, "run"), [3]);
    assert_eq!(found["follows"], json!(["application", "rank-count"]));
}
