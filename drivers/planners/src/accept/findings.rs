//! What the stages have found, and the verdict that follows from it.

use itertools::Itertools;
use protocol::acceptance::{Acceptance, ClusterVerdict, Failure, Standing, VERSION};
use protocol::lists::compress;
use protocol::outcome::{Outcome, Verdict};

use super::hosts::{Host, HostId, Hosts, Link};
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

/// How far the stages have come.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// A stage that every host must pass is still to finish.
    Partial,
    Complete,
    /// The launcher does not work, which says nothing about any host.
    NothingLaunched,
}

/// A probe's launch that failed, though it gave answers or was made up for.
struct Unexplained {
    hosts: Vec<HostId>,
    verdict: Verdict,
    failure: Failure,
}

pub struct Findings {
    pub hosts: Hosts,
    pub bad_links: Vec<Link>,
    /// The parts of the result that do not depend on the verdict.
    pub record: Acceptance,
    /// The stage that is running.
    pub stage: &'static str,
    unexplained: Vec<Unexplained>,
    /// What this stage has found to break the launches that it takes part in.
    broken: Vec<Subject>,
}

impl Findings {
    pub fn new(hosts: Hosts) -> Self {
        Self {
            hosts,
            bad_links: Vec::new(),
            record: Acceptance::default(),
            stage: "",
            unexplained: Vec::new(),
            broken: Vec::new(),
        }
    }

    fn failure(&self, subject: Subject, reason: String, evidence: Option<String>) -> Failure {
        Failure {
            hosts: self.hosts.names(subject.hosts()),
            stage: self.stage.into(),
            reason,
            evidence,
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
            self.hosts[host].excluded = true;
        }
        self.broken.push(subject);
        self.fail(subject, reason, evidence);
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
        self.record.not_tested.push(what.into());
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

    pub fn acceptance(&self, progress: Progress) -> Acceptance {
        let standing = |host: &Host| match progress {
            Progress::Partial | Progress::Complete if host.failed => Standing::Fail,
            Progress::Complete if !host.untested => Standing::Pass,
            _ => Standing::Untested,
        };
        let mut record = self.record.clone();
        let verdict = if progress == Progress::NothingLaunched {
            record.failures = record.failures.pop().into_iter().collect();
            record
                .failures
                .iter_mut()
                .for_each(|failure| failure.hosts.clear());
            ClusterVerdict::LaunchFailed
        } else if !record.failures.is_empty() {
            ClusterVerdict::Fail
        } else if self
            .hosts
            .iter()
            .all(|host| standing(host) == Standing::Pass)
        {
            ClusterVerdict::Pass
        } else {
            ClusterVerdict::Incomplete
        };
        let failed = self
            .hosts
            .iter()
            .filter(|host| standing(host) == Standing::Fail);
        let names = |ends: &Link| ends.map(|host| self.hosts[host].name.clone());
        Acceptance {
            version: VERSION,
            verdict,
            hosts: self
                .hosts
                .iter()
                .map(|host| (host.name.clone(), standing(host)))
                .collect(),
            bad_links: self.bad_links.iter().map(names).collect(),
            exclude: compress(failed.map(|host| host.name.as_str())),
            drain: drain_commands(&record.failures),
            figures: self
                .hosts
                .iter()
                .map(|host| (host.name.clone(), host.figures.clone()))
                .collect(),
            ..record
        }
    }
}

/// One command for the hosts that first failed in each stage.
fn drain_commands(failures: &[Failure]) -> Vec<String> {
    let of_hosts = failures.iter().filter(|failure| failure.hosts.len() == 1);
    let firsts = of_hosts.unique_by(|failure| &failure.hosts).collect_vec();
    let command = |failures: &[&Failure]| {
        let hosts = compress(failures.iter().map(|failure| failure.hosts[0].as_str()));
        let (hosts, stage) = (shlex::try_quote(&hosts).ok()?, &failures[0].stage);
        Some(format!(
            "scontrol update NodeName={hosts} State=DRAIN Reason='shakedown accept: {stage} stage'"
        ))
    };
    firsts
        .chunk_by(|a, b| a.stage == b.stage)
        .filter_map(command)
        .collect()
}
