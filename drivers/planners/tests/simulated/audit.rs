//! `audit` against a library with planted defects.

use std::time::Duration;

use calls::call::Role;
use protocol::audit::Audit;
use protocol::experiment::{Experiment, Placement};
use protocol::isolation::Factor;
use protocol::outcome::Verdict;
use shakedown_planners::audit::{Plan, run};
use shakedown_planners::isolate::switches::Switch;
use trace::Event;

use crate::cluster::Cluster;
use crate::library::{Defect, Library};

fn audit(cluster: &mut Cluster, library: &Library, seconds: u64) -> Audit {
    let cure = Switch {
        name: "cure".into(),
        factor: Factor::Transport,
        env: [("CURE".into(), "1".into())].into(),
        echo: Default::default(),
        shows: Vec::new(),
        is_for_certain_calls: false,
    };
    let plan = Plan {
        placements: (1..=4).map(Placement::local).collect(),
        template: Experiment::default(),
        budget: Duration::from_secs(seconds),
        seed: 1,
        switches: &|_| vec![cure.clone()],
        files: library,
    };
    run(cluster, &plan).unwrap()
}

fn audit_of(defects: &'static [Defect], seconds: u64) -> Audit {
    let library = Library::default();
    audit(
        &mut Cluster::new(1, &[]).with_rule(library.with(defects)),
        &library,
        seconds,
    )
}

fn last(calls: &[Event]) -> &Event {
    calls.last().unwrap()
}

#[test]
fn a_sound_library_passes_and_the_calls_left_out_are_named() {
    let found = audit_of(&[], 30);
    assert_eq!(found.verdict(), "pass");
    assert!(
        found.covered.contains("MPI_Iexscan") && found.not_covered.contains(&"MPI_Bsend".into())
    );
}

#[test]
fn each_defect_is_reported_once_and_hides_no_other() {
    let found = audit_of(
        &[
            |calls, _| {
                (last(calls).is_collective()
                    && matches!(last(calls).operator(), Some("MIN" | "MAX")))
                .then_some(Verdict::Wrong)
            },
            |calls, ranks| {
                (last(calls).call.name == "MPI_Rput" && ranks >= 3).then_some(Verdict::Crash)
            },
            |calls, _| {
                (last(calls).call.name == "MPI_Gather" && last(calls).int(Role::SendCount) == 0)
                    .then_some(Verdict::Hang)
            },
        ],
        260,
    );
    let of_kind = |kind| {
        found
            .defects
            .iter()
            .find(|defect| defect.kind == kind)
            .unwrap()
    };
    assert_eq!(
        (found.defects.len(), found.unexplained.len()),
        (3, 0),
        "{found:#?}"
    );
    assert_eq!(of_kind(Verdict::Wrong).calls, ["MPI_Allreduce"]);
    assert_eq!(of_kind(Verdict::Wrong).needs["operator"], "MAX or MIN");
    assert_eq!(of_kind(Verdict::Crash).ranks, [3, 4].into());
    assert_eq!(of_kind(Verdict::Hang).needs["bytes"], "0");
    assert!(
        found
            .defects
            .iter()
            .all(|defect| defect.reproducer.is_some())
    );
    assert_eq!(of_kind(Verdict::Crash).passes_with[0].name, "cure");
}

#[test]
fn a_call_that_only_leaves_damage_is_found_with_the_one_that_shows_it() {
    let found = audit_of(
        &[|calls, _| {
            let is_damaged = || calls.iter().any(|event| event.call.name == "MPI_Iscan");
            (last(calls).call.name == "MPI_Scatter" && is_damaged()).then_some(Verdict::Wrong)
        }],
        200,
    );
    assert_eq!(found.defects.len(), 1, "{found:#?}");
    assert_eq!(
        found.defects[0].calls,
        ["MPI_Iscan", "MPI_Wait", "MPI_Scatter"]
    );
}

#[test]
fn a_failure_that_does_not_come_back_is_no_defect_and_no_pass() {
    let mut runs = 0;
    let mut cluster = Cluster::new(1, &[]).with_rule(move |_, outcome| {
        runs += 1;
        if runs == 2 {
            outcome.verdict = Verdict::Crash;
        }
    });
    let found = audit(&mut cluster, &Library::default(), 40);
    assert_eq!(
        (
            found.verdict(),
            found.defects.len(),
            found.unexplained.len()
        ),
        ("incomplete", 0, 1)
    );
}
