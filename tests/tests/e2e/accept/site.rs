//! What a centre adds to an acceptance: its own checks, its GPUs and file system, retests, and `health`.

use serde_json::{Value, json};
use shakedown_tests::{Cluster, Scratch, has, repository, run};

use super::BRIEF;

/// The reasons of a run's failures, by what they are laid on.
pub fn failures(scratch: &Scratch, folder: &str) -> Vec<(String, String)> {
    let summary = scratch.json(&format!("{folder}/summary.json"));
    let text = |value: &Value| value.as_str().unwrap_or("cluster").to_owned();
    let failure = |failure: &Value| {
        (
            text(failure["hosts"].get(0).unwrap_or(&failure["part"])),
            text(&failure["reason"]),
        )
    };
    summary["failures"]
        .as_array()
        .unwrap()
        .iter()
        .map(failure)
        .collect()
}

#[track_caller]
pub fn names(scratch: &Scratch, folder: &str, expected: &[(&str, &str)]) {
    let found = failures(scratch, folder);
    let is_met = |(subject, words): &(&str, &str)| {
        found
            .iter()
            .any(|own| own.0 == *subject && own.1.contains(words))
    };
    assert!(expected.iter().all(is_met), "{found:#?}");
    assert!(
        found
            .iter()
            .all(|own| expected.iter().any(|named| named.0 == own.0)),
        "{found:#?}"
    );
}

#[test]
fn a_slow_check_fails_its_host_until_a_retest_finds_it_healed() {
    let Some(cluster) = Cluster::up(3) else {
        return;
    };
    let write = |name, text| std::fs::write(cluster.scratch.path(name), text).unwrap();
    write(
        "rate.sh",
        "[ -e slow-$(hostname) ] && echo rate 60 || echo rate 100",
    );
    write(
        "contract.toml",
        "[[check]]\nname = 'cards'\ncommand = 'sh rate.sh'\nfigure = 'rate (\\S+)'\nbetter = 'higher'\nlimit = 50",
    );
    write("slow-n2", "");
    let line = "accept --stages checks --hosts n[1-3]";
    cluster
        .shakedown(&format!("{line} --contract contract.toml --out first"))
        .exits(1);
    names(&cluster.scratch, "first", &[("n2", "check cards 60.0")]);
    let promise = &cluster.scratch.json("first/summary.json")["promises"][0];
    assert_eq!(
        (&promise["worst_host"], &promise["median"]),
        (&json!("n2"), &json!(100.0))
    );
    assert!(cluster.scratch.read("first/report.html").contains("+20.0%"));

    std::fs::remove_file(cluster.scratch.path("slow-n2")).unwrap();
    let ran = cluster.shakedown(&format!("{line} --retest first --out second"));
    ran.exits(0)
        .says("scontrol update NodeName=n2 State=RESUME");
    cluster
        .shakedown("report first second")
        .exits(0)
        .says("n2: verdict went from fail to pass");
}

#[test]
#[ignore = "second tier"]
fn memory_errors_a_missing_gpu_and_a_missing_mount_are_named() {
    let Some(cluster) = Cluster::up(5) else {
        return;
    };
    let (errors, scratch) = (
        "devices/system/edac/mc/mc0/ce_count",
        cluster.scratch.path("scratch"),
    );
    std::fs::create_dir(&scratch).unwrap();
    for host in 1..=5 {
        cluster.control(&format!("sys n{host} {errors} 3"));
        if host != 3 {
            cluster.control(&format!(
                "sys n{host} bus/pci/devices/0000:3b:00.0/class 0x030200"
            ));
        }
        if host != 4 {
            cluster.control(&format!(
                "run n{host} mount -t tmpfs tmpfs {}",
                scratch.display()
            ));
        }
    }
    let contract = format!(
        "[[check]]\nname = 'wear'\ncommand = '[ $(hostname) != n2 ] || echo 9 >/sys/{errors}'"
    );
    std::fs::write(cluster.scratch.path("contract.toml"), contract).unwrap();
    let line = "accept --stages scratch,checks --hosts n[1-5] --scratch scratch";
    cluster
        .shakedown(&format!("{line} --contract contract.toml --out run"))
        .exits(1)
        .says("Not tested: 4 GPUs");
    let unhealed = [("n3", "has 0 GPUs"), ("n4", "lacks the scratch mount")];
    names(
        &cluster.scratch,
        "run",
        &[&unhealed[..], &[("n2", "ce_count of mc0 rose from 3 to 9")]].concat(),
    );
    cluster
        .shakedown(&format!("{line} --retest run --out again"))
        .exits(1);
    names(&cluster.scratch, "again", &unhealed);
}

#[test]
#[ignore = "second tier"]
fn hpl_runs_as_a_check_and_unlike_hosts_pass_in_their_groups() {
    let Some(cluster) = Cluster::up(4).filter(|_| has("hpcc")) else {
        return;
    };
    std::fs::copy(
        repository("inputs/contracts/hpl.sh"),
        cluster.scratch.path("hpl.sh"),
    )
    .unwrap();
    let example = std::fs::read_to_string(repository("inputs/contracts/hpl.toml")).unwrap();
    let groups = "[[group]]\nname = 'gpu'\nhosts = 'n[1-3]'\ngpus = 1\n[[group]]\nname = 'cpu'\nhosts = 'n4'\n";
    // Only the last group runs HPL: a lone host is held to no other's speed.
    let contract = format!(
        "{groups}{}",
        example
            .replace("[[check]]", "[[group.check]]")
            .replace("20000", "200")
    );
    std::fs::write(cluster.scratch.path("contract.toml"), contract).unwrap();
    for host in 1..=3 {
        cluster.control(&format!(
            "sys n{host} bus/pci/devices/0000:3b:00.0/class 0x030200"
        ));
    }
    cluster
        .shakedown("accept --stages checks --hosts n[1-4] --contract contract.toml --out run")
        .exits(0);
    assert!(
        cluster.scratch.json("run/summary.json")["figures"]["n4"]["check:hpl:higher"].as_f64()
            > Some(0.0)
    );
}

#[test]
#[ignore = "second tier"]
fn health_holds_this_host_to_its_baseline() {
    let scratch = Scratch::default();
    scratch
        .shakedown(&format!("{BRIEF} --stages nodes --ppn 1 --out run"))
        .exits(0);
    scratch
        .shakedown("health --timeout 2m --prometheus")
        .exits(0)
        .says("shakedown_health_ok 1");
    let mut summary = scratch.json("run/summary.json");
    summary["inventory"][0]["gpus"] = json!([{"model": "10de:20b0"}]);
    std::fs::write(scratch.path("richer.json"), summary.to_string()).unwrap();
    let ran = scratch
        .shakedown("health --timeout 2m --baseline richer.json")
        .exits(1)
        .says("GPUs, against");
    assert_eq!(ran.stdout.lines().count(), 1);
}

#[test]
fn a_dry_run_and_a_batch_script_launch_nothing() {
    let scratch = Scratch::default();
    for example in ["hpl", "ior", "dcgm", "nccl", "cluster"] {
        let mut command =
            scratch.command("accept --dry-run --hosts n[1-8] --soak 0 --out run --contract");
        let ran = run(command.arg(repository(&format!("inputs/contracts/{example}.toml"))))
            .exits(0)
            .says("28 pairs");
        assert!(!ran.stdout.contains("soak"));
    }
    scratch
        .shakedown("accept --hosts n[1-8] --budget 2h --out run --sbatch job.sh")
        .exits(0);
    assert!(scratch.read("job.sh").contains("#SBATCH --nodes=8") && !scratch.path("run").exists());
}
