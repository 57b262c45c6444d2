//! Wrong data counts wherever it shows, also among the good pairs of a retest.

use std::time::Duration;

use anyhow::Result;
use records::acceptance::Standing;
use records::event::Event;
use records::experiment::{Experiment, Purpose};
use records::outcome::Outcome;
use records::probe::{Exchange, Reading};

use super::{Cluster, Fault, plan, run};
use crate::runner::Runner;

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
