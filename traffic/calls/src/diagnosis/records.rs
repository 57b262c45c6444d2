//! The records of a run, indexed by what the diagnoses ask: which messages are on their way, and
//! who belongs to a communicator.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use protocol::record::{
    Action, Comm, MessageBucket, Operation, RankRecord, RankState, Site, Tally,
};

use crate::call::Call;
use crate::layout::{bucket_of, channel_key};
use crate::table;

pub struct Records<'a> {
    by_rank: Vec<Option<&'a RankRecord>>,
    /// The messages on their way to each rank.
    backlogs: Vec<Vec<Backlog<'a>>>,
    /// Some rank has received more from it than its record shows, so that is out of date.
    is_stale: Vec<bool>,
    pub(super) comms: BTreeMap<u64, Vec<(u32, &'a Comm)>>,
}

/// The messages of one bucket that were sent and are not yet received.
#[derive(Clone, Copy)]
pub struct Backlog<'a> {
    pub from: u32,
    pub bucket: u32,
    pub messages: u64,
    keys: u64,
    pub sent: &'a Tally,
}

impl<'a> Backlog<'a> {
    /// Whether all its messages have this communicator and tag.
    pub fn is_all(&self, comm: u64, tag: i32) -> bool {
        self.keys == channel_key(comm, tag).wrapping_mul(self.messages)
    }

    /// The last send and its tag, if all its messages are like that one.
    pub fn last(&self) -> Option<(&'a Operation, i32)> {
        let last = self.sent.last.as_ref()?;
        match last.action {
            Action::Send { tag, .. } if self.is_all(last.comm, tag) => Some((last, tag)),
            _ => None,
        }
    }

    /// False only if none of its messages can match.
    pub fn may_match(&self, comm: u64, tag: Option<i32>) -> bool {
        match (self.last(), tag) {
            (Some((last, sent)), _) => last.comm == comm && tag.is_none_or(|tag| tag == sent),
            (None, Some(tag)) => {
                self.bucket == bucket_of(comm, tag) && (self.messages > 1 || self.is_all(comm, tag))
            }
            (None, None) => true,
        }
    }

    /// Whether the bucket's send with this number is among them, given that they are all alike.
    pub fn holds(&self, number: u32) -> bool {
        u64::from((self.sent.messages as u32).wrapping_sub(number)) < self.messages
    }
}

impl<'a> Records<'a> {
    pub fn new(ranks: u32, records: impl IntoIterator<Item = &'a RankRecord>) -> Self {
        let ranks = ranks as usize;
        let mut all = Self {
            by_rank: vec![None; ranks],
            backlogs: vec![Vec::new(); ranks],
            is_stale: vec![false; ranks],
            comms: BTreeMap::new(),
        };
        for record in records
            .into_iter()
            .filter(|record| (record.rank as usize) < ranks)
        {
            all.by_rank[record.rank as usize] = Some(record);
        }
        for record in all.iter().collect::<Vec<_>>() {
            for comm in &record.comms {
                all.comms
                    .entry(comm.id)
                    .or_default()
                    .push((record.rank, comm));
            }
            record
                .buckets
                .iter()
                .for_each(|bucket| all.balance(record.rank, bucket));
        }
        all
    }

    fn balance(&mut self, rank: u32, bucket: &'a MessageBucket) {
        let Some(peer) = self.get(bucket.peer) else {
            return;
        };
        let far_end = far_end(peer, rank, bucket);
        let count =
            |tally: Option<&Tally>| tally.map_or((0, 0), |tally| (tally.messages, tally.keys));
        if count(bucket.received.as_ref()).0 > count(far_end.and_then(|far| far.sent.as_ref())).0 {
            self.is_stale[bucket.peer as usize] = true;
        }
        let (received, keys) = count(far_end.and_then(|far| far.received.as_ref()));
        if let Some(sent) = bucket.sent.as_ref().filter(|sent| sent.messages > received) {
            let (messages, keys) = (sent.messages - received, sent.keys.wrapping_sub(keys));
            self.backlogs[bucket.peer as usize].push(Backlog {
                from: rank,
                bucket: bucket.bucket,
                messages,
                keys,
                sent,
            });
        }
    }

    pub(super) fn ranks(&self) -> u32 {
        self.by_rank.len() as u32
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &'a RankRecord> + use<'a, '_> {
        self.by_rank.iter().flatten().copied()
    }

    pub(super) fn get(&self, rank: u32) -> Option<&'a RankRecord> {
        *self.by_rank.get(rank as usize)?
    }

    /// The record, if it has counted all of the rank's messages and collectives.
    pub(super) fn complete(&self, rank: u32) -> Option<&'a RankRecord> {
        self.get(rank)
            .filter(|record| !record.has_gaps && !self.is_stale[rank as usize])
    }

    pub(super) fn stands_still(&self, rank: u32) -> bool {
        self.get(rank)
            .is_some_and(|record| record.state != RankState::Active)
    }

    /// Whether the rank's record is complete, and it will make no further call.
    pub(super) fn has_ended(&self, rank: u32) -> bool {
        let state = self.complete(rank).map(|record| record.state);
        matches!(
            state,
            Some(RankState::Finalizing | RankState::Finalized | RankState::Exited)
        )
    }

    /// What has been sent to `rank` and not received, by sender. `from` narrows it to one.
    pub(super) fn backlogs(&self, rank: u32, from: Option<u32>) -> &[Backlog<'a>] {
        let all = self
            .backlogs
            .get(rank as usize)
            .map_or(&[][..], Vec::as_slice);
        let Some(from) = from else { return all };
        &all[all.partition_point(|backlog| backlog.from < from)
            ..all.partition_point(|backlog| backlog.from <= from)]
    }

    /// All members of a communicator, if each has a complete record that shows it.
    pub(super) fn members(&self, comm: u64) -> Option<&[(u32, &'a Comm)]> {
        let members = self.comms.get(&comm)?;
        let is_whole = members.len() == members[0].1.members as usize;
        (is_whole
            && members
                .iter()
                .all(|&(rank, _)| self.complete(rank).is_some()))
        .then_some(members)
    }

    pub(super) fn site(&self, rank: u32, site: usize) -> &'a Site {
        static UNKNOWN: LazyLock<Site> = LazyLock::new(|| Site {
            call: "MPI".into(),
            ..Site::default()
        });
        self.get(rank)
            .and_then(|record| record.sites.get(site))
            .unwrap_or(&UNKNOWN)
    }

    pub(super) fn call(&self, rank: u32, site: usize) -> Option<&'static Call> {
        table::named(&self.site(rank, site).call)
    }
}

/// The peer's end of a bucket of `rank`.
pub fn far_end<'a>(
    peer: &'a RankRecord,
    rank: u32,
    bucket: &MessageBucket,
) -> Option<&'a MessageBucket> {
    let place = peer
        .buckets
        .binary_search_by_key(&(rank, bucket.bucket), |far| (far.peer, far.bucket));
    Some(&peer.buckets[place.ok()?])
}
