//! A batch of calls that is timed as a whole. Each call has its own slot in the buffers, so that
//! none overwrites another's result before it is checked.

use std::io;
use std::ops::Range;

use mpi::datatype::UserDatatype;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Equivalence;
use telemetry::status;

use super::pages::Pages;
use super::payload::{Mismatch, Payload};
use super::plan::{Block, Call, Pattern, Plan, Route, Shape};

const CACHE_LINE: usize = 64;

/// Bytes after each receive buffer that must stay as they are.
const FENCE: usize = 16;

/// Long blocks are filled and checked in pieces of this size, each a sign of progress.
const PIECE: usize = 1 << 24;

pub struct Buffers {
    pub send: Pages,
    pub receive: Pages,
}

impl Buffers {
    pub fn fit(&mut self, [send, receive]: [usize; 2]) -> io::Result<()> {
        self.send.fit(send).and(self.receive.fit(receive))
    }

    pub fn hold(&self, [send, receive]: [usize; 2]) -> bool {
        send <= self.send.len() && receive <= self.receive.len()
    }
}

pub struct Batch {
    /// The calls take these in turn. There is more than one only when the root moves.
    plans: Vec<(Shape, Plan)>,
    /// For each call, its part of the send buffer and of the receive buffer.
    slots: Vec<[Range<usize>; 2]>,
    element_type: Option<UserDatatype>,
}

/// A block that arrived wrong, or an overrun if there is no route.
pub struct Damage {
    pub route: Option<Route>,
    pub sum: bool,
    pub mismatch: Mismatch,
}

impl Batch {
    pub fn new(pattern: &dyn Pattern, shape: Shape, calls: usize, unit: usize) -> Self {
        let roots = if shape.style.moving_root { calls } else { 1 };
        let plans: Vec<_> = (0..roots as u32)
            .map(|step| Shape {
                root: (shape.root + step) % shape.ranks,
                ..shape
            })
            .map(|shape| (shape, pattern.plan(&shape)))
            .collect();
        let mut ends = [0usize; 2];
        let slot = |(_, plan): &(Shape, Plan)| {
            [0, 1].map(|side| {
                let start = ends[side].next_multiple_of(CACHE_LINE) + shape.style.skew * unit;
                let range = start..start + plan.extents()[side];
                ends[side] = range.end + FENCE;
                range
            })
        };
        let slots = plans.iter().cycle().take(calls).map(slot).collect();
        let derive = |bytes| UserDatatype::contiguous(bytes as i32, &u8::equivalent_datatype());
        let element_type = plans[0].1.element.map(derive);
        Self {
            plans,
            slots,
            element_type,
        }
    }

    /// The bytes needed in the send buffer and in the receive buffer.
    pub fn extents(&self) -> [usize; 2] {
        let last = self.slots.last().expect("a batch has a call");
        [0, 1].map(|side| last[side].end + FENCE)
    }

    /// Sent or received by this rank in one call, whichever are more.
    pub fn most_messages(&self) -> usize {
        let Plan {
            sends, receives, ..
        } = &self.plans[0].1;
        sends.list.len().max(receives.list.len())
    }

    pub fn is_passive(&self) -> bool {
        self.plans[0].1.passive
    }

    /// Each call with its slot. The calls of a batch count as rounds from `first` on.
    fn calls(&self, first: u64) -> impl Iterator<Item = (u64, &Shape, &Plan, [Range<usize>; 2])> {
        itertools::izip!(first.., &self.slots, self.plans.iter().cycle())
            .map(|(round, slot, (shape, plan))| (round, shape, plan, slot.clone()))
    }

    /// Poisons what is to be received and, if `fresh`, writes what is to be sent.
    pub fn prepare(&self, buffers: &mut Buffers, first: u64, fresh: bool) {
        for (round, shape, plan, [send, receive]) in self.calls(first) {
            fence(round).fill(&mut buffers.receive[receive.end..][..FENCE]);
            let receive = &mut buffers.receive[receive];
            for (_, payload, range) in pieces(&plan.receives.list, round) {
                let payload = if plan.sums {
                    payload.sum_of(shape.ranks)
                } else {
                    payload
                };
                payload.poison(&mut receive[range]);
            }
            let send = if plan.in_place {
                receive
            } else {
                &mut buffers.send[send]
            };
            for (_, payload, range) in pieces(&plan.sends.list, round).take_while(|_| fresh) {
                let payload = if plan.sums {
                    payload.term_of(shape.ranks)
                } else {
                    payload
                };
                payload.fill(&mut send[range]);
            }
        }
    }

    /// The timed part. It makes every call even after an error, so that no other rank waits for ever.
    pub fn run(
        &self,
        pattern: &dyn Pattern,
        world: &SimpleCommunicator,
        buffers: &mut Buffers,
    ) -> Result<(), String> {
        let mut outcome = Ok(());
        for (_, shape, plan, [send, receive]) in self.calls(0) {
            outcome = outcome.and(pattern.call(Call {
                world,
                shape,
                plan,
                send: &buffers.send[send],
                receive: &mut buffers.receive[receive],
                element_type: self.element_type.as_ref(),
            }));
        }
        outcome
    }

    pub fn check(&self, buffers: &Buffers, first: u64) -> Result<(), Damage> {
        for (round, shape, plan, [_, receive]) in self.calls(first) {
            let damage = |route, mismatch| Damage {
                route,
                sum: plan.sums,
                mismatch,
            };
            for (block, payload, range) in pieces(&plan.receives.list, round) {
                let payload = if plan.sums {
                    payload.sum_of(shape.ranks)
                } else {
                    payload
                };
                let before = range.start - block.range.start;
                let checked = payload.check(&buffers.receive[receive.clone()][range]);
                checked.map_err(|mismatch| {
                    let offset = before + mismatch.offset;
                    damage(Some(block.route), Mismatch { offset, ..mismatch })
                })?;
            }
            let checked = fence(round).check(&buffers.receive[receive.end..][..FENCE]);
            checked.map_err(|mismatch| damage(None, mismatch))?;
        }
        Ok(())
    }
}

fn fence(round: u64) -> Payload {
    Payload::new(Payload::ALL, Payload::ALL, round)
}

fn pieces(blocks: &[Block], round: u64) -> impl Iterator<Item = (&Block, Payload, Range<usize>)> {
    blocks.iter().flat_map(move |block| {
        let Block { route, range } = block;
        let whole = Payload::new(route.source, route.destination, round);
        (range.clone().step_by(PIECE).zip(0..)).map(move |(start, piece)| {
            status::progress();
            let payload = whole.part(piece << 8 | u32::from(route.lane));
            (block, payload, start..range.end.min(start + PIECE))
        })
    })
}
