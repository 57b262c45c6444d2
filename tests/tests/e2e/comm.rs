//! `shakedown comm`, alone and in sweeps, on a healthy MPI library and on one with planted faults.

use std::process::Command;

use serde_json::{Value, json};
use shakedown_tests::{
    Cluster, Ran, Scratch, binary, effort, fault, is_open_mpi, mpirun, run, shim,
};

/// Long enough that no load on the machine reaches it.
const PATIENT: &str = "--stall-after 2m";

fn comm(scratch: &Scratch, ranks: u32, faults: &str, line: &str) -> Ran {
    let mut command = mpirun(ranks);
    command.current_dir(scratch.path(""));
    if !faults.is_empty() {
        let preload = std::env::var("LD_PRELOAD").unwrap_or_default();
        let planted = [
            format!("LD_PRELOAD={} {preload}", shim()),
            format!("FAULT={faults}"),
        ];
        command.arg("env").args(planted);
    }
    command
        .arg(binary("shakedown"))
        .args(["comm", "--json", "comm.json"]);
    run(command.args(line.split(' ')))
}

/// The verdict and the first finding of a run that fails.
fn failure(ranks: u32, faults: &str, line: &str) -> (String, Value) {
    let scratch = Scratch::default();
    comm(&scratch, ranks, faults, line).exits(1);
    let results = scratch.json("comm.json");
    (
        results["verdict"].as_str().unwrap().into(),
        results["findings"][0].clone(),
    )
}

#[track_caller]
fn assert_has(finding: &Value, fields: Value, words: &str) {
    for (key, value) in fields.as_object().unwrap() {
        assert_eq!(&finding[key], value, "{finding}");
    }
    assert!(
        finding["what"].as_str().unwrap().contains(words),
        "{finding}"
    );
}

fn verdicts(scratch: &Scratch) -> Vec<String> {
    let summary = scratch.json("run/summary.json");
    let runs = summary["runs"].as_array().unwrap();
    runs.iter()
        .map(|run| run["verdict"].as_str().unwrap().into())
        .collect()
}

fn all_pass(ranks: u32, line: &str) {
    let scratch = Scratch::default();
    comm(&scratch, ranks, "", line)
        .exits(0)
        .says("verdict: pass");
    let results = scratch.json("comm.json");
    let curves = results["curves"].as_array().unwrap();
    let plain = curves.iter().filter(|curve| curve["form"] == "plain");
    // Pingpong, pingping and halo need a second rank.
    assert_eq!(
        plain.count(),
        if ranks == 1 { 21 } else { 24 },
        "{}",
        results["skipped"]
    );
    assert_eq!(
        std::fs::read_dir(scratch.path("")).unwrap().count(),
        1,
        "a file was left behind"
    );
}

#[test]
fn every_pattern_passes_in_every_form() {
    // Sizes on both sides of the eager limit, and counts that make one row and a square grid.
    for (ranks, bytes) in [(1, "0..2"), (3, "0"), (4, "20001")] {
        all_pass(
            ranks,
            &format!("--bytes {bytes} --cells 16 --rounds 1 --no-cliffs {PATIENT}"),
        );
    }
}

#[test]
#[ignore = "second tier"]
fn the_default_run_passes_at_every_count() {
    effort(2..=3, 1..=16).for_each(|ranks| all_pass(ranks, "all"));
}

/// The first finding of a run with a planted cliff.
fn cliff(scratch: &Scratch, faults: &str, line: &str) -> Value {
    // A cliff must dwarf the barriers beside it. These return at once, so the machine's load has no say.
    let faults = format!("{faults}; skip call=MPI_Barrier");
    comm(
        scratch,
        2,
        &faults,
        &format!("{line} --forms plain {PATIENT}"),
    )
    .exits(1);
    let results = scratch.json("comm.json");
    assert_eq!(results["verdict"], "slow");
    results["findings"][0].clone()
}

#[test]
fn a_gather_cliff_is_found_to_the_byte() {
    let faults = "sleep seconds=0.05 call=MPI_Gather bytes=6001..";
    assert_has(
        &cliff(&Scratch::default(), faults, "gather --bytes 6000..6003"),
        json!({"kind": "cliff", "pattern": "gather", "bytes": 6001, "fails": true}),
        "at 6000 bytes",
    );
}

#[test]
fn a_cliff_is_put_down_only_to_limits_of_the_transport_in_use() {
    let at = |bytes: u32| {
        let faults = format!("sleep seconds=0.05 call=MPI_Gather bytes={}..", bytes + 1);
        let line = format!("gather --bytes {bytes}..{}", bytes + 1);
        cliff(&Scratch::default(), &faults, &line)["what"].to_string()
    };
    if is_open_mpi() {
        // On one host it does not use TCP, whose eager limit this is.
        assert!(!at(65_500).contains("limit"));
        assert!(at(4090).contains("_eager_limit (4096 bytes)"));
    }
}

#[test]
fn the_library_works_on_after_its_limits_were_read() {
    let scratch = Scratch::default();
    let line = format!("gather file --bytes 6000..6001 --forms plain {PATIENT}");
    comm(
        &scratch,
        2,
        "sleep seconds=0.03 call=MPI_Gather bytes=6001..",
        &line,
    );
    let results = scratch.json("comm.json");
    assert_eq!(results["findings"][0]["kind"], "cliff");
    assert_eq!(results["curves"][1]["pattern"], "file");
}

#[test]
fn a_barrier_that_lets_ranks_through_is_wrong() {
    let line = format!("barrier --forms plain {PATIENT}");
    let (verdict, finding) = failure(3, "skip call=MPI_Barrier", &line);
    assert_eq!(verdict, "wrong");
    assert_has(&finding, json!({"call": "MPI_Barrier"}), "entered it");
}

#[test]
fn one_flipped_bit_is_reported_with_its_byte_and_both_ends() {
    let flip = "flip_sent call=MPI_Send rank=1 bytes=100.. after=20 times=1 bit=800";
    let (verdict, finding) = failure(
        2,
        flip,
        &format!("pingpong --bytes 128 --rounds 20 {PATIENT}"),
    );
    assert_eq!(verdict, "wrong");
    assert_has(
        &finding,
        json!({"bytes": 128, "rank": 0, "peer": 1}),
        "from rank 1 to rank 0, byte 100 is",
    );
}

#[test]
fn the_halo_travels_by_the_chosen_method() {
    // Two cells leave the third rank with no neighbour. Of these methods, only `datatype` calls MPI_Isend.
    for method in ["persistent", "sendrecv", "neighbor", "datatype", "rma"] {
        let faults = if method == "datatype" {
            ""
        } else {
            "abort call=MPI_Isend"
        };
        let line = format!("halo --halo {method} --cells 2,1,1 --bytes 0..5 --rounds 1 {PATIENT}");
        comm(&Scratch::default(), 3, faults, &line).exits(0);
    }
    let flip = "flip_sent call=MPI_Sendrecv rank=1 bytes=100.. times=1 bit=800";
    let line = format!("halo --halo sendrecv --bytes 128 {PATIENT}");
    assert_has(
        &failure(2, flip, &line).1,
        json!({"kind": "wrong", "rank": 0, "peer": 1, "call": "MPI_Sendrecv"}),
        "from rank 1 to rank 0, byte 100 is",
    );
}

#[test]
fn wrong_data_is_narrowed_to_its_smallest_size() {
    let flip = "flip_received call=MPI_Alltoall rank=2 bytes=5000..";
    let (_, finding) = failure(3, flip, &format!("transpose --bytes 4990..5020 {PATIENT}"));
    assert_has(
        &finding,
        json!({"kind": "wrong", "bytes": 5000, "rank": 2}),
        "corrupt, not stale",
    );
}

#[test]
fn wrong_bookkeeping_is_wrong_rather_than_a_hang() {
    let flip = "flip_received call=MPI_Allreduce rank=1 bit=3";
    let (verdict, finding) = failure(2, flip, &format!("bcast --bytes 8 {PATIENT}"));
    assert_eq!(verdict, "wrong");
    assert_has(
        &finding,
        json!({"rank": 1, "call": "MPI_Allreduce"}),
        "copies",
    );
}

#[test]
fn a_cache_that_misses_an_unmap_is_wrong_under_remap_alone() {
    let scratch = Scratch::default();
    let line = format!("pingping remap --bytes 8k --no-cliffs {PATIENT}");
    comm(&scratch, 2, "stale_cache", &line).exits(1);
    let findings = &scratch.json("comm.json")["findings"];
    assert_eq!(findings.as_array().unwrap().len(), 1, "{findings}");
    assert_has(
        &findings[0],
        json!({"kind": "wrong", "pattern": "remap", "bytes": 8192}),
        "is stale",
    );
}

/// A library that spins takes a time slice for each small call, and for each fragment of a large one.
#[test]
fn a_large_call_on_a_shared_core_is_no_stall_but_a_small_one_is() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let (_, cores) = status.split_once("Cpus_allowed_list:").unwrap();
    let core = cores.trim().split(['-', ',', '\n']).next().unwrap();
    let slow_at = |bytes: &str| {
        let faults = format!(
            "FAULT=sleep seconds=0.008 call=MPI_Allreduce; sleep seconds=3 call=MPI_Bcast rank=0 bytes={bytes} times=1"
        );
        let mut command = mpirun(2);
        command.args(["taskset", "-c", core, "env", &faults]);
        command.arg(format!("LD_PRELOAD={}", shim()));
        command.arg(binary("shakedown"));
        run(command.args(["comm", "bcast", "--forms", "plain", "--bytes", bytes]))
    };
    slow_at("4194304").exits(0);
    slow_at("16").exits(1).says("verdict: stall");
}

#[test]
fn a_stall_that_recovers_has_its_length_and_the_run_goes_on() {
    let scratch = Scratch::default();
    let stall = "sleep seconds=3 call=MPI_Gather rank=1 bytes=16 times=1";
    comm(
        &scratch,
        2,
        stall,
        "gather --bytes 8..32 --forms plain --no-cliffs",
    )
    .exits(1);
    let results = scratch.json("comm.json");
    let finding = &results["findings"][0];
    assert_has(
        finding,
        json!({"kind": "stall", "bytes": 16, "call": "MPI_Gather"}),
        "did not come back",
    );
    assert!(finding["seconds"].as_f64().unwrap() > 2.0);
    assert_eq!(results["curves"][0]["points"][2]["bytes"], 32);
}

#[test]
fn a_hang_ends_a_run_that_has_no_guard() {
    let hang = "hang call=MPI_Bcast rank=0 bytes=20..";
    let (verdict, finding) = failure(2, hang, "bcast --bytes 16..64 --hang-after 2s");
    assert_eq!(verdict, "hang");
    assert_has(
        &finding,
        json!({"bytes": 32, "call": "MPI_Bcast"}),
        "16 bytes passed",
    );
}

#[test]
fn a_sweep_tells_a_stalling_gather_from_a_hanging_bcast() {
    let scratch = Scratch::default();
    let faults = fault(
        "sleep seconds=3 call=MPI_Gather count=3.. rank=1 times=1; hang call=MPI_Bcast count=4 rank=2",
    );
    let workload = "--workload 'comm:gather,bcast --forms plain' --bytes 64";
    let line = format!("sweep --ranks 2..4 {workload} --hang-after 6s --out run {faults}");
    scratch.shakedown(&line).exits(1).says("bcast of 64 bytes");
    assert_eq!(verdicts(&scratch), ["pass", "stall", "hang"]);
}

#[test]
fn a_wrong_mtu_is_a_hang_above_a_size() {
    let Some(cluster) = Cluster::with_mtu(2, 9000) else {
        return;
    };
    // Planted once MPI has started, since Hydra's own start-up messages pass 4000 bytes.
    let rule = fault("run host=n2 call=MPI_Recv times=1");
    let command = cluster.control_from_inside("mtu n2 4000");
    let workload = "--workload comm:pingpong --bytes 2k..8k";
    let line = format!(
        "sweep --nodes 2 --ppn 1 --hosts n1,n2 {workload} --hang-after 4s --out run {rule} --env 'FAULT_COMMAND={command}'"
    );
    let text = cluster.shakedown(&line).exits(1).text();
    assert_eq!(verdicts(&cluster.scratch), ["hang"]);
    let size = text
        .split("pingpong of ")
        .nth(1)
        .and_then(|rest| rest.split(' ').next()?.parse().ok());
    // The first size at which headers and data pass 4000 bytes.
    assert!(
        size.is_some_and(|size: u32| (3800..=4000).contains(&size)),
        "{text}"
    );
}

#[test]
fn imb_names_give_imb_tables() {
    let line = format!("PingPong Reduce_scatter --imb --bytes 8 --forms plain {PATIENT}");
    let stdout = comm(&Scratch::default(), 3, "", &line).exits(0).stdout;
    let lines = stdout
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("#--"));
    let words: Vec<Vec<_>> = lines
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(words[0], ["#", "Benchmarking", "PingPong"]);
    assert_eq!(words[1], ["#", "#processes", "=", "2"]);
    assert_eq!(
        words[3],
        ["#bytes", "#repetitions", "t[usec]", "Mbytes/sec"]
    );
    assert_eq!(words[5], ["#", "Benchmarking", "Reduce_scatter"]);
    assert_eq!(
        words[7],
        [
            "#bytes",
            "#repetitions",
            "t_min[usec]",
            "t_max[usec]",
            "t_avg[usec]"
        ]
    );
    let [bytes, _, least, most, mean] =
        std::array::from_fn(|column| words[8][column].parse::<f64>().unwrap());
    assert!(bytes == 8.0 && 0.0 < least && least <= mean && mean <= most);
}

#[test]
fn sizes_that_do_not_fit_are_skipped_and_listed() {
    for (bytes, listed) in [
        ("1G", "alltoall from 1073741824 bytes: it needs 8193 MiB"),
        (
            "1T",
            "alltoall from 1099511627776 bytes: the call cannot count",
        ),
    ] {
        let line = format!("alltoall --bytes {bytes} --memory 0.0001 {PATIENT}");
        comm(&Scratch::default(), 2, "", &line)
            .exits(2)
            .says(listed)
            .says("verdict: refused");
    }
    let line = format!("alltoall --bytes 8..1G --forms unaligned --memory 0.0001 {PATIENT}");
    let ran = comm(&Scratch::default(), 2, "", &line);
    ran.exits(0).says("more than --memory allows");
}

#[test]
fn output_that_nobody_reads_is_no_failure_but_a_full_disk_is() {
    let line = format!("comm bcast --bytes 8 --json comm.json {PATIENT}");
    let scratch = Scratch::default();
    let (_, closed) = std::io::pipe().unwrap();
    run(scratch.command(&line).stdout(closed)).exits(0);
    assert_eq!(scratch.json("comm.json")["verdict"], "pass");
    let full = std::fs::File::create("/dev/full").unwrap();
    run(scratch.command(&line).stdout(full))
        .exits(1)
        .says("No space left");
}

/// All processes of the job are stopped, the guards first, as a scheduler that suspends it might do.
#[test]
fn suspended_time_is_no_stall() {
    let scratch = Scratch::default();
    let suspend = r#"for _ in $(seq 1200); do [ -s rank ] && break; sleep 0.05; done
        launcher=$(ps -o ppid= -p $(ps -o ppid= -p $(cat rank)))
        guards=$(pgrep -d, -P $launcher)
        all="$launcher $(echo $guards | tr , ' ') $(pgrep -P $guards)"
        kill -STOP $all && sleep 5 && kill -CONT $all"#;
    let mut shell = Command::new("sh");
    let mut suspender = shell
        .args(["-c", suspend])
        .current_dir(scratch.path(""))
        .spawn()
        .unwrap();
    let faults = fault("run rank=0 call=MPI_Bcast times=1; sleep seconds=0.2 call=MPI_Bcast");
    let workload = "--workload 'comm:bcast --forms unaligned --rounds 10' --bytes 8";
    let line = format!(
        "sweep --ranks 2 {workload} --stall-after 3s {faults} --env 'FAULT_COMMAND=echo $PPID >rank'"
    );
    scratch.shakedown(&line).exits(0);
    assert!(suspender.wait().unwrap().success());
}

#[test]
fn bad_input_is_refused_once() {
    for (line, cause) in [
        ("gater", "gater"),
        ("--bytes 9..1", "smaller size"),
        ("halo --order 9", "--order"),
        ("file --scratch missing", "--scratch missing"),
    ] {
        let text = comm(&Scratch::default(), 2, "", line)
            .exits(2)
            .says(cause)
            .text();
        assert_eq!(text.matches("error:").count(), 1, "{text}");
    }
    let scratch = Scratch::default();
    scratch
        .shakedown("comm barrier --json missing/comm.json")
        .exits(2)
        .says("missing/comm.json");
}

#[test]
fn a_soak_goes_on_until_it_meets_a_late_fault() {
    // One lap makes two calls.
    let flip = "flip_received call=MPI_Bcast rank=1 after=20 times=1";
    let line = format!("bcast --bytes 8 --forms unaligned --duration 10m {PATIENT}");
    assert_eq!(failure(2, flip, &line).0, "wrong");
    let line = format!("--bytes 8 --duration 100ms {PATIENT}");
    comm(&Scratch::default(), 2, "", &line)
        .exits(0)
        .says("skipped: file: --duration ran out");
}
