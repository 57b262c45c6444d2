//! What retests find: wrong data wherever it shows, and one culprit for one fault.

use std::cell::RefCell;
use std::rc::Rc;

use protocol::probe::{Exchange, Rounds};

use super::*;

#[test]
fn one_wrong_message_in_any_retest_is_blamed() {
    for (fault, noise) in [(Fault::SlowLink(1, 2), 0.02), (Fault::HalfSpeed(3), 0.25)] {
        let mut flips = 0;
        for spared in 0..40_i32 {
            let between = Rc::new(RefCell::new(None));
            let (spoilt, mut left) = (between.clone(), spared);
            let mut cluster =
                Cluster::new(spared as u64, &[fault]).with_rule(move |experiment, outcome| {
                    let is_retest = matches!(
                        experiment.workload,
                        Workload::Probe(Probe::Pairs {
                            rounds: Rounds::Listed(_),
                            ..
                        })
                    );
                    for (_, event) in outcome.events.iter_mut().filter(|_| is_retest) {
                        if let (Event::Probed(Reading::Pair(test)), 0) = (event, left) {
                            test.result = Exchange::Wrong {
                                bytes: 8,
                                offset: 0,
                            };
                            let ranks = [test.rank.min(test.peer), test.rank.max(test.peer)];
                            spoilt.replace(Some(
                                ranks.map(|rank| experiment.placement.hosts[rank as usize].clone()),
                            ));
                        }
                        left -= 1;
                    }
                });
            cluster.noise = noise;
            let found = run(&mut cluster, &plan(8, 60));
            let Some(ends) = between.take() else {
                continue;
            };
            flips += 1;
            let has_failed = |host: &String| found.hosts[host] == Standing::Fail;
            assert!(
                found.bad_links.contains(&ends) || ends.iter().any(has_failed),
                "{fault:?}, sample {spared} between {ends:?}"
            );
        }
        assert!(flips >= 10, "{fault:?}");
    }
}

#[test]
fn the_slowest_pairs_of_a_slow_host_are_no_bad_links() {
    let mut blamed = 0;
    for seed in 0..20 {
        let faults = [Fault::HalfSpeed(3), Fault::SlowLink(3, 5), Fault::Cut(1, 2)];
        let mut cluster = Cluster::new(seed, &faults);
        cluster.noise = 0.25;
        let found = run(&mut cluster, &plan(8, 60));
        if found.exclude == "n3" {
            names_exactly(&found, &[3], &[[1, 2]], &format!("seed {seed}"));
            blamed += 1;
        }
    }
    assert!(blamed >= 12, "{blamed} of 20");
}
