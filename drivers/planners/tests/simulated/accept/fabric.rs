//! Switches, uplinks and rails.

use protocol::probe::{FloodResult, Rail};

use super::*;
use crate::cluster::ON_A_SWITCH;

fn on_switches(mut plan: Plan) -> Plan {
    let switches = plan.hosts.chunks(ON_A_SWITCH as usize).enumerate();
    plan.topology = switches
        .map(|(index, hosts)| (format!("s{index}"), hosts.into()))
        .collect();
    plan
}

#[track_caller]
fn names_only(found: &Acceptance, parts: &[&str]) {
    let subjects = found
        .failures
        .iter()
        .map(|failure| failure.subject())
        .collect_vec();
    assert_eq!(subjects, parts, "{:#?}", found.failures);
    assert_eq!(
        with(Standing::Pass, found).len(),
        found.hosts.len(),
        "{:?}",
        found.not_tested
    );
}

#[test]
fn a_bad_uplink_is_named_and_no_host() {
    for (seed, (size, part)) in (0..4).cartesian_product([
        (8, "uplink between switches s0 and s1"),
        (16, "uplink of switch s1"),
        (22, "uplink of switch s1"),
    ]) {
        let plan = on_switches(plan(size, 60));
        names_only(&run(&mut Cluster::new(seed, &[]), &plan), &[]);
        for fault in [NarrowUplink(1), DeadUplink(1)] {
            names_only(&run(&mut Cluster::new(seed, &[fault]), &plan), &[part]);
        }
    }
}

#[test]
fn an_uplink_may_be_as_narrow_as_the_contract_says() {
    let found = run(
        &mut Cluster::new(0, &[NarrowUplink(1)]),
        &on_switches(under("oversubscription = 4", 8)),
    );
    names_only(&found, &[]);
    let found = run(
        &mut Cluster::new(0, &[NarrowUplink(1)]),
        &under("bisection-gb-per-s = 40", 8),
    );
    names_only(&found, &["cluster"]);
    assert_eq!(found.promises[0].standing, Standing::Fail);
}

/// Two rails, of which the second is slow on these hosts. `is_obeyed` says whether MPI keeps to the one it is given.
fn two_rails(slow: std::ops::Range<u32>, is_obeyed: bool) -> Acceptance {
    let mut sent = [0, 0];
    let mut cluster = altered(0, move |host, experiment, reading| match reading {
        Reading::Inventory(inventory) => {
            let rail = |index: usize| {
                (
                    format!("mlx5_{index}/1"),
                    Rail {
                        rate: "100".into(),
                        sent_bytes: sent[index],
                    },
                )
            };
            inventory.rails = [0, 1].map(rail).into();
        }
        Reading::Flood(results) => {
            let rail = experiment.env.get("UCX_NET_DEVICES").filter(|_| is_obeyed);
            let used =
                [0, 1].map(|index| rail.is_none_or(|rail| *rail == format!("mlx5_{index}:1")));
            sent = [0, 1].map(|index| sent[index] + u64::from(used[index]));
            for result in results
                .iter_mut()
                .filter(|_| used == [false, true] && slow.contains(&host))
            {
                if let FloodResult::Received(rate) = result {
                    *rate /= 10.0;
                }
            }
        }
        _ => {}
    });
    run(&mut cluster, &plan(8, 60))
}

#[test]
fn a_slow_rail_is_named_on_one_host_or_on_all() {
    let found = two_rails(5..6, true);
    names_exactly(&found, &[5], &[], "");
    assert!(found.failures[0].reason.starts_with("rail mlx5_1/1"));
    names_only(&two_rails(0..8, true), &["rail mlx5_1/1"]);
    assert!(
        two_rails(0..0, false)
            .not_tested
            .concat()
            .contains("MPI did not keep to it")
    );
}
