//! Run folders that version 0.1.0 stored must open whole. See tests/fixtures/README.md.

use std::process::Command;

use serde_json::{Value, json};
use shakedown_tests::{Cluster, Scratch, is_open_mpi, repository, run, shim};

/// Copies the fixture into the scratch folder, as if it had been made there.
fn restore(scratch: &Scratch, name: &str) {
    let fixture = repository("tests/fixtures/v1").join(name);
    run(Command::new("cp")
        .arg("-r")
        .arg(fixture)
        .arg(scratch.path("")))
    .exits(0);
    let journal = format!("{name}/journal.jsonl");
    let text = scratch
        .read(&journal)
        .replace("/home/user/work/shim.so", &shim());
    let text = text.replace("/home/user/work", scratch.path("").to_str().unwrap());
    std::fs::write(scratch.path(&journal), text).unwrap();
}

fn column(summary: &Value, key: &str) -> Value {
    let runs = summary["runs"].as_array().unwrap();
    runs.iter().map(|run| run[key].clone()).collect()
}

/// Every value of `old` is in `new` under the same key, apart from sentences, which may be reworded.
#[track_caller]
fn assert_kept(old: &Value, new: &Value, at: &str) {
    const REWORDED: [&str; 7] = [
        "explanation",
        "headline",
        "notes",
        "finding",
        "version",
        "shakedown",
        "evidence",
    ];
    match old {
        Value::Object(fields) => {
            for (key, old) in fields
                .iter()
                .filter(|(key, _)| !REWORDED.contains(&key.as_str()))
            {
                assert_kept(old, &new[key], &format!("{at}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(new.as_array().map(Vec::len), Some(items.len()), "{at}");
            for (index, old) in items.iter().enumerate() {
                assert_kept(old, &new[index], &format!("{at}[{index}]"));
            }
        }
        Value::Null => {}
        _ => assert_eq!(old, new, "{at}"),
    }
}

#[test]
fn reports_keep_every_result_of_a_sweep() {
    for (name, verdicts, words) in [
        (
            "isolated",
            json!(["pass", "pass", "crash"]),
            "OMPI_MCA_mpi_leave_pinned",
        ),
        (
            "revised",
            json!(["wrong", "pass", "pass"]),
            "c97e0fdc54aa546",
        ),
        ("traffic", json!(["pass", "wrong"]), "byte 0 is 0xd0"),
    ] {
        let (scratch, summary) = (Scratch::default(), format!("{name}/summary.json"));
        restore(&scratch, name);
        let old = scratch.json(&summary);
        std::fs::remove_file(scratch.path(&summary)).unwrap();
        scratch.shakedown(&format!("report {name}")).exits(0);
        let new = scratch.json(&summary);
        assert_eq!(column(&new, "verdict"), verdicts, "{name}");
        assert_eq!(old["verdict"], new["verdict"], "{name}");
        assert_kept(&old["runs"], &new["runs"], name);
        assert!(
            scratch.read(&format!("{name}/report.html")).contains(words),
            "{name}"
        );
    }
}

#[test]
fn a_sweep_that_was_cut_short_resumes_with_the_same_fingerprint() {
    let scratch = Scratch::default();
    restore(&scratch, "cut-short");
    scratch.shakedown("report cut-short").exits(0);
    let before = scratch.json("cut-short/summary.json");
    assert_eq!(
        column(&before, "verdict"),
        json!(["pass", "pass", "unfinished"])
    );

    scratch
        .shakedown("sweep --resume --launcher auto --out cut-short")
        .exits(0);
    let after = scratch.json("cut-short/summary.json");
    assert_eq!(
        column(&after, "verdict"),
        json!(["pass", "pass", "pass", "pass"])
    );
    assert_eq!(
        column(&after, "fingerprint"),
        json!(vec![&before["runs"][0]["fingerprint"]; 4])
    );
    assert_eq!(after["runs"][1]["seconds"], before["runs"][1]["seconds"]);
}

#[test]
fn an_acceptance_is_reported_and_serves_as_a_baseline() {
    let scratch = Scratch::default();
    restore(&scratch, "acceptance");
    let old = scratch.json("acceptance/summary.json");
    scratch.shakedown("report acceptance").exits(0);
    let new = scratch.json("acceptance/summary.json");
    for key in ["verdict", "hosts", "bad_links", "failures"] {
        assert_eq!(old[key], new[key], "{key}");
    }
    // With time to measure, the verdict would depend on this machine's speed.
    let line = "accept --baseline acceptance --budget 20ms --memory 1% --out run";
    scratch.shakedown(line).exits(1);
    assert_eq!(scratch.json("run/summary.json")["verdict"], "incomplete");
}

#[test]
#[ignore = "second tier"]
fn an_acceptance_resumes() {
    let Some(cluster) = Cluster::up(3).filter(|_| is_open_mpi()) else {
        return;
    };
    restore(&cluster.scratch, "acceptance");
    let line = "accept --memory 1% --soak 1ms --ppn 1 --hosts n[1-3] --out acceptance --resume";
    cluster.shakedown(line).exits(0).says("3 of 3 hosts passed");
}

#[test]
#[ignore = "second tier"]
fn an_isolation_resumes_and_a_stored_failure_is_isolated() {
    if !is_open_mpi() {
        return;
    }
    let scratch = Scratch::default();
    restore(&scratch, "isolated");
    let old = scratch.json("isolated/isolation.json");
    scratch.shakedown("isolate isolated --resume").exits(0);
    assert_eq!(
        scratch.json("isolated/isolation.json")["follows"],
        old["follows"]
    );

    restore(&scratch, "traffic");
    scratch.shakedown("isolate traffic").exits(0);
    assert_eq!(scratch.json("traffic/isolation.json")["bytes"], 32);
}
