//! How much memory a rank may take, and the solve that fills it.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use protocol::acceptance::Metric;
use protocol::experiment::Workload;
use protocol::probe::Probe;

use super::solves::{cores, solve_on};
use crate::accept::findings::Findings;
use crate::accept::hosts::HostId;
use crate::accept::job::Job;
use crate::accept::scheduler::Scheduler;

const NAME: &str = "memory-filling solve";

/// The most that the default solve takes for an unknown, and that a rank takes besides.
const BYTES_AN_UNKNOWN: u64 = 128;
const BYTES_A_RANK: u64 = 64 << 20;
const FEWEST_UNKNOWNS: u64 = 1000;

/// The share of the budget that the solve may take.
const BUDGET_SHARE: f64 = 0.2;

/// How much slower for each unknown a solve is expected to be once it has left the caches.
const OUT_OF_CACHE: f64 = 2.0;

fn bytes_a_rank(scheduler: &Scheduler, findings: &Findings, host: HostId) -> u64 {
    let ranks = findings.hosts[host].sharers * findings.group_of(host).per_host;
    let free = findings.hosts[host].inventory.free_bytes / u64::from(ranks);
    ((free as f64 * scheduler.plan.memory) as u64).min(free.saturating_sub(BYTES_A_RANK))
}

/// The memory that a rank can take on any host.
pub fn most_bytes(scheduler: &Scheduler, findings: &Findings) -> u64 {
    let usable = findings.hosts.usable().into_iter();
    usable
        .map(|host| bytes_a_rank(scheduler, findings, host))
        .min()
        .unwrap_or(0)
}

pub fn most_unknowns(scheduler: &Scheduler, findings: &Findings) -> u64 {
    most_bytes(scheduler, findings) / BYTES_AN_UNKNOWN
}

/// Gives the fewest bytes that any host filled.
pub fn fill(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<Option<u64>> {
    let Some(usual) = findings
        .hosts
        .median(Metric::SolveRate, &findings.hosts.usable())
    else {
        return Ok(None);
    };
    let rate = usual * 1e6 / OUT_OF_CACHE;
    let groups = findings.hosts.by_group(&findings.hosts.usable());
    let classes = groups
        .iter()
        .flat_map(|hosts| classes(scheduler, findings, hosts))
        .collect_vec();
    let time = scheduler
        .plan
        .budget
        .mul_f64(BUDGET_SHARE)
        .min(scheduler.time_left() / 3);
    let affordable = (rate * time.as_secs_f64() / classes.len() as f64) as u64;
    let mut filled = Vec::new();
    for (unknowns, mut hosts) in classes {
        hosts.sort_unstable();
        let names = findings.hosts.list(&hosts);
        if unknowns < FEWEST_UNKNOWNS {
            findings.skip(format!("The {NAME} on {names}: too little memory is free"));
            continue;
        } else if affordable < unknowns * 3 / 4 {
            let percent = 100.0 * scheduler.plan.memory * affordable as f64 / unknowns as f64;
            findings.skip(format!("Most of the memory of {names}: the budget left time to fill only {percent:.1}% of what is free"));
        }
        let unknowns = unknowns.min(affordable).max(FEWEST_UNKNOWNS);
        let job = Job {
            quiet: Duration::from_secs_f64(unknowns as f64 / rate),
            ..Job::new(
                NAME,
                Workload::Probe(Probe::Fill { unknowns }),
                findings.group_of(hosts[0]).per_host,
            )
        };
        let answers = solve_on(scheduler, findings, &job, &hosts)?;
        filled.extend(
            answers
                .values()
                .map(|answer| cores(answer).map(|core| core.peak_bytes).sum::<u64>()),
        );
    }
    Ok(filled.into_iter().min())
}

/// Hosts with much the same free memory solve the same case, so that their fingerprints compare.
fn classes(
    scheduler: &Scheduler,
    findings: &Findings,
    hosts: &[HostId],
) -> Vec<(u64, Vec<HostId>)> {
    let sizes = hosts.iter().map(|&host| {
        (
            bytes_a_rank(scheduler, findings, host) / BYTES_AN_UNKNOWN,
            host,
        )
    });
    let mut classes: Vec<(u64, Vec<HostId>)> = Vec::new();
    for (unknowns, host) in sizes.sorted() {
        match classes.last_mut() {
            Some((least, members)) if unknowns <= *least + *least / 4 => members.push(host),
            _ => classes.push((unknowns, vec![host])),
        }
    }
    classes
}
