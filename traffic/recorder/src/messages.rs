//! Sends, receives and probes, from their start to their end.

use calls::call::{Kind, Role};
use calls::layout::{ANY, Access, Action, Entry, MisuseKind, channel_key, flag};
use calls::side::{RECEIVED, SENT, Side};

use crate::abi::{ANY_TAG, Status};
use crate::arguments::Arguments;
use crate::operations::{self, SlotId, UNAWAITED};
use crate::recorder::{Recorder, Visit, entry};
use crate::verify::Tracked;

impl Recorder {
    /// The communicator, peer and tag of one side. `None` where no message can be followed.
    #[inline(always)]
    fn envelope(
        &mut self,
        arguments: Arguments,
        visit: Visit,
        side: &Side,
        action: Action,
    ) -> Option<Entry> {
        let (peer, tag) = (arguments.int(side.peer), arguments.int(side.tag));
        if peer == self.abi.proc_null {
            return None;
        }
        let Some(comm) = self.comms.get(arguments.handle(&self.abi, Role::Comm)) else {
            self.mark_untracked(visit);
            return None;
        };
        let mut envelope = Entry {
            comm: comm.id,
            tag,
            ..entry(visit.site, action)
        };
        let takes_wildcards = action != Action::Send;
        if (peer as u32) < comm.size {
            envelope.peer = comm.peers.world_rank(peer as u32) as i32;
        } else if takes_wildcards && peer == self.abi.any_source {
            (envelope.peer, envelope.flags) = (ANY, flag::WILDCARD);
        } else {
            let size = comm.size;
            self.misuse(MisuseKind::BadPeer, visit.site, peer.into(), size.into());
            self.mark_untracked(visit);
            return None;
        }
        if takes_wildcards && tag == ANY_TAG {
            (envelope.tag, envelope.flags) = (ANY, flag::WILDCARD);
        } else if tag < 0 {
            self.misuse(MisuseKind::BadTag, visit.site, tag.into(), 0);
            self.mark_untracked(visit);
            return None;
        }
        Some(envelope)
    }

    #[inline(always)]
    pub fn enter_send(&mut self, arguments: Arguments, visit: &mut Visit) -> Option<()> {
        let mut send = self.envelope(arguments, *visit, &SENT, Action::Send)?;
        self.buffer(arguments, &SENT, visit.site)
            .describe(&mut send);
        let is_persistent = matches!(arguments.call().kind, Kind::PersistentSend(_));
        if !is_persistent {
            self.count_send(&mut send);
        }
        let slot = self
            .operations
            .open(self.record, &send, visit.stamp_for(arguments))?;
        visit.outgoing = Some(slot);
        if is_persistent {
            self.keep_for_starts(arguments, &SENT, slot);
        } else if self.verifier.is_some() {
            let buffer = self.buffer(arguments, &SENT, visit.site);
            self.verify_send(slot, &buffer);
        }
        Some(())
    }

    #[inline(always)]
    fn count_send(&mut self, send: &mut Entry) {
        send.order = self.record.header.operations;
        if let Some(bucket) = self.operations.bucket(self.record, send) {
            send.sequence = (bucket.sent.messages + 1) as u32;
            operations::count(&mut bucket.sent, send);
            bucket.sent.last = *send;
        }
        self.remember(send);
    }

    #[inline(always)]
    pub fn enter_receive(&mut self, arguments: Arguments, visit: &mut Visit) -> Option<()> {
        let kind = arguments.call().kind;
        let mut receive = match kind {
            Kind::MatchedReceive => {
                self.mark_untracked(*visit);
                let message =
                    self.matched
                        .remove(&arguments.handle_at(&self.abi, Role::MessageRef, 0))?;
                Entry {
                    site: visit.site,
                    ..message
                }
            }
            _ => self.envelope(arguments, *visit, &RECEIVED, Action::Receive)?,
        };
        self.buffer(arguments, &RECEIVED, visit.site)
            .describe(&mut receive);
        if kind != Kind::PersistentReceive {
            self.remember(&mut receive);
        }
        let slot = self
            .operations
            .open(self.record, &receive, visit.stamp_for(arguments))?;
        visit.incoming = Some(slot);
        if receive.peer == ANY {
            self.keep_sources(arguments, slot);
        }
        let details = &mut self.operations.details[slot];
        details.is_matched = kind == Kind::MatchedReceive;
        details.has_no_status = kind == Kind::SendReceive && arguments.has(Role::NewRequest);
        if self.needs_status(slot) {
            arguments.ask_for_statuses(&self.abi, 1, &mut self.scratch[visit.frame].statuses);
        }
        if kind == Kind::PersistentReceive {
            self.keep_for_starts(arguments, &RECEIVED, slot);
        } else if self.verifier.is_some() {
            self.verify_receive(arguments, *visit, slot);
        }
        Some(())
    }

    /// The communicator may be freed before the receive ends.
    #[inline(never)]
    fn keep_sources(&mut self, arguments: Arguments, slot: SlotId) {
        if let Some(comm) = self.comms.get(arguments.handle(&self.abi, Role::Comm)) {
            self.operations.sources.insert(slot, comm.peers.clone());
        }
    }

    #[cold]
    fn keep_for_starts(&mut self, arguments: Arguments, side: &Side, slot: SlotId) {
        let buffer = &self.buffer(arguments, side, self.record.slots[slot].entry.site);
        self.operations.details[slot].is_persistent = true;
        self.operations
            .templates
            .insert(slot, self.record.slots[slot].entry);
        self.record.slots[slot].stamp = 0;
        if let Some(verifier) = &mut self.verifier {
            verifier.tracked.insert(
                slot,
                Tracked {
                    buffer: *buffer,
                    log_place: None,
                },
            );
        }
    }

    /// Begins the operation of a persistent request.
    pub fn start(&mut self, slot: SlotId) -> Option<()> {
        self.operations.details[slot].is_persistent.then_some(())?;
        let mut operation = *self.operations.templates.get(&slot)?;
        let buffer = self.tracked(slot).buffer;
        self.record.slots[slot].stamp = UNAWAITED;
        if Action::from(operation.action) == Action::Send {
            self.count_send(&mut operation);
            self.record.slots[slot].entry = operation;
            self.verify_send(slot, &buffer);
        } else {
            self.remember(&mut operation);
            self.record.slots[slot].entry = operation;
            self.track(slot, &buffer);
            self.claim(slot, &buffer, Access::MayWrite);
        }
        Some(())
    }

    /// Whether only the status can tell how the operation ended.
    #[inline(always)]
    pub fn needs_status(&self, slot: SlotId) -> bool {
        self.record.slots[slot].entry.flags & flag::WILDCARD != 0
            || self.operations.details[slot].is_cancelled
            || self.verifier.is_some()
    }

    /// The message that `status` reports for a receive or probe.
    #[inline(always)]
    fn delivered(&self, slot: SlotId, status: Option<Status>) -> Option<Entry> {
        let mut message = self.record.slots[slot].entry;
        (message.action, message.flags) = (Action::Receive as u8, message.flags | flag::DELIVERED);
        if message.peer == ANY {
            let source = u32::try_from(status?.source).ok()?;
            message.peer = self.operations.sources.get(&slot)?.world_rank(source) as i32;
        }
        if message.tag == ANY {
            message.tag = status?.tag;
        }
        message.bytes = status.map_or(message.bytes, |status| status.bytes);
        Some(message)
    }

    #[inline(always)]
    pub fn end_receive(&mut self, slot: SlotId, status: Option<Status>) {
        let Some(message) = self.delivered(slot, status) else {
            self.record.header.has_gaps = 1;
            return;
        };
        if self.verifier.is_some() {
            self.check_delivery(slot, message, status.is_some());
        }
        if !self.operations.details[slot].is_matched
            && let Some(bucket) = self.operations.bucket(self.record, &message)
        {
            operations::count(&mut bucket.received, &message);
        }
    }

    /// Takes back an operation that was cancelled.
    #[cold]
    pub fn withdraw(&mut self, slot: SlotId) {
        let operation = self.record.slots[slot].entry;
        if Action::from(operation.action) == Action::Send
            && let Some(bucket) = self.operations.bucket(self.record, &operation)
        {
            bucket.sent.messages -= 1;
            bucket.sent.keys = bucket
                .sent
                .keys
                .wrapping_sub(channel_key(operation.comm, operation.tag));
            bucket.sent.flags |= u64::from(flag::UNHASHED | flag::UNTYPED);
        }
        if let Some(place) = self.tracked(slot).log_place {
            self.record.log[place].action = Action::Other as u8;
        }
    }

    #[inline(always)]
    pub fn enter_probe(&mut self, arguments: Arguments, visit: &mut Visit) -> Option<()> {
        let probe = self.envelope(arguments, *visit, &RECEIVED, Action::Probe)?;
        let scratch = &mut self.scratch[visit.frame];
        let slot = scratch
            .probe
            .or_else(|| self.operations.open(self.record, &probe, 0))?;
        (scratch.probe, visit.incoming) = (Some(slot), Some(slot));
        (self.record.slots[slot].entry, self.record.slots[slot].stamp) = (probe, visit.stamp);
        arguments.ask_for_statuses(&self.abi, 1, &mut scratch.statuses);
        Some(())
    }

    /// Notes the message that a probe has found.
    pub fn leave_probe(&mut self, arguments: Arguments, visit: Visit) -> Option<()> {
        let slot = visit.incoming?;
        self.record.slots[slot].stamp = 0;
        self.keep_sources(arguments, slot);
        let mut message = self.delivered(slot, arguments.status(&self.abi, 0))?;
        self.remember(&mut message);
        if !arguments.has(Role::NewMessage) {
            return Some(());
        }
        if let Some(bucket) = self.operations.bucket(self.record, &message) {
            operations::count(&mut bucket.received, &message);
        }
        if self.verifier.is_some() {
            let unread = Entry {
                flags: message.flags | flag::UNHASHED | flag::UNTYPED,
                ..message
            };
            message.sequence = self
                .record
                .log
                .push(unread)
                .map_or(0, |place| place as u32 + 1);
            if message.sequence > 0 && !arguments.call().is_poll() {
                self.record.log.push(Entry {
                    sequence: message.sequence - 1,
                    ..entry(visit.site, Action::Await)
                });
            }
        }
        self.matched
            .insert(arguments.handle_at(&self.abi, Role::NewMessage, 0), message);
        Some(())
    }
}
