//! The operations under way, the requests that stand for them, and the counts of messages.

use std::collections::hash_map;

use bytemuck::Zeroable;
use calls::call::Category;
use calls::layout::{Entry, Lane, Record, Slot, Tally, channel_key, flag, lane_of};

use crate::abi::Handle;
use crate::comms::Peers;
use crate::map::Map;

/// A place in the record's slots.
pub type SlotId = usize;

/// The stamp of a slot that no call has waited for.
pub const UNAWAITED: u64 = 1;

/// What the record need not show of an operation.
#[derive(Clone, Default)]
pub struct Details {
    /// To translate the source of a receive from any rank.
    pub peers: Peers,
    pub category: Category,
    pub is_cancelled: bool,
    /// A probe has taken its message out of the queue, and counted it.
    pub is_matched: bool,
    /// For a persistent request: the operation that each start begins.
    pub template: Option<Box<Entry>>,
    /// The send of an `MPI_Isendrecv`, whose request stands for the receive.
    pub partner: Option<SlotId>,
}

#[derive(Clone, Copy)]
pub struct Request {
    /// `None` where the operation is not followed, or is known to be over.
    pub slot: Option<SlotId>,
    /// Libraries give one handle to all operations that were complete at once. This counts the others.
    pub aliases: u32,
}

#[derive(Default)]
pub struct Operations {
    pub details: Vec<Details>,
    free: Vec<SlotId>,
    pub requests: Map<Handle, Request>,
    lanes: Map<usize, usize>,
}

impl Operations {
    /// `None` if the record is full.
    #[inline]
    pub fn open(&mut self, record: &mut Record, entry: &Entry, stamp: u64) -> Option<SlotId> {
        let slot = self.free.pop().or_else(|| self.grow(record))?;
        record.slots[slot] = Slot {
            entry: *entry,
            stamp,
        };
        Some(slot)
    }

    #[cold]
    fn grow(&mut self, record: &mut Record) -> Option<SlotId> {
        let slot = record.slots.push(Slot::zeroed());
        record.header.has_gaps |= u8::from(slot.is_none());
        self.details.extend(slot.map(|_| Details::default()));
        slot
    }

    #[inline]
    pub fn close(&mut self, record: &mut Record, slot: SlotId) {
        record.slots[slot].stamp = 0;
        self.details[slot] = Details::default();
        self.free.push(slot);
    }

    /// Gives the operation that the handle stood for until now, which must be over.
    #[inline]
    pub fn add_request(&mut self, handle: Handle, slot: Option<SlotId>) -> Option<SlotId> {
        match self.requests.entry(handle) {
            hash_map::Entry::Vacant(vacant) => {
                vacant.insert(Request { slot, aliases: 0 });
                None
            }
            hash_map::Entry::Occupied(mut shared) => {
                shared.get_mut().aliases += 1;
                shared.get_mut().slot.take()
            }
        }
    }

    #[inline]
    pub fn remove_request(&mut self, handle: Handle) {
        if let hash_map::Entry::Occupied(mut request) = self.requests.entry(handle) {
            match request.get().aliases {
                0 => drop(request.remove()),
                _ => request.get_mut().aliases -= 1,
            }
        }
    }

    /// The lane of a message whose peer and tag are known. `None` if the record is full.
    #[inline]
    pub fn lane<'a>(&mut self, record: &'a mut Record, message: &Entry) -> Option<&'a mut Lane> {
        let (peer, lane) = (message.peer as u32, lane_of(message.comm, message.tag));
        let place = match self.lanes.entry((peer as usize) << 8 | lane as usize) {
            hash_map::Entry::Occupied(known) => *known.get(),
            hash_map::Entry::Vacant(vacant) => {
                let place = record.lanes.push(Lane {
                    peer,
                    lane,
                    ..Lane::zeroed()
                });
                record.header.has_gaps |= u8::from(place.is_none());
                *vacant.insert(place?)
            }
        };
        Some(&mut record.lanes[place])
    }
}

/// Adds a message to a tally, apart from its hashes.
#[inline]
pub fn count(tally: &mut Tally, message: &Entry) {
    tally.messages += 1;
    tally.bytes = tally.bytes.wrapping_add(message.bytes);
    tally.keys = tally
        .keys
        .wrapping_add(channel_key(message.comm, message.tag));
    tally.last = *message;
}

pub fn add_hashes(tally: &mut Tally, message: &Entry) {
    tally.signature = tally.signature.wrapping_add(message.signature);
    tally.payload = tally.payload.wrapping_add(message.payload);
    tally.flags |= u64::from(message.flags & (flag::UNHASHED | flag::UNTYPED));
}
