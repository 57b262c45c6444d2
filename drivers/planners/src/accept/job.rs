//! What the stages launch, and how its outcome is told.

use std::collections::BTreeMap;
use std::time::Duration;

use protocol::experiment::Workload;
use protocol::outcome::Outcome;
use protocol::text::plural;

use super::hosts::HostId;

/// Something to launch on any hosts.
#[derive(Clone)]
pub struct Job {
    pub name: String,
    pub workload: Workload,
    pub per_host: u32,
    /// How long its ranks may work without a sign of progress, beyond the usual limit.
    pub quiet: Duration,
    /// Settings beyond the user's.
    pub env: BTreeMap<String, String>,
}

impl Job {
    pub fn new(name: impl Into<String>, workload: Workload, per_host: u32) -> Self {
        Self {
            name: name.into(),
            workload,
            per_host,
            quiet: Duration::ZERO,
            env: BTreeMap::new(),
        }
    }

    /// "transpose on 8 hosts with 4 ranks each gave hang. Rank 3 on n2 ..."
    pub fn describe(&self, hosts: &[HostId], outcome: &Outcome) -> String {
        let (hosts, ranks) = (plural(hosts.len(), "host"), plural(self.per_host, "rank"));
        let mut text = format!(
            "{} on {hosts} with {ranks} each gave {}",
            self.name, outcome.verdict
        );
        if !outcome.explanation.is_empty() {
            text = format!("{text}. {}", outcome.explanation.trim_end_matches('.'));
        }
        let mut groups = outcome.evidence.groups.iter();
        match groups.find_map(|group| group.position.phase.as_deref()) {
            Some(phase) if !text.contains(phase) => format!("{text}. The ranks were in {phase}"),
            _ => text,
        }
    }
}
