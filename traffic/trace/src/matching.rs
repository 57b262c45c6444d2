//! Joins the calls of different ranks into operations: a message, a collective, or one rank's access.

use std::collections::HashMap;

use calls::call::{Kind, Role};
use calls::table::CallId;

use crate::event::{Event, RECEIVED, SENT, Side};
use crate::model::{BadTrace, SELF, Trace, WORLD};

/// Where a call stands in a trace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct At {
    pub rank: usize,
    pub index: usize,
}

#[derive(Debug)]
pub struct Operation {
    /// The send and the receive, or a call for each member. Some are missing if the run was cut short.
    pub parts: Vec<Option<At>>,
    pub is_message: bool,
    /// It cannot stay without this earlier operation, which made its communicator, view or epoch.
    pub needs: Option<usize>,
    /// It ends what `needs` began, and so stays whenever that does.
    pub is_closing: bool,
}

/// The operations that one call takes part in. A wait has none.
#[derive(Clone, Copy, Default)]
pub struct Links {
    /// A send, a collective or an access.
    pub own: Option<usize>,
    /// The message that it receives or probes for.
    pub incoming: Option<usize>,
}

#[derive(Default)]
pub struct Matching {
    pub operations: Vec<Operation>,
    /// For each call of each rank.
    pub links: Vec<Vec<Links>>,
    /// The operation that made each communicator, window and file.
    pub makers: HashMap<usize, usize>,
}

/// Calls match if they have the same channel, and the same place in it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Channel {
    Message {
        group: usize,
        from: usize,
        to: usize,
        tag: i64,
    },
    /// The rank tells apart the ranks' own `MPI_COMM_SELF`.
    Collective { group: usize, rank: Option<usize> },
}

/// What is open on the rank whose calls are being matched.
#[derive(Default)]
struct Open {
    /// How many calls the rank has made on a channel, by their place in `parts`.
    counts: HashMap<(Channel, usize), usize>,
    /// By group, the operation that its calls need: its maker, or a file's latest view.
    groups: HashMap<usize, usize>,
    /// The locks, by window and target.
    locks: HashMap<(usize, Option<usize>), usize>,
    /// The windows that have had a fence, and whether an access awaits the next one.
    fenced: HashMap<usize, bool>,
}

impl Matching {
    /// The arguments must be in range: see `legality`.
    pub fn of(trace: &Trace) -> Result<Self, BadTrace> {
        let mut matcher = Matcher {
            trace,
            matching: Self::default(),
            channels: HashMap::new(),
            open: Open::default(),
        };
        for (rank, events) in trace.ranks.iter().enumerate() {
            matcher.open = Open::default();
            let link = |(index, event): (usize, &Event)| {
                let why = || {
                    format!(
                        "rank {rank} calls {} outside an epoch, or on something that is not open",
                        event.call.name
                    )
                };
                matcher
                    .link(event, At { rank, index })
                    .ok_or_else(|| BadTrace::Illegal(why()))
            };
            let links = events
                .iter()
                .enumerate()
                .map(link)
                .collect::<Result<_, _>>()?;
            matcher.matching.links.push(links);
        }
        Ok(matcher.matching)
    }
}

impl Operation {
    pub fn calls<'a>(&'a self, trace: &'a Trace) -> impl Iterator<Item = (At, &'a Event)> {
        let parts = self.parts.iter().flatten();
        parts.map(|&at| (at, &trace.ranks[at.rank][at.index]))
    }

    pub fn is_complete(&self) -> bool {
        self.parts.iter().all(Option::is_some)
    }
}

struct Matcher<'a> {
    trace: &'a Trace,
    matching: Matching,
    /// The operations of each, in order.
    channels: HashMap<Channel, Vec<usize>>,
    open: Open,
}

impl Matcher<'_> {
    /// `None` if the call's communicator, window, file or epoch is not open.
    fn link(&mut self, event: &Event, at: At) -> Option<Links> {
        let Some(group) = event.subject() else {
            return Some(Links::default());
        };
        let needs = match group {
            WORLD | SELF => None,
            _ => Some(*self.open.groups.get(&group)?),
        };
        if event.is_point_to_point() {
            let [own, incoming] =
                [SENT, RECEIVED].map(|side| self.message(event, at, &side, needs));
            return Some(Links { own, incoming });
        }
        let own = match event.is_collective() {
            true => self.collective(event, at, group, needs)?,
            false => self.access(event, at, group, needs)?,
        };
        Some(Links {
            own: Some(own),
            incoming: None,
        })
    }

    fn add(&mut self, parts: usize, needs: Option<usize>) -> usize {
        self.matching.operations.push(Operation {
            parts: vec![None; parts],
            is_message: false,
            needs,
            is_closing: false,
        });
        self.matching.operations.len() - 1
    }

    /// The operation that this rank's next call as `part` on the channel belongs to.
    fn next(&mut self, channel: Channel, part: usize, parts: usize, needs: Option<usize>) -> usize {
        let place = self.open.counts.get(&(channel, part)).copied().unwrap_or(0);
        if let Some(&known) = self.channels.entry(channel).or_default().get(place) {
            return known;
        }
        let new = self.add(parts, needs);
        self.channels.entry(channel).or_default().push(new);
        new
    }

    fn take_part(&mut self, channel: Channel, operation: usize, part: usize, at: At) {
        *self.open.counts.entry((channel, part)).or_default() += 1;
        self.matching.operations[operation].parts[part] = Some(at);
    }

    fn message(
        &mut self,
        event: &Event,
        at: At,
        side: &Side,
        needs: Option<usize>,
    ) -> Option<usize> {
        let (group, tag) = (event.subject()?, event.int(side.tag));
        let peer = self.trace.members(group, &at.rank)[event.peer(side.peer)?];
        let (part, from, to) = if *side == SENT {
            (0, at.rank, peer)
        } else {
            (1, peer, at.rank)
        };
        let channel = Channel::Message {
            group,
            from,
            to,
            tag,
        };
        let operation = self.next(channel, part, 2, needs);
        self.matching.operations[operation].is_message = true;
        if event.call.kind != Kind::Probe {
            self.take_part(channel, operation, part, at);
        }
        Some(operation)
    }

    fn collective(
        &mut self,
        event: &Event,
        at: At,
        group: usize,
        needs: Option<usize>,
    ) -> Option<usize> {
        let ends = matches!(event.call.kind, Kind::Close | Kind::FreeComm);
        // Fences open and close epochs for every access, so they stay with their window.
        let is_closing = ends || event.is(CallId::Win_fence);
        let needs = if is_closing {
            Some(*self.matching.makers.get(&group)?)
        } else {
            needs
        };
        if event.is(CallId::Win_fence) {
            self.open.fenced.insert(group, false);
        } else if ends && self.open.fenced.remove(&group) == Some(true) {
            return None;
        }
        let rank = (group == SELF).then_some(at.rank);
        let (channel, member) = (
            Channel::Collective { group, rank },
            self.trace.member(group, at.rank)?,
        );
        let operation = self.next(
            channel,
            member,
            self.trace.members(group, &at.rank).len(),
            needs,
        );
        self.take_part(channel, operation, member, at);
        self.matching.operations[operation].is_closing = is_closing;
        if let Some(made) = event.product() {
            self.matching.makers.insert(made, operation);
            self.open.groups.insert(made, operation);
        } else if event.is(CallId::File_set_view) {
            // A later view can stay without the earlier ones.
            self.matching.operations[operation].needs = self.matching.makers.get(&group).copied();
            self.open.groups.insert(group, operation);
        } else if ends {
            self.open.groups.remove(&group);
        }
        Some(operation)
    }

    fn access(
        &mut self,
        event: &Event,
        at: At,
        group: usize,
        needs: Option<usize>,
    ) -> Option<usize> {
        let key = (group, event.peer(Role::Target));
        let locks = event.is(CallId::Win_lock) || event.is(CallId::Win_lock_all);
        let unlocks = event.is(CallId::Win_unlock) || event.is(CallId::Win_unlock_all);
        let covers = |&(window, target): &(usize, Option<usize>)| {
            window == group && (target == key.1 || target.is_none() || key.1.is_none())
        };
        let lock = match unlocks {
            true => Some(self.open.locks.remove(&key)?),
            false => self
                .open
                .locks
                .iter()
                .filter(|lock| covers(lock.0))
                .map(|lock| *lock.1)
                .min(),
        };
        if event.call.has(Role::Win) && !locks && lock.is_none() {
            // Without a lock, data may move only between fences.
            let moves_data = event.call.has(Role::Aint);
            *self.open.fenced.get_mut(&group).filter(|_| moves_data)? = true;
        }
        let operation = self.add(1, lock.or(needs));
        self.matching.operations[operation].parts[0] = Some(at);
        self.matching.operations[operation].is_closing = unlocks;
        if locks {
            self.open.locks.insert(key, operation);
        }
        Some(operation)
    }
}
