//! The stages of an acceptance, in order.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use protocol::acceptance::{Acceptance, Stage, StageName};
use protocol::choice::Choice;
use protocol::experiment::Workload;
use protocol::journal::{Entry, Journal, Run};
use protocol::probe::Probe;
use protocol::runner::{CannotLaunch, Interrupted, Runner};

use super::findings::{Findings, Subject};
use super::hosts::Hosts;
use super::outline::has_stage;
use super::plan::Plan;
use super::scale::Scale;
use super::scheduler::{Scheduler, Stopped};
use super::summary::{Progress, summarise};
use super::{checks, counters, fabric, inventory, nodes, pairs, promises, scratch};
use crate::engine::{Budget, Executor, OutOfTime};

/// The time that the last look at the error counters may take beyond the budget. No host passes without it.
const FOR_THE_COUNTERS: Duration = Duration::from_secs(120);

/// Runs the stages, telling `on_stage` of each that ends, and puts the result in the journal.
/// When time runs out or the user interrupts, the result holds what was found so far.
pub fn run(
    runner: &mut dyn Runner,
    plan: &Plan,
    on_stage: &mut dyn FnMut(&Stage),
) -> Result<Acceptance> {
    let mut findings = Findings::new(hosts_of(&plan.hosts, &plan.this_host));
    count_unfinished_runs(runner.journal(), &plan.this_host, &mut findings);
    // Memory must not be filled on the word of an old inventory.
    let is_fill =
        |run: &Run| matches!(run.experiment.workload, Workload::Probe(Probe::Fill { .. }));
    let has_filled = runner
        .journal()
        .runs
        .iter()
        .any(|run| is_fill(run) && run.outcome.is_some());
    let executor = Executor::new(runner, Budget::Total(plan.budget), |_| has_filled);
    let mut stages = Stages {
        scheduler: Scheduler::new(plan, executor),
        findings,
        on_stage,
    };

    let ended = stages.run_all();
    let Stages {
        mut scheduler,
        mut findings,
        ..
    } = stages;
    let interrupted = ended.as_ref().is_err_and(|error| error.is::<Interrupted>());
    let has_begun = findings.hosts.iter().any(|host| host.has_started);
    let progress = match ended {
        Ok(()) if has_begun => Progress::Complete,
        Ok(()) => Progress::NothingLaunched,
        Err(error) => match error.downcast_ref() {
            Some(Stopped::WrongLauncher(_)) => Progress::NothingLaunched,
            Some(Stopped::Refused(_)) => Progress::Partial,
            None if interrupted || error.is::<OutOfTime>() => Progress::Partial,
            // As when the allocation will start no more steps.
            None if error.is::<CannotLaunch>() && has_begun => Progress::Partial,
            None => return Err(error),
        },
    };
    promises::require_measured(&plan.contract, &mut findings);
    let acceptance = Acceptance {
        interrupted,
        seconds: scheduler.elapsed().as_secs_f64(),
        ..summarise(plan, &findings, progress)
    };
    scheduler
        .executor
        .record(Entry::Accepted(Box::new(acceptance.clone())))?;
    Ok(acceptance)
}

/// What the journal of an acceptance says, also if it was cut short before its first stage ended.
pub fn so_far(journal: &Journal) -> Acceptance {
    journal.acceptance.clone().unwrap_or_else(|| {
        let site = &journal.header.site;
        let mut findings = Findings::new(hosts_of(&site.hosts, &site.driver_host));
        findings.skip("Every stage: the run is still going, or its driver died; --resume goes on");
        Acceptance {
            settings: None,
            ..summarise(&Plan::default(), &findings, Progress::Partial)
        }
    })
}

fn hosts_of(named: &[String], this_host: &String) -> Hosts {
    Hosts::new(if named.is_empty() {
        std::slice::from_ref(this_host)
    } else {
        named
    })
}

/// A launch that the driver did not outlive may have taken its host down, whatever a rerun shows.
fn count_unfinished_runs(journal: &Journal, this_host: &str, findings: &mut Findings) {
    findings.stage = "resume".into();
    for run in journal.runs.iter().filter(|run| run.outcome.is_none()) {
        let names = &run.experiment.placement.hosts;
        let what = format!(
            "Run {} ({}) never finished: the driver, or its host, died during it",
            run.id,
            run.experiment.title()
        );
        if names.is_empty()
            || names
                .iter()
                .any(|name| [this_host, &journal.header.site.driver_host].contains(&name.as_str()))
        {
            findings.fail(
                Subject::Cluster,
                format!("{what}, and that host was in the launch"),
                None,
            );
        } else {
            let hosts: Vec<_> = names
                .iter()
                .filter_map(|name| findings.hosts.id(name))
                .collect();
            findings.leave_untested(hosts, |hosts| {
                format!(
                    "{what}, so what it did to {hosts} is not known. Accept them in a new folder"
                )
            });
        }
    }
}

struct Stages<'a> {
    scheduler: Scheduler<'a>,
    findings: Findings,
    on_stage: &'a mut dyn FnMut(&Stage),
}

impl Stages<'_> {
    fn run_all(&mut self) -> Result<()> {
        let left_out = &self.scheduler.plan.left_out;
        if !left_out.is_empty() {
            self.findings.skip(format!(
                "The stages that were not chosen: {}",
                left_out.iter().join(", ")
            ));
        }
        let mut scale = None;
        for &name in StageName::ALL {
            if name == StageName::Counters {
                self.scheduler.executor.allow_at_least(FOR_THE_COUNTERS);
            }
            let ended = self.run(name, |scheduler, findings| {
                // It is sized for the hosts that are left when it is first needed.
                let mut scaled =
                    |stage: fn(&mut Scale, &mut Scheduler, &mut Findings) -> Result<String>| {
                        stage(
                            scale.get_or_insert_with(|| Scale::new(scheduler, findings)),
                            scheduler,
                            findings,
                        )
                    };
                match name {
                    StageName::Whole => scaled(Scale::whole_machine),
                    StageName::Counts => scaled(Scale::awkward_counts),
                    StageName::Soak => scaled(Scale::soak),
                    StageName::Inventory => inventory::take(scheduler, findings),
                    StageName::Nodes => nodes::test(scheduler, findings),
                    StageName::Pairs => pairs::test(scheduler, findings),
                    StageName::Scratch => scratch::test(scheduler, findings),
                    StageName::Checks => checks::test(scheduler, findings),
                    StageName::Fabric => fabric::test(scheduler, findings),
                    StageName::Rails => fabric::test_rails(scheduler, findings),
                    StageName::Counters => counters::compare(scheduler, findings),
                }
            });
            let may_be_cut = (StageName::Fabric..=StageName::Soak).contains(&name);
            match ended {
                Err(error) if may_be_cut && error.is::<OutOfTime>() => {}
                ended => ended?,
            }
        }
        Ok(())
    }

    /// A stage returns its summary. There is none to run once every host is excluded.
    fn run(
        &mut self,
        name: StageName,
        stage: impl FnOnce(&mut Scheduler, &mut Findings) -> Result<String>,
    ) -> Result<()> {
        let Self {
            scheduler,
            findings,
            on_stage,
        } = self;
        if findings.hosts.usable().is_empty() || !has_stage(scheduler.plan, name) {
            return Ok(());
        }
        findings.stage = name.to_string();
        let (start, launches) = (scheduler.elapsed(), scheduler.launches);
        let result = stage(scheduler, findings);
        findings.end_stage();
        let summary = match &result {
            Ok(summary) => summary.clone(),
            Err(error) => {
                findings.skip(format!("The {name} stage did not finish: {error}"));
                format!("not finished: {error}")
            }
        };
        let stage = Stage {
            name: name.to_string(),
            hosts: findings
                .hosts
                .list(&Vec::from_iter(std::mem::take(&mut scheduler.used))),
            launches: scheduler.launches - launches,
            seconds: (scheduler.elapsed() - start).as_secs_f64(),
            summary,
        };
        on_stage(&stage);
        findings.record.stages.push(stage);
        result.and(scheduler.save(findings))
    }
}
