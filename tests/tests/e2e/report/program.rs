//! Reports on a user's own program.

use protocol::diagnosis::{
    CallGroup, CallLine, Defect, DefectKind, Profile, SiteProfile, Times, WaitGraph,
};
use protocol::experiment::{Program, Workload};
use protocol::outcome::{Outcome, Verdict};
use shakedown_tests::Scratch;

use super::invented::{self, MARKUP, csv_rows};

/// A pass of which `waiting` seconds went into one call.
fn profiled(compute: f64, waiting: f64) -> Option<Outcome> {
    let mut profile = Profile {
        times: Times {
            compute,
            collectives: waiting,
            ..Times::default()
        },
        seconds: compute + waiting,
        sites: vec![SiteProfile {
            call: "MPI_Allreduce".into(),
            place: Some("cg.c:12".into()),
            calls: 9,
            seconds: waiting,
        }],
        ..Profile::default()
    };
    profile.traffic.cells = vec![(0, 1, 1, 4096), (1, 0, 1, 8)];
    Some(Outcome {
        seconds: 100.0,
        profile: Some(profile),
        ..Outcome::new(Verdict::Pass, "")
    })
}

#[test]
fn time_leaves_out_the_launch_and_names_the_call_that_grows() {
    let scratch = Scratch::default();
    let runs = [(1, profiled(8.0, 0.0)), (4, profiled(2.0, 2.0))];
    invented::sweep(&scratch, "run", Workload::Program(Box::default()), runs);
    scratch
        .shakedown("report run")
        .says("Time is from the end of MPI_Init to MPI_Finalize")
        .says(
            "falls under 70% at 4 ranks (50%), where the share of collectives grows from 0% to 50%",
        )
        .says("MPI_Allreduce at cg.c:12 grows most")
        .says("At 4 ranks, 50% of the time is in MPI");
    assert!(
        scratch
            .read("run/report.html")
            .contains("Who sends to whom at 4 ranks")
    );
    assert!(
        scratch
            .read("run/table.md")
            .contains("| 4 | pass | 4.00 s | 50% | 2.00 | 50% | 4.44e-3 |")
    );
    assert!(
        scratch
            .read("run/table.tex")
            .contains(r"4 & pass & 4.00 s & 50\% & 2.00 & 50\% & 4.44e-3 \\")
    );
}

#[test]
fn perfect_weak_scaling_reads_as_such() {
    let scratch = Scratch::default();
    let weak = Program {
        weak: true,
        ..Program::default()
    };
    invented::sweep(
        &scratch,
        "run",
        Workload::Program(weak.into()),
        [(1, profiled(3.0, 0.0)), (2, profiled(3.0, 0.0))],
    );
    scratch.shakedown("report run").says(
        "Weak scaling against 1 rank: efficiency stays at 70% or more, and is 100% at 2 ranks.",
    );
}

#[test]
fn a_deadlock_shows_who_waits_for_whom_and_a_pass_its_defects() {
    let scratch = Scratch::default();
    let line = |call: &str, times| CallLine {
        call: call.into(),
        place: Some("halo.f90:47".into()),
        detail: String::new(),
        times,
    };
    let group = |ranks: &str, count, waits_for| CallGroup {
        ranks: ranks.into(),
        count,
        current: Some(line("MPI_Recv", 1)),
        waits_for: vec![waits_for],
        last_calls: vec![line("MPI_Send", 3), line("MPI_Recv", 1)],
        pending: vec![line(MARKUP, 1), line("MPI_Recv", 1)],
    };
    let mut hung = Outcome::new(Verdict::Hang, "A deadlock");
    hung.evidence.wait_graph = Some(WaitGraph {
        groups: vec![group("3", 1, 1), group("0-2", 3, 0)],
    });
    let defect = Defect {
        kind: DefectKind::LostRequest,
        text: "Rank 0 never waits".into(),
        sources: vec!["a.c:3".into()],
    };
    let passed = Outcome {
        defects: vec![defect],
        ..Outcome::new(Verdict::Pass, "")
    };
    let runs = [
        (1, Some(passed.clone())),
        (2, Some(passed)),
        (4, Some(hung)),
    ];
    invented::sweep(&scratch, "run", Workload::Program(Box::default()), runs);
    scratch
        .shakedown("report run")
        .says("rank 3 -> ranks 0-2  in MPI_Recv at halo.f90:47")
        .says(", MPI_Send at halo.f90:47 ×3\n")
        .says("Defect at 1, 2 ranks: Rank 0 never waits");
    let page = scratch.read("run/report.html");
    assert!(page.contains("wait for rank 3") && !page.contains("<script>console"));
    assert_eq!(
        scratch.json("run/summary.json")["runs"][0]["defects"][0]["kind"],
        "lost-request"
    );
}

#[test]
fn values_are_shown_with_their_deviations() {
    let scratch = Scratch::default();
    let program = Program {
        values: vec!["energy=E (.*)".parse().unwrap()],
        ..Program::default()
    };
    let gave = |energy: f64| {
        Some(Outcome {
            values: [("energy".into(), energy)].into(),
            ..Outcome::new(Verdict::Pass, "")
        })
    };
    invented::sweep(
        &scratch,
        "run",
        Workload::Program(program.into()),
        [(1, gave(-3.0)), (2, gave(-4.0)), (3, gave(-4.0))],
    );
    scratch
        .shakedown("report run")
        .says("+2.5e-1")
        .says("energy against what most counts agree on, within 1e-6");
    let row = &csv_rows(&scratch, "run/results.csv")[0];
    assert_eq!(
        [
            &row["value_energy"],
            &row["deviation_energy"],
            &row["verdict"]
        ],
        ["-3", "0.25", "wrong"]
    );
    assert!(scratch.read("run/report.html").contains("differs at 1"));
}
