//! What the stages have found.

use std::collections::BTreeSet;

use itertools::Itertools;
use protocol::acceptance::{Acceptance, Failure, Metric};
use protocol::outcome::{Outcome, Verdict};

use super::hosts::{Group, HostId, Hosts, Link};
use super::job::Job;

/// The most failed launches that a stage reports without an explanation.
const MOST_UNEXPLAINED: usize = 3;

/// What a failure is laid on.
#[derive(Clone, Copy)]
pub enum Subject {
    Cluster,
    Host(HostId),
    Link(Link),
}

impl Subject {
    fn hosts(&self) -> &[HostId] {
        match self {
            Self::Cluster => &[],
            Self::Host(host) => std::slice::from_ref(host),
            Self::Link(ends) => ends,
        }
    }
}

/// A probe's launch that failed, though it gave answers or was made up for.
struct Unexplained {
    hosts: Vec<HostId>,
    verdict: Verdict,
    failure: Failure,
}

pub struct Findings {
    pub hosts: Hosts,
    pub groups: Vec<Group>,
    pub bad_links: Vec<Link>,
    /// The pairs that cross a bad uplink.
    pub kept_apart: Vec<Link>,
    /// GB/s each way, and microseconds.
    pub bisection: Option<f64>,
    pub loaded_latency: Option<f64>,
    /// The parts of the result that do not depend on the verdict.
    pub record: Acceptance,
    /// The stage that is running.
    pub stage: String,
    unexplained: Vec<Unexplained>,
    /// What this stage has found to break the launches that it takes part in.
    broken: Vec<Subject>,
}

impl Findings {
    pub fn new(hosts: Hosts) -> Self {
        Self {
            hosts,
            groups: vec![Group::default()],
            bad_links: Vec::new(),
            kept_apart: Vec::new(),
            bisection: None,
            loaded_latency: None,
            record: Acceptance::default(),
            stage: String::new(),
            unexplained: Vec::new(),
            broken: Vec::new(),
        }
    }

    fn failure(&self, subject: Subject, reason: String, evidence: Option<String>) -> Failure {
        Failure {
            hosts: self.hosts.names(subject.hosts()),
            stage: self.stage.clone(),
            reason,
            evidence,
            ..Failure::default()
        }
    }

    /// For what works, but falls short.
    pub fn fail(&mut self, subject: Subject, reason: String, evidence: Option<String>) {
        match subject {
            Subject::Cluster => {}
            Subject::Host(host) => self.hosts[host].failed = true,
            Subject::Link(ends) => self.bad_links.push(ends),
        }
        self.record
            .failures
            .push(self.failure(subject, reason, evidence));
    }

    /// For what stops a job or corrupts its data. Such a host is left out from now on.
    pub fn fail_as_broken(&mut self, subject: Subject, reason: String, evidence: Option<String>) {
        if let Subject::Host(host) = subject {
            self.hosts[host].is_broken = true;
            self.exclude(host);
        }
        self.broken.push(subject);
        self.fail(subject, reason, evidence);
    }

    /// For a command of the site's that failed, which also explains a crash in its launch.
    pub fn fail_with_output(
        &mut self,
        subject: Subject,
        reason: String,
        evidence: Option<String>,
        output: String,
    ) {
        self.broken
            .extend(subject.hosts().iter().map(|&host| Subject::Host(host)));
        self.fail(subject, reason, evidence);
        self.record
            .failures
            .last_mut()
            .expect("it was just added")
            .output = output;
    }

    /// For a switch, an uplink or a rail.
    pub fn fail_part(&mut self, part: String, reason: String, evidence: Option<String>) {
        let failure = self.failure(Subject::Cluster, reason, evidence);
        self.record.failures.push(Failure {
            part: Some(part),
            ..failure
        });
    }

    /// Leaves a host out from now on.
    pub fn exclude(&mut self, host: HostId) {
        self.hosts[host]
            .excluded_in
            .get_or_insert(self.stage.clone());
    }

    /// Keeps a failed launch, to be reported unless this stage finds something broken in it.
    pub fn record_unexplained(&mut self, job: &Job, hosts: &[HostId], outcome: &Outcome) {
        let reason = format!("No retest explained this: {}", job.describe(hosts, outcome));
        self.unexplained.push(Unexplained {
            hosts: hosts.into(),
            verdict: outcome.verdict,
            failure: self.failure(Subject::Cluster, reason, outcome.evidence.folder.clone()),
        });
    }

    pub fn end_stage(&mut self) {
        let broken = std::mem::take(&mut self.broken);
        let is_explained = |launch: &Unexplained| {
            let took_part = |subject: &Subject| {
                subject
                    .hosts()
                    .iter()
                    .all(|host| launch.hosts.contains(host))
            };
            broken.iter().any(took_part)
        };
        // A launcher may hang by itself, but a rank that crashes or computes wrongly has a cause.
        let has_a_cause =
            |launch: &Unexplained| matches!(launch.verdict, Verdict::Crash | Verdict::Wrong);
        let left = self
            .unexplained
            .drain(..)
            .filter(|launch| !is_explained(launch));
        for launch in left
            .sorted_by_key(|launch| !has_a_cause(launch))
            .take(MOST_UNEXPLAINED)
        {
            match has_a_cause(&launch) {
                true => self.record.failures.push(launch.failure),
                false => self.record.notes.push(launch.failure.reason),
            }
        }
    }

    pub fn note(&mut self, note: String) {
        self.record.notes.push(note);
    }

    /// Something that was left out, and that no host needs in order to pass.
    pub fn skip(&mut self, what: impl Into<String>) {
        let what = what.into();
        if !self.record.not_tested.contains(&what) {
            self.record.not_tested.push(what);
        }
    }

    /// Keeps `hosts` from passing. `why` is given their list.
    pub fn leave_untested(
        &mut self,
        hosts: impl IntoIterator<Item = HostId>,
        why: impl FnOnce(String) -> String,
    ) {
        let hosts = hosts.into_iter().sorted().dedup().collect_vec();
        hosts
            .iter()
            .for_each(|&host| self.hosts[host].untested = true);
        if !hosts.is_empty() {
            self.skip(why(self.hosts.list(&hosts)));
        }
    }

    pub fn group_of(&self, host: HostId) -> &Group {
        &self.groups[self.hosts[host].group]
    }

    /// "memory bandwidth 310 GB/s" for each metric that was measured, with a median for each group.
    pub fn medians(
        &self,
        metrics: impl IntoIterator<Item = Metric>,
    ) -> impl Iterator<Item = String> {
        let groups = self.hosts.by_group(&self.hosts.ids().collect_vec());
        metrics.into_iter().filter_map(move |metric| {
            let medians = groups
                .iter()
                .filter_map(|hosts| self.hosts.median(metric, hosts));
            let medians = medians.map(|median| metric.show(median)).join(" or ");
            (!medians.is_empty()).then(|| format!("{} {medians}", metric.name()))
        })
    }

    /// As many of `hosts` as have no bad link between them, the earlier ones first. The result is sorted.
    pub fn connected(&self, hosts: impl IntoIterator<Item = HostId>) -> Vec<HostId> {
        let links = self.bad_links.iter().chain(&self.kept_apart);
        let cut_off = links.flat_map(|&[a, b]| [(a, b), (b, a)]).into_group_map();
        let mut group = BTreeSet::new();
        for host in hosts {
            if !cut_off
                .get(&host)
                .into_iter()
                .flatten()
                .any(|other| group.contains(other))
            {
                group.insert(host);
            }
        }
        group.into_iter().collect()
    }
}
