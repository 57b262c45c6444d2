//! One call in a trace: a row of the table of calls, and a list of numbers for each argument.
//!
//! | Role | Numbers |
//! |---|---|
//! | A buffer | Its address modulo 64, or `IN_PLACE` |
//! | A datatype, hints | A place in the trace's `types` or `hints` |
//! | A communicator, window or file | A place in the trace's `groups` |
//! | A request | A number that is free again once the request is complete |
//! | An operator | A place in `OPERATORS` |
//! | One that MPI ignores on this rank, or a result | None |

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use calls::call::{Call, Kind, Role};
use calls::element::OPERATORS;
pub use calls::side::{RECEIVED, SENT, Side};
pub use calls::stream::{IN_PLACE, NO_PEER};
use calls::table::CallId;

#[derive(Clone, Debug)]
pub struct Event {
    pub call: &'static Call,
    /// Shared, since a loop makes the same call many times.
    arguments: Rc<[Vec<i64>]>,
}

impl Event {
    /// There must be a list for each argument of `call`.
    pub fn new(call: &'static Call, arguments: Vec<Vec<i64>>) -> Self {
        let arguments = arguments.into();
        Self { call, arguments }
    }

    /// With these arguments, and no numbers for the others.
    pub fn of(id: CallId, values: &[(Role, i64)]) -> Self {
        let empty = Self::new(id.call(), vec![Vec::new(); id.call().arguments.len()]);
        values
            .iter()
            .fold(empty, |event, &(role, value)| event.with(role, [value]))
    }

    pub fn is(&self, id: CallId) -> bool {
        std::ptr::eq(self.call, id.call())
    }

    pub fn arguments(&self) -> &[Vec<i64>] {
        &self.arguments
    }

    pub fn by_role(&self) -> impl Iterator<Item = (Role, &[i64])> {
        let lists = self.arguments.iter().map(Vec::as_slice);
        self.call.arguments.iter().copied().zip(lists)
    }

    pub fn list(&self, role: Role) -> &[i64] {
        self.call
            .position(role)
            .map_or(&[], |at| &self.arguments[at])
    }

    pub fn get(&self, role: Role) -> Option<i64> {
        self.list(role).first().copied()
    }

    /// Zero where there is no number.
    pub fn int(&self, role: Role) -> i64 {
        self.get(role).unwrap_or(0)
    }

    pub fn index(&self, role: Role) -> usize {
        self.int(role) as usize
    }

    /// Unchanged if the call has no such argument.
    pub fn with(&self, role: Role, values: impl Into<Vec<i64>>) -> Self {
        let mut arguments = self.arguments.to_vec();
        if let Some(at) = self.call.position(role) {
            arguments[at] = values.into();
        }
        Self::new(self.call, arguments)
    }

    pub fn map(&self, mut change: impl FnMut(Role, &[i64]) -> Vec<i64>) -> Self {
        let arguments = self.by_role().map(|(role, list)| change(role, list));
        Self::new(self.call, arguments.collect())
    }

    /// Another call, with the arguments that have the same roles.
    pub fn renamed(&self, id: CallId) -> Self {
        let arguments = id
            .call()
            .arguments
            .iter()
            .map(|&role| self.list(role).to_vec());
        Self::new(id.call(), arguments.collect())
    }

    /// The communicator, window or file that the call works on.
    pub fn subject(&self) -> Option<usize> {
        let (_, list) = self.by_role().find(|&(role, _)| is_subject(role))?;
        Some(*list.first()? as usize)
    }

    /// The communicator, window or file that the call makes.
    pub fn product(&self) -> Option<usize> {
        let (_, list) = self.by_role().find(|&(role, _)| is_product(role))?;
        Some(*list.first()? as usize)
    }

    /// A rank of the subject: the `Dest`, `Source`, `Root` or `Target`.
    pub fn peer(&self, role: Role) -> Option<usize> {
        self.get(role)
            .filter(|&peer| peer != NO_PEER)
            .map(|peer| peer as usize)
    }

    pub fn operator(&self) -> Option<&'static str> {
        OPERATORS.get(self.get(Role::Op)? as usize).copied()
    }

    pub fn is_in_place(&self, side: &Side) -> bool {
        self.get(side.buffer) == Some(IN_PLACE)
    }

    pub fn is_point_to_point(&self) -> bool {
        self.call.has(Role::Dest) || self.call.has(Role::Source)
    }

    pub fn is_collective(&self) -> bool {
        use Kind::*;
        matches!(
            self.call.kind,
            Collective(_) | Duplicate | Split | Close | FreeComm
        )
    }

    /// The offset and the count of a member's block, as the call gives them.
    pub fn block(&self, side: &Side, member: usize) -> (i64, i64) {
        let item = |role| self.list(role).get(member).copied().unwrap_or(0);
        if self.call.has(side.counts) {
            return (item(side.offsets), item(side.counts));
        }
        // The atomic operations have no count.
        let count = if self.call.has(side.count) {
            self.int(side.count)
        } else {
            1
        };
        (member as i64 * count, count)
    }
}

pub fn is_subject(role: Role) -> bool {
    use Role::*;
    matches!(role, Comm | Win | File | CommRef | WinRef | FileRef)
}

/// In the calls that a trace holds, a `Handle` is the datatype of a target or of a view.
pub fn is_datatype(role: Role) -> bool {
    use Role::*;
    matches!(
        role,
        SendType | RecvType | Type | Types | SendTypes | RecvTypes | Handle
    )
}

/// Whether the argument has a value for each member of the call's group.
pub fn is_per_member(role: Role) -> bool {
    use Role::*;
    matches!(
        role,
        SendCounts | RecvCounts | SendOffsets | RecvOffsets | SendTypes | RecvTypes
    )
}

pub fn is_product(role: Role) -> bool {
    matches!(role, Role::NewComm | Role::NewWin | Role::NewFile)
}

pub fn operator_named(name: &str) -> i64 {
    OPERATORS
        .iter()
        .position(|&known| known == name)
        .expect("a predefined operator") as i64
}

impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.call, other.call) && self.arguments == other.arguments
    }
}

impl Eq for Event {}

impl Hash for Event {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        std::ptr::hash(self.call, hasher);
        self.arguments.hash(hasher);
    }
}
