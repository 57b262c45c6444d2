//! What the recorder does before and after a call, by its kind.

use calls::call::{Kind, Role};
use calls::layout::{Action, FRAMES, FrameState, MisuseKind, Stage};

use crate::arguments::Arguments;
use crate::clock::Clock;
use crate::recorder::{Recorder, Visit, entry};
use crate::stack::Caller;

impl Recorder {
    /// `None` if the call goes unrecorded.
    #[inline(always)]
    pub fn enter(&mut self, arguments: Arguments, caller: Caller, thread: u32) -> Option<Visit> {
        let call = arguments.call();
        let site = self.sites.find(self.record, arguments.symbol.id, caller);
        let frame = self.busy_frames.trailing_ones() as usize;
        if self.record.header.stage != Stage::Running as u8 || frame >= FRAMES {
            self.note_unrecorded(site);
            return None;
        }
        self.busy_frames |= 1 << frame;
        let shown = &mut self.record.frames[frame];
        // Polls in a row share a stamp, so that the record shows all that a loop polls for.
        if !(call.is_poll() && shown.state == FrameState::Polling as u8) {
            self.last_stamp += 1;
            (shown.stamp, shown.has_untracked) = (self.last_stamp, 0);
        }
        (shown.thread, shown.site, shown.state) = (thread, site, FrameState::Inside as u8);
        let (stamp, calls) = (shown.stamp, self.record.sites[site.into()].calls);
        let mut visit = Visit {
            frame,
            site,
            stamp,
            category: call.category(),
            clock: if call.has(Role::NewRequest) {
                Clock::for_starting(calls)
            } else {
                Clock::for_waiting(calls)
            },
            entered: 0,
            outgoing: None,
            incoming: None,
        };
        self.record.header.progress += u64::from(!call.is_poll());
        let operations = self.record.header.operations;
        self.enter_kind(arguments, &mut visit);
        if self.record.header.operations == operations && !call.is_poll() {
            self.remember(&mut entry(site, Action::Other));
        }
        if self.tracer.is_some() {
            self.trace_entry(arguments, frame);
        }
        visit.entered = visit.clock.read();
        Some(visit)
    }

    #[cold]
    fn note_unrecorded(&mut self, site: u16) {
        match Stage::from(self.record.header.stage) {
            Stage::NotStarted => self.misuse(MisuseKind::BeforeInit, site, 0, 0),
            Stage::Finalized => self.misuse(MisuseKind::AfterFinalize, site, 0, 0),
            Stage::Running | Stage::Finalizing => self.record.header.has_gaps = 1,
            Stage::Starting | Stage::Unsupported => {}
        }
    }

    #[inline(always)]
    fn enter_kind(&mut self, arguments: Arguments, visit: &mut Visit) {
        match arguments.call().kind {
            Kind::Send(_) | Kind::PersistentSend(_) => _ = self.enter_send(arguments, visit),
            Kind::Receive | Kind::PersistentReceive | Kind::MatchedReceive => {
                _ = self.enter_receive(arguments, visit)
            }
            Kind::SendReceive => {
                self.enter_send(arguments, visit);
                self.enter_receive(arguments, visit);
            }
            Kind::Probe => _ = self.enter_probe(arguments, visit),
            Kind::Complete(_) => self.enter_completion(arguments, visit),
            Kind::Start => self.enter_start(arguments),
            Kind::Cancel => self.enter_cancel(arguments),
            Kind::FreeRequest => self.enter_free_request(arguments, *visit),
            Kind::Collective(_) | Kind::Duplicate | Kind::Split => {
                _ = self.enter_collective(arguments, visit)
            }
            Kind::Close => {
                self.enter_collective(arguments, visit);
                self.forget(arguments);
            }
            Kind::FreeComm | Kind::FreeType => self.forget(arguments),
            Kind::Finalize => self.enter_finalize(),
            Kind::Join | Kind::OneSided | Kind::FileAccess | Kind::Untracked => {
                self.mark_untracked(*visit)
            }
            Kind::CommitType => {}
            Kind::Init | Kind::SessionInit | Kind::Abort | Kind::GetErrorHandler | Kind::Local => {}
        }
    }

    /// Drops the handle that a call is about to free, which the library may then give out again.
    pub fn forget(&mut self, arguments: Arguments) {
        if let Some(tracer) = &mut self.tracer {
            tracer.forget(arguments.handle_at(&self.abi, Role::TypeRef, 0));
        }
        match arguments.call().kind {
            Kind::FreeType => {
                self.forget_datatype(arguments.handle_at(&self.abi, Role::TypeRef, 0))
            }
            _ => self.comms.remove(self.subject(arguments)),
        }
    }

    #[inline(always)]
    pub fn leave(&mut self, arguments: Arguments, visit: Visit, status: i32) {
        let time = visit.clock.read().wrapping_sub(visit.entered);
        if self.tracer.is_some() {
            self.trace_return(arguments, status);
        }
        let has_moved = if status == 0 {
            self.leave_kind(arguments, visit)
        } else {
            self.leave_with_error(arguments, visit)
        };
        let (header, site) = (
            &mut self.record.header,
            &mut self.record.sites[visit.site.into()],
        );
        site.calls += 1;
        if header.stage == Stage::Running as u8 {
            site.nanoseconds += time;
            header.nanoseconds[visit.category as usize] += time;
        }
        header.progress += u64::from(has_moved);
        header.polls += u64::from(!has_moved);
        self.record.frames[visit.frame].state = if has_moved {
            FrameState::Outside
        } else {
            FrameState::Polling
        } as u8;
        self.busy_frames &= !(1 << visit.frame);
    }

    /// Gives false for a poll that found nothing.
    #[inline(always)]
    fn leave_kind(&mut self, arguments: Arguments, visit: Visit) -> bool {
        let call = arguments.call();
        match call.kind {
            Kind::Complete(quorum) => {
                let has_completed = self.leave_completion(arguments, visit, quorum);
                if has_completed && call.is_poll() {
                    self.remember(&mut entry(visit.site, Action::Other));
                }
                return has_completed || !call.is_poll();
            }
            Kind::Probe if call.is_poll() && arguments.int_at(Role::Flag, 0) == 0 => return false,
            Kind::Probe => {
                self.leave_probe(arguments, visit);
                return true;
            }
            Kind::Collective(_) => {
                if let Some(slot) = visit.outgoing.filter(|_| self.verifier.is_some()) {
                    self.verify_exit(arguments, slot);
                }
            }
            Kind::Duplicate | Kind::Split | Kind::Join => _ = self.add_comm(arguments, visit),
            Kind::CommitType if self.verifier.is_some() => {
                let handle = arguments.handle_at(&self.abi, Role::TypeRef, 0);
                self.datatypes.get(&self.abi, handle).is_committed = true;
            }
            Kind::Finalize => self.leave_finalize(),
            _ => {}
        }
        self.leave_operations(arguments, visit);
        true
    }

    /// The program handles errors itself, and what became of the call's messages is not known.
    #[cold]
    fn leave_with_error(&mut self, arguments: Arguments, visit: Visit) -> bool {
        let kind = arguments.call().kind;
        self.record.header.has_gaps |=
            u8::from(!arguments.has(Role::NewFile) && kind != Kind::FileAccess);
        if matches!(kind, Kind::Complete(_)) {
            for (handle, slot) in std::mem::take(&mut self.scratch[visit.frame].requests) {
                self.operations.requests.remove(handle);
                slot.into_iter().for_each(|slot| self.discard(slot));
            }
        } else if kind != Kind::Probe {
            visit
                .outgoing
                .into_iter()
                .chain(visit.incoming)
                .for_each(|slot| self.discard(slot));
        }
        true
    }

    /// Ends a call that an exception or a `longjmp` has left.
    #[cold]
    pub fn abandon(&mut self, frame: usize) {
        self.record.header.has_gaps = 1;
        self.record.header.progress += 1;
        self.record.frames[frame].state = FrameState::Outside as u8;
        self.busy_frames &= !(1 << frame);
    }
}
