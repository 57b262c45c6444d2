//! Every node at once. Each rank works alone, so that what goes wrong points to its own host.

mod memory;
mod solves;
mod speed;

use anyhow::Result;
use itertools::{Itertools, chain};
use protocol::acceptance::Metric;

use super::findings::Findings;
use super::outliers;
use super::scheduler::Scheduler;
pub use memory::most_unknowns;
pub use speed::measure;

pub fn test(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<String> {
    let stream_bytes = speed::stream_bytes(scheduler, findings);
    if stream_bytes < speed::STREAM_BYTES / 4 {
        let size = stream_bytes >> 20;
        findings.note(format!(
            "Memory bandwidth was measured on only {size} MiB a rank, which caches may hold"
        ));
    }
    for hosts in findings.hosts.by_group(&findings.hosts.usable()) {
        let figures = outliers::test(scheduler, findings, &hosts, measure)?;
        findings.hosts.add_to_history(scheduler.elapsed(), &figures);
    }
    let unbound = findings.hosts.usable().into_iter().filter(|&host| {
        let host = &findings.hosts[host];
        host.inventory.numa_nodes > 1
            && !host
                .figures
                .keys()
                .any(|metric| matches!(metric, Metric::Numa(_)))
    });
    let unbound = findings.hosts.list(&unbound.collect_vec());
    if !unbound.is_empty() {
        findings.skip(format!("The memory bandwidth of each NUMA node on {unbound}: the ranks were not bound; give --bind core"));
    }
    let filled = memory::fill(scheduler, findings)?;
    let ranks = findings
        .groups
        .iter()
        .map(|group| group.per_host)
        .unique()
        .join(" or ");
    Ok(chain!(
        [format!(
            "{ranks} {} a host",
            if ranks == "1" { "rank" } else { "ranks" }
        )],
        findings.medians([Metric::MemoryBandwidth, Metric::Flops, Metric::SolveRate]),
        filled.map(|bytes| format!("{} MiB filled", bytes >> 20))
    )
    .join(", "))
}
