//! Whom each rank waits for, and which ranks nobody can ever release.
//!
//! A rank is stuck if every rank that it waits for is stuck or has ended. That is less than could be
//! proved, since one such rank may be enough, but it never ends a run in which a rank still works
//! towards the wait.

use std::collections::HashMap;

use itertools::Itertools;
use protocol::diagnosis::DefectKind;
use protocol::record::{Action, Operation, RankRecord, RankState, Wait};

use super::collectives;
use super::records::Records;
use crate::call::{Kind, Quorum, SendMode};

/// Every library buffers a message of up to this many bytes, so its send waits for no receive.
const ALWAYS_BUFFERED: u64 = 256;

/// Those who could end a wait.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Target {
    Rank(u32),
    /// Any member of this communicator.
    Member(u64),
    /// The members that have not entered this collective.
    Latecomers {
        comm: u64,
        number: u32,
    },
}

#[derive(Clone, Copy)]
enum Need {
    /// It cannot complete until the target acts.
    Certain(Target),
    /// The standard lets the library make it wait for the target, or complete it sooner.
    Likely(Target),
    /// It lacks only the work of the library, here and on this rank.
    Matched(Option<u32>),
    /// It may wait for a rank that is at work.
    Unknown,
}

/// An operation that holds a rank up.
#[derive(Clone, Copy)]
pub struct Blocker<'a> {
    pub rank: u32,
    pub wait: &'a Wait,
    pub operation: &'a Operation,
    pub target: Target,
}

/// Whether ranks that only idle count as unable to move.
#[derive(Clone, Copy, PartialEq)]
pub enum Idlers {
    MayMove,
    StayPut,
}

pub struct Waits<'a> {
    /// What holds each rank up. Nothing does if it has ended, or may go on by itself.
    pub blockers: Vec<Vec<Blocker<'a>>>,
    pub is_stuck: Vec<bool>,
}

impl<'a> Waits<'a> {
    pub fn of(records: &Records<'a>, idlers: Idlers) -> Self {
        let mut solver = Solver {
            records,
            idlers,
            is_all_still: (0..records.ranks()).all(|rank| records.stands_still(rank)),
            targets: HashMap::new(),
            mismatches: HashMap::new(),
            room: HashMap::new(),
        };
        let blockers: Vec<_> = (0..records.ranks())
            .map(|rank| solver.blockers(rank).unwrap_or_default())
            .collect();
        let mut waiters: HashMap<Target, Vec<u32>> = HashMap::new();
        for blocker in blockers.iter().flatten() {
            waiters
                .entry(blocker.target)
                .or_default()
                .push(blocker.rank);
        }
        let mut memberships: Vec<Vec<Target>> = vec![Vec::new(); blockers.len()];
        for &target in waiters.keys() {
            solver
                .ranks_of(target)
                .into_iter()
                .flatten()
                .for_each(|&rank| memberships[rank as usize].push(target));
        }
        let mut is_stuck: Vec<_> = (0..)
            .zip(&blockers)
            .map(|(rank, own)| !own.is_empty() || records.has_ended(rank))
            .collect();
        let mut released: Vec<usize> = (0..blockers.len())
            .filter(|&rank| !is_stuck[rank])
            .collect();
        while let Some(rank) = released.pop() {
            for waiter in memberships[rank]
                .iter()
                .filter_map(|target| waiters.remove(target))
                .flatten()
            {
                released.extend(
                    std::mem::take(&mut is_stuck[waiter as usize]).then_some(waiter as usize),
                );
            }
        }
        Self { blockers, is_stuck }
    }

    /// The blockers of the ranks that are stuck in a call.
    pub fn stuck_blockers(&self) -> impl Iterator<Item = &Blocker<'a>> {
        self.blockers
            .iter()
            .flatten()
            .filter(|blocker| self.is_stuck[blocker.rank as usize])
    }
}

/// The ranks that a target stands for; `None` if some are unknown.
pub fn ranks_of(records: &Records, target: Target) -> Option<Vec<u32>> {
    Some(match target {
        Target::Rank(rank) => vec![Some(rank).filter(|&rank| rank < records.ranks())?],
        Target::Member(comm) => records
            .members(comm)?
            .iter()
            .map(|member| member.0)
            .collect(),
        Target::Latecomers { comm, number } => {
            let is_late = |entered: u32| (number.wrapping_sub(entered) as i32) > 0;
            let members = records.members(comm)?.iter();
            members
                .filter(|member| is_late(member.1.collectives))
                .map(|member| member.0)
                .collect()
        }
    })
}

/// A receive's communicator, source and tag.
type Filter = (u64, Option<u32>, Option<i32>);

struct Solver<'a, 'b> {
    records: &'b Records<'a>,
    idlers: Idlers,
    is_all_still: bool,
    targets: HashMap<Target, Option<Vec<u32>>>,
    /// By communicator: whether all members stand still, and whether their collectives differ.
    mismatches: HashMap<u64, (bool, bool)>,
    /// By rank: how many receives it has posted of each kind.
    room: HashMap<u32, HashMap<Filter, usize>>,
}

impl<'a> Solver<'a, '_> {
    fn ranks_of(&mut self, target: Target) -> Option<&Vec<u32>> {
        self.targets
            .entry(target)
            .or_insert_with(|| ranks_of(self.records, target))
            .as_ref()
    }

    /// `None` if the rank may go on by itself.
    fn blockers(&mut self, rank: u32) -> Option<Vec<Blocker<'a>>> {
        let record = self.records.complete(rank)?;
        let is_held = record.state == RankState::Blocked
            || (record.state, self.idlers) == (RankState::Idle, Idlers::StayPut);
        if !is_held || record.failure.is_some() {
            return None;
        }
        let needs = self.needs(record);
        let each: Option<Vec<_>> = record
            .waits
            .iter()
            .map(|wait| self.hold_up(record, wait, &needs))
            .collect();
        Some(each?.concat())
    }

    fn hold_up(
        &mut self,
        record: &'a RankRecord,
        wait: &'a Wait,
        needs: &[Need],
    ) -> Option<Vec<Blocker<'a>>> {
        let rank = record.rank;
        let (mut certain, mut likely) = (Vec::new(), Vec::new());
        let (mut has_matched, mut is_explained) = (wait.has_untracked, wait.has_untracked);
        for &at in &wait.operations {
            let blocker = |target| Blocker {
                rank,
                wait,
                operation: &record.pending[at],
                target,
            };
            match *needs.get(at)? {
                Need::Certain(target) => certain.push(blocker(target)),
                Need::Likely(target) => likely.push(blocker(target)),
                Need::Unknown => (has_matched, is_explained) = (true, true),
                Need::Matched(peer) => {
                    has_matched = true;
                    is_explained |= peer.is_some_and(|peer| !self.records.stands_still(peer));
                }
            }
        }
        let call = self.records.call(rank, wait.site)?;
        // A loop may poll only to keep the library going, until another rank sets a flag in memory.
        if call.is_poll() && !self.is_all_still {
            return None;
        }
        let needs_all = !matches!(
            call.kind,
            Kind::Complete(Quorum::Any | Quorum::Some | Quorum::TestSome)
        );
        let blockers = match needs_all {
            true if !certain.is_empty() => certain,
            // The library may have completed them, and be waiting for something else.
            true if is_explained => return None,
            false if has_matched => return None,
            _ => [certain, likely].concat(),
        };
        let is_known = blockers
            .iter()
            .all(|blocker| self.ranks_of(blocker.target).is_some());
        (is_known && !blockers.is_empty()).then_some(blockers)
    }

    /// What each pending operation needs to complete.
    fn needs(&mut self, record: &RankRecord) -> Vec<Need> {
        let (records, rank) = (self.records, record.rank);
        // Receives with one source and tag take their messages in the order of posting.
        let mut posted: HashMap<Filter, u64> = HashMap::new();
        let need = |operation: &Operation| match operation.action {
            Action::Receive { from, tag } | Action::Probe { from, tag } => {
                let backlogs = records
                    .backlogs(rank, from)
                    .iter()
                    .filter(|backlog| backlog.may_match(operation.comm, tag));
                let (sender, available) = backlogs.fold((None, 0), |(_, sum), backlog| {
                    (Some(backlog.from), sum + backlog.messages)
                });
                let earlier = posted.entry((operation.comm, from, tag)).or_default();
                let is_matched = available > *earlier;
                *earlier += u64::from(matches!(operation.action, Action::Receive { .. }));
                if is_matched {
                    Need::Matched(sender)
                } else {
                    Need::Certain(from.map_or(Target::Member(operation.comm), Target::Rank))
                }
            }
            Action::Send { to, tag, number } => self.need_of_send(rank, operation, to, tag, number),
            Action::Collective { number, .. } => self.need_of_collective(operation.comm, number),
            Action::Received { from, .. } => Need::Matched(Some(from)),
            Action::Other | Action::Await(_) => Need::Matched(None),
        };
        record.pending.iter().map(need).collect()
    }

    fn need_of_send(
        &mut self,
        rank: u32,
        send: &Operation,
        to: u32,
        tag: i32,
        number: u32,
    ) -> Need {
        let need = match send_mode(self.records, rank, send) {
            SendMode::Synchronous => Need::Certain(Target::Rank(to)),
            SendMode::Standard if send.data.bytes > ALWAYS_BUFFERED => {
                Need::Likely(Target::Rank(to))
            }
            SendMode::Standard | SendMode::Buffered | SendMode::Ready => {
                return Need::Matched(None);
            }
        };
        let Some(receiver) = self.records.complete(to) else {
            return need;
        };
        let mut backlogs = self.records.backlogs(to, Some(rank)).iter();
        let Some(backlog) =
            backlogs.find(|backlog| backlog.is_all(send.comm, tag) && backlog.holds(number))
        else {
            return Need::Matched(Some(to));
        };
        let room = self.room.entry(to).or_insert_with(|| {
            let filter = |operation: &Operation| match operation.action {
                Action::Receive { from, tag } | Action::Probe { from, tag } => {
                    Some((operation.comm, from, tag))
                }
                _ => None,
            };
            receiver.pending.iter().filter_map(filter).counts()
        });
        let filters = [
            (Some(rank), Some(tag)),
            (Some(rank), None),
            (None, Some(tag)),
            (None, None),
        ];
        let receives: usize = filters
            .iter()
            .filter_map(|&(from, tag)| room.get(&(send.comm, from, tag)))
            .sum();
        // Later sends of the bucket may have had other tags, so it is at least this far back.
        let later = u64::from((backlog.sent.messages as u32).wrapping_sub(number));
        if backlog.messages - later > receives as u64 {
            need
        } else {
            Need::Matched(Some(to))
        }
    }

    fn need_of_collective(&mut self, comm: u64, number: u32) -> Need {
        if !self.mismatches.contains_key(&comm) {
            let members = self.records.members(comm);
            let is_still = members.is_some_and(|members| {
                members
                    .iter()
                    .all(|member| self.records.stands_still(member.0))
            });
            let mismatch = is_still
                .then(|| collectives::mismatch(self.records, comm))
                .flatten();
            self.mismatches.insert(
                comm,
                (
                    is_still,
                    mismatch.is_some_and(|found| found.kind != Some(DefectKind::Corruption)),
                ),
            );
        }
        let (is_still, differs) = self.mismatches[&comm];
        let target = Target::Latecomers { comm, number };
        match self.ranks_of(target) {
            _ if !is_still => Need::Unknown,
            Some(late) if differs || !late.is_empty() => Need::Likely(target),
            _ => Need::Matched(None),
        }
    }
}

pub fn send_mode(records: &Records, rank: u32, send: &Operation) -> SendMode {
    match records.call(rank, send.site).map(|call| call.kind) {
        Some(Kind::Send(mode) | Kind::PersistentSend(mode)) => mode,
        _ => SendMode::Standard,
    }
}
