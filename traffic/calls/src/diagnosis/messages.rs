//! Compares the two ends of messages: one by one in the logs, and as sums in the buckets.

use std::collections::{HashMap, HashSet, VecDeque};

use protocol::diagnosis::DefectKind;
use protocol::record::{Action, Data, Operation};
use protocol::text::plural;

use super::finding::Finding;
use super::records::{Records, far_end};
use crate::call::Role;
use crate::wording::{amount, call_at};

/// A rank, and a place in its log.
pub type LogPlace = (u32, usize);

/// The logs as far as their messages can be paired.
pub struct Logs<'a> {
    pub logs: Vec<&'a [Operation]>,
    /// Sends and their receives.
    pub pairs: Vec<(LogPlace, LogPlace)>,
}

impl<'a> Logs<'a> {
    /// Messages with one envelope do not overtake, so the nth send belongs to the nth receive.
    pub fn of(records: &Records<'a>) -> Self {
        let is_settled = |operation: &&Operation| !matches!(operation.action, Action::Receive { from, tag } if from.is_none() || tag.is_none());
        let log = |rank| {
            let log = records.complete(rank).map_or(&[][..], |record| &record.log);
            &log[..log.iter().take_while(is_settled).count()]
        };
        let logs: Vec<_> = (0..records.ranks()).map(log).collect();
        let operations = || {
            (0..).zip(&logs).flat_map(|(rank, log)| {
                log.iter()
                    .enumerate()
                    .map(move |(at, operation)| ((rank, at), operation))
            })
        };
        let mut sends: HashMap<_, VecDeque<LogPlace>> = HashMap::new();
        for (place, operation) in operations() {
            if let Action::Send { to, tag, .. } = operation.action {
                sends
                    .entry((place.0, to, operation.comm, tag))
                    .or_default()
                    .push_back(place);
            }
        }
        let pair = |(place, operation): (LogPlace, &Operation)| match operation.action {
            Action::Received { from, tag, .. }
            | Action::Receive {
                from: Some(from),
                tag: Some(tag),
            } => Some((
                sends
                    .get_mut(&(from, place.0, operation.comm, tag))?
                    .pop_front()?,
                place,
            )),
            _ => None,
        };
        let pairs = operations().filter_map(pair).collect();
        Self { logs, pairs }
    }

    pub fn at(&self, (rank, at): LogPlace) -> &'a Operation {
        &self.logs[rank as usize][at]
    }
}

pub fn defects(records: &Records, logs: &Logs) -> Vec<Finding> {
    let mut found = Vec::new();
    for &(send, receive) in &logs.pairs {
        let ends = [(send.0, logs.at(send)), (receive.0, logs.at(receive))];
        found.extend(
            differences(&ends[0].1.data, &ends[1].1.data)
                .map(|kind| report(records, kind, ends, 1)),
        );
    }
    let located: HashSet<_> = found
        .iter()
        .map(|finding| (finding.kind, finding.peer, finding.rank))
        .collect();
    for sender in records
        .iter()
        .filter(|record| records.has_ended(record.rank))
    {
        for bucket in sender
            .buckets
            .iter()
            .filter(|bucket| records.has_ended(bucket.peer))
        {
            let received = records
                .get(bucket.peer)
                .and_then(|peer| far_end(peer, sender.rank, bucket)?.received.as_ref());
            let Some((sent, received)) = bucket
                .sent
                .as_ref()
                .zip(received)
                .filter(|(sent, received)| sent.messages == received.messages)
            else {
                continue;
            };
            let Some((send, receive)) = sent.last.as_ref().zip(received.last.as_ref()) else {
                continue;
            };
            let kinds = differences(&sent.total, &received.total)
                .filter(|&kind| !located.contains(&(Some(kind), Some(sender.rank), bucket.peer)));
            found.extend(kinds.map(|kind| {
                report(
                    records,
                    kind,
                    [(sender.rank, send), (bucket.peer, receive)],
                    sent.messages,
                )
            }));
        }
    }
    found.extend(
        (0..records.ranks())
            .filter(|&rank| records.has_ended(rank))
            .flat_map(|rank| lost(records, rank)),
    );
    found
}

fn differences(sent: &Data, received: &Data) -> impl Iterator<Item = DefectKind> + use<> {
    let differ = |a: Option<u64>, b: Option<u64>| a.zip(b).is_some_and(|(a, b)| a != b);
    let corruption = differ(sent.payload, received.payload).then_some(DefectKind::Corruption);
    corruption
        .into_iter()
        .chain(differ(sent.signature, received.signature).then_some(DefectKind::TypeMismatch))
}

/// The ends are those of the last of `messages`, one or more of which is at fault.
fn report(
    records: &Records,
    kind: DefectKind,
    [(sender, send), (receiver, receive)]: [(u32, &Operation); 2],
    messages: u64,
) -> Finding {
    let sites = [
        records.site(receiver, receive.site),
        records.site(sender, send.site),
    ];
    let [received, sent] = sites.map(call_at);
    let mut text = match (kind, messages) {
        (DefectKind::Corruption, 1) => format!(
            "The {} that rank {sender} sent in {sent} reached rank {receiver} changed, in {received}",
            amount(&send.data)
        ),
        (_, 1) => format!(
            "Rank {sender} sent {} in {sent}, and rank {receiver} received them as {} in {received}",
            amount(&send.data),
            amount(&receive.data)
        ),
        _ => {
            let fault = if kind == DefectKind::Corruption {
                "arrived changed"
            } else {
                "was received as another type"
            };
            format!(
                "Of {messages} messages from rank {sender} to rank {receiver}, at least one {fault}. The last went from {sent} to {received}"
            )
        }
    };
    if kind == DefectKind::Corruption {
        let mut own = records
            .get(sender)
            .into_iter()
            .flat_map(|record| &record.defects);
        let is_nonblocking = records
            .call(receiver, receive.site)
            .is_some_and(|call| call.has(Role::NewRequest));
        text += if own.any(|defect| defect.kind == DefectKind::BufferChanged) {
            ". The sender changed a buffer while its send was under way"
        } else if is_nonblocking || messages > 1 {
            ". The library or the network damaged it, unless the program wrote into a receive under way"
        } else {
            ". The library or the network damaged it"
        };
    }
    Finding::new(kind, receiver, sites, text).with_peer(sender)
}

/// The messages to `rank` that it never asked for.
fn lost(records: &Records, rank: u32) -> Vec<Finding> {
    let pending = || {
        records
            .get(rank)
            .into_iter()
            .flat_map(|record| &record.pending)
    };
    let unwanted = records.backlogs(rank, None).iter().filter(|backlog| {
        let would_take = |receive: &Operation| match receive.action {
            Action::Receive { from, tag } => {
                from.is_none_or(|from| from == backlog.from) && backlog.may_match(receive.comm, tag)
            }
            _ => false,
        };
        records.complete(backlog.from).is_some() && !pending().any(would_take)
    });
    let report = |backlog: &super::records::Backlog| {
        let send = backlog
            .last()
            .map(|(send, tag)| (records.site(backlog.from, send.site), tag));
        let how = send
            .map(|(site, tag)| format!(" with tag {tag} in {}", call_at(site)))
            .unwrap_or_default();
        let text = format!(
            "Rank {rank} never received {} that rank {} sent{how}",
            plural(backlog.messages, "message"),
            backlog.from
        );
        Finding::new(
            DefectKind::LostMessage,
            backlog.from,
            send.map(|send| send.0),
            text,
        )
        .with_peer(rank)
    };
    unwanted.map(report).collect()
}
