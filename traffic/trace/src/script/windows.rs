//! One-sided calls. The order of different ranks' accesses is not in a trace, so each window holds
//! fixed bytes that every access leaves as they are, and whatever is fetched must be those.

use std::collections::HashMap;

use calls::call::{Kind, Role};
use calls::table::CallId;

use super::instruction::{Content, Instruction, Memory, Region, VariableKind};
use super::writer::{Block, Pending, Writer, variable};
use crate::event::{Event, RECEIVED, SENT, Side};
use crate::legality::{accessed_bytes, has_data};
use crate::matching::Matching;
use crate::model::WORLD;

/// Keeps floats in a window finite, so that adding zero or taking a maximum changes no bit.
const FINITE: u8 = 0x3f;

pub struct Windows<'a> {
    matching: &'a Matching,
    seeds: &'a [u32],
    /// By window: its own buffer, and the accesses under way with their targets.
    memory: HashMap<usize, Pending>,
    accesses: HashMap<usize, Vec<(usize, Pending)>>,
}

impl<'a> Windows<'a> {
    pub fn new(matching: &'a Matching, seeds: &'a [u32]) -> Self {
        Self {
            matching,
            seeds,
            memory: HashMap::new(),
            accesses: HashMap::new(),
        }
    }

    pub fn play(&mut self, writer: &mut Writer, event: &Event) {
        let window = event.product().or(event.subject()).unwrap_or(WORLD);
        if event.product().is_some() {
            return self.open(writer, event, window);
        } else if has_data(event) {
            return self.access(writer, event, window);
        }
        writer.call(event, Pending::default());
        if !(event.is(CallId::Win_lock) || event.is(CallId::Win_lock_all)) {
            let is_done = |access: &mut (usize, Pending)| {
                event
                    .peer(Role::Target)
                    .is_none_or(|target| target == access.0)
            };
            let done = self
                .accesses
                .entry(window)
                .or_default()
                .extract_if(.., is_done);
            done.for_each(|(_, pending)| writer.complete(pending));
        }
        if event.call.kind == Kind::Close {
            writer.complete(self.memory.remove(&window).unwrap_or_default());
        }
    }

    fn content(&self, window: usize, member: usize, start: i64) -> Content {
        let seed = self.seeds[self.matching.makers[&window]].wrapping_add(member as u32);
        Content::Bytes {
            seed,
            start: start as u64,
            mask: FINITE,
        }
    }

    fn open(&mut self, writer: &mut Writer, event: &Event, window: usize) {
        let (bytes, mut pending) = (event.int(Role::Aint), Pending::default());
        let me = writer
            .trace
            .member(window, writer.rank)
            .expect("the trace is legal");
        let fill = |memory, offset: i64| {
            let content = self.content(window, me, 0);
            Instruction::Fill(Region {
                memory,
                offset: offset as usize,
                bytes: bytes as usize,
                content,
            })
        };
        writer.allocate(&mut pending, event, Role::Address, 0..bytes);
        if let Some((memory, origin)) = writer.memory(&pending, event, Role::Address) {
            writer.emit(fill(memory, origin));
            self.memory.extend(
                writer
                    .start(event, pending)
                    .map(|pending| (window, pending)),
            );
        } else {
            writer.call(event, pending);
            writer.emit(fill(
                Memory::Window(variable(VariableKind::WindowMemory, window)),
                0,
            ));
            writer.barrier(event.index(Role::Comm));
        }
    }

    fn access(&mut self, writer: &mut Writer, event: &Event, window: usize) {
        let (trace, target) = (writer.trace, event.index(Role::Target));
        let maker = &self.matching.operations[self.matching.makers[&window]];
        let unit = maker
            .calls(trace)
            .nth(target)
            .map_or(1, |(_, made)| made.int(Role::Int));
        let content = self.content(window, target, event.int(Role::Aint) * unit);
        let (bytes, mut pending) = (accessed_bytes(trace, event), Pending::default());
        // The value that a compare-and-swap looks for.
        let compared = Side {
            buffer: Role::Address,
            ..SENT
        };
        for side in [SENT, compared, RECEIVED] {
            writer.allocate_side(&mut pending, event, &side, 1);
        }
        let sender = writer.world_rank(event, target);
        writer.expect(
            &mut pending,
            event,
            &RECEIVED,
            Block::new(0, bytes, content.clone()),
            sender,
        );
        let neutral = match event.operator() {
            Some("SUM" | "BXOR") => Content::Bytes {
                seed: 0,
                start: 0,
                mask: 0,
            },
            _ => content,
        };
        for side in [SENT, compared] {
            let bytes = bytes.min(trace.bytes(event, &side, 0));
            writer.fill(
                &pending,
                event,
                &side,
                Block::new(0, bytes, neutral.clone()),
            );
        }
        let started = writer
            .start(event, pending)
            .map(|pending| (target, pending));
        self.accesses.entry(window).or_default().extend(started);
    }
}
