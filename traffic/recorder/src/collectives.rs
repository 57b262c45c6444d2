//! Collective calls: their order on each communicator, and the blocks of data that they move.

use calls::call::{Category, Kind, Pattern, Role};
use calls::element::USER_OPERATOR;
use calls::layout::{Access, Action, Entry, MisuseKind, NONE, RECENT_COLLECTIVES, flag, mix};

use crate::abi::Handle;
use crate::arguments::Arguments;
use crate::comms::Origin;
use crate::datatypes::Buffer;
use crate::operations::SlotId;
use crate::recorder::{RECEIVED, Recorder, SENT, Side, Visit, entry};

/// The places of `MPI_REPLACE` and `MPI_NO_OP` in the record, which no reduction takes.
const ONE_SIDED_OPERATORS: std::ops::RangeInclusive<u8> = 13..=14;

/// How many blocks one side of a collective holds on this rank.
#[derive(Clone, Copy, PartialEq)]
enum Blocks {
    /// The side's arguments are ignored, and may be anything.
    None,
    One,
    EachRank,
}

/// This rank's part in a collective within one group.
#[derive(Clone, Copy)]
struct Part {
    pattern: Pattern,
    rank: u32,
    size: u32,
    root: u32,
    sent: Blocks,
    received: Blocks,
}

impl Recorder {
    /// The communicator, window or file that a call acts on.
    pub fn subject(&self, arguments: &Arguments) -> Handle {
        let by_value = |role| {
            arguments
                .has(role)
                .then(|| arguments.handle(&self.abi, role))
        };
        let by_reference = |role| {
            arguments
                .has(role)
                .then(|| arguments.handle_at(&self.abi, role, 0))
        };
        let file = || arguments.word(Role::File);
        (by_value(Role::Comm).or_else(|| by_value(Role::Win)))
            .or_else(|| {
                [Role::CommRef, Role::WinRef, Role::FileRef]
                    .into_iter()
                    .find_map(by_reference)
            })
            .unwrap_or_else(file)
    }

    #[inline]
    fn part(&self, arguments: &Arguments, rank: u32, size: u32) -> Option<Part> {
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
            if arguments.word(side.buffer) == self.abi.in_place {
                None
            } else {
                blocks
            }
        };
        let (sent, received) = (
            unless_in_place(SENT, sent),
            unless_in_place(RECEIVED, received),
        );
        (root < size).then_some(Part {
            pattern,
            rank,
            size,
            root,
            sent,
            received,
        })
    }

    pub fn enter_collective(&mut self, arguments: &Arguments, visit: &mut Visit) -> Option<()> {
        let call = arguments.call();
        let mut operation = Entry {
            peer: NONE,
            flags: flag::UNHASHED | flag::UNTYPED,
            ..entry(visit.site, Action::Collective)
        };
        let Some(comm) = self.comms.get(self.subject(arguments)) else {
            self.scratch[visit.frame].parent = None;
            self.mark_untracked(visit);
            return None;
        };
        comm.collectives += 1;
        (operation.comm, operation.sequence) = (comm.id, comm.collectives);
        if matches!(call.kind, Kind::Duplicate | Kind::Split) {
            self.scratch[visit.frame].parent = Some(comm.clone());
        }
        let (rank, size, place, root) =
            (comm.rank, comm.size, comm.place, arguments.int(Role::Root));
        let mut part = None;
        if comm.is_between_groups() {
            operation.flags |= flag::BETWEEN_GROUPS;
        } else if root as u32 >= size {
            self.misuse(MisuseKind::BadPeer, visit.site, root.into(), size.into());
        } else {
            if call.has(Role::Root) {
                operation.peer = comm.peers.world_rank(root as u32) as i32;
            }
            part = self.part(arguments, rank, size);
        }
        if call.has(Role::Op) && operation.flags & flag::BETWEEN_GROUPS == 0 {
            let handle = arguments.handle(&self.abi, Role::Op);
            let known = self
                .abi
                .operators
                .iter()
                .position(|&operator| operator == handle);
            operation.operator = known.map_or(USER_OPERATOR, |at| at as u8 + 1);
            if ONE_SIDED_OPERATORS.contains(&operation.operator) {
                self.misuse(
                    MisuseKind::BadOperator,
                    visit.site,
                    operation.operator.into(),
                    0,
                );
            }
        }
        if let Some(part) = part.filter(|_| !call.is_uneven()) {
            self.describe_block(arguments, &part, &mut operation);
        }
        self.remember(&mut operation);
        let slot = self
            .operations
            .open(self.record, &operation, visit.stamp_for(arguments))?;
        visit.outgoing = Some(slot);
        if self.verifier.is_some() {
            self.verify_entry(arguments, slot, part);
            operation = self.record.slots[slot].entry;
        }
        let shown = &mut self.record.comms[place?];
        shown.recent[operation.sequence as usize % RECENT_COLLECTIVES] = operation;
        shown.collectives = operation.sequence;
        // Libraries let ranks mix the forms of a collective write, to no harm.
        let name = if visit.category == Category::Io {
            0
        } else {
            arguments.symbol.id as u64
        };
        let agreed = [name, operation.peer as u64, operation.operator.into()];
        shown.agreement = shown
            .agreement
            .wrapping_add(agreed.into_iter().fold(operation.sequence.into(), mix));
        let share = if rank == 0 {
            1u64.wrapping_sub(size.into())
        } else {
            1
        };
        let sizes = match part {
            Some(_) if call.is_uneven() => operation.signature,
            Some(_) => mix(operation.sequence.into(), operation.bytes).wrapping_mul(share),
            None => 0,
        };
        shown.sizes = shown.sizes.wrapping_add(sizes);
        Some(())
    }

    /// In an even collective every block of every rank is alike, and so are this rank's two sides.
    #[inline]
    fn describe_block(&mut self, arguments: &Arguments, part: &Part, operation: &mut Entry) {
        let site = operation.site;
        let side = if part.sent == Blocks::None {
            &RECEIVED
        } else {
            &SENT
        };
        let block = self.buffer(arguments, side, site);
        block.describe(operation);
        if let Some(signature) = block.signature().filter(|_| self.verifier.is_some()) {
            (operation.signature, operation.flags) = (signature, flag::UNHASHED);
        }
        if part.sent == Blocks::None || part.received == Blocks::None {
            return;
        }
        if arguments.has(Role::Count) && arguments.word(Role::RecvBuffer) != 0 {
            return;
        }
        let room = self.buffer(arguments, &RECEIVED, site);
        let is_valid = |side: Side, buffer: &Buffer| {
            arguments.count(side.count) == 0 || buffer.datatype.handle != 0
        };
        if block.bytes != room.bytes && is_valid(SENT, &block) && is_valid(RECEIVED, &room) {
            self.misuse(
                MisuseKind::BlockSizes,
                site,
                block.bytes as i64,
                room.bytes as i64,
            );
            if let Some(place) = self
                .comms
                .get(self.subject(arguments))
                .and_then(|comm| comm.place)
            {
                self.record.comms[place].flags |= u64::from(flag::UNHASHED);
            }
        } else if block
            .signature()
            .zip(room.signature())
            .is_some_and(|(sent, room)| sent != room)
        {
            let [sent, room] = [block, room].map(|buffer| buffer.datatype.element.into());
            self.misuse(MisuseKind::BlockTypes, site, sent, room);
        }
    }

    /// The block for rank `at` of a side that has one for each.
    fn block(&mut self, arguments: &Arguments, side: &Side, at: u32) -> Buffer {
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
        arguments: &Arguments,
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

    fn verify_entry(&mut self, arguments: &Arguments, slot: SlotId, part: Option<Part>) {
        if let Some(part) = part {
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
        let Some(part) = part else { return };
        for (side, blocks, access) in [
            (SENT, part.sent, Access::Read),
            (RECEIVED, part.received, Access::Write),
        ] {
            for buffer in self.buffers(arguments, &side, blocks, part.size) {
                self.claim(slot, &buffer, access);
            }
        }
    }

    fn hash(&mut self, buffer: &Buffer) -> Option<u64> {
        self.verifier.as_mut()?.hash(&self.abi, buffer)
    }

    /// Sums a measure of the blocks that this rank sends to others or receives from them, each
    /// weighted by its two ranks. Over all ranks, the two sums are equal.
    fn weigh(
        &mut self,
        arguments: &Arguments,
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
    pub fn verify_exit(&mut self, arguments: &Arguments, slot: SlotId) -> Option<()> {
        let comm = self.comms.get(self.subject(arguments))?;
        let (rank, size, place) = (
            comm.rank,
            comm.size,
            comm.place.filter(|_| !comm.is_between_groups())?,
        );
        let part = self
            .part(arguments, rank, size)
            .filter(|part| is_hashed(arguments, part))?;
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

    /// Notes the communicator, window or file that a call has made.
    pub fn add_comm(&mut self, arguments: &Arguments, visit: &Visit) -> Option<()> {
        let role = [Role::NewComm, Role::NewWin, Role::NewFile]
            .into_iter()
            .find(|&role| arguments.has(role))?;
        let handle = Some(arguments.handle_at(&self.abi, role, 0))
            .filter(|&handle| handle != self.abi.comm_null)?;
        self.comms.remove(handle);
        let parent = self.scratch[visit.frame].parent.take();
        let origin = match arguments.call().kind {
            Kind::Join => Origin::Join(arguments.int(Role::Tag)),
            Kind::Split => Origin::Collective(parent?.offspring()),
            _ => {
                self.comms.add_duplicate(self.record, handle, parent?);
                return Some(());
            }
        };
        self.comms.add(self.record, &self.abi, handle, origin)
    }
}

/// Reductions change their data, so no hash of it can be compared.
fn is_hashed(arguments: &Arguments, part: &Part) -> bool {
    use Pattern::{Allgather, Alltoall, Broadcast, Gather, Scatter};
    matches!(
        part.pattern,
        Broadcast | Gather | Scatter | Allgather | Alltoall
    ) && !arguments.has(Role::NewRequest)
}
