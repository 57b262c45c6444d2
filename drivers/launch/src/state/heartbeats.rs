//! Which hosts have been heard from, and what the silent ones answered to a host check.

use std::collections::BTreeMap;

/// Stands for the driver's own host in a run that names none.
pub const THIS_HOST: &str = "localhost";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Alive,
    /// Alive, with the run's guards stopped.
    Suspended,
}

#[derive(Default)]
struct Host {
    running_ranks: u32,
    heard: f64,
    /// The checks since it was last heard.
    checks: Option<Checks>,
}

struct Checks {
    first_ended: f64,
    last_ended: f64,
    last_answer: Option<Answer>,
}

#[derive(Default)]
pub struct Heartbeats(BTreeMap<String, Host>);

impl Heartbeats {
    /// `launched` is the change in the number of the host's running ranks.
    pub fn hear(&mut self, now: f64, name: &str, launched: i32) {
        let host = self.0.entry(name.into()).or_default();
        host.running_ranks = host.running_ranks.saturating_add_signed(launched);
        (host.heard, host.checks) = (now, None);
    }

    /// Ignored if the host has been heard since the check `began`.
    pub fn note_check(&mut self, began: f64, now: f64, name: &str, answer: Option<Answer>) {
        if let Some(host) = self.0.get_mut(name).filter(|host| host.heard <= began) {
            host.checks = Some(Checks {
                first_ended: host
                    .checks
                    .as_ref()
                    .map_or(now, |checks| checks.first_ended),
                last_ended: now,
                last_answer: answer,
            });
        }
    }

    fn running(&self) -> impl Iterator<Item = (&String, &Host)> {
        self.0.iter().filter(|(_, host)| host.running_ranks > 0)
    }

    fn names(&self, wanted: impl Fn(&Host) -> bool) -> Vec<String> {
        let hosts = self.running().filter(|(_, host)| wanted(host));
        hosts.map(|(name, _)| name.clone()).collect()
    }

    /// The hosts with running ranks that were neither heard nor checked after `time`.
    pub fn silent_since(&self, time: f64) -> Vec<String> {
        self.names(|host| host.checks.as_ref().map_or(host.heard, |p| p.last_ended) < time)
    }

    /// The silent hosts that did not answer their host check either.
    pub fn lost(&self) -> Vec<String> {
        self.names(|host| {
            host.checks
                .as_ref()
                .is_some_and(|p| p.last_answer.is_none())
        })
    }

    /// How long a host has answered check after check without a word from its guards. A launcher
    /// that is itself stuck relays nothing, so no rank would ever be reported as blocked.
    pub fn longest_unrelayed(&self) -> f64 {
        let checks = self.running().filter_map(|(_, host)| host.checks.as_ref());
        checks
            .map(|p| p.last_ended - p.first_ended)
            .fold(0.0, f64::max)
    }

    /// If the job is suspended on every host, when it was last heard.
    pub fn suspended_since(&self) -> Option<f64> {
        let heard = self.running().map(|(_, host)| {
            let answer = host.checks.as_ref()?.last_answer?;
            (answer == Answer::Suspended).then_some(host.heard)
        });
        heard.reduce(|a, b| Some(a?.max(b?)))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_checks_in_a_row_show_that_the_launcher_relays_nothing() {
        let mut hosts = Heartbeats::default();
        hosts.hear(0.0, "n1", 1);
        let check = |hosts: &mut Heartbeats, began: f64| {
            assert_eq!(hosts.silent_since(began - 1.0), ["n1"]);
            hosts.note_check(began, began + 1.0, "n1", Some(Answer::Alive));
            hosts.longest_unrelayed()
        };
        assert_eq!(
            [2.0, 5.0, 8.0].map(|began| check(&mut hosts, began)),
            [0.0, 3.0, 6.0]
        );
        hosts.hear(10.0, "n1", 0);
        assert_eq!(check(&mut hosts, 20.0), 0.0);
    }

    #[test]
    fn a_host_that_is_heard_during_its_check_is_not_lost() {
        let mut hosts = Heartbeats::default();
        for (name, heard) in [("n1", 0.0), ("n2", 6.0)] {
            hosts.hear(heard, name, 1);
            hosts.note_check(5.0, 9.0, name, None);
        }
        assert_eq!(hosts.lost(), ["n1"]);
    }
}
