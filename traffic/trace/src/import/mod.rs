//! Makes a trace from the streams that the recorder wrote, one for each rank.

mod completion;
mod equivalents;
mod rank;
mod records;
mod tables;

use crate::legality;
use crate::model::{BadTrace, MOST_CALLS, Trace};
use rank::Rank;
use records::Records;
use tables::Tables;

/// `stream` gives the stream of a rank, or nothing if it never started MPI.
/// A run that was cut short gets the calls that it lacks to end in good order.
pub fn import(ranks: u32, mut stream: impl FnMut(u32) -> Vec<u8>) -> Result<Trace, BadTrace> {
    let mut tables = Tables::new(ranks as usize);
    for rank in 0..ranks {
        let (bytes, room) = (stream(rank), MOST_CALLS - tables.trace.calls());
        let events = Rank::new(&mut tables, rank as usize).read(Records::new(&bytes), room);
        tables.trace.ranks[rank as usize] =
            events.map_err(|why| BadTrace::Unreadable(format!("rank {rank} {why}")))?;
    }
    legality::check_arguments(&tables.trace)?;
    let trace = completion::complete(tables.trace)?;
    legality::check(&trace)?;
    Ok(trace)
}
