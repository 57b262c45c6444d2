//! A file system, from every host.

use anyhow::Result;
use itertools::{Itertools, chain};
use protocol::acceptance::Metric;
use protocol::experiment::Workload;
use protocol::probe::{Probe, Reading};

use super::findings::{Findings, Subject};
use super::hosts::HostId;
use super::job::Job;
use super::outliers::{self, Measured, Measurements};
use super::poll::poll;
use super::scheduler::Scheduler;
use super::stats::RobustStats;

pub const BYTES: u64 = 64 << 20;
const METRICS: [Metric; 2] = [Metric::ScratchWrite, Metric::ScratchRead];

/// Hosts that use one file system at once get very unequal shares of it.
const NOISE: f64 = 0.3;

pub fn test(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<String> {
    let folder = scheduler
        .plan
        .settings
        .scratch
        .clone()
        .unwrap_or_default()
        .display()
        .to_string();
    let mut mounts = Vec::new();
    for hosts in findings.hosts.by_group(&findings.hosts.usable()) {
        let mut usual = None;
        outliers::test(
            scheduler,
            findings,
            &hosts,
            |scheduler: &mut Scheduler, findings: &mut Findings, hosts: &[HostId]| {
                measure(scheduler, findings, hosts, &folder, &mut usual)
            },
        )?;
        mounts.extend(usual);
    }
    let mounts = mounts
        .into_iter()
        .unique()
        .map(|mount| format!("on {mount}"));
    Ok(chain!([folder.clone()], mounts, findings.medians(METRICS)).join(", "))
}

/// Where the mount is missing, the folder may still be there, on the host's own disk. So a host fails
/// if it finds another file system there than the `usual` one, which the first launch settles.
fn measure(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    hosts: &[HostId],
    folder: &str,
    usual: &mut Option<String>,
) -> Result<Measurements> {
    let probe = Probe::Scratch {
        folder: folder.into(),
        bytes: BYTES,
    };
    let job = Job::new("scratch test", Workload::Probe(probe), 1);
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
                Reading::Scratch(result) => Some((host, *result, answer.evidence)),
                _ => None,
            });
    let results = results.collect_vec();
    if usual.is_none() {
        let mounts = results
            .iter()
            .filter_map(|(_, result, _)| result.mount.clone())
            .counts();
        // In a tie, the deeper mount is the one that was meant.
        let commonest = mounts.into_iter().max_by_key(|(mount, hosts)| {
            (
                *hosts,
                mount.split(" at ").last().map(str::len),
                mount.clone(),
            )
        });
        *usual = commonest.map(|(mount, _)| mount);
    }
    let Some(usual) = usual else {
        findings.leave_untested(results.iter().map(|result| result.0), |hosts| {
            format!("--scratch on {hosts}: none of them has {folder}")
        });
        return Ok(Measurements::new());
    };
    let mut measured = Measurements::new();
    for (host, result, evidence) in results {
        let reason = match (result.mount, result.speeds) {
            (Some(mount), _) if mount != *usual => format!(
                "lacks the scratch mount: {folder} is on {mount}, where most hosts have {usual}"
            ),
            (_, Err(error)) => format!("cannot use the scratch folder {folder}: {error}"),
            (_, Ok(speeds)) => {
                let figure = |(metric, median)| RobustStats {
                    metric,
                    median,
                    noise: NOISE,
                };
                let figures = METRICS.into_iter().zip(speeds).map(figure).collect();
                measured.insert(
                    host,
                    Measured {
                        figures,
                        evidence,
                        ..Measured::default()
                    },
                );
                continue;
            }
        };
        findings.fail(Subject::Host(host), reason, None);
    }
    Ok(measured)
}
