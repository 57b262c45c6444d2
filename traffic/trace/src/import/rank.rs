//! Turns one rank's records into calls that do not depend on handles or on timing: wildcards become
//! what they matched, and a poll that succeeded becomes a wait.

use std::collections::{BTreeSet, HashMap, VecDeque};

use calls::call::{Call, Kind, Quorum, Role, SendMode};
use calls::stream::{self, ANY};
use calls::table::{CALLS, CallId};

use super::equivalents::equivalent;
use super::records::{Record, Records};
use super::tables::Tables;
use crate::edit::tidy;
use crate::event::{Event, NO_PEER, is_datatype, is_product, is_subject};
use crate::model::{BYTE, SELF, WORLD};

/// `MPI_UNDEFINED` in every library.
const NO_COLOUR: i64 = -32766;

pub struct Rank<'a> {
    tables: &'a mut Tables,
    rank: usize,
    events: Vec<Event>,
    /// The trace's place for each of the stream's datatypes.
    types: Vec<i64>,
    /// By handle.
    groups: HashMap<i64, usize>,
    /// How many groups were made from each.
    offspring: HashMap<usize, usize>,
    /// The places in `events` of the calls under way. Libraries give all finished sends one handle.
    requests: HashMap<i64, VecDeque<usize>>,
    busy_numbers: BTreeSet<i64>,
    /// The windows in an epoch of `MPI_Win_start`. A trace cannot hold that, and so not its accesses either.
    started: BTreeSet<usize>,
    /// By handle, the call that starts a persistent request, and the probe that matched a message.
    prepared: HashMap<i64, Event>,
}

/// What a call returned.
struct Results<'a> {
    handle: Option<i64>,
    members: &'a [i64],
    /// For each completed request or message: its place among the arguments, source, tag, and whether it was cancelled.
    statuses: &'a [[i64; 4]],
}

impl<'a> Rank<'a> {
    pub fn new(tables: &'a mut Tables, rank: usize) -> Self {
        Self {
            tables,
            rank,
            events: Vec::new(),
            types: Vec::new(),
            groups: [(stream::WORLD, WORLD), (stream::SELF, SELF)].into(),
            offspring: HashMap::new(),
            requests: HashMap::new(),
            busy_numbers: BTreeSet::new(),
            started: BTreeSet::new(),
            prepared: HashMap::new(),
        }
    }

    /// An error reads on from "rank 3".
    pub fn read(mut self, records: Records, most_calls: usize) -> Result<Vec<Event>, String> {
        let mut entered: Option<(&Call, Record)> = None;
        for record in records {
            match record.tag {
                stream::DATATYPE => self.types.push(self.tables.datatype(&record, &self.types)),
                stream::FULL => return Err("ran out of room for its calls".into()),
                stream::RETURN => {
                    let (call, arguments) = entered.take().ok_or("has a damaged stream")?;
                    let results = Results {
                        handle: record.list(1).first().copied(),
                        members: record.list(2),
                        statuses: record.list(3).as_chunks().0,
                    };
                    match record.list(0) {
                        [0] => self.add(call, arguments, Some(results)),
                        _ => self
                            .tables
                            .note_omitted(&format!("{} that returned an error", call.name)),
                    }
                }
                _ if entered.is_some() => {
                    return Err("was in several calls at once, which a replay cannot be".into());
                }
                tag => {
                    entered = Some((
                        CALLS.get(tag as usize).ok_or("has a damaged stream")?,
                        record,
                    ))
                }
            }
            if self.events.len() > most_calls {
                return Err("made more calls than a trace holds".into());
            }
        }
        if let Some((call, arguments)) = entered {
            self.add(call, arguments, None);
        }
        // A wildcard that never matched has no message to replay.
        let unmatched = |event: Event| match [Role::Source, Role::RecvTag]
            .map(|role| event.get(role))
            .contains(&Some(ANY))
        {
            true => event.with(Role::Source, [NO_PEER]).with(Role::RecvTag, [0]),
            false => event,
        };
        Ok(tidy(self.events.into_iter().map(unmatched)))
    }

    /// `results` is `None` if the call never returned.
    fn add(&mut self, call: &'static Call, mut record: Record, results: Option<Results>) {
        let position = record.list(call.arguments.len()).to_vec();
        record.lists.resize(call.arguments.len(), Vec::new());
        let raw = Event::new(call, record.lists);
        match call.kind {
            Kind::Complete(quorum) => self.complete(&raw, quorum, results),
            Kind::Start => {
                for &handle in raw.list(Role::Requests) {
                    if let Some(event) = self.prepared.get(&handle) {
                        self.push(event.clone(), Some(handle));
                    }
                }
            }
            Kind::FreeRequest => {
                let handle = raw.int(Role::Requests);
                self.prepared.remove(&handle);
                self.requests.get_mut(&handle).and_then(VecDeque::pop_front);
            }
            // A cancelled request says so in its status.
            Kind::Cancel | Kind::Finalize | Kind::CommitType | Kind::FreeType | Kind::Untracked => {
            }
            _ => {
                if self.add_call(&raw, &position, results).is_none() {
                    self.tables.note_omitted(call.name);
                }
            }
        }
    }

    fn add_call(&mut self, raw: &Event, position: &[i64], results: Option<Results>) -> Option<()> {
        let handle = results.as_ref().and_then(|results| results.handle);
        let is_making = raw.call.arguments.iter().any(|&role| is_product(role));
        if is_making && let Some(handle) = handle {
            // Whatever had this handle before was freed within another call.
            self.groups.remove(&handle);
        }
        let event = self.translate(raw)?;
        if event.is(CallId::Win_start) {
            self.started.insert(event.subject()?);
        } else if event.is(CallId::Win_complete) {
            self.started.remove(&event.subject()?);
        } else if event.call.has(Role::Target) && self.started.contains(&event.subject()?) {
            return None;
        }
        let mut event = equivalent(self.tables, &event, position)?;
        if event.peer(Role::Target).is_none() && event.call.has(Role::Target) {
            return Some(());
        } else if is_making {
            event = self.make_group(event, results.as_ref())?;
        } else if matches!(raw.call.kind, Kind::Close | Kind::FreeComm) {
            self.groups.remove(&(raw.subject()? as i64));
        } else if raw.call.kind == Kind::MatchedReceive {
            let probe = self.prepared.remove(&raw.int(Role::MessageRef))?;
            let roles = [Role::Comm, Role::Source, Role::RecvTag];
            event = roles
                .iter()
                .fold(event, |event, &role| event.with(role, probe.list(role)));
        }
        if let Some(&status) = results.and_then(|results| results.statuses.first()) {
            event = with_status(event, status);
        }
        match raw.call.kind {
            Kind::PersistentSend(_) | Kind::PersistentReceive => {
                drop(self.prepared.insert(handle?, event))
            }
            Kind::Probe if raw.call.has(Role::NewMessage) => {
                self.prepared.insert(handle?, event.clone());
                self.push(event, None);
            }
            Kind::Send(SendMode::Buffered) => self.push(event, None),
            _ => self.push(event, handle),
        }
        Some(())
    }

    /// Gives the trace's numbers to handles. `None` if the call's group is not in the trace.
    fn translate(&mut self, raw: &Event) -> Option<Event> {
        let group = match raw.subject() {
            Some(handle) => *self.groups.get(&(handle as i64))? as i64,
            None => WORLD as i64,
        };
        Some(raw.map(|role, list| {
            match role {
                _ if is_subject(role) => vec![group],
                _ if is_datatype(role) => list
                    .iter()
                    .map(|&at| self.types.get(at as usize).copied().unwrap_or(BYTE))
                    .collect(),
                Role::Info => self.tables.hints(list).into_iter().collect(),
                _ => list.to_vec(),
            }
        }))
    }

    fn make_group(&mut self, event: Event, results: Option<&Results>) -> Option<Event> {
        let parent = event.subject()?;
        let count = self.offspring.entry(parent).or_default();
        *count += 1;
        let members = match event.call.kind {
            Kind::Split => results?.members.iter().map(|&rank| rank as usize).collect(),
            _ => self.tables.trace.members(parent, &self.rank).to_vec(),
        };
        let place = members.iter().position(|&rank| rank == self.rank);
        let made = place.map(|_| self.tables.group((parent, *count, members)));
        if let Some((handle, made)) = results.and_then(|results| results.handle).zip(made) {
            self.groups.insert(handle, made);
        }
        let made = Vec::from_iter(made.map(|made| made as i64));
        if event.is(CallId::Comm_split) {
            let colour = made.first().copied().unwrap_or(NO_COLOUR);
            return Some(Event::new(
                event.call,
                vec![
                    vec![parent as i64],
                    vec![colour],
                    vec![place.unwrap_or(0) as i64],
                    made,
                ],
            ));
        }
        Some(event.map(|role, list| {
            if is_product(role) {
                made.clone()
            } else {
                list.to_vec()
            }
        }))
    }

    /// A request without a `handle` stays open until the trace ends.
    fn push(&mut self, mut event: Event, handle: Option<i64>) {
        if event.call.has(Role::NewRequest) {
            let after_last = self.busy_numbers.last().map_or(0, |last| last + 1);
            self.busy_numbers.insert(after_last);
            event = event.with(Role::NewRequest, [after_last]);
            if let Some(handle) = handle {
                self.requests
                    .entry(handle)
                    .or_default()
                    .push_back(self.events.len());
            }
        }
        self.events.push(self.tables.shared(event));
    }

    fn complete(&mut self, raw: &Event, quorum: Quorum, results: Option<Results>) {
        let handles = raw.list(Role::Requests);
        let completed: Vec<(usize, Option<[i64; 4]>)> = match results {
            _ if quorum == Quorum::Peek => return,
            Some(results) => results
                .statuses
                .iter()
                .map(|&status| (status[0] as usize, Some(status)))
                .collect(),
            None if quorum == Quorum::All && !raw.call.is_poll() => {
                (0..handles.len()).map(|at| (at, None)).collect()
            }
            None => return self.tables.note_omitted(raw.call.name),
        };
        let mut numbers = Vec::new();
        for (at, status) in completed {
            let Some(index) = handles
                .get(at)
                .and_then(|handle| self.requests.get_mut(handle)?.pop_front())
            else {
                continue;
            };
            if let Some(status) = status {
                self.events[index] = self
                    .tables
                    .shared(with_status(self.events[index].clone(), status));
            }
            numbers.push(self.events[index].int(Role::NewRequest));
            self.busy_numbers
                .remove(&self.events[index].int(Role::NewRequest));
        }
        let id = if numbers.len() > 1 || raw.is(CallId::Waitall) {
            CallId::Waitall
        } else {
            CallId::Wait
        };
        if !numbers.is_empty() {
            self.tables.note_replaced(raw.call.name, id.call().name);
            self.push(Event::of(id, &[]).with(Role::Requests, numbers), None);
        }
    }
}

fn with_status(mut event: Event, [_, source, tag, is_cancelled]: [i64; 4]) -> Event {
    // Only a receive's status is defined, apart from a send that was cancelled, which no library does.
    if event.call.has(Role::Source) && is_cancelled != 0 {
        return event.with(Role::Source, [NO_PEER]);
    }
    for (role, matched) in [(Role::Source, source), (Role::RecvTag, tag)] {
        if event.get(role) == Some(ANY) && matched >= 0 {
            event = event.with(role, [matched]);
        }
    }
    event
}
