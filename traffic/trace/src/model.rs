//! A trace in memory.

use std::collections::BTreeMap;

use calls::call::Role;
use itertools::Itertools;

use crate::block::Layout;
use crate::datatype::Datatype;
use crate::event::{Event, RECEIVED, SENT, Side};

/// The name of a trace in the folder of its run.
pub const FILE_NAME: &str = "calls.trace";

/// Places in `Trace::groups`.
pub const WORLD: usize = 0;
pub const SELF: usize = 1;

/// The place of `MPI_BYTE` in `Trace::types`.
pub const BYTE: i64 = 0;

/// The most calls of all ranks together.
pub const MOST_CALLS: usize = 20_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// Each rank's calls.
    pub ranks: Vec<Vec<Event>>,
    pub types: Vec<Datatype>,
    /// For each communicator, window and file, the world ranks of its members. `SELF` has none.
    pub groups: Vec<Vec<usize>>,
    pub hints: Vec<BTreeMap<String, String>>,
    /// How often a replay goes through all the calls.
    pub rounds: u32,
    /// The program's calls that the trace holds in another form, and that form.
    pub replaced: BTreeMap<String, String>,
    /// The program's calls that cannot be replayed, and how many of each there were.
    pub omitted: BTreeMap<String, u64>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadTrace {
    /// The file or stream is cut off, foreign or too large.
    #[error("{0}")]
    Unreadable(String),
    /// The calls break a rule of MPI, so a failure in their replay would say nothing about the library.
    #[error("the calls are not legal MPI: {0}")]
    Illegal(String),
}

impl Trace {
    pub fn empty(ranks: usize) -> Self {
        Self {
            ranks: vec![Vec::new(); ranks],
            types: vec![Datatype::byte()],
            groups: vec![(0..ranks).collect(), Vec::new()],
            hints: Vec::new(),
            rounds: 1,
            replaced: BTreeMap::new(),
            omitted: BTreeMap::new(),
        }
    }

    pub fn ranks(&self) -> u32 {
        self.ranks.len() as u32
    }

    /// Of all ranks together, in one round.
    pub fn calls(&self) -> usize {
        self.ranks.iter().map(Vec::len).sum()
    }

    /// Such as "MPI_Send", in the order in which they first appear.
    pub fn call_names(&self) -> Vec<&'static str> {
        let events = self.ranks.iter().flatten();
        events.map(|event| event.call.name).unique().collect()
    }

    /// Its first few kinds of call, such as "MPI_Send of 9408 bytes, MPI_Recv of 9408 bytes".
    pub fn outline(&self) -> String {
        let describe = |event: &Event| {
            let bytes = [SENT, RECEIVED]
                .map(|side| self.bytes(event, &side, 0))
                .into_iter()
                .max();
            match bytes
                .filter(|_| event.call.has(Role::SendBuffer) || event.call.has(Role::RecvBuffer))
            {
                Some(bytes) if !event.call.is_uneven() => {
                    format!("{} of {bytes} bytes", event.call.name)
                }
                _ => event.call.name.into(),
            }
        };
        self.ranks
            .iter()
            .flatten()
            .map(describe)
            .unique()
            .take(10)
            .join(", ")
    }

    /// A sentence for each way in which a replay differs from the program.
    pub fn differences(&self) -> Vec<String> {
        let omitted = self
            .omitted
            .iter()
            .map(|(call, count)| format!("not replayed: {call} ({count} in all)"));
        let replaced = self
            .replaced
            .iter()
            .map(|(call, by)| format!("replayed as {by}: {call}"));
        omitted.chain(replaced).collect()
    }

    /// The world ranks in a group, as `rank` sees it.
    pub(crate) fn members<'a>(&'a self, group: usize, rank: &'a usize) -> &'a [usize] {
        match group {
            SELF => std::slice::from_ref(rank),
            _ => &self.groups[group],
        }
    }

    /// The place of a world rank in a group.
    pub(crate) fn member(&self, group: usize, rank: usize) -> Option<usize> {
        match group {
            WORLD => Some(rank),
            _ => self
                .members(group, &rank)
                .iter()
                .position(|&member| member == rank),
        }
    }

    pub(crate) fn datatype(&self, event: &Event, role: Role) -> &Datatype {
        &self.types[event.index(role)]
    }

    pub(crate) fn layout(&self, event: &Event, side: &Side, member: usize) -> Layout<'_> {
        Layout::of(&self.types, event, side, member)
    }

    /// Of one member's block.
    pub(crate) fn bytes(&self, event: &Event, side: &Side, member: usize) -> i64 {
        self.layout(event, side, member).bytes()
    }
}
