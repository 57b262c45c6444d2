//! The operations under way, the requests that stand for them, and the counts of messages.

use bytemuck::Zeroable;
use calls::call::Category;
use calls::layout::{Entry, MessageBucket, Record, Slot, Tally, bucket_of, channel_key, flag};

use crate::abi::Handle;
use crate::comms::Peers;
use crate::map::{Map, Table};

/// A place in the record's slots.
pub type SlotId = usize;

/// The stamp of a slot that no call has waited for.
pub const UNAWAITED: u64 = 1;

/// What the record need not show of an operation.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
pub struct Details {
    pub category: Category,
    pub is_cancelled: bool,
    /// Libraries leave the status of an `MPI_Isendrecv` unset.
    pub has_no_status: bool,
    /// A probe has taken its message out of the queue, and counted it.
    pub is_matched: bool,
    pub is_persistent: bool,
    /// The send of an `MPI_Isendrecv`, whose request stands for the receive.
    pub partner: Option<u16>,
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
    /// By slot, and left there when that is closed: the operation that each start of a persistent
    /// request begins, and the ranks that a receive from any rank may hear from.
    pub templates: Map<SlotId, Entry>,
    pub sources: Map<SlotId, Peers>,
    free: Vec<SlotId>,
    pub requests: Table<Request>,
    buckets: Table<usize>,
}

impl Operations {
    /// `None` if the record is full.
    #[inline(always)]
    pub fn open(&mut self, record: &mut Record, entry: &Entry, stamp: u64) -> Option<SlotId> {
        let slot = self.free.pop().or_else(|| self.grow(record))?;
        (record.slots[slot].entry, record.slots[slot].stamp) = (*entry, stamp);
        Some(slot)
    }

    #[cold]
    fn grow(&mut self, record: &mut Record) -> Option<SlotId> {
        let slot = record.slots.push(Slot::zeroed());
        record.header.has_gaps |= u8::from(slot.is_none());
        self.details.extend(slot.map(|_| Details::default()));
        slot
    }

    #[inline(always)]
    pub fn close(&mut self, record: &mut Record, slot: SlotId) {
        record.slots[slot].stamp = 0;
        self.details[slot] = Details::default();
        self.free.push(slot);
    }

    /// Gives the operations that are over because the handle is a shared one.
    #[inline(always)]
    pub fn add_request(
        &mut self,
        handle: Handle,
        slot: Option<SlotId>,
    ) -> Option<[Option<SlotId>; 2]> {
        let Some(shared) = self.requests.get(handle) else {
            self.requests.insert(handle, Request { slot, aliases: 0 });
            return None;
        };
        shared.aliases += 1;
        Some([shared.slot.take(), slot])
    }

    #[inline(always)]
    pub fn remove_request(&mut self, handle: Handle) {
        match self.requests.get(handle) {
            Some(Request { aliases: 0, .. }) => _ = self.requests.remove(handle),
            Some(shared) => shared.aliases -= 1,
            None => {}
        }
    }

    /// The bucket of a message whose peer and tag are known. `None` if the record is full.
    #[inline(always)]
    pub fn bucket<'a>(
        &mut self,
        record: &'a mut Record,
        message: &Entry,
    ) -> Option<&'a mut MessageBucket> {
        let (peer, bucket) = (message.peer as u32, bucket_of(message.comm, message.tag));
        let key = (peer as usize) << 8 | bucket as usize;
        let place = match self.buckets.get(key) {
            Some(place) => *place,
            None => self.add_bucket(record, key, peer, bucket)?,
        };
        Some(&mut record.buckets[place])
    }

    #[cold]
    fn add_bucket(
        &mut self,
        record: &mut Record,
        key: usize,
        peer: u32,
        bucket: u32,
    ) -> Option<usize> {
        let place = record.buckets.push(MessageBucket {
            peer,
            bucket,
            ..MessageBucket::zeroed()
        });
        record.header.has_gaps |= u8::from(place.is_none());
        self.buckets.insert(key, place?);
        place
    }
}

/// Adds a message to a tally, apart from its hashes.
#[inline(always)]
pub fn count(tally: &mut Tally, message: &Entry) {
    tally.messages += 1;
    tally.bytes = tally.bytes.wrapping_add(message.bytes);
    tally.keys = tally
        .keys
        .wrapping_add(channel_key(message.comm, message.tag));
}

pub fn add_hashes(tally: &mut Tally, message: &Entry) {
    tally.signature = tally.signature.wrapping_add(message.signature);
    tally.payload = tally.payload.wrapping_add(message.payload);
    tally.flags |= u64::from(message.flags & (flag::UNHASHED | flag::UNTYPED));
}
