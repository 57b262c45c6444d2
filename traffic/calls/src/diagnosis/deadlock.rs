//! Explains ranks that are stuck: finds the root or the cycle of their waits, and says it briefly.

use std::collections::HashMap;

use itertools::Itertools;
use protocol::diagnosis::DefectKind;
use protocol::record::Action;
use protocol::text::plural;

use super::clauses::{clause, sites, waits_in, whereabouts};
use super::collectives;
use super::finding::Finding;
use super::records::Records;
use super::waits::{Blocker, Idlers, Target, Waits, ranks_of, send_mode};
use crate::call::SendMode;
use crate::wording::{at, call_at, capitalised, ranks, verb};

/// The most steps of a cycle that are spelled out.
const MOST_STEPS: usize = 3;

/// A deadlock that the records prove.
pub fn deadlock(records: &Records) -> Option<Finding> {
    let finding = explain(records, &Waits::of(records, Idlers::MayMove))?;
    Some(Finding {
        text: format!("A deadlock. {}", finding.text),
        ..finding
    })
}

/// The finding, and the ranks that its text names.
type Root = (Finding, Vec<u32>);

pub fn explain(records: &Records, waits: &Waits) -> Option<Finding> {
    let (mut finding, named) = mismatched_collective(records, waits)
        .or_else(|| messages(records, waits))
        .or_else(|| collective(records, waits))?;
    let mut is_named = vec![false; waits.is_stuck.len()];
    named
        .into_iter()
        .for_each(|rank| is_named[rank as usize] = true);
    let behind = waits
        .stuck_blockers()
        .map(|blocker| blocker.rank)
        .dedup()
        .filter(|&rank| !is_named[rank as usize])
        .collect_vec();
    if !behind.is_empty() {
        finding.text += &format!(
            ". {} {} behind",
            capitalised(&ranks(&behind)),
            verb(&behind, "waits", "wait")
        );
    }
    Some(finding)
}

fn mismatched_collective(records: &Records, waits: &Waits) -> Option<Root> {
    let comms = waits
        .stuck_blockers()
        .filter_map(|blocker| match blocker.target {
            Target::Latecomers { comm, .. } => Some(comm),
            _ => None,
        });
    // A small communicator's mismatch is what keeps its members from the larger ones.
    let mut comms = comms
        .unique()
        .sorted_by_key(|comm| records.comms[comm].len());
    comms.find_map(|comm| {
        let finding = collectives::mismatch(records, comm)
            .filter(|found| found.kind != Some(DefectKind::Corruption))?;
        Some((
            finding,
            records.comms[&comm].iter().map(|member| member.0).collect(),
        ))
    })
}

/// Follows waits for messages until they come round, or reach a rank that waits for none.
fn messages(records: &Records, waits: &Waits) -> Option<Root> {
    let is_message = |blocker: &&Blocker| !matches!(blocker.target, Target::Latecomers { .. });
    let mut chain = vec![*waits.stuck_blockers().find(is_message)?];
    let mut steps = HashMap::from([(chain[0].rank, 0)]);
    loop {
        let last = chain[chain.len() - 1];
        let Target::Rank(next) = last.target else {
            return Some(near_miss(records, &last).unwrap_or_else(|| nobody_sends(records, &last)));
        };
        if let Some(&start) = steps.get(&next) {
            let near_miss = chain[start..]
                .iter()
                .find_map(|blocker| near_miss(records, blocker));
            return Some(near_miss.unwrap_or_else(|| cycle(records, &chain[start..])));
        }
        let Some(&blocker) = waits.blockers[next as usize].iter().find(is_message) else {
            return Some(
                near_miss(records, &last).unwrap_or_else(|| dead_end(records, &last, next)),
            );
        };
        steps.insert(next, chain.len());
        chain.push(blocker);
    }
}

/// A message from the awaited rank that differs only in its tag, communicator or destination.
fn near_miss(records: &Records, blocker: &Blocker) -> Option<Root> {
    let (Action::Receive { from, tag } | Action::Probe { from, tag }) = blocker.operation.action
    else {
        return None;
    };
    let (rank, comm) = (blocker.rank, blocker.operation.comm);
    let is_expected = |sender: u32, sent_on: u64, sent: i32| {
        records.get(rank).into_iter().flat_map(|record| &record.pending).any(|other| {
            matches!(other.action, Action::Receive { from, tag } if other.comm == sent_on && from.is_none_or(|from| from == sender) && tag.is_none_or(|tag| tag == sent))
        })
    };
    let here = records.backlogs(rank, from).iter().find_map(|backlog| {
        let (send, sent) = backlog
            .last()
            .filter(|&(send, sent)| !is_expected(backlog.from, send.comm, sent))?;
        let how = match (send.comm == comm, tag.is_none_or(|tag| tag == sent)) {
            (true, false) => format!("tag {sent}"),
            (false, true) => "it on another communicator".into(),
            _ => return None,
        };
        Some((backlog.from, send, how))
    });
    let elsewhere = || {
        let others = records
            .get(from?)?
            .buckets
            .iter()
            .map(|bucket| bucket.peer)
            .dedup();
        let mut ended = others.filter(|&other| records.has_ended(other));
        ended.find_map(|other| {
            let mut sends = records
                .backlogs(other, from)
                .iter()
                .filter_map(|backlog| backlog.last());
            let (send, _) = sends.find(|&(send, sent)| send.comm == comm && tag == Some(sent))?;
            Some((from?, send, format!("that tag to rank {other}")))
        })
    };
    let (sender, send, how) = here.or_else(elsewhere)?;
    let sent_at = records.site(sender, send.site);
    let who = if from.is_some() {
        ", which".into()
    } else {
        format!(", but rank {sender}")
    };
    let text = format!(
        "{}{who} sent {how}{}",
        capitalised(&clause(records, blocker)),
        at(sent_at)
    );
    let [call, posted] = sites(records, blocker);
    Some((
        Finding::new(DefectKind::Deadlock, rank, [posted, call, sent_at], text).with_peer(sender),
        vec![rank, sender],
    ))
}

fn nobody_sends(records: &Records, blocker: &Blocker) -> Root {
    let text = format!(
        "{}, and no rank is free to send it",
        capitalised(&clause(records, blocker))
    );
    (
        Finding::new(
            DefectKind::Deadlock,
            blocker.rank,
            sites(records, blocker),
            text,
        ),
        vec![blocker.rank],
    )
}

/// `absent` has gone on to a collective or to its end, without its part in the message.
fn dead_end(records: &Records, blocker: &Blocker, absent: u32) -> Root {
    let (whereabouts, site) = whereabouts(records, absent);
    let omission = if matches!(blocker.operation.action, Action::Send { .. }) {
        "received"
    } else {
        "sent"
    };
    let text = format!(
        "{}. Rank {absent} never {omission} it, and {whereabouts}",
        capitalised(&clause(records, blocker))
    );
    let sites = site.into_iter().chain(sites(records, blocker));
    (
        Finding::new(DefectKind::Deadlock, absent, sites, text).with_peer(blocker.rank),
        vec![blocker.rank, absent],
    )
}

fn cycle(records: &Records, cycle: &[Blocker]) -> Root {
    let members = cycle.iter().map(|blocker| blocker.rank).collect_vec();
    let is_alike = cycle
        .iter()
        .map(|blocker| waits_in(records, blocker))
        .all_equal();
    let mut text = if is_alike && cycle.len() > 1 {
        format!(
            "{} wait for each other in a cycle: {}, and so on round",
            capitalised(&ranks(&members)),
            clause(records, &cycle[0])
        )
    } else {
        let steps = cycle
            .iter()
            .take(MOST_STEPS)
            .map(|blocker| clause(records, blocker))
            .join("; ");
        let rest = (cycle.len() > MOST_STEPS).then(|| {
            format!(
                "; and so on round a cycle of {}",
                plural(cycle.len(), "rank")
            )
        });
        capitalised(&steps) + &rest.unwrap_or_default()
    };
    let is_unbuffered = |blocker: &&Blocker| {
        matches!(blocker.operation.action, Action::Send { .. })
            && send_mode(records, blocker.rank, blocker.operation) == SendMode::Standard
    };
    let unbuffered = cycle.iter().find(is_unbuffered);
    if let Some(send) = unbuffered {
        let bytes = plural(send.operation.data.bytes, "byte");
        text += &format!(
            ". The program relies on buffering, and the library does not buffer {bytes}: post the receives first, or use MPI_Sendrecv"
        );
    }
    let blamed = unbuffered.unwrap_or(&cycle[0]);
    let named = [blamed]
        .into_iter()
        .chain(cycle.iter().take(MOST_STEPS))
        .flat_map(|blocker| sites(records, blocker));
    let mut finding = Finding::new(DefectKind::Deadlock, blamed.rank, named, text);
    if let Target::Rank(peer) = blamed.target {
        finding.peer = Some(peer);
    }
    (finding, members)
}

/// Every stuck rank is in a collective that others will not join.
fn collective(records: &Records, waits: &Waits) -> Option<Root> {
    let groups = waits
        .stuck_blockers()
        .into_group_map_by(|blocker| blocker.target);
    let groups = groups.into_iter().filter_map(|(target, group)| {
        Some((
            ranks_of(records, target).filter(|late| !late.is_empty())?,
            group,
        ))
    });
    // A rank that has ended is the root of the waits of all who are late for its sake.
    let (late, group) = groups.min_by_key(|(late, group)| {
        (
            !late.iter().any(|&rank| records.has_ended(rank)),
            late.len(),
            group[0].rank,
        )
    })?;
    let absent = *late
        .iter()
        .find(|&&rank| records.has_ended(rank))
        .unwrap_or(&late[0]);
    let (whereabouts, absent_at) = whereabouts(records, absent);
    let present = group
        .iter()
        .map(|blocker| blocker.rank)
        .dedup()
        .collect_vec();
    let [call, posted] = sites(records, group[0]);
    let who = if late.len() == 1 {
        ", which".into()
    } else {
        format!(". Rank {absent}")
    };
    let elsewhere = if records.has_ended(absent) {
        ""
    } else {
        ", on another communicator"
    };
    let text = format!(
        "{} {} in {} for {}{who} {whereabouts}{elsewhere}",
        capitalised(&ranks(&present)),
        verb(&present, "waits", "wait"),
        call_at(call),
        ranks(&late)
    );
    let finding = match present.len() < late.len() {
        true => Finding::new(
            DefectKind::Deadlock,
            present[0],
            [posted, call].into_iter().chain(absent_at),
            text,
        )
        .with_peer(absent),
        false => Finding::new(
            DefectKind::Deadlock,
            absent,
            absent_at.into_iter().chain([posted, call]),
            text,
        )
        .with_peer(present[0]),
    };
    Some((finding, [present, late].concat()))
}
