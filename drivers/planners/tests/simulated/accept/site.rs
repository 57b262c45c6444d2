//! A site's own checks, GPUs and file system; groups of unlike hosts; and retests after a repair.

use protocol::acceptance::StageName;
use protocol::probe::{CheckEnd, Exchange, Gpu};

use super::*;

const CHECK: &str =
    "[[check]]\nname = 'cards'\ncommand = './cards'\nfigure = 'rate (.*)'\nbetter = 'higher'\n";

#[test]
fn a_check_that_is_slow_or_fails_names_its_host_on_hosts_and_on_pairs() {
    for on in ["hosts", "pairs"] {
        let mut cluster = altered(0, |host, experiment, reading| {
            if let (Reading::Check(result), Workload::Probe(Probe::Check(check))) =
                (reading, &experiment.workload)
            {
                let pair = check
                    .pairs
                    .iter()
                    .find(|pair| pair[0] == format!("n{host}"));
                let has =
                    |bad: u32| host == bad || pair.is_some_and(|pair| pair[1] == format!("n{bad}"));
                result.figure = result
                    .figure
                    .map(|rate| if has(2) { 0.7 * rate } else { rate });
                if has(6) {
                    (result.end, result.output) = (CheckEnd::Status(3), "card 1 is gone".into());
                }
            }
        });
        let found = run(&mut cluster, &under(&format!("{CHECK}on = '{on}'"), 9));
        names_exactly(&found, &[2, 6], &[], on);
        assert!(
            found
                .failures
                .iter()
                .any(|failure| failure.output == "card 1 is gone")
        );
    }
}

#[test]
fn a_check_that_starts_nowhere_blames_no_host_and_passes_none() {
    let mut cluster = altered(0, |_, _, reading| {
        if let Reading::Check(result) = reading {
            result.end = CheckEnd::Status(127);
        }
    });
    assert_eq!(
        with(Standing::Untested, &run(&mut cluster, &under(CHECK, 4))).len(),
        4
    );
}

#[test]
fn missing_and_degraded_cards_and_a_missing_mount_are_named() {
    let cluster = || {
        altered(0, |host, _, reading| match reading {
            Reading::Inventory(inventory) => {
                let card = |index| {
                    let is = |bad| host == bad && index == 0;
                    let (width, speed) = (
                        Some(if is(2) { 8 } else { 16 }),
                        Some(if is(3) { 8.0 } else { 16.0 }),
                    );
                    (
                        format!("0000:0{index}:00.0"),
                        Gpu {
                            model: "10de:20b0".into(),
                            width,
                            speed,
                        },
                    )
                };
                inventory.gpus = (0..if host == 1 { 3 } else { 4 }).map(card).collect();
            }
            Reading::Scratch(result) if host == 4 => result.mount = Some("ext4 at /".into()),
            _ => {}
        })
    };
    let mut plan = plan(9, 60);
    plan.settings.scratch = Some("/scratch".into());
    let found = run(&mut cluster(), &plan);
    names_exactly(&found, &[1, 2, 3, 4], &[], "");
    assert_eq!(found.untested_gpus, 35);
    assert_eq!(
        run(&mut cluster(), &under(&format!("{CHECK}gpus = true"), 9)).untested_gpus,
        0
    );
}

/// From n5 on the hosts are smaller, and slower in every way.
fn two_kinds(faults: &[Fault]) -> Cluster {
    let mut cluster = altered(0, |host, experiment, reading| match reading {
        Reading::Inventory(inventory) if host >= 5 => {
            (inventory.cores, inventory.usable_cores) = (16, 16)
        }
        Reading::Core(core) if host >= 5 => core.solves.iter_mut().for_each(|rate| *rate *= 0.4),
        Reading::Pair(test) if experiment.placement.hosts[test.peer as usize].as_str() >= "n5" => {
            if let Exchange::Done { bandwidth, .. } = &mut test.result {
                *bandwidth /= 4.0;
            }
        }
        _ => {}
    });
    cluster.faults = faults.into();
    cluster
}

#[test]
fn unlike_hosts_pass_in_groups_of_their_own_and_are_still_judged() {
    assert_eq!(
        run(&mut two_kinds(&[]), &plan(9, 60)).verdict,
        ClusterVerdict::Fail
    );
    let by_contract = under(
        "cores = 64\n[[group]]\nname = 'small'\nhosts = 'n[5-8]'\ncores = 16",
        9,
    );
    let mut by_features = Plan {
        per_host: None,
        ..plan(9, 60)
    };
    for (index, host) in by_features.hosts.clone().into_iter().enumerate() {
        let features = [
            if index < 5 { "big" } else { "small" }.into(),
            format!("rack{}", index % 2),
        ];
        by_features.features.insert(host, features.into());
    }
    for plan in [by_contract, by_features] {
        let found = run(&mut two_kinds(&[]), &plan);
        names_exactly(&found, &[], &[], "");
        assert_eq!((found.groups.len(), found.pairs.share), (2, 1.0));
        names_exactly(
            &run(&mut two_kinds(&[SlowMemory(6), RateLimited(1)]), &plan),
            &[1, 6],
            &[],
            "",
        );
    }
}

#[test]
fn a_retest_clears_only_what_was_healed_and_tested_again() {
    let first = plan(16, 60);
    let earlier = run(
        &mut Cluster::new(0, &[SlowMemory(2), Lossy(9), Cut(4, 12)]),
        &first,
    );
    assert!(accept::hosts_to_retest(&earlier, &["n2".into(), "n3".into()]).is_err());
    let again = Plan {
        hosts: accept::hosts_to_retest(&earlier, &first.hosts).unwrap(),
        earlier: Some(earlier),
        ..first
    };
    assert!(again.hosts.len() < 16);
    let healed = run(&mut Cluster::new(1, &[]), &again);
    assert_eq!(
        (healed.verdict, healed.hosts.len()),
        (ClusterVerdict::Pass, 16)
    );
    assert_eq!(
        healed.resume,
        ["scontrol update NodeName='n[2,9]' State=RESUME"]
    );
    names_exactly(
        &run(&mut Cluster::new(1, &[Lossy(9), Cut(4, 12)]), &again),
        &[9],
        &[[4, 12]],
        "",
    );
    let without_pairs = Plan {
        left_out: vec![StageName::Pairs],
        ..again
    };
    let found = run(&mut Cluster::new(1, &[]), &without_pairs);
    assert_eq!((found.exclude.as_str(), found.bad_links.len()), ("n9", 1));
    assert_eq!(found.exclude_with_links, "n[4,9]");
}
