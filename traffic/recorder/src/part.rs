//! Which of a collective's arguments count on this rank.

use calls::call::{Kind, Pattern, Role};
use calls::side::{RECEIVED, SENT, Side};

use crate::abi::Abi;
use crate::arguments::Arguments;

/// How many blocks one side of a collective holds on this rank.
#[derive(Clone, Copy, PartialEq)]
pub enum Blocks {
    /// The side's arguments are ignored, and may be anything.
    None,
    One,
    EachRank,
}

/// This rank's part in a collective within one group.
#[derive(Clone, Copy)]
pub struct Part {
    pub pattern: Pattern,
    pub rank: u32,
    pub size: u32,
    pub root: u32,
    pub sent: Blocks,
    pub received: Blocks,
}

impl Part {
    /// `None` for a collective that moves no blocks.
    #[inline(always)]
    pub fn of(abi: &Abi, arguments: Arguments, rank: u32, size: u32) -> Option<Self> {
        use Blocks::{EachRank, None, One};
        let Kind::Collective(pattern) = arguments.call().kind else {
            return Option::None;
        };
        let root = arguments.int(Role::Root) as u32;
        let at_root = |blocks| if rank == root { blocks } else { None };
        let (sent, received) = match pattern {
            Pattern::Barrier | Pattern::Neighbours => return Option::None,
            Pattern::Broadcast => {
                if rank == root {
                    (One, None)
                } else {
                    (None, One)
                }
            }
            Pattern::Gather => (One, at_root(EachRank)),
            Pattern::Scatter => (at_root(EachRank), One),
            Pattern::Allgather => (One, EachRank),
            Pattern::Alltoall => (EachRank, EachRank),
            Pattern::Reduce => (One, at_root(One)),
            Pattern::Allreduce | Pattern::Scan => (One, One),
            Pattern::ExclusiveScan => (One, if rank == 0 { None } else { One }),
            Pattern::ReduceScatter if arguments.has(Role::RecvCounts) => return Option::None,
            Pattern::ReduceScatter => (EachRank, One),
        };
        let unless_in_place = |side: Side, blocks| {
            if arguments.word(side.buffer) == abi.in_place {
                None
            } else {
                blocks
            }
        };
        let (sent, received) = (
            unless_in_place(SENT, sent),
            unless_in_place(RECEIVED, received),
        );
        (root < size).then_some(Self {
            pattern,
            rank,
            size,
            root,
            sent,
            received,
        })
    }
}
