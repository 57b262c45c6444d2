//! Clusters of hundreds and thousands of hosts.

use super::*;

#[test]
fn five_hundred_hosts_fit_in_a_quarter_of_an_hour() {
    let faults = [
        NeverStarts(7),
        Lossy(120),
        SlowMemory(300),
        Cut(17, 430),
        PanicsInTranspose(499),
    ];
    let found = run(&mut Cluster::new(0, &faults), &plan(500, 60));
    names_exactly(&found, &[7, 120, 300, 499], &[[17, 430]], "");
    assert_eq!(
        (found.exclude.as_str(), found.pairs.tested),
        ("n[7,120,300,499]", 499 * 498 / 2)
    );
    let healthy = run(&mut Cluster::new(0, &[]), &plan(500, 15));
    let before_soak = |found: &Acceptance| {
        found
            .stages
            .iter()
            .take_while(|stage| stage.name != "soak")
            .map(|stage| stage.seconds)
            .sum::<f64>()
    };
    println!(
        "before the soak: {:.0} s healthy, {:.0} s with faults",
        before_soak(&healthy),
        before_soak(&found)
    );
    assert_eq!(
        (healthy.verdict, healthy.pairs.share),
        (ClusterVerdict::Pass, 1.0)
    );
    assert!(before_soak(&healthy) < 900.0 && before_soak(&found) < 900.0);
}

#[test]
fn a_budget_too_short_for_all_pairs_gives_the_share_covered() {
    let found = run(
        &mut Cluster::new(0, &[]),
        &Plan {
            per_host: Some(1),
            ..plan(1000, 2)
        },
    );
    assert!(
        (0.01..0.9).contains(&found.pairs.share),
        "{:?}",
        found.pairs
    );
    assert!(
        found
            .not_tested
            .iter()
            .any(|line| line.contains("% were covered"))
    );
}

#[test]
#[ignore = "takes a gigabyte"]
fn ten_thousand_hosts_are_planned_in_two_gigabytes() {
    let mut cluster = Cluster::new(0, &[Lossy(77), BadCore(5000), PanicsInTranspose(9999)]);
    let found = run(
        &mut cluster,
        &Plan {
            soak: Duration::MAX,
            ..plan(10_000, 120)
        },
    );
    names_exactly(&found, &[77, 5000, 9999], &[], "");
    let usage = nix::sys::resource::getrusage(nix::sys::resource::UsageWho::RUSAGE_SELF).unwrap();
    println!("{:?}, {} MB resident", found.pairs, usage.max_rss() >> 10);
    assert!(usage.max_rss() < 2 << 20);
}
