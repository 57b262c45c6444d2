//! A rank's calls as plain instructions: fill these bytes, make this call, check those bytes.
//! All that MPI promises about a call's data is written here, once for the player and for C.

mod collectives;
mod files;
mod instruction;
mod messages;
mod windows;
mod writer;

use calls::call::{Kind, Role};

use crate::legality;
use crate::matching::Matching;
use crate::model::{BadTrace, Trace};
pub use crate::reduction::Number;
use files::Files;
pub use instruction::{
    Argument, Content, Instruction, Memory, Region, Variable, VariableKind, payload_byte,
};
use windows::Windows;
use writer::Writer;

pub struct Script<'a> {
    trace: &'a Trace,
    matching: Matching,
    /// For each operation, the first of the seeds that its blocks take.
    seeds: Vec<u32>,
}

impl<'a> Script<'a> {
    pub fn new(trace: &'a Trace) -> Result<Self, BadTrace> {
        let matching = legality::check(trace)?;
        let take = |next: &mut u32, blocks: usize| {
            Some(std::mem::replace(next, next.wrapping_add(blocks as u32)))
        };
        let blocks = matching
            .operations
            .iter()
            .map(|operation| operation.parts.len().pow(2));
        let seeds = blocks.scan(0, take).collect();
        Ok(Self {
            trace,
            matching,
            seeds,
        })
    }

    /// Hands one round of a rank's instructions to `run`, in order.
    pub fn play(&self, rank: u32, run: &mut dyn FnMut(Instruction)) {
        let (trace, rank) = (self.trace, rank as usize);
        let mut writer = Writer::new(trace, rank, run);
        let (mut files, mut windows) = (
            Files::of(trace, rank),
            Windows::new(&self.matching, &self.seeds),
        );
        for (number, (event, links)) in trace.ranks[rank]
            .iter()
            .zip(&self.matching.links[rank])
            .enumerate()
        {
            writer.emit(Instruction::Next(number));
            let seed = links.own.map_or(0, |operation| self.seeds[operation]);
            let has_any = |roles: [Role; 3]| roles.iter().any(|&role| event.call.has(role));
            if has_any([Role::File, Role::NewFile, Role::FileRef]) {
                files.play(&mut writer, event, seed);
            } else if has_any([Role::Win, Role::NewWin, Role::WinRef]) {
                windows.play(&mut writer, event);
            } else if let Kind::Collective(pattern) = event.call.kind {
                collectives::play(&mut writer, event, pattern, seed);
            } else {
                let incoming = links.incoming.and_then(|operation| {
                    let (_, send) = self.matching.operations[operation].calls(trace).next()?;
                    Some((send, self.seeds[operation]))
                });
                messages::play(&mut writer, event, seed, incoming);
            }
        }
        writer.finish();
    }
}
