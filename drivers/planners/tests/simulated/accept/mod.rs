//! The whole planner against simulated clusters.

mod burn_in;
mod cut_short;
mod fabric;
mod large;
mod retests;
mod site;

use std::time::Duration;

use itertools::Itertools;
use protocol::acceptance::{Acceptance, ClusterVerdict, Standing};
use protocol::event::Event;
use protocol::experiment::{Experiment, Workload};
use protocol::outcome::{Outcome, Verdict};
use protocol::probe::{Fact, Probe, Reading};

use crate::cluster::Fault::{self, *};
use crate::cluster::{Cluster, MEMORY};
use protocol::runner::Runner;
use shakedown_planners::accept::{self, Contract, Plan};

fn plan(hosts: u32, minutes: u64) -> Plan {
    Plan {
        hosts: (0..hosts).map(|host| format!("n{host}")).collect(),
        this_host: "head".into(),
        per_host: (hosts <= 16).then_some(2),
        budget: Duration::from_secs(60 * minutes),
        soak: Duration::from_secs(20),
        memory: 0.7,
        ..Plan::default()
    }
}

fn run(cluster: &mut dyn Runner, plan: &Plan) -> Acceptance {
    accept::run(cluster, plan, &mut |_| {}).unwrap()
}

/// A cluster on which `change` alters each reading. It is told the host and the experiment.
fn altered(seed: u64, mut change: impl FnMut(u32, &Experiment, &mut Reading) + 'static) -> Cluster {
    Cluster::new(seed, &[]).with_rule(move |experiment, outcome| {
        let hosts = experiment.placement.host_of_each_rank();
        for (rank, event) in &mut outcome.events {
            if let Event::Probed(reading) = event {
                change(
                    hosts[*rank as usize][1..].parse().unwrap(),
                    experiment,
                    reading,
                );
            }
        }
    })
}

fn under(contract: &str, hosts: u32) -> Plan {
    Plan {
        contract: Contract::parse(contract).unwrap(),
        ..plan(hosts, 60)
    }
}

fn with(standing: Standing, found: &Acceptance) -> Vec<u32> {
    let hosts = found.hosts.iter().filter(|host| *host.1 == standing);
    hosts
        .map(|host| host.0[1..].parse().unwrap())
        .sorted()
        .collect()
}

/// Exactly the planted hosts and links are named, and all other hosts pass.
#[track_caller]
fn names_exactly(found: &Acceptance, hosts: &[u32], links: &[[u32; 2]], context: &str) {
    let links = links
        .iter()
        .map(|ends| ends.map(|host| format!("n{host}")))
        .sorted()
        .collect_vec();
    let named = (
        with(Standing::Fail, found),
        found.bad_links.iter().cloned().sorted().collect_vec(),
        with(Standing::Untested, found),
    );
    let context = format!("{context}: {:#?} {:?}", found.failures, found.not_tested);
    assert_eq!(
        named,
        (hosts.iter().copied().sorted().collect(), links, vec![]),
        "{context}"
    );
    assert!(
        found
            .failures
            .iter()
            .all(|failure| !failure.hosts.is_empty()),
        "{context}"
    );
}

const OF_HOSTS: [fn(u32) -> Fault; 13] = [
    RateLimited,
    Lossy,
    SmallMtu,
    Corrupts,
    PanicsInTranspose,
    NeverStarts,
    HangsLaunches,
    MissingMemory,
    BadCore,
    BadMemory,
    PortErrors,
    CorruptsCollectives,
    SlowMemory,
];
const OF_LINKS: [fn(u32, u32) -> Fault; 5] = [Cut, SlowLink, CutInStart, FatalCut, FailsUnderLoad];

/// Plants the faults at these positions of the two tables, on random hosts.
fn plant(seed: u64, size: u32, kinds: &[usize], noise: f64) {
    let mut free = (0..size).collect_vec();
    fastrand::Rng::with_seed(seed).shuffle(&mut free);
    let (mut faults, mut hosts, mut links) = (Vec::new(), Vec::new(), Vec::new());
    for &kind in kinds {
        let a = free.pop().unwrap();
        if let Some(fault) = OF_HOSTS.get(kind) {
            hosts.push(a);
            faults.push(fault(a));
        } else {
            let b = free.pop().unwrap();
            links.push([a.min(b), a.max(b)]);
            faults.push(OF_LINKS[kind - OF_HOSTS.len()](a.min(b), a.max(b)));
        }
    }
    let mut cluster = Cluster::new(seed, &faults);
    cluster.noise = noise;
    names_exactly(
        &run(&mut cluster, &plan(size, 120)),
        &hosts,
        &links,
        &format!("seed {seed}, {size} hosts, {faults:?}"),
    );
}

#[test]
fn a_healthy_cluster_never_fails_and_only_the_worst_noise_leaves_doubt() {
    let mut doubted = Vec::new();
    for seed in 0..120 {
        let mut cluster = Cluster::new(seed, &[]);
        cluster.noise = [0.01, 0.1, 0.3, 0.6][seed as usize % 4];
        let found = run(&mut cluster, &plan([8, 2, 3, 5, 13][seed as usize % 5], 60));
        assert_eq!(
            (&found.failures[..], found.pairs.share),
            (&[][..], 1.0),
            "seed {seed}"
        );
        doubted.extend(
            (found.verdict != ClusterVerdict::Pass).then_some((cluster.noise, found.not_tested)),
        );
    }
    println!("{doubted:#?}");
    assert!(doubted.len() <= 3 && doubted.iter().all(|(noise, _)| *noise > 0.5));
}

#[test]
fn each_fault_is_named_alone() {
    for (seed, kind) in (0..8).cartesian_product(0..OF_HOSTS.len() + OF_LINKS.len()) {
        plant(seed, [8, 5, 11, 16][seed as usize % 4], &[kind], 0.03);
    }
}

#[test]
fn any_three_network_faults_are_named_at_once_in_noise() {
    for (seed, kinds) in (0..).zip(
        [0, 1, 2, 3, 4, 13, 14, 15]
            .into_iter()
            .combinations_with_replacement(3),
    ) {
        plant(seed, 8, &kinds, 0.3);
    }
}

#[test]
fn a_link_at_half_speed_is_found_in_noise_that_hides_it_in_any_one_pair() {
    let found = (0..200).filter(|&seed| {
        let mut cluster = Cluster::new(seed, &[HalfSpeed(3)]);
        cluster.noise = 0.25;
        let exclude = run(&mut cluster, &plan(8, 60)).exclude;
        assert!(["n3", ""].contains(&exclude.as_str()), "seed {seed}");
        exclude == "n3"
    });
    let found = found.count();
    // The rate is about 80%, which leaves 160 give or take 6.
    assert!(found >= 148, "{found} of 200");
}

#[test]
fn a_host_that_no_launch_can_join_to_others_is_a_bad_host() {
    for bad in [0, 4] {
        let faults = (0..16)
            .filter(|&other| other != bad)
            .map(|other| CutInStart(bad, other));
        let found = run(&mut Cluster::new(0, &faults.collect_vec()), &plan(16, 20));
        names_exactly(&found, &[bad], &[], "");
    }
}

#[test]
fn a_host_that_panics_is_found_behind_a_cut_link() {
    for end in [2, 5] {
        let found = run(
            &mut Cluster::new(0, &[Cut(2, 5), PanicsInTranspose(end)]),
            &plan(8, 60),
        );
        names_exactly(&found, &[end], &[[2, 5]], "");
        assert!(
            found.failures[1]
                .reason
                .contains("went down: comm transpose on 7 hosts")
        );
    }
}

#[test]
fn a_failure_that_follows_the_count_fails_the_cluster_and_no_host() {
    for count in [8, 7, 3] {
        let found = run(&mut Cluster::new(0, &[CrashesAtCount(count)]), &plan(8, 60));
        assert_eq!(
            (found.verdict, found.exclude.as_str()),
            (ClusterVerdict::Fail, "")
        );
        assert!(
            found.bad_links.is_empty()
                && found.failures[0]
                    .reason
                    .contains(&format!("on {count} hosts"))
        );
    }
}

#[test]
fn a_uniformly_slow_cluster_fails_only_against_a_contract_or_a_baseline() {
    let baseline = run(&mut Cluster::new(1, &[]), &plan(8, 60));
    let contract = Contract {
        bandwidth_gb_per_s: Some(10.0),
        ..Contract::default()
    };
    for (plan, word) in [
        (
            Plan {
                contract,
                ..plan(8, 60)
            },
            "contract",
        ),
        (
            Plan {
                baseline: Some(baseline),
                ..plan(8, 60)
            },
            "baseline",
        ),
    ] {
        let mut slow = Cluster::new(2, &[]);
        slow.speed = 0.6;
        let found = run(&mut slow, &plan);
        assert_eq!(found.exclude, "n[0-7]");
        assert!(
            found
                .failures
                .iter()
                .all(|failure| failure.reason.contains(word))
        );
        assert_eq!(
            run(&mut Cluster::new(3, &[]), &plan).verdict,
            ClusterVerdict::Pass
        );
    }
}

#[test]
fn no_budget_is_too_short_to_be_honest() {
    for seconds in (1..400).step_by(7) {
        let plan = Plan {
            budget: Duration::from_secs(seconds),
            ..plan(8, 0)
        };
        let found = run(
            &mut Cluster::new(seconds, &[RateLimited(1), PanicsInTranspose(6)]),
            &plan,
        );
        assert_ne!(found.verdict, ClusterVerdict::Pass);
        assert!(
            with(Standing::Pass, &found)
                .iter()
                .all(|host| ![1, 6].contains(host)),
            "{seconds} s"
        );
        assert!(
            with(Standing::Fail, &found)
                .iter()
                .all(|host| [1, 6].contains(host)),
            "{seconds} s"
        );
        assert!(
            found.seconds <= seconds as f64 + 21.0,
            "{} s of {seconds}",
            found.seconds
        );
    }
}

#[test]
fn the_soak_takes_the_time_that_is_left() {
    let found = run(
        &mut Cluster::new(0, &[]),
        &Plan {
            soak: Duration::MAX,
            ..plan(8, 30)
        },
    );
    assert_eq!(
        (found.verdict, found.stages.last().unwrap().name.as_str()),
        (ClusterVerdict::Pass, "counters")
    );
    assert!(
        (1740.0..=1800.0).contains(&found.seconds),
        "{}",
        found.seconds
    );
}

#[test]
fn hosts_that_share_memory_do_not_overfill_it() {
    let mut cluster = Cluster::new(0, &[]);
    cluster.shared_kernel = true;
    run(&mut cluster, &plan(8, 600));
    assert!((MEMORY * 6 / 10..=MEMORY * 7 / 10).contains(&cluster.most_filled));
}

#[test]
fn when_nothing_starts_no_host_is_blamed() {
    let faults = (0..300).map(NeverStarts).collect_vec();
    let found = run(&mut Cluster::new(0, &faults), &plan(300, 60));
    assert_eq!(
        (found.verdict, with(Standing::Untested, &found).len()),
        (ClusterVerdict::LaunchFailed, 300)
    );
    assert!(found.drain.is_empty() && found.seconds < 60.0);
}

#[test]
fn a_promise_that_was_not_measured_is_not_kept() {
    let mut plan = plan(1, 60);
    assert_eq!(
        run(&mut Cluster::new(0, &[]), &plan).verdict,
        ClusterVerdict::Pass
    );
    plan.contract.latency_us = Some(2.0);
    let found = run(&mut Cluster::new(0, &[]), &plan);
    assert_eq!(found.verdict, ClusterVerdict::Incomplete);
    assert!(found.not_tested.concat().contains("latency-us on n0"));
}

#[test]
fn nor_is_one_about_what_the_hosts_do_not_show() {
    let mut plan = plan(4, 60);
    let verdict = |plan: &Plan, is_tcp| {
        let mut cluster = Cluster::new(0, &[]);
        cluster.is_tcp = is_tcp;
        run(&mut cluster, plan).verdict
    };
    (plan.contract.loss_percent, plan.contract.port_errors) = (Some(1.0), Some(0));
    plan.contract.same = vec![Fact::Kernel];
    assert_eq!(verdict(&plan, true), ClusterVerdict::Pass);
    assert_eq!(verdict(&plan, false), ClusterVerdict::Incomplete);
    plan.contract.same.push(Fact::Firmware);
    assert_eq!(verdict(&plan, true), ClusterVerdict::Incomplete);
}

#[test]
fn the_first_fingerprint_is_not_trusted() {
    for (size, bad) in [(8, 0), (8, 7), (5, 2), (16, 9)] {
        let found = run(&mut Cluster::new(0, &[SkewsSolves(bad)]), &plan(size, 60));
        names_exactly(&found, &[bad], &[], "");
    }
    let of_two = run(&mut Cluster::new(0, &[SkewsSolves(1)]), &plan(2, 60));
    assert_eq!(
        (of_two.verdict, of_two.exclude.as_str()),
        (ClusterVerdict::Fail, "")
    );
}

#[test]
fn two_faults_that_show_only_under_load_are_each_named() {
    let faults = [FailsUnderLoad(1, 6), CorruptsCollectives(3)];
    names_exactly(
        &run(&mut Cluster::new(0, &faults), &plan(8, 120)),
        &[3],
        &[[1, 6]],
        "",
    );
}

#[test]
fn noise_never_lets_a_far_slower_host_pass() {
    for seed in 0..60 {
        let mut cluster = Cluster::new(seed, &[]).with_rule(|experiment, outcome| {
            let hosts = experiment.placement.host_of_each_rank();
            for (rank, event) in &mut outcome.events {
                if let (Event::Probed(Reading::Core(core)), "n3") = (event, hosts[*rank as usize]) {
                    core.stream.iter_mut().for_each(|rate| *rate *= 0.28);
                }
            }
        });
        cluster.noise = [0.3, 0.45, 0.6][seed as usize % 3];
        let found = run(&mut cluster, &plan(8, 60));
        assert_ne!(found.hosts["n3"], Standing::Pass, "seed {seed}");
    }
}

#[test]
fn a_crash_counts_beside_a_slow_host_which_does_not_explain_it() {
    let mut has_crashed = false;
    let mut cluster = Cluster::new(0, &[SlowMemory(2)]).with_rule(move |experiment, outcome| {
        if matches!(experiment.workload, Workload::Probe(Probe::Cores { .. })) && !has_crashed {
            (*outcome, has_crashed) = (Outcome::new(Verdict::Crash, "Rank 9, SIGSEGV"), true);
        }
    });
    let found = run(&mut cluster, &plan(8, 60));
    assert_eq!(found.exclude, "n2");
    assert!(
        found
            .failures
            .iter()
            .any(|failure| failure.hosts.is_empty() && failure.reason.contains("SIGSEGV"))
    );
}
