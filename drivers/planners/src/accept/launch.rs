//! Launches a stage's jobs, with limits that fit what is left of the budget.

use std::time::Duration;

use anyhow::Result;
use protocol::experiment::{Experiment, Limits, Placement, Purpose};
use protocol::outcome::{Outcome, Verdict};

use super::job::{Job, describe};
use super::session::{HostId, Session, Stopped};
use protocol::runner::CannotLaunch;
use protocol::text::plural;

/// Starting MPI shows no progress, and takes longer the more ranks there are.
const START_OF_A_RANK: Duration = Duration::from_millis(1);

impl Session<'_> {
    pub fn launch(&mut self, job: &Job, hosts: &[HostId]) -> Result<Outcome> {
        Ok(self.launch_together(job, &[hosts])?.remove(0))
    }

    /// Launches the job on each of some disjoint groups, and drops the hosts that are lost in it.
    pub fn launch_together(&mut self, job: &Job, groups: &[&[HostId]]) -> Result<Vec<Outcome>> {
        if self.time_left().is_zero() {
            return Err(Stopped::OutOfTime.into());
        }
        let widest = groups
            .iter()
            .map(|hosts| hosts.len() as u32)
            .max()
            .unwrap_or(0);
        let (limits, allowed) = self.limits(job.quiet + START_OF_A_RANK * widest * job.per_host);
        let experiments: Vec<_> = groups
            .iter()
            .map(|hosts| self.experiment(job, hosts, limits))
            .collect();
        self.launches += groups.len() as u32;
        let hosts = plural(
            groups.iter().map(|hosts| hosts.len()).sum::<usize>(),
            "host",
        );
        ::launch::console::show(&format!("{}: {} on {hosts}", self.stage, job.name));
        let outcomes = match experiments.as_slice() {
            [only] => self.runner.run(only).map(|outcome| vec![outcome]),
            several => self.runner.run_together(several),
        };
        // What has been found so far is worth a report, also when no more can be launched.
        let outcomes = outcomes.map_err(|error| match error.downcast::<CannotLaunch>() {
            Ok(cause) if self.found.stages.is_empty() => anyhow::Error::new(cause),
            Ok(cause @ CannotLaunch { .. }) => Stopped::Refused(cause.to_string()).into(),
            Err(error) => error,
        })?;
        for (outcome, hosts) in outcomes.iter().zip(groups) {
            if let Some(message) = &outcome.refused {
                return Err(
                    Stopped::Refused(format!("{} was refused: {message}", job.name)).into(),
                );
            }
            for id in outcome
                .lost_hosts
                .iter()
                .filter_map(|name| self.id(name))
                .collect::<Vec<_>>()
            {
                let what = if self.host(id).sharers == 0 {
                    "does not answer (it is down, or its port drops large packets)"
                } else {
                    "went down"
                };
                let reason = format!("{what}: {}", describe(job, hosts, outcome));
                self.fail_and_drop(id, reason, Some(outcome));
            }
        }
        let cut_short = |outcome: &Outcome| {
            matches!(outcome.verdict, Verdict::Hang | Verdict::LaunchFailed)
                && outcome.seconds >= allowed.as_secs_f64()
        };
        if outcomes.iter().any(cut_short) {
            return Err(Stopped::OutOfTime.into());
        }
        Ok(outcomes)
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

    /// A launch may overrun the budget by the time that it takes to see a hang, so that the end
    /// of the budget never hides one. Also returns that allowance.
    fn limits(&self, quiet: Duration) -> (Limits, Duration) {
        let given = self.plan.template.limits;
        let hang_after = self.hang_after() + quiet;
        let allowed = self.time_left() + hang_after + Duration::from_secs(5);
        let limits = Limits {
            stall_after: Some(self.stall_after() + quiet),
            hang_after: Some(hang_after),
            timeout: Some(
                given
                    .timeout
                    .map_or(allowed, |timeout| timeout.min(allowed)),
            ),
            ..given
        };
        (limits, allowed)
    }

    fn experiment(&self, job: &Job, hosts: &[HostId], limits: Limits) -> Experiment {
        let template = &self.plan.template;
        let names = if self.plan.hosts.is_empty() {
            Vec::new()
        } else {
            self.names(hosts)
        };
        Experiment {
            purpose: Purpose::Step(job.name.clone()),
            workload: job.workload.clone(),
            placement: Placement {
                binding: template.placement.binding,
                ..Placement::on(names, job.per_host)
            },
            limits,
            ..template.clone()
        }
    }
}
