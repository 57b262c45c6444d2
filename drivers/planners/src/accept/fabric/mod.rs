//! The network under load: each host, each rail and each uplink.

mod bisection;
mod flood;
mod rails;

use anyhow::Result;
use itertools::{Itertools, chain};
use protocol::acceptance::Metric;

use super::findings::Findings;
use super::outliers;
use super::scheduler::Scheduler;
pub use flood::all_cores;
pub use rails::test as test_rails;

pub fn test(scheduler: &mut Scheduler, findings: &mut Findings) -> Result<String> {
    for hosts in findings.hosts.by_group(&findings.hosts.usable()) {
        let figures = outliers::test(scheduler, findings, &hosts, all_cores)?;
        findings.hosts.add_to_history(scheduler.elapsed(), &figures);
    }
    let across = bisection::test(scheduler, findings)?;
    Ok(chain!(findings.medians([Metric::Injection]), across).join(", "))
}
