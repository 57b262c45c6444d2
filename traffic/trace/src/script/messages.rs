//! Point-to-point calls, and those that move no data.

use super::instruction::Content;
use super::writer::{Block, Pending, Writer};
use crate::event::{Event, RECEIVED, SENT};

/// `incoming` is the send that the call receives, with its seed.
pub fn play(writer: &mut Writer, event: &Event, seed: u32, incoming: Option<(&Event, u32)>) {
    let (trace, mut pending) = (writer.trace, Pending::default());
    for side in [SENT, RECEIVED] {
        writer.allocate_side(&mut pending, event, &side, 1);
    }
    if let Some((send, seed)) = incoming {
        let block = Block::new(0, trace.bytes(send, &SENT, 0), Content::bytes(seed, 0));
        let sender = writer.world_rank(event, event.index(RECEIVED.peer));
        writer.expect(&mut pending, event, &RECEIVED, block, sender);
    }
    if event.peer(SENT.peer).is_some() {
        let block = Block::new(0, trace.bytes(event, &SENT, 0), Content::bytes(seed, 0));
        writer.fill(&pending, event, &SENT, block);
    }
    writer.call(event, pending);
}
