//! Chooses what a report holds, so that its size suits the number of ranks that send one.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;
use protocol::diagnosis::Times;
use protocol::record::{
    Action, Comm, Data, Failure, FailureCause, MessageBucket, Operation, RankRecord, RankState,
    Tally, Wait,
};

use super::misuse;
use super::sites::{SiteNames, Symbols};
use crate::element::OPERATORS;
use crate::layout::{self, ANY, Entry, FrameState, RECENT, Record, flag};

/// Up to this many ranks, a report leaves nothing out.
const SMALL_WORLD: u32 = 64;
/// A report from a larger world keeps this many communicators, last messages and, if its rank ended
/// well, peers.
const MOST_OF_EACH: usize = 32;
const TOP_SITES: usize = 10;
/// The logs of all ranks together hold about this many operations.
const ALL_LOGS: usize = 1 << 14;
const MOST_PENDING: usize = 1024;

pub fn read(record: &Record, state: RankState, symbols: &mut dyn Symbols) -> RankRecord {
    let header = &record.header;
    let mut names = SiteNames {
        record,
        symbols,
        named: Vec::new(),
        places: HashMap::new(),
    };
    let by_time = (0..)
        .zip(record.sites.as_slice())
        .sorted_by_key(|(_, site)| Reverse(site.nanoseconds));
    for (site, _) in by_time.take(TOP_SITES) {
        names.number(site);
    }
    let mut report = RankRecord {
        rank: header.world_rank,
        state,
        failure: failure(&mut names),
        has_gaps: header.has_gaps != 0,
        defects: misuse::all(&mut names),
        times: times(record),
        ..RankRecord::default()
    };
    if state == RankState::Finalized && header.world_size > SMALL_WORLD && header.verify == 0 {
        (report.buckets, report.has_gaps) = (busiest_peers(record), true);
    } else {
        add_waits(&mut names, &mut report);
        let first = header.operations.saturating_sub(RECENT as u64);
        report.recent = (first..header.operations)
            .map(|at| operation(&mut names, &record.recent[at as usize % RECENT]))
            .collect();
        report.buckets = buckets(&mut names);
        report.comms = comms(&mut names);
    }
    if state == RankState::Finalized && header.is_threaded == 0 {
        let log = record
            .log
            .as_slice()
            .iter()
            .take(ALL_LOGS / header.world_size.max(1) as usize);
        report.log = log.map(|entry| operation(&mut names, entry)).collect();
    }
    RankRecord {
        sites: names.named,
        ..report
    }
}

fn failure(names: &mut SiteNames) -> Option<Failure> {
    let header = &names.record.header;
    let cause = match layout::Failure::from(header.failure) {
        layout::Failure::None => return None,
        layout::Failure::Abort => FailureCause::Abort(header.failure_code),
        layout::Failure::Truncation => FailureCause::Truncation(header.message.to_string()),
        layout::Failure::Error => FailureCause::Error(header.message.to_string()),
    };
    Some(Failure {
        site: names.number(header.failure_site),
        cause,
    })
}

fn times(record: &Record) -> Times {
    let header = &record.header;
    let seconds = |nanoseconds: u64| nanoseconds as f64 / 1e9;
    let [point_to_point, collectives, io] = header.nanoseconds.map(seconds);
    // Threads may be in MPI at the same time, for longer than the run in all.
    let compute =
        seconds(header.ended.saturating_sub(header.started)) - point_to_point - collectives - io;
    Times {
        compute: compute.max(0.0),
        point_to_point,
        collectives,
        io,
    }
}

fn add_waits(names: &mut SiteNames, report: &mut RankRecord) {
    let record = names.record;
    let is_waiting = |frame: &&layout::Frame| FrameState::from(frame.state) != FrameState::Outside;
    let frames = record.frames.iter().filter(is_waiting).collect_vec();
    let is_awaited = |slot: &layout::Slot| frames.iter().any(|frame| frame.stamp == slot.stamp);
    let is_probe =
        |slot: &layout::Slot| layout::Action::from(slot.entry.action) == layout::Action::Probe;
    let slots = record
        .slots
        .as_slice()
        .iter()
        .filter(|slot| slot.stamp != 0 && (is_awaited(slot) || !is_probe(slot)));
    let mut slots = slots
        .sorted_by_key(|slot| (is_probe(slot), slot.entry.order))
        .collect_vec();
    if slots.len() > MOST_PENDING {
        report.has_gaps = true;
        slots.retain(|slot| is_awaited(slot));
        slots.truncate(MOST_PENDING);
    }
    report.pending = slots
        .iter()
        .map(|slot| operation(names, &slot.entry))
        .collect();
    let wait = |frame: &layout::Frame| Wait {
        site: names.number(frame.site),
        operations: slots
            .iter()
            .positions(|slot| slot.stamp == frame.stamp)
            .collect(),
        has_untracked: frame.has_untracked != 0,
    };
    report.waits = frames.into_iter().map(wait).collect();
}

fn data(record: &Record, entry: &Entry) -> Data {
    let unless =
        |flag: u8, hash| (record.header.verify != 0 && entry.flags & flag == 0).then_some(hash);
    Data {
        bytes: entry.bytes,
        element: (entry.element, entry.element_size),
        signature: unless(flag::UNTYPED, entry.signature),
        payload: unless(flag::UNHASHED, entry.payload),
    }
}

fn operation(names: &mut SiteNames, entry: &Entry) -> Operation {
    let (peer, tag) = (
        u32::try_from(entry.peer).ok(),
        (entry.tag != ANY).then_some(entry.tag),
    );
    let is_delivered = entry.flags & flag::DELIVERED != 0;
    let mut data = data(names.record, entry);
    let action = match layout::Action::from(entry.action) {
        layout::Action::Other => Action::Other,
        layout::Action::Await => Action::Await(entry.sequence as usize),
        layout::Action::Send => Action::Send {
            to: entry.peer as u32,
            tag: entry.tag,
            number: entry.sequence,
        },
        layout::Action::Receive if is_delivered => Action::Received {
            from: entry.peer as u32,
            tag: entry.tag,
            by_wildcard: entry.flags & flag::WILDCARD != 0,
        },
        layout::Action::Receive => Action::Receive { from: peer, tag },
        layout::Action::Probe => Action::Probe { from: peer, tag },
        layout::Action::Collective => Action::Collective {
            number: entry.sequence,
            root: peer,
            operator: entry.operator.checked_sub(1).map(|at| {
                match OPERATORS.get(usize::from(at)) {
                    Some(name) => format!("MPI_{name}"),
                    None => "an operator of its own".into(),
                }
            }),
        },
    };
    match action {
        Action::Send { .. } | Action::Received { .. } => {}
        Action::Collective { .. } => data.payload = data.payload.filter(|_| is_delivered),
        _ => (data.signature, data.payload) = (None, None),
    }
    Operation {
        site: names.number(entry.site),
        action,
        comm: entry.comm,
        data,
    }
}

/// Sorted by peer and bucket.
fn buckets(names: &mut SiteNames) -> Vec<MessageBucket> {
    let record = names.record;
    let all = record.buckets.as_slice();
    let mut orders = all
        .iter()
        .map(|bucket| bucket.sent.last.order)
        .sorted()
        .rev();
    let oldest_kept = orders
        .nth(MOST_OF_EACH)
        .filter(|_| record.header.world_size > SMALL_WORLD);
    let mut tally = |tally: &layout::Tally| {
        let layout::Tally {
            messages,
            bytes,
            keys,
            signature,
            payload,
            flags,
            last,
        } = *tally;
        let total = Entry {
            bytes,
            signature,
            payload,
            flags: flags as u8,
            element: 0,
            ..last
        };
        let is_recent =
            record.header.verify != 0 || oldest_kept.is_none_or(|oldest| last.order >= oldest);
        let is_kept = is_recent && layout::Action::from(last.action) != layout::Action::Other;
        (messages > 0).then(|| Tally {
            messages,
            keys,
            total: data(record, &total),
            last: is_kept.then(|| operation(names, &last)),
        })
    };
    let bucket = |bucket: &layout::MessageBucket| MessageBucket {
        peer: bucket.peer,
        bucket: bucket.bucket,
        sent: tally(&bucket.sent),
        received: tally(&bucket.received),
    };
    all.iter()
        .sorted_by_key(|bucket| (bucket.peer, bucket.bucket))
        .map(bucket)
        .collect()
}

/// Enough to show who talks to whom.
fn busiest_peers(record: &Record) -> Vec<MessageBucket> {
    let sent = record
        .buckets
        .as_slice()
        .iter()
        .map(|bucket| (bucket.peer, (bucket.sent.bytes, bucket.sent.messages)));
    let sums = sent
        .into_grouping_map()
        .reduce(|a, _, b| (a.0.saturating_add(b.0), a.1.saturating_add(b.1)));
    let busiest = sums
        .into_iter()
        .k_largest_by_key(MOST_OF_EACH, |&(_, sum)| sum)
        .sorted();
    let bucket = |(peer, (bytes, messages))| {
        let sent = Tally {
            messages,
            total: Data {
                bytes,
                ..Data::default()
            },
            ..Tally::default()
        };
        MessageBucket {
            peer,
            sent: Some(sent),
            ..MessageBucket::default()
        }
    };
    busiest.map(bucket).collect()
}

fn comms(names: &mut SiteNames) -> Vec<Comm> {
    let record = names.record;
    let most = if record.header.world_size > SMALL_WORLD {
        MOST_OF_EACH
    } else {
        usize::MAX
    };
    let last_use = |comm: &&layout::Comm| {
        (
            comm.id == layout::WORLD,
            comm.recent.iter().map(|entry| entry.order).max(),
        )
    };
    let shared = record
        .comms
        .as_slice()
        .iter()
        .filter(|comm| comm.members > 1 || comm.id == layout::WORLD)
        .sorted_by_key(last_use)
        .rev();
    let comm = |(age, comm): (usize, &layout::Comm)| {
        let recent = comm
            .recent
            .iter()
            .filter(|entry| entry.sequence > 0 && age < MOST_OF_EACH);
        Comm {
            id: comm.id,
            members: comm.members,
            collectives: comm.collectives,
            recent: recent
                .sorted_by_key(|entry| entry.sequence)
                .map(|entry| operation(names, entry))
                .collect(),
            agreement: comm.agreement,
            sizes: comm.sizes,
            balance: (record.header.verify != 0 && comm.flags == 0).then_some(comm.balance),
        }
    };
    shared.take(most).enumerate().map(comm).collect()
}
