//! Replays the logs on a library that buffers nothing: a standard send waits for its receive, and
//! a collective for all its ranks. The MPI standard requires a program to work on such a library.

use std::collections::HashMap;

use itertools::Itertools;
use protocol::diagnosis::DefectKind;
use protocol::record::Action;

use super::finding::Finding;
use super::messages::{LogPlace, Logs};
use super::records::Records;
use super::waits::send_mode;
use crate::call::SendMode;
use crate::wording::call_at;

struct Replay<'a, 'b> {
    records: &'b Records<'a>,
    logs: &'b Logs<'a>,
    partners: HashMap<LogPlace, LogPlace>,
    /// By communicator and number: the parts that are not yet known to have been reached.
    collectives: HashMap<(u64, u32), Vec<LogPlace>>,
    /// By rank: its next place in its log.
    next: Vec<usize>,
}

/// A cycle of waits in that replay.
pub fn cycle(records: &Records, logs: &Logs) -> Option<Finding> {
    let mut replay = Replay {
        records,
        logs,
        partners: logs
            .pairs
            .iter()
            .flat_map(|&(send, receive)| [(send, receive), (receive, send)])
            .collect(),
        collectives: HashMap::new(),
        next: vec![0; logs.logs.len()],
    };
    for (rank, log) in (0..).zip(&logs.logs) {
        for (at, operation) in log.iter().enumerate() {
            if let Action::Collective { number, .. } = operation.action {
                replay
                    .collectives
                    .entry((operation.comm, number))
                    .or_default()
                    .push((rank, at));
            }
        }
    }
    let waits = replay.run();
    let mut rank = *waits.keys().min()?;
    let mut path = Vec::new();
    while !path.contains(&rank) {
        path.push(rank);
        rank = waits.get(&rank)?.1;
    }
    let cycle = path
        .into_iter()
        .skip_while(|&other| other != rank)
        .map(|rank| waits[&rank])
        .collect_vec();
    // With a wildcard on offer, the messages might have matched another way.
    let is_certain = waits.keys().all(|&rank| !replay.offers_wildcard(rank));
    is_certain.then(|| replay.report(&cycle))?
}

impl Replay<'_, '_> {
    /// Advances every rank as far as it goes. Gives what each stuck one waits for, and for whom.
    fn run(&mut self) -> HashMap<u32, (LogPlace, u32)> {
        let mut waits = HashMap::new();
        let mut waiters: HashMap<u32, Vec<u32>> = HashMap::new();
        let mut ready = (0..self.next.len() as u32).collect_vec();
        while let Some(rank) = ready.pop() {
            let before = self.next[rank as usize];
            waits.remove(&rank);
            while let Some(operation) = self.logs.logs[rank as usize].get(self.next[rank as usize])
            {
                if let Action::Await(at) = operation.action
                    && let Some(other) = self.obstacle((rank, at))
                {
                    waits.insert(rank, ((rank, at), other));
                    waiters.entry(other).or_default().push(rank);
                    break;
                }
                self.next[rank as usize] += 1;
            }
            if self.next[rank as usize] > before {
                ready.extend(waiters.remove(&rank).into_iter().flatten());
            }
        }
        waits
    }

    /// A rank that has not yet begun its part in the operation. A part beyond the logs is none.
    fn obstacle(&mut self, place: LogPlace) -> Option<u32> {
        let operation = self.logs.logs[place.0 as usize].get(place.1)?;
        let is_reached = |&mut (rank, at): &mut LogPlace| at < self.next[rank as usize];
        match operation.action {
            Action::Send { .. }
                if send_mode(self.records, place.0, operation) == SendMode::Buffered =>
            {
                None
            }
            Action::Collective { number, .. } => {
                let parts = self.collectives.get_mut(&(operation.comm, number))?;
                while parts.pop_if(is_reached).is_some() {}
                Some(parts.last()?.0)
            }
            _ => {
                let mut partner = *self.partners.get(&place)?;
                (!is_reached(&mut partner)).then_some(partner.0)
            }
        }
    }

    /// Whether a stuck rank has posted a wildcard receive whose message has not been sent.
    fn offers_wildcard(&self, rank: u32) -> bool {
        let posted = self.logs.logs[rank as usize][..self.next[rank as usize]]
            .iter()
            .enumerate();
        let mut wildcards = posted.filter(|(_, operation)| {
            matches!(
                operation.action,
                Action::Received {
                    by_wildcard: true,
                    ..
                }
            )
        });
        wildcards.any(|(at, _)| {
            self.partners
                .get(&(rank, at))
                .is_none_or(|&(sender, sent)| sent >= self.next[sender as usize])
        })
    }

    fn report(&self, cycle: &[(LogPlace, u32)]) -> Option<Finding> {
        let action = |step: &(LogPlace, u32)| &self.logs.at(step.0).action;
        let send = cycle.iter().position(|step| {
            matches!(action(step), Action::Send { .. })
                && send_mode(self.records, step.0.0, self.logs.at(step.0)) == SendMode::Standard
        });
        let first = send.or_else(|| {
            cycle
                .iter()
                .position(|step| matches!(action(step), Action::Collective { .. }))
        })?;
        let [(place, other), (next, _)] = [cycle[first], cycle[(first + 1) % cycle.len()]];
        let sites = [place, next].map(|place| self.records.site(place.0, self.logs.at(place).site));
        let [blocked, obstacle] = sites.map(call_at);
        let has_collective = cycle
            .iter()
            .any(|step| matches!(action(step), Action::Collective { .. }));
        let reliance = match (send, has_collective) {
            (Some(_), false) => "buffering",
            (Some(_), true) => "buffering, or on a collective that returns early",
            (None, _) => "a collective that returns early",
        };
        let text = format!(
            "The program relies on {reliance}: without it, rank {} would wait for ever in {blocked}, and rank {other} in {obstacle}",
            place.0
        );
        Some(Finding::new(DefectKind::ReliesOnBuffering, place.0, sites, text).with_peer(other))
    }
}
