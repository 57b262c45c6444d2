//! A trace that is being written.

use calls::call::{Call, Role};
use calls::table::{CALLS, named};
use trace::{Event, Trace, WORLD};

use super::choices::Choices;

pub struct Draft {
    pub trace: Trace,
}

/// A communicator, window or file.
pub struct Group {
    pub id: i64,
    /// Ranks of the world.
    pub members: Vec<usize>,
}

impl Group {
    pub fn size(&self) -> i64 {
        self.members.len() as i64
    }
}

impl Draft {
    pub fn new(ranks: usize) -> Self {
        Self {
            trace: Trace::empty(ranks),
        }
    }

    pub fn world(&self) -> Group {
        Group {
            id: WORLD as i64,
            members: self.trace.groups[WORLD].clone(),
        }
    }

    pub fn group(&mut self, members: Vec<usize>) -> Group {
        let id = self.trace.groups.len() as i64;
        self.trace.groups.push(members.clone());
        Group { id, members }
    }

    /// Each member makes its own call.
    pub fn each(&mut self, group: &Group, event: impl Fn(i64) -> Event) {
        for (member, &rank) in (0..).zip(&group.members) {
            self.trace.ranks[rank].push(event(member));
        }
    }

    pub fn all(&mut self, group: &Group, event: Event) {
        self.each(group, |_| event.clone());
    }

    /// As `each`, and then waits for the call if it has a request.
    pub fn complete(&mut self, group: &Group, event: impl Fn(i64) -> Event) {
        self.each(group, |member| event(member).with(Role::NewRequest, [0]));
        if event(0).call.has(Role::NewRequest) {
            self.all(group, call("MPI_Wait", &[(Role::Requests, 0)]));
        }
    }
}

pub fn row(name: &str) -> &'static Call {
    named(name).expect("the table has this call")
}

/// The names of the table's calls that suit, with `simplest` first.
pub fn calls_where(simplest: &str, suits: impl Fn(&Call) -> bool) -> Vec<&'static str> {
    let mut names: Vec<_> = CALLS
        .iter()
        .filter(|call| suits(call))
        .map(|call| call.name)
        .collect();
    names.sort_by_key(|&name| name != simplest);
    names
}

/// A role that the call does not have is ignored.
pub fn call(name: &str, values: &[(Role, i64)]) -> Event {
    let empty = positional(name, &[]);
    values
        .iter()
        .fold(empty, |event, &(role, value)| event.with(role, [value]))
}

/// For a call with two arguments of one role. Arguments at the end may be left out.
pub fn positional(name: &str, arguments: &[&[i64]]) -> Event {
    let mut lists: Vec<_> = arguments.iter().map(|list| list.to_vec()).collect();
    lists.resize(row(name).arguments.len(), Vec::new());
    Event::new(row(name), lists)
}

/// How many elements of `size` bytes. Libraries change their protocol near these sizes.
pub fn count(choices: &mut Choices, size: i64) -> i64 {
    let options = [
        "16", "0", "1", "5", "72", "257", "613", "4040", "4097", "12289", "32768", "65537",
        "300000",
    ];
    (choices.number("bytes", &options) + size - 1) / size
}
