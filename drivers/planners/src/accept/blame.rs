//! Whom a failed job on many hosts follows: a host, a link, or nobody.
//!
//! A suspect takes the place of one host in a group that passes. The count stays the same, so
//! a failure that follows the count is never laid on a host.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use protocol::experiment::Workload;
use protocol::outcome::{Outcome, Verdict};

use super::job::{Job, describe, evidence};
use super::session::{HostId, Session};

/// A failure is given this many more runs to show itself again.
const REPEATS: usize = 2;

/// A suspect must fail this many times, each time after the group without it has passed.
const CONFIRMATIONS: usize = 3;

#[derive(Default)]
pub struct Judge {
    /// The first fingerprint of each size of the solve.
    fingerprints: BTreeMap<u64, String>,
}

/// One failure under investigation.
struct Inquiry<'a, 's> {
    judge: &'a mut Judge,
    session: &'a mut Session<'s>,
    job: &'a Job,
}

/// A host went down, which explains the failure and ends the inquiry.
#[derive(Debug, thiserror::Error)]
#[error("a host was lost")]
struct HostLost;

impl Judge {
    /// Runs the job, and if it fails records whose fault that is.
    pub fn check(&mut self, session: &mut Session, job: &Job, hosts: &[HostId]) -> Result<()> {
        let mut inquiry = Inquiry {
            judge: self,
            session,
            job,
        };
        let result = inquiry.run(hosts).and_then(|first| {
            if first.passed() {
                return Ok(());
            }
            let what = describe(job, hosts, &first);
            let result = inquiry.investigate(hosts, &first, &what);
            if result.as_ref().is_err_and(|error| !error.is::<HostLost>()) {
                inquiry.session.fail(
                    &[],
                    format!("{what}. The retests did not finish"),
                    evidence(&first),
                );
            }
            result
        });
        result.or_else(|error| {
            if error.is::<HostLost>() {
                Ok(())
            } else {
                Err(error)
            }
        })
    }
}

impl Inquiry<'_, '_> {
    fn run(&mut self, hosts: &[HostId]) -> Result<Outcome> {
        let hosts = hosts.iter().copied().sorted().collect_vec();
        let mut outcome = self.session.launch(self.job, &hosts)?;
        if !hosts.iter().all(|&host| self.session.is_usable(host)) {
            return Err(HostLost.into());
        }
        if let (Workload::Solve(case), Some(own), true) =
            (&self.job.workload, outcome.fingerprint(), outcome.passed())
            && let Some(size) = case.unknowns
        {
            let first = self
                .judge
                .fingerprints
                .entry(size.0)
                .or_insert_with(|| own.into());
            if first != own {
                outcome.explanation =
                    format!("Fingerprint {own}, where the same case gave {first} before");
                outcome.verdict = Verdict::Wrong;
            }
        }
        Ok(outcome)
    }

    fn fails(&mut self, hosts: &[HostId]) -> Result<bool> {
        Ok(!self.run(hosts)?.passed())
    }

    fn investigate(&mut self, hosts: &[HostId], first: &Outcome, what: &str) -> Result<()> {
        let mut again = false;
        for _ in 0..REPEATS {
            again = again || self.fails(hosts)?;
        }
        if !again {
            let text = format!("{what}. It passed the next {REPEATS} times");
            match first.verdict {
                Verdict::Slow | Verdict::Stall | Verdict::LaunchFailed => self.session.note(text),
                _ => self.session.fail(&[], text, evidence(first)),
            }
            return Ok(());
        }
        let mut blamed = Vec::new();
        if let [only] = *hosts {
            let spare = self.session.usable().into_iter().find(|&host| host != only);
            if spare.map_or(Ok(true), |spare| self.confirm(&[spare], hosts))? {
                blamed.push((vec![only], "It fails by itself".into()));
            }
        } else if let Some(good) = self.good_group(hosts, first)? {
            let suspects = hosts
                .iter()
                .copied()
                .filter(|host| good.binary_search(host).is_err());
            self.search(&good, &suspects.collect_vec(), &mut blamed)?;
        }
        if blamed.is_empty() {
            let reason = format!(
                "{what}. It fails again, but follows no one host or link; sweep this workload, then run isolate"
            );
            self.session.fail(&[], reason, evidence(first));
        }
        for (culprits, proof) in blamed {
            match *culprits {
                [host] => self
                    .session
                    .fail_and_drop(host, format!("{what}. {proof}"), Some(first)),
                _ => self
                    .session
                    .fail(&culprits, format!("{what}. {proof}"), evidence(first)),
            }
        }
        Ok(())
    }

    /// Two or more hosts on which the job passes: all but those that the failures point to, or else a half.
    fn good_group(&mut self, hosts: &[HostId], first: &Outcome) -> Result<Option<Vec<HostId>>> {
        let (mut rest, mut culprit) = (hosts.to_vec(), first.culprit.clone());
        for _ in 0..3 {
            let Some(host) = culprit.and_then(|culprit| self.session.id(&culprit.host?)) else {
                break;
            };
            rest.retain(|&other| other != host);
            if rest.len() < 2 {
                break;
            }
            match self.run(&rest)? {
                outcome if outcome.passed() => return Ok(Some(rest)),
                outcome => culprit = outcome.culprit,
            }
        }
        let halves_then_quarters = [2, 4]
            .into_iter()
            .flat_map(|parts| hosts.chunks(hosts.len().div_ceil(parts)));
        for part in halves_then_quarters.filter(|part| part.len() >= 2) {
            if !self.fails(part)? {
                return Ok(Some(part.to_vec()));
            }
        }
        Ok(None)
    }

    /// Halves the suspects for as long as they make the good group fail.
    fn search(
        &mut self,
        good: &[HostId],
        suspects: &[HostId],
        blamed: &mut Vec<(Vec<HostId>, String)>,
    ) -> Result<()> {
        // Suspects take the first places or the last, since one may fail only with a host that it displaces.
        let trials = match good.len().checked_sub(suspects.len()) {
            None | Some(0) => Vec::new(),
            Some(kept) => vec![
                [suspects, &good[..kept]].concat(),
                [suspects, &good[suspects.len()..]].concat(),
            ],
        };
        let mut failing = None;
        for trial in &trials {
            if failing.is_none() && self.fails(trial)? {
                failing = Some(trial);
            }
        }
        if failing.is_none() && !trials.is_empty() {
            return Ok(());
        }
        let before = blamed.len();
        if suspects.len() > 1 {
            for half in suspects.chunks(suspects.len().div_ceil(2)) {
                self.search(good, half, blamed)?;
            }
        }
        let Some(trial) = failing.filter(|_| blamed.len() == before && suspects.len() <= 2) else {
            return Ok(());
        };
        if self.confirm(good, trial)? {
            let partner = match *suspects {
                [host] => self.only_partner(host, good)?,
                _ => None,
            };
            let culprits = suspects.iter().copied().chain(partner).collect_vec();
            let who = self.session.names(&culprits).join(" and ");
            let proof = format!(
                "Retested on {} hosts, it failed {CONFIRMATIONS} times of {CONFIRMATIONS} with {who}, and never otherwise",
                good.len()
            );
            blamed.push((culprits, proof));
        }
        Ok(())
    }

    fn confirm(&mut self, good: &[HostId], trial: &[HostId]) -> Result<bool> {
        for _ in 1..CONFIRMATIONS {
            if self.fails(good)? || !self.fails(trial)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The one good host that `host` fails with, if it works with the others: then it is the link.
    fn only_partner(&mut self, host: HostId, mut good: &[HostId]) -> Result<Option<HostId>> {
        while good.len() > 1 {
            let (first, second) = good.split_at(good.len() / 2);
            good = match (
                self.fails(&[first, &[host]].concat())?,
                self.fails(&[second, &[host]].concat())?,
            ) {
                (true, false) => first,
                (false, true) => second,
                _ => return Ok(None),
            };
        }
        Ok(good.first().copied())
    }
}
