//! Does the failure follow a host or a link? A loop over counts also changes which hosts take part,
//! so this keeps the rank count and leaves hosts out.

use anyhow::Result;
use protocol::isolation::Factor;

use super::findings::Findings;
use super::rerun::Trials;
use crate::engine::host_search::{Displaced, Location, Part, locate};
use crate::engine::trials::TrialId;

/// What the later questions need to know of the answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostVerdict {
    Blamed,
    /// No one host is needed for the failure, or there is only one.
    Cleared,
    /// This trial passes with the ranks on fewer hosts, whichever those are.
    AnyFewer(TrialId),
    Unknown,
}

pub fn ask(trials: &mut Trials, findings: &mut Findings) -> Result<HostVerdict> {
    let pool = &trials.runner.failure.pool;
    Ok(match locate(trials, pool, Displaced::Packed)? {
        Location::OnlyHost => {
            findings
                .caveat("There was only one host, so a fault of that host cannot be ruled out.");
            HostVerdict::Cleared
        }
        Location::NoHost => {
            findings.evidence(
                "It is no single host or link: each host was left out of a run that failed.",
            );
            HostVerdict::Cleared
        }
        Location::Found(faults) => {
            for fault in faults {
                let factor = match fault.part {
                    Part::Host(_) => Factor::Host,
                    Part::Link(_) => Factor::Link,
                };
                findings.follows(factor, fault.evidence);
                findings.parts.push(fault.part);
                findings.passing_neighbour = Some(fault.without);
                findings.smallest = fault.on_two_hosts.unwrap_or(findings.smallest);
            }
            HostVerdict::Blamed
        }
        Location::AnyFewer(id) => HostVerdict::AnyFewer(id),
        Location::Unclear => {
            findings.caveat("The experiments on the hosts gave no clear answer.");
            HostVerdict::Unknown
        }
    })
}
