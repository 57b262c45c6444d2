//! Checks and hashes the blocks of data that a collective moves, under `--verify`.

use calls::call::{Pattern, Role};
use calls::layout::{Access, Action, Entry, RECENT_COLLECTIVES, flag, mix};
use calls::side::{RECEIVED, SENT, Side};

use crate::arguments::Arguments;
use crate::datatypes::Buffer;
use crate::operations::SlotId;
use crate::part::{Blocks, Part};
use crate::recorder::Recorder;

impl Recorder {
    /// The block for rank `at` of a side that has one for each.
    fn block(&mut self, arguments: Arguments, side: &Side, at: u32) -> Buffer {
        let at = at as usize;
        let is_uneven = arguments.has(side.counts);
        let count = if is_uneven {
            arguments.count_at(side.counts, at)
        } else {
            arguments.count(side.count)
        };
        if count <= 0 {
            return Buffer::default();
        }
        let has_types = arguments.has(side.datatypes);
        let handle = match has_types {
            true => arguments.handle_at(&self.abi, side.datatypes, at),
            false => arguments.handle(&self.abi, side.datatype),
        };
        let datatype = self.datatypes.get(&self.abi, handle);
        let items = if is_uneven {
            arguments.count_at(side.offsets, at)
        } else {
            count.wrapping_mul(at as i64)
        };
        let offset = items.wrapping_mul(if has_types {
            1
        } else {
            datatype.extents.extent
        });
        Buffer::new(
            arguments.word(side.buffer).wrapping_add(offset as usize),
            count,
            datatype,
        )
    }

    /// A side's blocks, joined where one follows another.
    fn buffers(
        &mut self,
        arguments: Arguments,
        side: &Side,
        blocks: Blocks,
        size: u32,
    ) -> Vec<Buffer> {
        let count = match blocks {
            Blocks::None => 0,
            Blocks::One => 1,
            Blocks::EachRank => size,
        };
        let mut buffers: Vec<Buffer> = Vec::new();
        for at in 0..count {
            let block = self.block(arguments, side, at);
            let follows = |last: &&mut Buffer| {
                let length = (last.count() as i64).wrapping_mul(last.datatype.extents.extent);
                last.datatype.handle == block.datatype.handle
                    && last.address.wrapping_add(length as usize) == block.address
            };
            match buffers.last_mut().filter(follows) {
                Some(last) => last.bytes += block.bytes,
                None => buffers.extend((block.bytes > 0).then_some(block)),
            }
        }
        buffers
    }

    /// Gives the operation with its hashes.
    #[cold]
    pub fn verify_entry(
        &mut self,
        arguments: Arguments,
        slot: SlotId,
        part: Option<Part>,
    ) -> Entry {
        if let Some(part) = part {
            let side = if part.sent == Blocks::None {
                &RECEIVED
            } else {
                &SENT
            };
            let block = (!arguments.call().is_uneven()).then(|| self.block(arguments, side, 0));
            if let Some(signature) = block.and_then(|block| block.signature()) {
                let operation = &mut self.record.slots[slot].entry;
                (operation.signature, operation.flags) = (signature, flag::UNHASHED);
            }
            if arguments.call().is_uneven() {
                let mut bytes = |direction| {
                    self.weigh(arguments, &part, direction, |_, block| Some(block.bytes))
                };
                let balance = bytes(Action::Send)
                    .unwrap_or(0)
                    .wrapping_sub(bytes(Action::Receive).unwrap_or(0));
                let operation = &mut self.record.slots[slot].entry;
                (operation.signature, operation.flags) = (balance, flag::UNHASHED);
            }
            if is_hashed(arguments, &part) {
                let sent = self.weigh(arguments, &part, Action::Send, Self::hash);
                let operation = &mut self.record.slots[slot].entry;
                operation.payload = sent.unwrap_or(0);
                operation.flags &= if sent.is_some() { !flag::UNHASHED } else { !0 };
            }
        }
        self.track(slot, &Buffer::default());
        let Some(part) = part else {
            return self.record.slots[slot].entry;
        };
        for (side, blocks, access) in [
            (SENT, part.sent, Access::Read),
            (RECEIVED, part.received, Access::Write),
        ] {
            for buffer in self.buffers(arguments, &side, blocks, part.size) {
                self.claim(slot, &buffer, access);
            }
        }
        self.record.slots[slot].entry
    }

    fn hash(&mut self, buffer: &Buffer) -> Option<u64> {
        self.verifier.as_mut()?.hash(&self.abi, buffer)
    }

    /// Sums a measure of the blocks that this rank sends to others or receives from them, each
    /// weighted by its two ranks. Over all ranks, the two sums are equal.
    fn weigh(
        &mut self,
        arguments: Arguments,
        part: &Part,
        direction: Action,
        measure: fn(&mut Self, &Buffer) -> Option<u64>,
    ) -> Option<u64> {
        let &Part {
            pattern,
            rank,
            size,
            root,
            ..
        } = part;
        let is_sending = direction == Action::Send;
        let (side, blocks, own_block) = match (is_sending, part.sent) {
            (false, _) => (&RECEIVED, part.received, None),
            // In place, what is sent lies in the receive buffer.
            (true, Blocks::None) if pattern == Pattern::Allgather => {
                (&RECEIVED, Blocks::One, Some(rank))
            }
            (true, Blocks::None) if pattern == Pattern::Alltoall => {
                (&RECEIVED, Blocks::EachRank, None)
            }
            (true, sent) => (&SENT, sent, None),
        };
        let weight = |other: u32| {
            let (from, to) = if is_sending {
                (rank, other)
            } else {
                (other, rank)
            };
            mix(from.into(), to.into()) | 1
        };
        let is_rooted = matches!(
            pattern,
            Pattern::Broadcast | Pattern::Gather | Pattern::Scatter
        );
        let others = if is_rooted && rank != root {
            root..root + 1
        } else {
            0..size
        };
        let mut others = others.filter(|&other| other != rank);
        match blocks {
            Blocks::None => Some(0),
            Blocks::One => {
                let weight = others.map(weight).fold(0, u64::wrapping_add);
                let is_own = is_rooted && rank == root && pattern != Pattern::Broadcast;
                let block = self.block(arguments, side, own_block.unwrap_or(0));
                if is_own {
                    Some(0)
                } else {
                    Some(measure(self, &block)?.wrapping_mul(weight))
                }
            }
            Blocks::EachRank => others.try_fold(0u64, |sum, other| {
                let block = self.block(arguments, side, other);
                Some(sum.wrapping_add(measure(self, &block)?.wrapping_mul(weight(other))))
            }),
        }
    }

    /// Completes the balance of the data that a blocking collective has moved.
    #[cold]
    pub fn verify_exit(&mut self, arguments: Arguments, slot: SlotId) -> Option<()> {
        let comm = self.comms.get(self.subject(arguments))?;
        let (rank, size, place) = (
            comm.rank,
            comm.size,
            comm.place.filter(|_| !comm.is_between_groups())?,
        );
        let part =
            Part::of(&self.abi, arguments, rank, size).filter(|part| is_hashed(arguments, part))?;
        let mut operation = self.record.slots[slot].entry;
        let received = self.weigh(arguments, &part, Action::Receive, Self::hash);
        operation.payload = operation.payload.wrapping_sub(received.unwrap_or(0));
        operation.flags |= flag::DELIVERED
            | if received.is_none() {
                flag::UNHASHED
            } else {
                0
            };
        if let Some(place) = self.tracked(slot).log_place {
            self.record.log[place] = operation;
        }
        let shown = &mut self.record.comms[place];
        shown.recent[operation.sequence as usize % RECENT_COLLECTIVES] = operation;
        shown.balance = shown.balance.wrapping_add(operation.payload);
        shown.flags |= u64::from(operation.flags & flag::UNHASHED);
        Some(())
    }
}

/// Reductions change their data, so no hash of it can be compared.
fn is_hashed(arguments: Arguments, part: &Part) -> bool {
    use Pattern::{Allgather, Alltoall, Broadcast, Gather, Scatter};
    matches!(
        part.pattern,
        Broadcast | Gather | Scatter | Allgather | Alltoall
    ) && !arguments.has(Role::NewRequest)
}
