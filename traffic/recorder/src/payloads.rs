//! Follows each operation's data under `--verify`, from its start to its end.

use calls::call::Role;
use calls::layout::{Access, Action, Entry, MisuseKind, flag};
use calls::side::RECEIVED;

use crate::arguments::Arguments;
use crate::datatypes::Buffer;
use crate::operations::{self, SlotId};
use crate::recorder::{Recorder, Visit, entry};
use crate::verify::{self, Tracked};

impl Recorder {
    /// Puts the hashes of a buffer into its entry.
    pub fn add_hashes(&mut self, entry: &mut Entry, buffer: &Buffer) {
        let payload = self
            .verifier
            .as_mut()
            .and_then(|verifier| verifier.hash(&self.abi, buffer));
        let signature = buffer.signature();
        (entry.payload, entry.signature) = (payload.unwrap_or(0), signature.unwrap_or(0));
        entry.flags |= if payload.is_none() { flag::UNHASHED } else { 0 };
        entry.flags |= if signature.is_none() {
            flag::UNTYPED
        } else {
            0
        };
    }

    #[cold]
    pub fn verify_send(&mut self, slot: SlotId, buffer: &Buffer) {
        if self.verifier.is_none() {
            return;
        }
        let mut send = self.record.slots[slot].entry;
        self.add_hashes(&mut send, buffer);
        if let Some(bucket) = self.operations.bucket(self.record, &send) {
            operations::add_hashes(&mut bucket.sent, &send);
        }
        self.record.slots[slot].entry = send;
        self.track(slot, buffer);
        self.claim(slot, buffer, Access::Read);
    }

    #[cold]
    pub fn verify_receive(&mut self, arguments: Arguments, visit: Visit, slot: SlotId) {
        let buffer = &self.buffer(arguments, &RECEIVED, visit.site);
        let Some(verifier) = &mut self.verifier else {
            return;
        };
        // One buffer for both is what `MPI_Sendrecv_replace` is for.
        if let Some(send) = visit.outgoing.filter(|_| arguments.has(Role::Buffer)) {
            verifier.release(send);
            verifier.tracked.entry(send).or_default().buffer = Buffer::default();
            self.record.slots[send].entry.flags |= flag::UNHASHED;
        }
        if self.operations.details[slot].is_matched {
            let log_place = self.record.slots[slot]
                .entry
                .sequence
                .checked_sub(1)
                .map(|place| place as usize);
            verifier.tracked.insert(
                slot,
                Tracked {
                    buffer: *buffer,
                    log_place,
                },
            );
        } else {
            self.track(slot, buffer);
        }
        self.claim(slot, buffer, Access::MayWrite);
    }

    /// Checks a buffer that the operation in `slot` is about to use, and holds it until that ends.
    pub fn claim(&mut self, slot: SlotId, buffer: &Buffer, access: Access) {
        let Some(verifier) = &mut self.verifier else {
            return;
        };
        let site = self.record.slots[slot].entry.site;
        verifier.check_bounds(self.record, &mut self.sites, site, buffer, access);
        let rivals = verifier.check_overlaps(self.record, site, buffer, access);
        verifier.hold(slot, site, buffer, access);
        for &rival in rivals.iter().filter(|&&rival| rival != slot) {
            self.distrust(rival);
            self.distrust(slot);
        }
    }

    /// The operation's hash may differ from the other end's through no fault of the library.
    pub fn distrust(&mut self, slot: SlotId) {
        let entry = &mut self.record.slots[slot].entry;
        entry.flags |= flag::UNHASHED;
        let entry = *entry;
        if Action::from(entry.action) == Action::Send
            && let Some(bucket) = self.operations.bucket(self.record, &entry)
        {
            bucket.sent.flags |= u64::from(flag::UNHASHED);
        }
        if let Some(place) = self.tracked(slot).log_place {
            self.record.log[place].flags |= flag::UNHASHED;
        }
    }

    pub fn tracked(&self, slot: SlotId) -> Tracked {
        let tracked = self
            .verifier
            .as_ref()
            .and_then(|verifier| verifier.tracked.get(&slot));
        tracked.copied().unwrap_or_default()
    }

    /// Logs the operation in `slot`, and keeps its buffer.
    pub fn track(&mut self, slot: SlotId, buffer: &Buffer) {
        if let Some(verifier) = &mut self.verifier {
            let log_place = self.record.log.push(self.record.slots[slot].entry);
            verifier.tracked.insert(
                slot,
                Tracked {
                    buffer: *buffer,
                    log_place,
                },
            );
        }
    }

    /// Logs that the call at `site` could not have returned without the operation in `slot`.
    #[cold]
    pub fn log_await(&mut self, slot: SlotId, site: u16) {
        if let Some(place) = self.tracked(slot).log_place {
            self.record.log.push(Entry {
                sequence: place as u32,
                ..entry(site, Action::Await)
            });
        }
    }

    /// A send that the call at `site` has completed must find its buffer as it left it.
    pub fn check_unchanged(&mut self, slot: SlotId, site: u16) {
        let (sent, buffer) = (self.record.slots[slot].entry, self.tracked(slot).buffer);
        let now = self
            .verifier
            .as_mut()
            .filter(|_| sent.flags & flag::UNHASHED == 0);
        if now
            .and_then(|verifier| verifier.hash(&self.abi, &buffer))
            .is_some_and(|hash| hash != sent.payload)
        {
            verify::note(
                self.record,
                MisuseKind::SendBufferChanged,
                [sent.site, site],
                [0; 2],
            );
        }
    }

    /// Hashes what the receive in `slot` has delivered as `message`.
    #[cold]
    pub fn check_delivery(&mut self, slot: SlotId, mut message: Entry, has_length: bool) {
        let message = &mut message;
        if !has_length {
            (message.bytes, message.flags) = (0, message.flags | flag::UNHASHED | flag::UNTYPED);
        }
        let Tracked { buffer, log_place } = self.tracked(slot);
        let buffer = Buffer {
            bytes: message.bytes.min(buffer.bytes),
            ..buffer
        };
        if let Some(verifier) = &mut self.verifier {
            verifier.check_bounds(
                self.record,
                &mut self.sites,
                message.site,
                &buffer,
                Access::Write,
            );
        }
        self.add_hashes(message, &buffer);
        if let Some(bucket) = self.operations.bucket(self.record, message) {
            operations::add_hashes(&mut bucket.received, message);
            bucket.received.last = *message;
        }
        if let Some(place) = log_place {
            self.record.log[place] = *message;
        }
    }

    /// Operations under way outlive their datatype, but it can no longer pack their data.
    pub fn forget_datatype(&mut self, handle: usize) {
        self.datatypes.remove(handle);
        let tracked = self
            .verifier
            .iter_mut()
            .flat_map(|verifier| verifier.tracked.values_mut());
        for tracked in tracked.filter(|tracked| tracked.buffer.datatype.handle == handle) {
            tracked.buffer.datatype.is_committed = false;
        }
    }
}
