//! Requests: making, awaiting, cancelling and freeing them.

use calls::call::{Category, Kind, Quorum, Role};
use calls::layout::{Action, MisuseKind, flag};

use crate::abi::{Handle, Status};
use crate::arguments::Arguments;
use crate::operations::SlotId;
use crate::recorder::{Recorder, Visit};

impl Recorder {
    /// Ends an operation, and frees its slot unless its request is persistent.
    #[inline(always)]
    pub fn finish(&mut self, slot: SlotId, status: Option<Status>) {
        let details = &mut self.operations.details[slot];
        let status = status.filter(|_| !details.has_no_status);
        let was_cancelled = std::mem::take(&mut details.is_cancelled);
        if let Some(partner) = details.partner.take() {
            self.discard(partner.into());
        }
        if was_cancelled && status.is_none_or(|status| status.is_cancelled) {
            self.record.header.has_gaps |= u8::from(status.is_none());
            self.withdraw(slot);
        } else if Action::from(self.record.slots[slot].entry.action) == Action::Receive {
            self.end_receive(slot, status);
        }
        if !self.operations.details[slot].is_persistent {
            return self.discard(slot);
        }
        self.record.slots[slot].stamp = 0;
        if let Some(verifier) = &mut self.verifier {
            verifier.release(slot);
        }
    }

    #[inline(always)]
    pub fn discard(&mut self, slot: SlotId) {
        if let Some(verifier) = &mut self.verifier {
            verifier.forget(slot);
        }
        self.operations.close(self.record, slot);
    }

    /// Ends the operations of a blocking call, or ties them to the request that the call has made.
    #[inline(always)]
    pub fn leave_operations(&mut self, arguments: Arguments, visit: Visit) {
        if arguments.has(Role::NewRequest) {
            return self.add_request(arguments, visit);
        }
        if self.verifier.is_some() {
            let slots = visit.outgoing.into_iter().chain(visit.incoming);
            slots.for_each(|slot| self.log_await(slot, visit.site));
        }
        if let Some(slot) = visit.outgoing {
            self.discard(slot);
        }
        if let Some(slot) = visit.incoming {
            self.end_receive(slot, arguments.status(&self.abi, 0));
            self.discard(slot);
        }
    }

    #[inline(always)]
    fn add_request(&mut self, arguments: Arguments, visit: Visit) {
        let handle = arguments.handle_at(&self.abi, Role::NewRequest, 0);
        let slot = visit.incoming.or(visit.outgoing);
        if let Some(slot) = slot {
            let details = &mut self.operations.details[slot];
            (details.category, details.partner) = (
                visit.category,
                visit.incoming.and(visit.outgoing).map(|send| send as u16),
            );
        }
        // Waiting for a shared handle says nothing about which operation was meant.
        if let Some(shared) = self.operations.add_request(handle, slot) {
            self.finish_unseen(shared);
        }
    }

    #[inline(never)]
    fn finish_unseen(&mut self, slots: [Option<SlotId>; 2]) {
        slots
            .into_iter()
            .flatten()
            .for_each(|slot| self.finish(slot, None));
    }

    #[inline(always)]
    fn request_count(arguments: Arguments) -> usize {
        if arguments.has(Role::Length) {
            arguments.int(Role::Length).max(0) as usize
        } else {
            1
        }
    }

    #[inline(always)]
    fn slot_of(&mut self, handle: Handle) -> Option<SlotId> {
        self.operations.requests.get(handle)?.slot
    }

    pub fn enter_start(&mut self, arguments: Arguments) {
        for at in 0..Self::request_count(arguments) {
            if let Some(slot) = self.slot_of(arguments.handle_at(&self.abi, Role::Requests, at)) {
                self.start(slot);
            }
        }
    }

    /// Marks the operations that the call waits or polls for.
    #[inline(always)]
    pub fn enter_completion(&mut self, arguments: Arguments, visit: &mut Visit) {
        let count = Self::request_count(arguments);
        let mut needs_statuses = false;
        self.scratch[visit.frame].requests.clear();
        for at in 0..count {
            let handle = match arguments.call().kind {
                Kind::Complete(Quorum::Peek) => arguments.handle(&self.abi, Role::Handle),
                _ => arguments.handle_at(&self.abi, Role::Requests, at),
            };
            let slot = self.slot_of(handle);
            let active = slot.filter(|&slot| self.record.slots[slot].stamp != 0);
            // A persistent request that is not started counts as a null one.
            let handle = if slot == active {
                handle
            } else {
                self.abi.request_null
            };
            self.scratch[visit.frame].requests.push((handle, active));
            if let Some(slot) = active {
                let details = &self.operations.details[slot];
                self.record.slots[slot].stamp = visit.stamp;
                if let Some(send) = details.partner {
                    self.record.slots[send.into()].stamp = visit.stamp;
                }
                if details.category != Category::PointToPoint {
                    visit.category = details.category;
                }
                needs_statuses |= self.needs_status(slot);
            } else if handle != self.abi.request_null {
                self.mark_untracked(*visit);
            }
        }
        if needs_statuses {
            arguments.ask_for_statuses(&self.abi, count, &mut self.scratch[visit.frame].statuses);
        }
    }

    /// Gives whether any request was completed.
    #[inline(always)]
    pub fn leave_completion(&mut self, arguments: Arguments, visit: Visit, quorum: Quorum) -> bool {
        if arguments.has(Role::Flag) && arguments.int_at(Role::Flag, 0) == 0 {
            return false;
        }
        let given = self.scratch[visit.frame].requests.len();
        let completed = match quorum {
            Quorum::Peek => {
                // The buffer is the program's again, though the request lives on.
                if let Some(&(_, Some(slot))) = self.scratch[visit.frame].requests.first() {
                    self.distrust(slot);
                }
                return true;
            }
            Quorum::All => given,
            Quorum::Any => 1,
            Quorum::Some | Quorum::TestSome => arguments.int_at(Role::Completed, 0).max(0) as usize,
        };
        let mut has_completed = false;
        for nth in 0..completed {
            let at = if quorum == Quorum::All {
                nth
            } else {
                arguments.int_at(Role::Indices, nth) as usize
            };
            let request = self.scratch[visit.frame].requests.get(at).copied();
            let Some((handle, slot)) = request.filter(|request| request.0 != self.abi.request_null)
            else {
                continue;
            };
            has_completed = true;
            // Another thread may already have been given the handle again, which ended this operation.
            let slot = slot.filter(|&slot| self.record.slots[slot].stamp == visit.stamp);
            if slot.is_none_or(|slot| !self.operations.details[slot].is_persistent) {
                self.operations.remove_request(handle);
            }
            let Some(slot) = slot else { continue };
            if self.verifier.is_some() {
                self.verify_completion(arguments, visit, slot);
            }
            self.finish(slot, arguments.status(&self.abi, nth));
        }
        has_completed
    }

    #[cold]
    fn verify_completion(&mut self, arguments: Arguments, visit: Visit, slot: SlotId) {
        let call = arguments.call();
        if call.kind == Kind::Complete(Quorum::All) && !call.is_poll() {
            self.log_await(slot, visit.site);
        }
        if Action::from(self.record.slots[slot].entry.action) == Action::Send {
            self.check_unchanged(slot, visit.site);
        }
    }

    pub fn enter_cancel(&mut self, arguments: Arguments) {
        if let Some(slot) = self.slot_of(arguments.handle_at(&self.abi, Role::Requests, 0)) {
            self.operations.details[slot].is_cancelled = true;
        }
    }

    pub fn enter_free_request(&mut self, arguments: Arguments, visit: Visit) {
        let handle = arguments.handle_at(&self.abi, Role::Requests, 0);
        let slot = self.slot_of(handle);
        self.operations.remove_request(handle);
        let Some(slot) = slot else { return };
        let (operation, is_cancelled) = (
            self.record.slots[slot],
            self.operations.details[slot].is_cancelled,
        );
        let is_receive = Action::from(operation.entry.action) == Action::Receive;
        if operation.stamp != 0 && (is_receive || is_cancelled) {
            // Nothing will tell whether, or when, a message passes.
            self.record.header.has_gaps = 1;
            if is_receive && !is_cancelled {
                crate::verify::note(
                    self.record,
                    MisuseKind::ReceiveFreed,
                    [operation.entry.site, visit.site],
                    [0; 2],
                );
            }
        } else if operation.stamp != 0 && operation.entry.flags & flag::UNHASHED == 0 {
            // Nothing will tell whether its buffer stays unchanged.
            self.distrust(slot);
        }
        self.discard(slot);
    }
}
