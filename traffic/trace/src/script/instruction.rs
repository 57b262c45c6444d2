//! What a script is made of.

use std::collections::BTreeMap;

use calls::call::Call;

use crate::reduction::Number;

#[derive(Debug)]
pub enum Instruction<'a> {
    /// What follows is for the rank's call with this number in the trace.
    Next(usize),
    /// Makes a buffer at least this long, and aligned to 64 bytes. No call is using it.
    Allocate {
        buffer: usize,
        bytes: usize,
    },
    Fill(Region),
    /// Fills the region with something else than its content, so that data which never arrives shows.
    Poison(Region),
    /// What `call` has delivered. `sender` is a rank of the world.
    Check {
        region: Region,
        call: &'static str,
        sender: Option<usize>,
    },
    /// `peer` is the rank of the world that the call is for, where there is one.
    Call {
        call: &'static Call,
        arguments: Vec<Argument<'a>>,
        peer: Option<usize>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory {
    Buffer(usize),
    /// Memory that the library has allocated, whose address is in this variable.
    Window(Variable),
}

#[derive(Clone, Debug)]
pub struct Region {
    pub memory: Memory,
    pub offset: usize,
    pub bytes: usize,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// The `payload_byte`s from `start` on, with only the bits of `mask`. The round is added to the seed.
    Bytes { seed: u32, start: u64, mask: u8 },
    /// These values, over and over.
    Numbers { number: Number, values: Vec<i128> },
}

/// The same function stands in the reproducer's C.
#[inline]
pub fn payload_byte(seed: u32, at: u64) -> u8 {
    ((at as u32)
        .wrapping_add(seed.wrapping_mul(7919))
        .wrapping_mul(2_654_435_761)
        >> 24) as u8
}

impl Content {
    pub fn bytes(seed: u32, start: i64) -> Self {
        Self::Bytes {
            seed,
            start: start as u64,
            mask: u8::MAX,
        }
    }

    /// What follows the first `bytes` of it.
    pub fn after(&self, bytes: i64) -> Self {
        let mut rest = self.clone();
        match &mut rest {
            Self::Bytes { start, .. } => *start = start.wrapping_add(bytes as u64),
            Self::Numbers { number, values } => {
                let steps = bytes as usize / number.bytes() % values.len();
                values.rotate_left(steps);
            }
        }
        rest
    }
}

/// Holds a handle or an address that a call gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Variable {
    pub kind: VariableKind,
    pub number: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum VariableKind {
    Comm,
    Window,
    WindowMemory,
    File,
    Datatype,
    Request,
}

#[derive(Clone, Debug)]
pub enum Argument<'a> {
    Int(i64),
    /// Arrays of `int` and of `MPI_Aint`. They must last until the call's request is complete.
    Ints(Vec<i64>),
    Aints(Vec<i64>),
    /// An expression of mpi.h, such as "MPI_DOUBLE" or "NULL".
    Constant(&'a str),
    /// A name without its "MPI_".
    Operator(&'static str),
    Value(Variable),
    AddressOf(Variable),
    /// An array of handles, each a `Constant` or a `Value`.
    Handles(VariableKind, Vec<Argument<'a>>),
    Pointer(Memory, usize),
    Hints(&'a BTreeMap<String, String>),
    Text(&'static str),
    /// The name of a file that is the replay's own.
    Path(usize),
}
