//! Whether a trace relies on the library to buffer a message or to leave a collective early.

use std::collections::HashMap;

use calls::call::{Kind, Role};

use crate::legality;
use crate::matching::Links;
use crate::model::{BadTrace, Trace};

/// Says where the ranks would block if every send and collective waited for its partners, as MPI
/// allows. If they would, a hang in the replay is no evidence against the library.
pub fn may_deadlock(trace: &Trace) -> Result<Option<String>, BadTrace> {
    let matching = legality::check(trace)?;
    // Each rank's current call, and the operations of its requests.
    let mut positions = vec![0; trace.ranks.len()];
    let mut requests = vec![HashMap::<i64, Links>::new(); trace.ranks.len()];
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        for (rank, events) in trace.ranks.iter().enumerate() {
            while let Some(event) = events.get(positions[rank]) {
                let links = matching.links[rank][positions[rank]];
                let is_ready = |operation: usize| {
                    let parts = &matching.operations[operation].parts;
                    // A probe waits for the send alone.
                    let parts = if event.call.kind == Kind::Probe {
                        &parts[..1]
                    } else {
                        parts
                    };
                    parts
                        .iter()
                        .flatten()
                        .all(|at| positions[at.rank] >= at.index)
                };
                let are_ready =
                    |links: &Links| links.own.into_iter().chain(links.incoming).all(is_ready);
                if let Some(request) = event.get(Role::NewRequest) {
                    requests[rank].insert(request, links);
                } else if event.call.kind != Kind::FreeComm {
                    let awaited = event
                        .list(Role::Requests)
                        .iter()
                        .map(|request| &requests[rank][request]);
                    if !awaited.chain([&links]).all(are_ready) {
                        break;
                    }
                }
                positions[rank] += 1;
                has_moved = true;
            }
        }
    }
    let mut blocked = trace.ranks.iter().zip(positions).enumerate();
    Ok(blocked.find_map(|(rank, (events, at))| {
        let name = events.get(at)?.call.name;
        Some(format!(
            "rank {rank} may block for ever in {name}, its call number {}",
            at + 1
        ))
    }))
}
