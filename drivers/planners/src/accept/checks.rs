//! The site's own checks, on each host or on pairs.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use protocol::event::Event;
use protocol::experiment::Workload;
use protocol::probe::{Check, CheckEnd, CheckResult, Probe, Reading};
use protocol::text::duration;

use super::contract::{SiteCheck, Target};
use super::findings::{Findings, Subject};
use super::hosts::{HostId, Link};
use super::job::Job;
use super::outliers::{self, Measured, Measurements, best_of_partners};
use super::poll::poll;
use super::rounds::ring;
use super::scheduler::Scheduler;
use super::stats::RobustStats;

const TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// How a shell exits when it cannot find or start a program.
const NOT_STARTED: [CheckEnd; 2] = [CheckEnd::Status(126), CheckEnd::Status(127)];

/// So many pairs' names fit in one command-line argument.
const MOST_PAIRS: usize = 1000;

pub fn test(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<String> {
    let mut done = Vec::new();
    for members in findings.hosts.by_group(&findings.hosts.usable()) {
        for check in findings.group_of(members[0]).contract.check.clone() {
            let hosts = members
                .iter()
                .copied()
                .filter(|&host| findings.hosts.is_usable(host))
                .collect_vec();
            run(scheduler, findings, &check, &hosts)?;
            done.push((check.name, check.metric()));
        }
    }
    let summary = |(name, metric): (_, Option<_>)| {
        findings
            .medians(metric)
            .next()
            .unwrap_or(format!("check {name}"))
    };
    Ok(done.into_iter().unique().map(summary).join(", "))
}

fn run(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    check: &SiteCheck,
    hosts: &[HostId],
) -> Result<()> {
    let mut run = Run {
        check,
        tried: Vec::new(),
        failed_pairs: BTreeMap::new(),
        obstacle: None,
    };
    outliers::test(
        scheduler,
        findings,
        hosts,
        |scheduler: &mut Scheduler, findings: &mut Findings, hosts: &[HostId]| match check.on {
            Target::Hosts => run.on_hosts(scheduler, findings, hosts),
            Target::Pairs => run.on_pairs(scheduler, findings, hosts),
        },
    )?;
    for (ends, failed) in run.failed_pairs {
        if ends.iter().all(|&host| !findings.hosts[host].failed) {
            findings.fail_with_output(
                Subject::Link(ends),
                failed.error.unwrap_or_default(),
                failed.evidence,
                failed.output,
            );
        }
    }
    run.tried.sort_unstable();
    run.tried
        .iter()
        .for_each(|&host| findings.hosts[host].gpus_exercised |= check.gpus);
    let missing = hosts
        .iter()
        .copied()
        .filter(|&host| run.tried.binary_search(&host).is_err() && findings.hosts.is_usable(host));
    let why = run.obstacle.unwrap_or("it gave no result".into());
    findings.leave_untested(missing.collect_vec(), |hosts| {
        format!("Check {} on {hosts}: {why}", check.name)
    });
    Ok(())
}

struct Run<'a> {
    check: &'a SiteCheck,
    /// The hosts that it has said something about.
    tried: Vec<HostId>,
    failed_pairs: BTreeMap<Link, Measured>,
    /// What kept it from saying anything.
    obstacle: Option<String>,
}

impl Run<'_> {
    fn timeout(&self) -> f64 {
        self.check.timeout.unwrap_or(TIMEOUT).as_secs_f64()
    }

    fn job(&self, cores: u32, pairs: Vec<[String; 2]>) -> Job {
        let probe = Probe::Check(Box::new(Check {
            command: self.check.command.clone(),
            figure: self.check.figure.clone(),
            timeout_seconds: self.timeout(),
            cores,
            pairs,
        }));
        Job::new(
            format!("check {}", self.check.name),
            Workload::Probe(probe),
            1,
        )
    }

    /// A failing status is never cleared, any more than a wrong answer is.
    fn on_hosts(
        &mut self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
        hosts: &[HostId],
    ) -> Result<Measurements> {
        let job = self.job(findings.group_of(hosts[0]).cores, Vec::new());
        let answers = poll(
            scheduler,
            findings,
            &job,
            &hosts.iter().copied().sorted().collect_vec(),
        )?;
        let results =
            answers
                .into_iter()
                .filter_map(|(host, mut answer)| match answer.readings.pop()? {
                    Reading::Check(result) => Some((host, *result, answer.evidence)),
                    _ => None,
                });
        let mut measured = Measurements::new();
        for (host, mut own) in self.read(results.collect()) {
            self.tried.push(host);
            match own.error.take() {
                Some(error) => {
                    findings.fail_with_output(Subject::Host(host), error, own.evidence, own.output)
                }
                None => drop(measured.insert(host, own)),
            }
        }
        Ok(measured)
    }

    /// The command runs on the first host of each pair.
    fn on_pairs(
        &mut self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
        hosts: &[HostId],
    ) -> Result<Measurements> {
        let mut results = Vec::new();
        for round in ring(hosts) {
            for pairs in round.chunks(MOST_PAIRS) {
                let is_sound = |ends: &&Link| {
                    findings.hosts.are_usable(*ends) && findings.connected(**ends).len() == 2
                };
                let pairs = pairs
                    .iter()
                    .filter(is_sound)
                    .copied()
                    .sorted()
                    .collect_vec();
                if pairs.is_empty() {
                    continue;
                }
                let names = pairs
                    .iter()
                    .map(|ends| ends.map(|host| findings.hosts[host].name.clone()));
                let job = self.job(findings.group_of(hosts[0]).cores, names.collect());
                let firsts = pairs.iter().map(|ends| ends[0]).collect_vec();
                let outcome = scheduler.launch(findings, &job, &firsts)?;
                if !outcome.passed() {
                    findings.record_unexplained(&job, &firsts, &outcome);
                }
                for (rank, event) in outcome.events {
                    if let (Event::Probed(Reading::Check(result)), Some(&ends)) =
                        (event, pairs.get(rank as usize))
                    {
                        results.push((ends, *result, outcome.evidence.folder.clone()));
                    }
                }
            }
        }
        let samples = self.read(results);
        for (ends, sample) in &samples {
            self.tried.extend(ends);
            self.failed_pairs
                .extend(sample.error.is_some().then(|| (*ends, sample.clone())));
        }
        Ok(best_of_partners(samples))
    }

    /// Gives nothing if the check itself is at fault: it starts nowhere, or no output has its figure.
    fn read<Who>(
        &mut self,
        results: Vec<(Who, CheckResult, Option<String>)>,
    ) -> Vec<(Who, Measured)> {
        let figure = |result: &CheckResult| result.figure.filter(|&value| value >= 0.0);
        let lacks_figure =
            |result: &CheckResult| self.check.figure.is_some() && figure(result).is_none();
        let last_line = |result: &CheckResult| {
            result
                .output
                .lines()
                .last()
                .map(|line| format!(": {line}"))
                .unwrap_or_default()
        };
        let error = |result: &CheckResult| match result.end {
            CheckEnd::Status(0) if lacks_figure(result) => {
                Some(format!("printed no figure from 0 up{}", last_line(result)))
            }
            CheckEnd::Status(0) => None,
            CheckEnd::Status(status) => {
                Some(format!("failed with status {status}{}", last_line(result)))
            }
            CheckEnd::TimedOut => Some(format!(
                "did not end within {}{}",
                duration(self.timeout()),
                last_line(result)
            )),
        };
        let is_useless = |result: &CheckResult| {
            NOT_STARTED.contains(&result.end)
                || (result.end == CheckEnd::Status(0) && lacks_figure(result))
        };
        if self.tried.is_empty() && results.iter().all(|(_, result, _)| is_useless(result)) {
            self.obstacle = results
                .first()
                .and_then(|(_, result, _)| Some(format!("everywhere it {}", error(result)?)));
            return Vec::new();
        }
        let measured = |(who, result, evidence): (Who, CheckResult, _)| {
            let error = error(&result).map(|error| format!("check {} {error}", self.check.name));
            let figure = self
                .check
                .metric()
                .zip(figure(&result))
                .filter(|_| error.is_none());
            let figures = figure
                .map(|(metric, value)| RobustStats::exact(metric, value))
                .into_iter()
                .collect();
            (
                who,
                Measured {
                    figures,
                    error,
                    output: result.output,
                    evidence,
                },
            )
        };
        results.into_iter().map(measured).collect()
    }
}
