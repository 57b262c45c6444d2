//! Every node at once. Each rank works alone, so that what goes wrong points to its own host.

mod memory;
mod solves;
mod speed;

use anyhow::Result;
use itertools::{Itertools, chain};
use protocol::acceptance::Metric;
use protocol::text::plural;

use super::findings::Findings;
use super::scheduler::Scheduler;
pub use memory::most_unknowns;

pub fn test(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<String> {
    speed::test(scheduler, findings)?;
    let filled = memory::fill(scheduler, findings)?;
    let ranks = format!("{} a host", plural(scheduler.per_host, "rank"));
    let figure = |metric: &Metric| {
        let typical = findings.record.typical.get(metric)?;
        Some(format!("{} {}", metric.name(), metric.show(typical.median)))
    };
    let filled = filled.map(|bytes| format!("{} MiB filled", bytes >> 20));
    Ok(chain!([ranks], speed::METRICS.iter().filter_map(figure), filled).join(", "))
}
