//! What retests find: wrong data wherever it shows, and one culprit for one fault.

use std::time::Duration;

use anyhow::Result;
use protocol::acceptance::Standing;
use protocol::event::Event;
use protocol::experiment::{Experiment, Purpose};
use protocol::outcome::Outcome;
use protocol::probe::{Exchange, Reading};

use super::{Cluster, Fault, names_exactly, plan, run};
use protocol::runner::Runner;

/// Spoils one meeting of the retests, after `spared` sound ones.
struct OneFlip {
    cluster: Cluster,
    spared: i32,
    between: Option<[String; 2]>,
}

impl Runner for OneFlip {
    fn run(&mut self, experiment: &Experiment) -> Result<Outcome> {
        let mut outcome = self.cluster.run(experiment)?;
        let is_retest = experiment.purpose == Purpose::Step("suspect pairs".into());
        for (_, event) in outcome.events.iter_mut().filter(|_| is_retest) {
            let Event::Probed(Reading::Pair(meeting)) = event else {
                continue;
            };
            if self.spared == 0 {
                meeting.result = Exchange::Wrong {
                    bytes: 8,
                    offset: 0,
                };
                let mut ranks = [meeting.rank, meeting.peer];
                ranks.sort_unstable();
                let hosts = &experiment.placement.hosts;
                self.between = Some(ranks.map(|rank| hosts[rank as usize].clone()));
            }
            self.spared -= 1;
        }
        Ok(outcome)
    }

    fn elapsed(&self) -> Duration {
        self.cluster.elapsed()
    }
}

#[test]
fn one_wrong_message_in_any_retest_is_blamed() {
    for (fault, noise) in [(Fault::SlowLink(1, 2), 0.02), (Fault::HalfSpeed(3), 0.25)] {
        let mut flips = 0;
        for spared in 0..40 {
            let mut runner = OneFlip {
                cluster: Cluster::new(spared as u64, &[fault]),
                spared,
                between: None,
            };
            runner.cluster.noise = noise;
            let found = run(&mut runner, &plan(8, 60));
            let Some(ends) = runner.between else {
                continue;
            };
            flips += 1;
            let has_failed = |host: &String| found.hosts[host] == Standing::Fail;
            assert!(
                found.bad_links.contains(&ends) || ends.iter().any(has_failed),
                "{fault:?}, meeting {spared} between {ends:?}"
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
