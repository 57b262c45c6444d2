//! Tells what a rank does between polls that find nothing, by stepping through a few turns of its
//! loop. The record alone cannot tell a loop that only MPI can end from one that works, or that
//! watches a clock.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;

use calls::layout::FrameState;
use libc::pid_t;
use protocol::frame::Owner;
use protocol::record::RankState;

use super::preload::SharedRecord;
use super::threads;
use crate::arch::{self, Instruction};
use crate::process;
use crate::symbols::Symbols;
use crate::tracee::Tracee;

/// The most instructions between two polls of a loop that does no work: of the program's own, and
/// in all, which leaves room for an interpreter.
const MOST_OWN: u32 = 100;
const MOST_IN_ALL: u32 = 6000;
/// In this many turns a counter changes the processor's parity flag.
const TURNS: usize = 4;
const MOST_STEPS: u32 = 100_000;

/// From one poll to the next.
#[derive(Default)]
struct Turn {
    instructions: u32,
    own_instructions: u32,
    state: LoopState,
    /// The processor's flags at each conditional branch of the program's.
    decisions: Vec<u64>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum LoopState {
    #[default]
    Returning,
    /// In the file that polls, which has this load offset, since the poll returned to `start`.
    Looping {
        start: u64,
        load_offset: u64,
    },
    /// The program has made the same call again, and called nothing else.
    BackAtPoll,
    LeftLoop,
}

/// `Blocked` if the loop's one decision is on the poll's result, `Idle` if it only sleeps or looks
/// at a clock or a counter, and `Active` if it works. `frame` is the thread's in the record.
pub fn examine(
    tracee: &mut Tracee,
    symbols: &mut Symbols,
    record: &SharedRecord,
    frame: usize,
) -> RankState {
    step_through(tracee, symbols, record, frame).unwrap_or(RankState::Active)
}

fn step_through(
    tracee: &mut Tracee,
    symbols: &mut Symbols,
    record: &SharedRecord,
    frame: usize,
) -> Option<RankState> {
    let shown = || record.view().frames[frame];
    let is_in_call = || FrameState::from(shown().state) == FrameState::Inside;
    let (thread, progress) = (shown().thread as pid_t, record.header().progress);
    // A step into a system call would last as long as the call.
    let verdict_on_call = |number| {
        if arch::SLEEPS.contains(&number) {
            RankState::Idle
        } else {
            RankState::Active
        }
    };
    let interrupted_call = || threads::system_call(thread).filter(|_| !is_in_call());
    if let Some((number, _)) = interrupted_call() {
        return Some(verdict_on_call(number));
    }
    tracee.pause(thread).then_some(())?;
    if let Some((number, _)) = interrupted_call() {
        return Some(verdict_on_call(number));
    }
    symbols.read_maps(thread);
    let memory = process::open(thread)?.mem().ok()?;
    let read_word = |address| {
        let mut word = [0; 8];
        memory
            .read_exact_at(&mut word, address)
            .map(|()| u64::from_ne_bytes(word))
            .map_err(drop)
    };
    let mut pages = HashMap::new();
    let (mut turn, mut turns) = (Turn::default(), Vec::new());
    for _ in 0..MOST_STEPS {
        if is_in_call() {
            turns.extend(Some(std::mem::take(&mut turn)).filter(|turn| turn.instructions > 0));
            // The first was joined halfway.
            match turns.get(1..).unwrap_or_default() {
                [.., last]
                    if last.state != LoopState::BackAtPoll
                        || last.decisions.len() != 1
                        || last.decisions != turns[1].decisions =>
                {
                    return Some(RankState::Idle);
                }
                whole if whole.len() == TURNS => return Some(RankState::Blocked),
                _ => {}
            }
        } else {
            let (counter, mut registers) = arch::registers(thread)?;
            let &mut (owner, is_in_executable, load_offset) =
                pages.entry(counter >> 12).or_insert_with(|| {
                    let code = symbols.locate(counter);
                    (
                        code.owner(),
                        code.is_in_executable,
                        counter.wrapping_sub(code.address),
                    )
                });
            let return_address = record.view().sites[shown().site.into()].address + 1;
            turn.state = match (turn.state, owner) {
                (LoopState::Returning, _)
                    if counter.wrapping_sub(load_offset) == return_address =>
                {
                    LoopState::Looping {
                        start: counter,
                        load_offset,
                    }
                }
                (LoopState::Looping { start, .. }, Owner::Mpi)
                    if arch::undo_call(&mut registers, read_word) == Some(start) =>
                {
                    LoopState::BackAtPoll
                }
                (
                    LoopState::Looping {
                        load_offset: own, ..
                    },
                    _,
                ) if own != load_offset => LoopState::LeftLoop,
                (state, _) => state,
            };
            turn.instructions += 1;
            turn.own_instructions += u32::from(owner == Owner::Program && is_in_executable);
            match arch::instruction(thread, read_word(counter).ok()?)? {
                Instruction::SystemCall(number) if arch::CLOCKS.contains(&number) => {
                    turn.state = LoopState::LeftLoop
                }
                Instruction::SystemCall(number) => return Some(verdict_on_call(number)),
                Instruction::Branch { flags }
                    if matches!(turn.state, LoopState::Looping { .. }) =>
                {
                    turn.decisions.push(flags)
                }
                Instruction::Branch { .. } | Instruction::Other => {}
            }
        }
        let has_worked = turn.own_instructions > MOST_OWN || turn.instructions > MOST_IN_ALL;
        if has_worked || record.header().progress != progress || !tracee.step(thread) {
            return None;
        }
    }
    Some(RankState::Idle)
}
