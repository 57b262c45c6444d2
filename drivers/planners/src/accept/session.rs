//! What the stages share: the hosts, the clock, and what has been found.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use protocol::acceptance::{Acceptance, Failure, Metric, Stage};
use protocol::outcome::{Outcome, Verdict};
use protocol::probe::Inventory;

use super::Plan;
use super::job::{Job, describe, evidence};
use super::pair_table::ends;
use protocol::runner::Runner;

/// A position in the host list.
pub type HostId = u32;

#[derive(Default)]
pub struct Host {
    pub name: String,
    pub inventory: Inventory,
    /// How many of the hosts run on this one's kernel, itself included.
    pub sharers: u32,
    pub figures: BTreeMap<Metric, f64>,
    pub counters_compared: bool,
    pub failed: bool,
    /// Left out from now on, since it would spoil the others' results.
    pub dropped: bool,
    /// Missed a test that every host must pass.
    pub untested: bool,
}

/// Why the stages end early, though with a report.
#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    #[error("the budget ran out")]
    OutOfTime,
    #[error("{0}")]
    Refused(String),
}

pub struct Session<'a> {
    pub plan: &'a Plan,
    pub hosts: Vec<Host>,
    pub links: Vec<[HostId; 2]>,
    /// Hosts that a launch hung between. Nobody is blamed for it yet, but probes keep them apart.
    pub apart: Vec<[HostId; 2]>,
    /// Ranks on each host.
    pub per_host: u32,
    /// How long it takes to start a rank on every host.
    pub launch_time: Duration,
    /// The parts that do not depend on the final verdict.
    pub found: Acceptance,
    pub runner: &'a mut dyn Runner,
    /// The stage that is running, and its launches so far.
    pub stage: &'static str,
    pub launches: u32,
    finished: &'a mut dyn FnMut(&Stage),
    ids: BTreeMap<&'a str, HostId>,
    /// Failed launches of this stage that no retest has yet explained.
    unexplained: Vec<(Verdict, Failure)>,
}

impl<'a> Session<'a> {
    pub fn new(
        runner: &'a mut dyn Runner,
        plan: &'a Plan,
        finished: &'a mut dyn FnMut(&Stage),
    ) -> Self {
        let names = match plan.hosts.as_slice() {
            [] => std::slice::from_ref(&plan.this_host),
            names => names,
        };
        Self {
            plan,
            hosts: names
                .iter()
                .map(|name| Host {
                    name: name.clone(),
                    ..Host::default()
                })
                .collect(),
            links: Vec::new(),
            apart: Vec::new(),
            per_host: 1,
            launch_time: Duration::ZERO,
            found: Acceptance::default(),
            runner,
            finished,
            ids: names.iter().map(String::as_str).zip(0..).collect(),
            stage: "",
            launches: 0,
            unexplained: Vec::new(),
        }
    }

    /// Runs a stage, which returns its summary. There is none to run once every host is dropped.
    pub fn stage(
        &mut self,
        name: &'static str,
        run: impl FnOnce(&mut Self) -> Result<String>,
    ) -> Result<()> {
        if self.usable().is_empty() {
            return Ok(());
        }
        (self.stage, self.launches) = (name, 0);
        let (start, failures) = (self.elapsed(), self.found.failures.len());
        let result = run(self);
        let explained = self.found.failures.len() > failures;
        // A launcher may hang by itself, but a rank that crashes or computes wrongly has a cause.
        for (verdict, failure) in std::mem::take(&mut self.unexplained).into_iter().take(3) {
            match verdict {
                _ if explained => {}
                Verdict::Crash | Verdict::Wrong => self.found.failures.push(failure),
                _ => self.found.notes.push(failure.reason),
            }
        }
        let summary = match &result {
            Ok(summary) => summary.clone(),
            Err(error) => {
                self.skip(format!(
                    "The {name} stage and those after it did not finish: {error}"
                ));
                format!("not finished: {error}")
            }
        };
        let seconds = (self.elapsed() - start).as_secs_f64();
        let stage = Stage {
            name: name.into(),
            launches: self.launches,
            seconds,
            summary,
        };
        (self.finished)(&stage);
        self.found.stages.push(stage);
        result.map(drop)
    }

    pub fn elapsed(&self) -> Duration {
        self.runner.elapsed()
    }

    pub fn time_left(&self) -> Duration {
        self.plan.budget.saturating_sub(self.elapsed())
    }

    pub fn host(&self, id: HostId) -> &Host {
        &self.hosts[id as usize]
    }

    pub fn host_mut(&mut self, id: HostId) -> &mut Host {
        &mut self.hosts[id as usize]
    }

    pub fn id(&self, name: &str) -> Option<HostId> {
        self.ids.get(name).copied()
    }

    pub fn names(&self, ids: &[HostId]) -> Vec<String> {
        ids.iter().map(|&id| self.host(id).name.clone()).collect()
    }

    /// The hosts in Slurm's notation.
    pub fn list(&self, ids: &[HostId]) -> String {
        protocol::lists::compress(ids.iter().map(|&id| self.host(id).name.as_str()))
    }

    pub fn is_usable(&self, id: HostId) -> bool {
        !self.host(id).dropped
    }

    pub fn usable(&self) -> Vec<HostId> {
        (0..self.hosts.len() as HostId)
            .filter(|&id| self.is_usable(id))
            .collect()
    }

    fn failure(&self, hosts: &[HostId], reason: String, evidence: Option<String>) -> Failure {
        Failure {
            hosts: self.names(hosts),
            stage: self.stage.into(),
            reason,
            evidence,
        }
    }

    /// Blames one host, the link between two, or with none the cluster.
    pub fn fail(&mut self, hosts: &[HostId], reason: String, evidence: Option<String>) {
        match *hosts {
            [host] => self.host_mut(host).failed = true,
            [a, b] => self.links.push(ends(a, b)),
            _ => {}
        }
        let failure = self.failure(hosts, reason, evidence);
        self.found.failures.push(failure);
    }

    pub fn fail_and_drop(&mut self, host: HostId, reason: String, shown_by: Option<&Outcome>) {
        if !std::mem::replace(&mut self.host_mut(host).dropped, true) {
            self.fail(&[host], reason, shown_by.and_then(evidence));
        }
    }

    /// Takes note of the two ends that a hang points to. Returns whether they are news.
    pub fn keep_apart(&mut self, outcome: &Outcome) -> bool {
        let culprit = outcome
            .culprit
            .as_ref()
            .filter(|_| outcome.verdict == Verdict::Hang);
        let id = |name: &Option<String>| self.id(name.as_deref()?);
        let ends =
            culprit.and_then(|culprit| Some(ends(id(&culprit.host)?, id(&culprit.peer_host)?)));
        let news = ends.filter(|ends| ends[0] != ends[1] && !self.apart.contains(ends));
        self.apart.extend(news);
        news.is_some()
    }

    pub fn clashes_of(&self, host: HostId) -> usize {
        self.apart
            .iter()
            .filter(|ends| ends.contains(&host))
            .count()
    }

    /// Two of these hosts that are kept apart.
    pub fn clash(&self, hosts: &[HostId]) -> Option<[HostId; 2]> {
        self.apart
            .iter()
            .copied()
            .find(|ends| ends.iter().all(|end| hosts.contains(end)))
    }

    /// Keeps a failed launch, to be reported unless this stage ends by blaming someone.
    pub fn wonder_at(&mut self, job: &Job, hosts: &[HostId], outcome: &Outcome) {
        let reason = format!(
            "No retest explained this: {}",
            describe(job, hosts, outcome)
        );
        self.unexplained.push((
            outcome.verdict,
            self.failure(&[], reason, evidence(outcome)),
        ));
        self.unexplained
            .sort_by_key(|(verdict, _)| !matches!(verdict, Verdict::Crash | Verdict::Wrong));
    }

    pub fn note(&mut self, note: String) {
        self.found.notes.push(note);
    }

    pub fn skip(&mut self, what: impl Into<String>) {
        self.found.not_tested.push(what.into());
    }
}
