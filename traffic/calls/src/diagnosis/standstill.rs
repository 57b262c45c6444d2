//! Explains ranks that all stand still, though the records prove no deadlock.

use protocol::record::{Action, RankRecord, RankState};

use super::deadlock::explain;
use super::finding::{Finding, Standstill};
use super::records::Records;
use super::waits::{Idlers, Target, Waits, ranks_of};
use crate::call::Category;
use crate::wording::{amount, at, call_at};

/// Why a run with no proven deadlock stands still, if the records tell.
pub fn standstill(records: &Records) -> Option<Standstill> {
    if !(0..records.ranks()).all(|rank| records.stands_still(rank)) {
        return None;
    }
    let waits = Waits::of(records, Idlers::StayPut);
    match explain(records, &waits) {
        Some(finding) => Some(Standstill::Program(Finding {
            kind: None,
            ..finding
        })),
        None => in_library(records, &waits).map(Standstill::Library),
    }
}

/// A rank whose wait is matched, where no rank is at work.
fn in_library(records: &Records, waits: &Waits) -> Option<Finding> {
    let is_still = |rank| {
        records
            .complete(rank)
            .is_some_and(|record| record.state != RankState::Active)
    };
    // A file system may be slow, and what is not tracked may wait for anything.
    let is_followed = |record: &RankRecord| {
        let is_io = |site| {
            records
                .call(record.rank, site)
                .is_none_or(|call| call.category() == Category::Io)
        };
        !record
            .waits
            .iter()
            .any(|wait| wait.has_untracked || is_io(wait.site))
    };
    if !(0..records.ranks()).all(is_still) || !records.iter().all(is_followed) {
        return None;
    }
    let unblocked = records
        .iter()
        .filter(|record| waits.blockers[record.rank as usize].is_empty());
    let pending = unblocked.flat_map(|record| {
        let waits = record.waits.iter();
        waits.flat_map(move |wait| {
            wait.operations
                .iter()
                .filter_map(move |&at| Some((record.rank, wait, record.pending.get(at)?)))
        })
    });
    let mut explained = pending.filter_map(|(rank, wait, operation)| {
        let site = records.site(rank, wait.site);
        let (peer, why) = match operation.action {
            Action::Receive { from, tag } | Action::Probe { from, tag } => {
                let sender = records.backlogs(rank, from).iter().find(|backlog| backlog.last().is_some() && backlog.may_match(operation.comm, tag))?;
                let sent = records.site(sender.from, sender.last()?.0.site);
                (Some(sender.from), format!("rank {} has sent its message{}", sender.from, at(sent)))
            }
            Action::Send { to, .. } => (Some(to), format!("nothing on rank {to} holds up its {}", amount(&operation.data))),
            Action::Collective { number, .. } => {
                ranks_of(records, Target::Latecomers { comm: operation.comm, number }).filter(Vec::is_empty)?;
                (None, "all ranks have entered that collective alike".into())
            }
            _ => return None,
        };
        let text = format!("The calls are legal, so the library or the network is at fault: rank {rank} is in {}, though {why}", call_at(site));
        Some(Finding { kind: None, text, rank, peer, sites: vec![site.clone()] })
    });
    explained.next()
}
