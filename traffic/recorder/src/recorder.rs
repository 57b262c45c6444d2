//! The state of a rank's recorder, and the steps that calls of all kinds share.

use bytemuck::Zeroable;
use calls::call::{Category, Role};
use calls::layout::{Action, Entry, FRAMES, MisuseKind, RECENT, Record};
use calls::side::Side;

use crate::abi::{Abi, Handle, StatusWords};
use crate::arguments::Arguments;
use crate::clock::Clock;
use crate::comms::{Comm, Comms};
use crate::datatypes::{Buffer, Datatypes};
use crate::map::Map;
use crate::operations::{Operations, SlotId, UNAWAITED};
use crate::sites::Sites;
use crate::tracing::Tracer;
use crate::verify::{self, Verifier};

pub struct Recorder {
    pub record: &'static mut Record,
    pub abi: Abi,
    pub sites: Sites,
    pub comms: Comms,
    pub datatypes: Datatypes,
    pub operations: Operations,
    /// Messages that a probe has taken out of the queue.
    pub matched: Map<Handle, Entry>,
    pub verifier: Option<Box<Verifier>>,
    pub tracer: Option<Box<Tracer>>,
    /// A bit for each frame that is in a call.
    pub busy_frames: u64,
    pub scratch: Box<[Scratch; FRAMES]>,
    pub last_stamp: u64,
    /// The one that stands in for `MPI_ERRORS_ARE_FATAL`.
    pub error_handler: Option<Handle>,
}

/// What a frame keeps for the length of a call, in memory that the next call reuses.
#[derive(Default)]
pub struct Scratch {
    /// The requests as they were before the call reset them.
    pub requests: Vec<(Handle, Option<SlotId>)>,
    pub statuses: Vec<StatusWords>,
    /// Shows what the frame's last probe asked for.
    pub probe: Option<SlotId>,
    /// A new communicator's parent, as the call left it.
    pub parent: Option<Comm>,
}

/// One call, from entry to return.
#[derive(Clone, Copy)]
pub struct Visit {
    pub frame: usize,
    pub site: u16,
    pub stamp: u64,
    pub category: Category,
    pub clock: Clock,
    pub entered: u64,
    /// The operations that the call has begun: a send or collective, and a receive.
    pub outgoing: Option<SlotId>,
    pub incoming: Option<SlotId>,
}

impl Visit {
    /// The stamp for the slot of an operation that the call begins.
    #[inline(always)]
    pub fn stamp_for(&self, arguments: Arguments) -> u64 {
        if arguments.has(Role::NewRequest) {
            UNAWAITED
        } else {
            self.stamp
        }
    }
}

#[inline(always)]
pub fn entry(site: u16, action: Action) -> Entry {
    Entry {
        site,
        action: action as u8,
        ..Entry::zeroed()
    }
}

impl Recorder {
    pub fn new(record: &'static mut Record, abi: Abi) -> Self {
        Self {
            verifier: (record.header.verify != 0).then(Box::default),
            record,
            abi,
            sites: Sites::default(),
            comms: Comms::default(),
            datatypes: Datatypes::default(),
            operations: Operations::default(),
            matched: Map::default(),
            tracer: None,
            busy_frames: 0,
            scratch: Box::new(std::array::from_fn(|_| Scratch::default())),
            last_stamp: UNAWAITED,
            error_handler: None,
        }
    }

    /// Numbers an operation, and adds it to the recent ones.
    #[inline(always)]
    pub fn remember(&mut self, entry: &mut Entry) {
        entry.order = self.record.header.operations;
        self.record.recent[entry.order as usize % RECENT] = *entry;
        self.record.header.operations += 1;
    }

    #[cold]
    pub fn misuse(&mut self, kind: MisuseKind, site: u16, given: i64, allowed: i64) {
        verify::note(self.record, kind, [site; 2], [given, allowed]);
    }

    /// The call waits for something that the record does not follow.
    #[inline(always)]
    pub fn mark_untracked(&mut self, visit: Visit) {
        self.record.frames[visit.frame].has_untracked = 1;
    }

    /// The buffer of a side that has one count, and that the call uses on this rank.
    #[inline(always)]
    pub fn buffer(&mut self, arguments: Arguments, side: &Side, site: u16) -> Buffer {
        let (address, count) = (arguments.word(side.buffer), arguments.count(side.count));
        if count <= 0 {
            if count < 0 {
                self.misuse(MisuseKind::BadCount, site, count, 0);
            }
            return Buffer::default();
        }
        let datatype = self
            .datatypes
            .get(&self.abi, arguments.handle(&self.abi, side.datatype));
        let buffer = Buffer::new(address, count, datatype);
        let extents = buffer.datatype.extents;
        if address == 0 && extents.size > 0 && extents.true_start == 0 {
            self.misuse(MisuseKind::NullBuffer, site, 0, 0);
        }
        buffer
    }
}
