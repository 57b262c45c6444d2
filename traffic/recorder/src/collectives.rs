//! Collective calls: their order on each communicator, and the arguments that must agree.

use calls::call::{Category, Kind, Role};
use calls::element::USER_OPERATOR;
use calls::layout::{Action, Entry, MisuseKind, NONE, RECENT_COLLECTIVES, flag, mix};
use calls::side::{RECEIVED, SENT, Side};

use crate::abi::Handle;
use crate::arguments::Arguments;
use crate::comms::Origin;
use crate::datatypes::Buffer;
use crate::part::{Blocks, Part};
use crate::recorder::{Recorder, Visit, entry};

/// The places of `MPI_REPLACE` and `MPI_NO_OP` in the record, which no reduction takes.
const ONE_SIDED_OPERATORS: std::ops::RangeInclusive<u8> = 13..=14;

impl Recorder {
    /// The communicator, window or file that a call acts on.
    #[inline(always)]
    pub fn subject(&self, arguments: Arguments) -> Handle {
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

    #[inline(always)]
    pub fn enter_collective(&mut self, arguments: Arguments, visit: &mut Visit) -> Option<()> {
        let call = arguments.call();
        let mut operation = Entry {
            peer: NONE,
            flags: flag::UNHASHED | flag::UNTYPED,
            ..entry(visit.site, Action::Collective)
        };
        let Some(comm) = self.comms.get(self.subject(arguments)) else {
            self.scratch[visit.frame].parent = None;
            self.mark_untracked(*visit);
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
            part = Part::of(&self.abi, arguments, rank, size);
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
            let verified = self.verify_entry(arguments, slot, part);
            (operation.signature, operation.flags) = (verified.signature, verified.flags);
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
    #[inline(always)]
    fn describe_block(&mut self, arguments: Arguments, part: &Part, operation: &mut Entry) {
        match part.sent {
            Blocks::None => self
                .buffer(arguments, &RECEIVED, operation.site)
                .describe(operation),
            Blocks::One | Blocks::EachRank => self
                .buffer(arguments, &SENT, operation.site)
                .describe(operation),
        }
        let has_two_sides = part.sent != Blocks::None && part.received != Blocks::None;
        if has_two_sides && (!arguments.has(Role::Count) || arguments.word(Role::RecvBuffer) == 0) {
            self.compare_sides(arguments, operation.site);
        }
    }

    #[inline(never)]
    fn compare_sides(&mut self, arguments: Arguments, site: u16) {
        let block = self.buffer(arguments, &SENT, site);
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

    /// Notes the communicator, window or file that a call has made.
    pub fn add_comm(&mut self, arguments: Arguments, visit: Visit) -> Option<()> {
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
