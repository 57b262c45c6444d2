//! Launches the stages' jobs, with limits that fit the budget, and excludes the hosts that are lost.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;
use protocol::cause::Cause;
use protocol::experiment::{Experiment, Limits, Placement, Purpose};
use protocol::journal::Entry;
use protocol::outcome::{Outcome, Verdict};
use protocol::text::plural;

use super::findings::{Findings, Subject};
use super::hosts::{HostId, Hosts, Link, link};
use super::job::Job;
use super::plan::Plan;
use super::summary::{Progress, summarise};
use crate::engine::Executor;

/// Starting MPI shows no progress, and takes longer the more ranks there are.
const START_OF_A_RANK: Duration = Duration::from_millis(1);

/// Why no more can be launched. What has been found so far is still reported.
#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    #[error("{0}")]
    Refused(String),
    /// The launcher does not belong to the MPI library.
    #[error("{0}")]
    WrongLauncher(String),
}

pub struct Scheduler<'a> {
    pub plan: &'a Plan,
    pub executor: Executor<'a>,
    /// Ranks on each host in a job across all groups.
    pub per_host: u32,
    /// How long it takes to start a rank on every host.
    pub launch_time: Duration,
    pub launches: u32,
    /// The hosts of the launches of this stage.
    pub used: BTreeSet<HostId>,
    pub conflicts: Conflicts,
    /// How many of the failures the journal has.
    saved_failures: usize,
}

impl<'a> Scheduler<'a> {
    pub fn new(plan: &'a Plan, executor: Executor<'a>) -> Self {
        Self {
            plan,
            executor,
            per_host: 1,
            launch_time: Duration::ZERO,
            launches: 0,
            used: BTreeSet::new(),
            conflicts: Conflicts::default(),
            saved_failures: 0,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.executor.elapsed()
    }

    pub fn time_left(&self) -> Duration {
        self.executor.time_left()
    }

    pub fn launch(
        &mut self,
        findings: &mut Findings,
        job: &Job,
        hosts: &[HostId],
    ) -> Result<Outcome> {
        Ok(self.launch_together(findings, job, &[hosts])?.remove(0))
    }

    /// Launches the job on each of some disjoint groups.
    pub fn launch_together(
        &mut self,
        findings: &mut Findings,
        job: &Job,
        groups: &[&[HostId]],
    ) -> Result<Vec<Outcome>> {
        // This launch may take the driver down.
        if findings.record.failures.len() > self.saved_failures {
            self.save(findings)?;
        }
        let sizes = groups.iter().map(|hosts| hosts.len());
        let quiet =
            job.quiet + START_OF_A_RANK * sizes.clone().max().unwrap_or(0) as u32 * job.per_host;
        let limits = Limits {
            stall_after: Some(self.stall_after() + quiet),
            hang_after: Some(self.hang_after() + quiet),
            ..self.plan.template.limits
        };
        let experiment = |hosts: &&[HostId]| Experiment {
            limits,
            ..self.experiment(&findings.hosts, job, hosts)
        };
        let experiments = groups.iter().map(experiment).collect();
        self.launches += groups.len() as u32;
        self.used.extend(groups.iter().copied().flatten());
        self.executor.show(&format!(
            "{}: {} on {}",
            findings.stage,
            job.name,
            plural(sizes.sum::<usize>(), "host")
        ));
        // Time enough to see a hang, so that the end of the budget never hides one.
        let overrun = self.hang_after() + quiet + Duration::from_secs(5);
        let outcomes = self.executor.run_together(experiments, overrun)?;
        for (outcome, hosts) in outcomes.iter().zip(groups) {
            if let Some(message) = &outcome.refused {
                bail!(Stopped::Refused(format!(
                    "{} was refused: {message}",
                    job.name
                )));
            } else if outcome.cause == Some(Cause::WrongWorldSize) {
                findings.fail(
                    Subject::Cluster,
                    job.describe(hosts, outcome),
                    outcome.evidence.folder.clone(),
                );
                bail!(Stopped::WrongLauncher(outcome.explanation.clone()));
            }
            let lost = outcome
                .lost_hosts
                .iter()
                .filter_map(|name| findings.hosts.id(name));
            for host in lost
                .filter(|&host| !findings.hosts[host].is_broken)
                .collect_vec()
            {
                let what = match findings.hosts[host].has_started {
                    true => "went down",
                    false => "does not answer (it is down, or its port drops large packets)",
                };
                let reason = format!("{what}: {}", job.describe(hosts, outcome));
                findings.fail_as_broken(
                    Subject::Host(host),
                    reason,
                    outcome.evidence.folder.clone(),
                );
            }
        }
        Ok(outcomes)
    }

    /// Puts what has been found so far in the journal, for the report of a run that is cut short.
    pub fn save(&mut self, findings: &Findings) -> Result<()> {
        self.saved_failures = findings.record.failures.len();
        let mut so_far = summarise(self.plan, findings, Progress::Partial);
        so_far.seconds = self.elapsed().as_secs_f64();
        so_far.not_tested.push(format!(
            "Whatever follows the {} stage: the run is still going, or its driver died",
            findings.stage
        ));
        self.executor.record(Entry::Accepted(Box::new(so_far)))
    }

    /// Shorter than in a sweep: these workloads are known, and each hang is paid from the budget.
    fn hang_after(&self) -> Duration {
        let fitted =
            (self.plan.budget / 60).clamp(Duration::from_secs(15), Duration::from_secs(60));
        self.plan.template.limits.hang_after.unwrap_or(fitted)
    }

    pub fn stall_after(&self) -> Duration {
        self.plan
            .template
            .limits
            .stall_after
            .unwrap_or(self.hang_after() / 2)
    }

    pub fn experiment(&self, all: &Hosts, job: &Job, hosts: &[HostId]) -> Experiment {
        let template = &self.plan.template;
        let names = if self.plan.hosts.is_empty() {
            Vec::new()
        } else {
            all.names(hosts)
        };
        Experiment {
            purpose: Purpose::Step(job.name.clone()),
            workload: job.workload.clone(),
            env: template
                .env
                .clone()
                .into_iter()
                .chain(job.env.clone())
                .collect(),
            placement: Placement {
                binding: template.placement.binding,
                ..Placement::on(names, job.per_host)
            },
            ..template.clone()
        }
    }
}

/// Pairs of hosts between which a launch hung. Neither is blamed yet, but probes keep them apart.
#[derive(Default)]
pub struct Conflicts(pub Vec<Link>);

impl Conflicts {
    /// Adds the two ends that a hang points to. Returns whether that pair is new.
    pub fn learn_from(&mut self, outcome: &Outcome, hosts: &Hosts) -> bool {
        let culprit = outcome
            .culprit
            .as_ref()
            .filter(|_| outcome.verdict == Verdict::Hang);
        let id = |name: &Option<String>| hosts.id(name.as_deref()?);
        let ends =
            culprit.and_then(|culprit| Some(link(id(&culprit.host)?, id(&culprit.peer_host)?)));
        let new = ends.filter(|ends| ends[0] != ends[1] && !self.0.contains(ends));
        self.0.extend(new);
        new.is_some()
    }

    pub fn count_of(&self, host: HostId) -> usize {
        self.0.iter().filter(|ends| ends.contains(&host)).count()
    }

    /// A conflict between two of `hosts`.
    pub fn among(&self, hosts: &[HostId]) -> Option<Link> {
        self.0
            .iter()
            .copied()
            .find(|ends| ends.iter().all(|end| hosts.contains(end)))
    }
}
