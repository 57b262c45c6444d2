//! The datatypes, groups and hints that all ranks of a trace share.

use std::collections::{BTreeMap, HashMap, HashSet};

use calls::call::Role;
use calls::table::CallId;

use super::records::Record;
use crate::datatype::{Datatype, Origin};
use crate::event::Event;
use crate::legality::is_safe_hint;
use crate::model::{BYTE, Trace};

/// Identifies a communicator, window or file on all its members: the group that it was made from,
/// how many were made from that before, and its members.
pub type Descent = (usize, usize, Vec<usize>);

pub struct Tables {
    pub trace: Trace,
    types: HashMap<Origin, i64>,
    groups: HashMap<Descent, usize>,
    events: HashSet<Event>,
}

impl Tables {
    pub fn new(ranks: usize) -> Self {
        Self {
            trace: Trace::empty(ranks),
            types: [(Datatype::byte().origin, BYTE)].into(),
            groups: HashMap::new(),
            events: HashSet::new(),
        }
    }

    pub fn note_replaced(&mut self, call: &str, by: &str) {
        if call != by && !self.trace.replaced.contains_key(call) {
            self.trace.replaced.insert(call.into(), by.into());
        }
    }

    pub fn note_omitted(&mut self, call: &str) {
        *self.trace.omitted.entry(call.into()).or_default() += 1;
    }

    /// An equal event that shares its memory with the others like it.
    pub fn shared(&mut self, event: Event) -> Event {
        self.events.get(&event).cloned().unwrap_or_else(|| {
            self.events.insert(event.clone());
            event
        })
    }

    pub fn group(&mut self, descent: Descent) -> usize {
        *self
            .groups
            .entry(descent)
            .or_insert_with_key(|(_, _, members)| {
                self.trace.groups.push(members.clone());
                self.trace.groups.len() - 1
            })
    }

    /// `text` has keys and values in turn, each followed by a zero.
    pub fn hints(&mut self, text: &[i64]) -> Option<i64> {
        let text: String = text.iter().map(|&byte| char::from(byte as u8)).collect();
        let pairs = itertools::Itertools::tuples::<(_, _)>(text.split('\0'));
        let (safe, others): (Vec<_>, Vec<_>) =
            pairs.partition(|(key, value)| is_safe_hint(key, value));
        others
            .iter()
            .for_each(|_| self.note_omitted("a hint whose value is text"));
        let hints: BTreeMap<_, _> = safe
            .iter()
            .map(|&(key, value)| (key.into(), value.into()))
            .collect();
        if hints.is_empty() {
            return None;
        } else if !self.trace.hints.contains(&hints) {
            self.trace.hints.push(hints.clone());
        }
        self.trace
            .hints
            .iter()
            .position(|known| *known == hints)
            .map(|at| at as i64)
    }

    /// The place of the datatype that a record describes. `earlier` has those of the stream's earlier ones.
    pub fn datatype(&mut self, record: &Record, earlier: &[i64]) -> i64 {
        let &[constructor, size, extent] = record.list(0) else {
            return BYTE;
        };
        let parts = record
            .list(4)
            .iter()
            .map(|&at| earlier.get(at as usize).copied().unwrap_or(BYTE));
        let parts: Vec<_> = parts.collect();
        let origin = match calls::table::CALLS.get(constructor as usize) {
            None => Origin::Predefined(record.text(1)),
            Some(call) => Origin::Derived(constructor_call(
                call,
                record.list(2),
                record.list(3),
                &parts,
            )),
        };
        self.add_type(origin, size, extent).unwrap_or_else(|| {
            self.note_replaced(
                "a datatype with addresses, overlaps or an unknown constructor",
                "a contiguous one",
            );
            let is_whole =
                |&part: &i64| size.checked_rem(self.trace.types[part as usize].size) == Some(0);
            let is_dense = |&part: &i64| self.trace.types[part as usize].is_dense();
            let part = parts
                .first()
                .copied()
                .filter(is_whole)
                .filter(is_dense)
                .unwrap_or(BYTE);
            let count = size / self.trace.types[part as usize].size;
            let contiguous = Event::of(
                CallId::Type_contiguous,
                &[(Role::Int, count), (Role::Type, part)],
            );
            self.add_type(Origin::Derived(contiguous), size, size)
                .unwrap_or(BYTE)
        })
    }

    fn add_type(&mut self, origin: Origin, size: i64, extent: i64) -> Option<i64> {
        if !self.types.contains_key(&origin) {
            let datatype = Datatype::new(origin.clone(), size, extent, &self.trace.types)?;
            self.types
                .insert(origin.clone(), self.trace.types.len() as i64);
            self.trace.types.push(datatype);
        }
        Some(self.types[&origin])
    }
}

/// `MPI_Type_get_contents` gives the arguments of each kind in one list, in their order. The arrays
/// of one constructor are equally long.
fn constructor_call(
    call: &'static calls::call::Call,
    ints: &[i64],
    aints: &[i64],
    types: &[i64],
) -> Event {
    let having = |role| call.arguments.iter().filter(|&&each| each == role).count();
    let array = ints.len().saturating_sub(having(Role::Int)) / having(Role::Ints).max(1);
    let (mut ints, mut aints) = (ints.iter().copied(), aints.iter().copied());
    let argument = |role: &Role| match role {
        Role::Int => ints.next().into_iter().collect(),
        Role::Ints => ints.by_ref().take(array).collect(),
        Role::Aint => aints.next().into_iter().collect(),
        Role::Aints => aints.by_ref().collect(),
        Role::Type | Role::Types => types.to_vec(),
        _ => Vec::new(),
    };
    Event::new(call, call.arguments.iter().map(argument).collect())
}
