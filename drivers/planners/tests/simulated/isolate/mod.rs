//! The isolation planner against the simulated cluster.

mod planted;

use planted::*;
use protocol::experiment::{Experiment, Mapping, Workload};
use protocol::isolation::Factor::{self, *};
use protocol::isolation::{Isolation, Reading};
use protocol::outcome::{Outcome, Verdict};

type Planted = (
    fn(&Experiment) -> bool,
    &'static [Factor],
    &'static [&'static str],
);

/// Each fault, what it follows, and the hosts to blame. All are met at 10 ranks on n1 to n5.
const FAULTS: [Planted; 12] = [
    (
        |run| matches!(run.placement.ranks, 10 | 11),
        &[RankCount],
        &[],
    ),
    (|run| run.placement.ranks >= 10, &[RankCount], &[]),
    (|run| uses(run, "n5"), &[Host], &["n5"]),
    (|run| uses(run, "n2"), &[Host], &["n2"]),
    (
        |run| uses(run, "n2") && uses(run, "n4"),
        &[Link],
        &["n2", "n4"],
    ),
    (
        |run| run.placement.nodes() > 1 && !sets(run, "OMPI_MCA_pml", "ucx"),
        &[Transport],
        &[],
    ),
    (
        |run| !sets(run, "OMPI_MCA_mpi_leave_pinned", "0"),
        &[RegistrationCache],
        &[],
    ),
    (
        |run| !sets(run, "OMPI_MCA_coll_tuned_allreduce_algorithm", "4"),
        &[CollectiveAlgorithm],
        &[],
    ),
    (|run| largest_message(run) > 7777, &[MessageSize], &[]),
    (
        |run| run.placement.mapping == Mapping::Block,
        &[Placement],
        &[],
    ),
    (
        |run| matches!(&run.workload, Workload::Solve(case) if case.partitioner.is_none()),
        &[Partition],
        &[],
    ),
    (
        |run| matches!(run.workload, Workload::Program(_)),
        &[Application],
        &[],
    ),
];

fn is_right(found: &Isolation, (_, follows, hosts): Planted) -> bool {
    found.follows == follows && found.hosts == hosts
}

#[test]
fn each_fault_gets_its_own_finding_with_and_without_spare_hosts() {
    for fault in FAULTS {
        for hosts in [5, 6, 12] {
            let mut sweep = FailedSweep::new(hosts, 5, segfault_if(fault.0));
            let found = sweep.isolate();
            assert!(
                is_right(&found, fault) && found.unfinished.is_none(),
                "{fault:?} on {hosts} hosts: {found:#?}"
            );
            let last = &sweep.cluster.journal.runs.last().unwrap().experiment;
            assert_eq!(
                (&last.placement, &last.env),
                (&sweep.failure.experiment.placement, &Default::default())
            );
        }
    }
}

#[test]
fn a_fault_that_strikes_three_runs_in_ten_is_attributed() {
    for fault in FAULTS {
        let (mut right, mut wrong, mut launches) = (0, 0, 0);
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            let mut sweep = FailedSweep::new(5 + seed % 2, 5, segfault_if(fault.0))
                .only_when(move || random.f64() < 0.3);
            let found = sweep.isolate();
            right += u32::from(is_right(&found, fault));
            let wrong_factor = found.follows.iter().any(|factor| !fault.1.contains(factor));
            wrong += u32::from(
                wrong_factor || found.hosts.iter().any(|host| !fault.2.contains(&&**host)),
            );
            launches += found.launches;
        }
        println!(
            "{:?}: {right} right, {wrong} wrong, {} launches each",
            fault.1,
            launches / 100
        );
        assert!(
            right >= 95 && wrong <= 1,
            "{fault:?}: {right} right, {wrong} wrong"
        );
    }
}

#[test]
fn one_bad_host_among_a_thousand_takes_at_most_25_launches() {
    let mut random = fastrand::Rng::with_seed(1);
    let drawn: Vec<_> = (0..15).map(|_| random.u32(1..=1000)).collect();
    for number in [1, 2, 500, 501, 1000].into_iter().chain(drawn) {
        let bad = format!("n{number}");
        // The crash names no host, an innocent one, or the right one.
        for named in [None, Some("n77".to_owned()), Some(bad.clone())] {
            let host = bad.clone();
            let fault = move |run: &Experiment| {
                uses(run, &host).then(|| crash("SIGSEGV", named.as_deref()))
            };
            let mut sweep = FailedSweep::new(1000, 1000, fault);
            let found = sweep.isolate();
            assert_eq!(
                (found.follows, found.hosts),
                (vec![Host], vec![bad.clone()])
            );
            assert!(
                sweep.cluster.journal.runs.len() <= 25,
                "{bad}: {} launches",
                sweep.cluster.journal.runs.len()
            );
        }
    }
}

#[test]
fn any_cut_link_among_many_hosts_is_found() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..40 {
        let hosts = random.usize(3..60);
        let first = random.usize(1..hosts);
        let ends = [first, random.usize(first + 1..=hosts)].map(|number| format!("n{number}"));
        let cut = ends.clone();
        let fault = move |run: &Experiment| {
            cut.iter()
                .all(|end| uses(run, end))
                .then(|| Outcome::new(Verdict::Hang, ""))
        };
        let found = FailedSweep::new(hosts + random.usize(..2), hosts, fault).isolate();
        assert_eq!((found.follows, found.hosts), (vec![Link], ends.to_vec()));
    }
}

#[test]
fn two_bad_hosts_are_not_taken_for_a_bad_count() {
    for (bad, used) in [(["n2", "n7"], 8), (["n1", "n2"], 8), (["n5", "n6"], 5)] {
        let fault = move |run: &Experiment| {
            Some(crash(
                "SIGSEGV",
                Some(bad.into_iter().find(|host| uses(run, host))?),
            ))
        };
        let mut found = FailedSweep::new(8, used, fault).isolate();
        found.hosts.sort();
        assert_eq!(
            (found.follows, found.hosts),
            (vec![Host], bad.map(String::from).to_vec())
        );
    }
}

#[test]
fn a_port_with_a_small_mtu_gives_the_host_and_the_size() {
    let fault = |run: &Experiment| {
        (uses(run, "n3") && largest_message(run) > 3934).then(|| Outcome::new(Verdict::Hang, ""))
    };
    let found = FailedSweep::new(5, 5, fault).isolate();
    assert_eq!(
        (found.follows, found.bytes),
        (vec![Host, MessageSize], Some(3935))
    );
}

#[test]
fn a_different_failure_is_neither_a_workaround_nor_the_same_failure() {
    let fault = |run: &Experiment| match run.workload {
        Workload::Program(_) if sets(run, "OMPI_MCA_pml", "ucx") => Some(crash("SIGABRT", None)),
        Workload::Program(_) => Some(crash("SIGSEGV", None)),
        Workload::Comm(_) => Some(crash("SIGBUS", None)),
        _ => None,
    };
    let found = FailedSweep::new(4, 4, fault).isolate();
    assert!(!found.has_finding(), "{found:#?}");
    let ucx = found
        .experiments
        .iter()
        .find(|row| row.change == "Open MPI: UCX")
        .unwrap();
    assert_eq!((ucx.reading, ucx.tally.failed), (Reading::Differs, 0));
}

#[test]
fn a_fault_that_goes_away_makes_no_change_look_like_a_workaround() {
    for heals_after in 0..40 {
        let mut launches = 0..;
        let mut sweep = FailedSweep::new(5, 5, segfault_if(|_| true))
            .only_when(move || launches.next() < Some(heals_after));
        let found = sweep.isolate_within(300);
        assert!(
            !found.has_finding() && found.unfinished.is_some(),
            "{heals_after}: {found:#?}"
        );
    }
}

#[test]
fn a_short_budget_gives_no_guess_and_resuming_repeats_no_run() {
    for fault in FAULTS {
        let whole = FailedSweep::new(5, 5, segfault_if(fault.0)).isolate();
        let mut sweep = FailedSweep::new(5, 5, segfault_if(fault.0));
        let mut found = sweep.isolate_within(7);
        assert!(!found.has_finding() && found.finding[0].contains("too thin"));
        while let Some(why) = &found.unfinished {
            assert!(why.contains("budget of 7s"));
            found = sweep.isolate_within(7);
            assert!(
                found.follows.iter().all(|factor| fault.1.contains(factor)),
                "{found:#?}"
            );
        }
        let outcomes = sweep
            .cluster
            .journal
            .runs
            .iter()
            .flat_map(|run| &run.outcome);
        let not_cut_short = outcomes.filter(|outcome| outcome.verdict != Verdict::Hang);
        assert_eq!(
            (&found, not_cut_short.count()),
            (&whole, whole.launches as usize)
        );
    }
}

#[test]
fn a_workaround_is_timed_at_a_count_that_passes_without_it() {
    let fault = segfault_if(|run| {
        run.placement.ranks == 10 && !sets(run, "OMPI_MCA_mpi_leave_pinned", "0")
    });
    let found = FailedSweep::new(5, 5, fault).isolate();
    assert_eq!(found.follows, [RegistrationCache, RankCount]);
    assert_eq!(found.passes_with[0].env["OMPI_MCA_mpi_leave_pinned"], "0");
    assert_eq!(found.passes_with[0].time_ratio, Some(1.5));
}

#[test]
fn a_hang_is_isolated_within_the_default_budget() {
    let mut sweep = FailedSweep::new(5, 5, |_| Some(Outcome::new(Verdict::Hang, "")));
    sweep.failure.experiment.limits.longest_pass = Some(std::time::Duration::from_secs(1));
    sweep.cluster.rule = Box::new(|run, outcome| {
        if run.placement.ranks == 10 {
            outcome.verdict = Verdict::Hang;
            outcome.seconds += run
                .limits
                .hang_after
                .map_or(600.0, |limit| limit.as_secs_f64());
        }
    });
    let found = sweep.isolate_within(30 * 60);
    assert_eq!((found.follows, found.unfinished), (vec![RankCount], None));
}
