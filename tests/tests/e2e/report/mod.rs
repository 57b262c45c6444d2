//! `shakedown report`, and the files that end every campaign.

mod browser;
mod invented;
mod limits;
mod program;
mod reproducer;
mod secrets;

use protocol::case::{Case, Count};
use protocol::experiment::Workload;
use protocol::journal::Entry;
use protocol::outcome::{Outcome, Verdict};
use protocol::solved::Check;
use serde_json::json;
use shakedown_tests::{Scratch, run};

use invented::{MARKUP, csv_rows, failed, solved};

/// The name and message of each failed test case.
fn junit_failures(scratch: &Scratch, name: &str) -> Vec<(String, String)> {
    let text = scratch.read(name);
    let xml = roxmltree::Document::parse(&text).unwrap();
    let failures = xml
        .descendants()
        .filter(|node| node.has_tag_name("failure"));
    let failures: Vec<_> = failures
        .map(|node| {
            (
                node.parent().unwrap().attribute("name").unwrap().into(),
                node.attribute("message").unwrap().into(),
            )
        })
        .collect();
    assert_eq!(
        xml.root_element().attribute("failures"),
        Some(failures.len().to_string().as_str())
    );
    failures
}

#[test]
fn strong_scaling_takes_medians_and_leaves_out_oversubscribed_runs() {
    let scratch = Scratch::default();
    let timed = [(2, 8.0, 0.0), (4, 4.0, 1.0), (8, 2.0, 2.0)];
    let repeats = timed.into_iter().flat_map(|(ranks, compute, reductions)| {
        [1.125, 1.0, 0.875]
            .map(|luck| (ranks, Some(solved(8000, luck * compute, luck * reductions))))
    });
    let crowded = Outcome {
        oversubscribed: true,
        ..solved(8000, 0.001, 0.0)
    };
    invented::sweep(
        &scratch,
        "run",
        Workload::default(),
        repeats.chain(vec![(16, Some(crowded)); 3]),
    );
    scratch
        .shakedown("report run")
        .exits(0)
        .says("4 of 4 counts passed, with fingerprint 5eed")
        .says("*1.00 ms")
        .says(
            "Strong scaling against 2 ranks: efficiency falls under 70% at 8 ranks (50%), \
         where the share of reductions grows from 0% to 50%.",
        );
    let points = &scratch.json("run/summary.json")["scaling"][0]["points"];
    assert_eq!(points.as_array().unwrap().len(), 3);
    assert_eq!(
        points[1]["seconds"],
        json!({"median": 5.0, "min": 4.375, "max": 5.625})
    );
    for (key, value) in [
        ("speed_up", 1.6),
        ("efficiency", 0.8),
        ("unknowns_per_second", 1600.0),
        ("imbalance", 1.25),
    ] {
        assert_eq!(points[1][key], value, "{key}");
    }
    let rows = csv_rows(&scratch, "run/results.csv");
    assert_eq!(
        [&rows[3]["efficiency"], &rows[9]["efficiency"]],
        ["0.8", ""]
    );
}

#[test]
fn weak_scaling_allows_for_sizes_that_are_not_in_proportion() {
    let scratch = Scratch::default();
    let case = Case {
        unknowns_per_rank: Some(Count(1000)),
        ..Case::default()
    };
    let runs = [
        (1, Some(solved(1000, 1.0, 0.0))),
        (4, Some(solved(6000, 1.5, 0.0))),
    ];
    invented::sweep(&scratch, "run", Workload::Solve(case.into()), runs);
    let finding =
        "Weak scaling against 1 rank: efficiency stays at 70% or more, and is 100% at 4 ranks.";
    scratch.shakedown("report run").exits(0).says(finding);
}

#[test]
fn one_size_at_every_count_is_no_weak_scaling() {
    let scratch = Scratch::default();
    let case = Case {
        unknowns_per_rank: Some(Count(1000)),
        ..Case::default()
    };
    for (name, size, words) in [
        ("same", 1000, "Strong scaling against 1 rank"),
        ("uneven", 13_600, "from 1.00k to 3.40k unknowns a rank"),
    ] {
        let runs = [
            (1, Some(solved(1000, 1.0, 0.0))),
            (4, Some(solved(size, 0.3, 0.0))),
        ];
        invented::sweep(&scratch, name, Workload::Solve(case.clone().into()), runs);
        scratch.shakedown(&format!("report {name}")).says(words);
    }
}

#[test]
fn short_or_noisy_times_give_no_efficiency() {
    let scratch = Scratch::default();
    let timed = |times: &[(u32, f64)]| -> Vec<_> {
        times
            .iter()
            .map(|&(ranks, seconds)| (ranks, Some(solved(8, seconds, 0.0))))
            .collect()
    };
    invented::sweep(
        &scratch,
        "short",
        Workload::default(),
        timed(&[(1, 0.01), (2, 0.01)]),
    );
    invented::sweep(
        &scratch,
        "noisy",
        Workload::default(),
        timed(&[(1, 4.0), (1, 9.0), (2, 4.0), (2, 4.0)]),
    );
    let mut disturbed = timed(&[(1, 4.0), (2, 9.0)]);
    disturbed[1].1.as_mut().unwrap().evidence.starved_seconds = 3.0;
    invented::sweep(&scratch, "busy", Workload::default(), disturbed);
    for (name, words) in [
        ("short", "too short"),
        ("noisy", "spread by more than 30%"),
        ("busy", "held the cores"),
    ] {
        let printed = scratch.shakedown(&format!("report {name}")).exits(0).stdout;
        let page = scratch.read(&format!("{name}/report.html"));
        assert!(
            !printed.contains("efficiency") && !page.contains("efficiency") && page.contains(words)
        );
    }
}

#[test]
fn a_pass_says_what_it_rests_on() {
    let scratch = Scratch::default();
    let mut lone = solved(8, 1.0, 0.0);
    lone.solved.as_mut().unwrap().checks = vec![Check::Tolerance];
    invented::sweep(&scratch, "lone", Workload::default(), [(3, Some(lone))]);
    scratch
        .shakedown("report lone")
        .says("Checked: the true residual against the tolerance.")
        .says("compared with nothing")
        .says("1 of 1 count passed.");
    let [passed, refused] =
        [Verdict::Pass, Verdict::Refused].map(|verdict| Some(Outcome::new(verdict, "")));
    invented::sweep(
        &scratch,
        "own",
        Workload::Program(Box::default()),
        [(1, passed), (7, refused)],
    );
    scratch
        .shakedown("report own")
        .says("answers were not compared")
        .says("1 of 2 counts passed. Refused at 7 ranks.");
    assert_eq!(scratch.json("own/summary.json")["verdict"], "pass");
    assert_eq!(junit_failures(&scratch, "own/junit.xml"), []);
}

#[test]
fn an_interrupted_run_shows_its_stacks() {
    let scratch = Scratch::default();
    invented::sweep(&scratch, "run", Workload::default(), [(2, None)]);
    let seen = Some(Box::new(failed(Verdict::Hang, "halo_exchange")));
    let line = json!(Entry::Interrupted { run: 1, seen });
    let journal = scratch.read("run/journal.jsonl");
    std::fs::write(
        scratch.path("run/journal.jsonl"),
        format!("{journal}{line}\n"),
    )
    .unwrap();
    scratch
        .shakedown("report run")
        .says("2 ranks: interrupted")
        .says("rank 0\n        halo_exchange")
        .says("No run has finished.");
    let page = scratch.read("run/report.html");
    assert!(page.contains("<pre>halo_exchange</pre>") && page.contains("Rank 1: position unknown"));
}

#[test]
fn a_run_that_never_finished_passes_in_no_format() {
    let scratch = Scratch::default();
    invented::sweep(
        &scratch,
        "run",
        Workload::default(),
        [(1, Some(solved(8, 1.0, 0.0))), (2, None)],
    );
    scratch
        .shakedown("report run")
        .says("unfinished at 2 ranks")
        .says("--resume");
    assert_eq!(scratch.json("run/summary.json")["verdict"], "unfinished");
    assert_eq!(
        csv_rows(&scratch, "run/results.csv")[1]["verdict"],
        "unfinished"
    );
    assert_eq!(junit_failures(&scratch, "run/junit.xml")[0].0, "2 ranks");
    assert!(
        scratch
            .read("run/report.html")
            .contains("<title>run: unfinished")
    );
}

#[test]
fn host_names_and_output_stay_text() {
    let scratch = Scratch::default();
    invented::sweep(
        &scratch,
        "sweep",
        Workload::default(),
        [(3, Some(failed(Verdict::Crash, MARKUP)))],
    );
    invented::acceptance(&scratch, "accept", &["a", "b", MARKUP].map(String::from));
    let shown = MARKUP.replace('\u{1b}', "\u{fffd}");
    for (folder, host) in [("sweep", "culprit_host"), ("accept", "host")] {
        let mut coloured = scratch.command(&format!("report {folder}"));
        let printed = run(coloured.env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1"))
            .exits(0)
            .stdout;
        assert!(printed.contains("\u{1b}[0m") && !printed.contains("\u{1b}[2J"));
        assert!(!run(coloured.env("NO_COLOR", "1")).stdout.contains('\u{1b}'));
        assert_eq!(
            csv_rows(&scratch, &format!("{folder}/results.csv"))[0][host],
            format!("'{shown}")
        );
        assert_eq!(
            junit_failures(&scratch, &format!("{folder}/junit.xml"))[0].1,
            shown
        );
        assert!(
            !scratch
                .read(&format!("{folder}/report.html"))
                .contains("<script>console")
        );
    }
    assert_eq!(
        scratch.json("sweep/summary.json")["runs"][0]["culprit"]["host"],
        MARKUP
    );
    assert_eq!(
        junit_failures(&scratch, "accept/junit.xml")[1].0,
        "link a - b"
    );
}

#[test]
fn folders_are_compared_by_time_and_by_fingerprint() {
    let scratch = Scratch::default();
    let mut other = solved(8, 3.0, 0.0);
    other.solved.as_mut().unwrap().fingerprint = Some("bad".into());
    invented::sweep(
        &scratch,
        "old",
        Workload::default(),
        [(2, Some(solved(8, 2.0, 0.0)))],
    );
    invented::sweep(&scratch, "new", Workload::default(), [(2, Some(other))]);
    scratch
        .shakedown("report old new --out both.html")
        .exits(0)
        .says("3.00 s (1.50x)")
        .says("fingerprints differ at 2 ranks");
    assert!(scratch.read("both.html").contains("fingerprints differ"));
    invented::sweep(
        &scratch,
        "large",
        Workload::default(),
        [(2, Some(solved(64, 3.0, 0.0)))],
    );
    let ran = scratch
        .shakedown("report old large")
        .says("did not time the same work");
    assert!(!ran.stdout.contains("1.50x"));
    scratch
        .shakedown("report old nowhere")
        .exits(2)
        .says("is no run folder");
    scratch
        .shakedown("report old --out nowhere/a.html")
        .exits(2)
        .says("cannot write");
}
