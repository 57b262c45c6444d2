//! Whom a failed job on many hosts follows: a host, a link, or nobody.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use itertools::Itertools;
use protocol::experiment::Experiment;
use protocol::outcome::{Outcome, Verdict};

use super::findings::{Findings, Subject};
use super::hosts::{HostId, Hosts, link};
use super::job::Job;
use super::scheduler::Scheduler;
use crate::engine::fingerprints::{Fingerprints, exact_solve};
use crate::engine::host_search::{Displaced, Location, Part, locate};
use crate::engine::significance::Significance;
use crate::engine::trials::{Irreproducible, ORIGINAL, TrialRunner, Trials};

/// When runs disagree on a fingerprint, this many disjoint groups of hosts solve the case and vote.
const VOTING_GROUPS: usize = 3;

/// A host went down, which explains the failure and ends the search.
#[derive(Debug, thiserror::Error)]
#[error("a host was lost")]
struct HostLost;

/// The fingerprints of the solves across hosts.
#[derive(Default)]
pub struct Answers {
    fingerprints: Fingerprints,
    /// For each case that no vote has settled, the hosts and outcome of its runs, which all agree.
    unsettled: HashMap<String, Vec<(Vec<HostId>, Outcome)>>,
    settled: Vec<String>,
}

/// Runs one kind of job on any hosts, and finds out whose fault it is if it fails.
pub struct Checker<'a, 'b> {
    pub scheduler: &'a mut Scheduler<'b>,
    pub findings: &'a mut Findings,
    pub answers: &'a mut Answers,
    /// The job for these hosts.
    pub job: &'a dyn Fn(&Scheduler, &Hosts, &[HostId]) -> Job,
}

impl Checker<'_, '_> {
    /// `spares` may take the place of any of `hosts`.
    pub fn check(&mut self, hosts: &[HostId], spares: &[HostId]) -> Result<()> {
        let checked = self.failed_runs(hosts).and_then(|failed| {
            let mut failed = failed.into_iter().sorted_by_key(|(hosts, _)| hosts.len());
            // Runs with one wrong fingerprint have one cause, which the smallest shows at least cost.
            failed.next().map_or(Ok(()), |(hosts, first)| {
                self.investigate(&hosts, spares, &first)
            })
        });
        checked.or_else(|error| {
            if error.is::<HostLost>() {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    /// Runs the job. Its fingerprint may also show that earlier runs were wrong.
    fn failed_runs(&mut self, hosts: &[HostId]) -> Result<Vec<(Vec<HostId>, Outcome)>> {
        let outcome = self.launch(hosts)?;
        let solved = exact_solve(&outcome)
            .filter(|solved| !self.answers.settled.contains(&solved.case_id))
            .cloned();
        let mut runs = vec![(hosts.to_vec(), outcome)];
        if let Some(solved) = solved {
            self.answers.fingerprints.add(&solved);
            let earlier = self
                .answers
                .unsettled
                .entry(solved.case_id.clone())
                .or_default();
            if self.answers.fingerprints.compared(&solved).differing == 0 {
                earlier.extend(runs.clone());
            } else {
                runs.append(earlier);
                if !self.vote(&solved.case_id, &runs)? {
                    return Ok(Vec::new());
                }
            }
        }
        runs.iter_mut()
            .for_each(|(_, outcome)| self.answers.fingerprints.judge(outcome));
        runs.retain(|(_, outcome)| outcome.failed());
        Ok(runs)
    }

    /// Runs that share a bad host may all be wrong alike, so only groups with no host in common
    /// decide. Returns whether they did.
    fn vote(&mut self, case_id: &str, runs: &[(Vec<HostId>, Outcome)]) -> Result<bool> {
        let (hosts, outcome) = &runs[0];
        let job = (self.job)(self.scheduler, &self.findings.hosts, hosts);
        let usable = self.findings.hosts.usable();
        let groups = (0..VOTING_GROUPS.min(usable.len())).map(|first| {
            usable
                .iter()
                .copied()
                .skip(first)
                .step_by(VOTING_GROUPS)
                .collect_vec()
        });
        self.answers.settled.push(case_id.into());
        self.answers.fingerprints.forget(case_id);
        for group in groups {
            let outcome = self.scheduler.launch(self.findings, &job, &group)?;
            exact_solve(&outcome)
                .into_iter()
                .for_each(|solved| self.answers.fingerprints.add(solved));
        }
        if self.answers.fingerprints.is_settled(case_id) {
            return Ok(true);
        }
        let all = runs
            .iter()
            .filter_map(|(_, outcome)| outcome.fingerprint())
            .unique()
            .join(" and ");
        let reason = format!(
            "The same {} gave the fingerprints {all}, and separate groups of hosts did not settle which is right",
            job.name
        );
        self.findings
            .fail(Subject::Cluster, reason, outcome.evidence.folder.clone());
        self.answers.fingerprints.forget(case_id);
        Ok(false)
    }

    fn launch(&mut self, hosts: &[HostId]) -> Result<Outcome> {
        let job = (self.job)(self.scheduler, &self.findings.hosts, hosts);
        let outcome = self.scheduler.launch(self.findings, &job, hosts)?;
        ensure!(self.findings.hosts.are_usable(hosts), HostLost);
        Ok(outcome)
    }

    fn investigate(&mut self, hosts: &[HostId], spares: &[HostId], first: &Outcome) -> Result<()> {
        let job = (self.job)(self.scheduler, &self.findings.hosts, hosts);
        let (what, evidence) = (job.describe(hosts, first), first.evidence.folder.clone());
        // An earlier run may have held a host that has been blamed since.
        if !self.findings.hosts.are_usable(hosts) {
            return Ok(());
        }
        let original = self.scheduler.experiment(&self.findings.hosts, &job, hosts);
        let pool = self.findings.hosts.names(spares);
        let located = search(
            &mut Trials::new(&mut *self, original, Significance::Low),
            &pool,
            first,
        );
        let findings = &mut *self.findings;
        let mut fail = |subject, proof: &str| {
            findings.fail_as_broken(subject, format!("{what}. {proof}"), evidence.clone())
        };
        match located {
            Ok(Some(Location::Found(faults))) => {
                for fault in faults {
                    let id = |name: &String| {
                        findings
                            .hosts
                            .id(name)
                            .expect("the search uses only these hosts")
                    };
                    let subject = match &fault.part {
                        Part::Host(host) => Subject::Host(id(host)),
                        Part::Link([a, b]) => Subject::Link(link(id(a), id(b))),
                    };
                    let proof = fault.evidence.trim_end_matches('.');
                    findings.fail_as_broken(subject, format!("{what}. {proof}"), evidence.clone());
                }
            }
            Ok(Some(Location::OnlyHost)) => fail(Subject::Host(hosts[0]), "It fails by itself"),
            Ok(Some(Location::NoHost | Location::AnyFewer(_) | Location::Unclear)) => fail(
                Subject::Cluster,
                "It fails again, but follows no one host or link; sweep this workload, then run isolate",
            ),
            Ok(None)
                if matches!(
                    first.verdict,
                    Verdict::Slow | Verdict::Stall | Verdict::LaunchFailed
                ) =>
            {
                findings.note(format!("{what}. It passed when it was run again"))
            }
            Ok(None) => fail(Subject::Cluster, "It passed when it was run again"),
            Err(error) if error.is::<HostLost>() => return Err(error),
            Err(error) => {
                fail(
                    Subject::Cluster,
                    &format!("The retests did not finish: {error}"),
                );
                if !error.is::<Irreproducible>() {
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}

/// `None` if the failure does not come again.
fn search(
    trials: &mut Trials<&mut Checker>,
    spares: &[String],
    first: &Outcome,
) -> Result<Option<Location>> {
    trials.count(ORIGINAL, first);
    for _ in 1..Significance::Low.repeats() {
        trials.launch(ORIGINAL)?;
        if trials.tally(ORIGINAL).failed > 1 {
            return locate(trials, spares, Displaced::Dropped).map(Some);
        }
    }
    Ok(None)
}

impl TrialRunner for &mut Checker<'_, '_> {
    /// Only the hosts of `experiment` count: the job is sized afresh for them.
    fn run(&mut self, experiment: &Experiment) -> Result<Outcome> {
        let all = &self.findings.hosts;
        let hosts = match experiment.placement.hosts.as_slice() {
            [] => all.usable(),
            names => names
                .iter()
                .filter_map(|name| all.id(name))
                .sorted()
                .collect(),
        };
        let mut outcome = self.launch(&hosts)?;
        self.answers.fingerprints.judge(&mut outcome);
        Ok(outcome)
    }

    /// A bad host may spoil a job in a different way each time.
    fn is_same_failure(&self, outcome: &Outcome) -> bool {
        outcome.failed()
    }
}
