//! `health`: one host by itself, against what it had and reached when it was accepted.

use anyhow::Result;
use itertools::{Itertools, chain};
use protocol::acceptance::Acceptance;
use protocol::probe::{CounterKind, Fact};
use protocol::runner::Runner;

use super::findings::{Findings, Subject};
use super::hosts::{Host, HostId, Hosts, memory_gib};
use super::plan::Plan;
use super::scheduler::Scheduler;
use super::sizes::MEMORY_TOLERANCE;
use super::summary::{Progress, summarise};
use super::{counters, inventory, nodes, outliers};
use crate::engine::{Budget, Executor, OutOfTime};

const HOST: HostId = 0;

pub fn health(runner: &mut dyn Runner, plan: &Plan) -> Result<Acceptance> {
    let mut findings = Findings::new(Hosts::new(std::slice::from_ref(&plan.this_host)));
    let mut scheduler = Scheduler::new(
        plan,
        Executor::new(runner, Budget::Total(plan.budget), |_| false),
    );
    let progress = match check(&mut scheduler, &mut findings) {
        Ok(()) => Progress::Complete,
        Err(error) if error.is::<OutOfTime>() => {
            findings.skip(format!("The test did not finish: {error}"));
            Progress::Partial
        }
        Err(error) => return Err(error),
    };
    findings.end_stage();
    Ok(Acceptance {
        seconds: scheduler.elapsed().as_secs_f64(),
        ..summarise(plan, &findings, progress)
    })
}

fn check(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<()> {
    findings.stage = "health".into();
    inventory::take(scheduler, findings)?;
    // Those are about the other hosts.
    findings.record.not_tested.clear();
    let (host, baseline) = (&findings.hosts[HOST], scheduler.plan.baseline.as_ref());
    let reasons = chain!(
        baseline
            .into_iter()
            .flat_map(|baseline| losses(host, baseline)),
        new_errors(findings, baseline)
    );
    for reason in reasons.collect_vec() {
        findings.fail(Subject::Host(HOST), reason, None);
    }
    let host = &mut findings.hosts[HOST];
    let counters = host
        .inventory
        .counters
        .iter()
        .map(|(name, counter)| (name.clone(), counter.count));
    host.counts = chain!(host.inventory.errors.clone(), counters).collect();
    let usable = findings.hosts.usable();
    outliers::test(scheduler, findings, &usable, nodes::measure).map(drop)
}

/// What the host had then, and has no longer.
fn losses(host: &Host, baseline: &Acceptance) -> Vec<String> {
    let Some(then) = baseline
        .inventory
        .iter()
        .find(|kind| kind.hosts.contains(&host.name))
    else {
        return Vec::new();
    };
    let now = &host.inventory;
    let lanes = now.gpus.values().filter_map(|gpu| gpu.width).sum::<u32>();
    let sizes = [
        ("cores", now.cores.into(), then.cores.into(), 0.0),
        (
            "GiB of memory",
            memory_gib(now),
            then.memory_gib,
            MEMORY_TOLERANCE,
        ),
        ("GPUs", now.gpus.len() as f64, then.gpus.len() as f64, 0.0),
        (
            "lanes to its GPUs",
            lanes.into(),
            then.gpus
                .iter()
                .filter_map(|gpu| gpu.width)
                .sum::<u32>()
                .into(),
            0.0,
        ),
    ];
    let shrunk = sizes
        .into_iter()
        .filter(|&(_, now, then, tolerance): &(_, f64, f64, f64)| now < then * (1.0 - tolerance));
    let shrunk = shrunk
        .map(|(unit, now, then, _)| format!("has {now} {unit}, against {then} in the baseline"));
    let down = then
        .ports
        .iter()
        .filter(|port| !now.ports.contains(*port))
        .map(|port| format!("port {port} is down"));
    let changed = [Fact::LinkRate, Fact::Mtu].into_iter().filter_map(|fact| {
        let (now, then) = (now.facts.get(&fact)?, then.facts.get(&fact)?);
        let is_lost = then.iter().any(|value| !now.contains(value))
            || now.iter().any(|value| !then.contains(value));
        is_lost.then(|| {
            format!(
                "{fact} is {}, against {} in the baseline",
                now.join(", "),
                then.join(", ")
            )
        })
    });
    chain!(shrunk, down, changed).collect()
}

/// Counters of links and of throttling creep up on a sound host, so only those of memory count.
fn new_errors(findings: &Findings, baseline: Option<&Acceptance>) -> Vec<String> {
    let (host, contract) = (&findings.hosts[HOST], &findings.group_of(HOST).contract);
    let counters = host
        .inventory
        .counters
        .iter()
        .filter(|(_, counter)| match counter.kind {
            CounterKind::CorrectedMemory | CounterKind::MachineCheck => {
                baseline.is_some() || contract.memory_errors.is_some()
            }
            // The inventory has judged the first.
            CounterKind::Uncorrected | CounterKind::Throttle | CounterKind::CorrectedLink => false,
        });
    let risen = counters.filter_map(|(name, now)| {
        let then =
            baseline.and_then(|baseline| baseline.counters.get(&host.name)?.get(name).copied());
        // A reboot starts it from zero.
        let then = then.filter(|&then| then <= now.count).unwrap_or(0);
        let has_risen = now.count - then > counters::allowance(contract, now.kind);
        has_risen.then(|| {
            format!(
                "{}: {name} rose from {then} to {}",
                counters::meaning(now.kind),
                now.count
            )
        })
    });
    risen.collect()
}
