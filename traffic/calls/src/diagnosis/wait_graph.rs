//! Groups the ranks of a failed run by their calls, for a person to take in.

use itertools::Itertools;
use protocol::diagnosis::{CallGroup, CallLine, WaitGraph};
use protocol::lists::ranges;
use protocol::record::{Operation, RankRecord};
use protocol::text::shortened;

use super::records::Records;
use super::waits::{Idlers, Waits, ranks_of};
use crate::wording::{call_at, detail, place};

const MOST_GROUPS: usize = 32;
const MOST_LINES: usize = 12;

pub fn wait_graph(records: &Records, culprit: Option<u32>) -> WaitGraph {
    let waits = Waits::of(records, Idlers::StayPut);
    let key = |record: &&RankRecord| {
        let current = record.waits.first().map(|wait| wait.site);
        let site = current.or(record.recent.last().map(|last| last.site));
        (
            Some(record.rank) == culprit,
            current.is_some(),
            site.map(|site| call_at(records.site(record.rank, site))),
        )
    };
    let groups = records.iter().into_group_map_by(key).into_values();
    let groups = groups
        .sorted_by_key(|group| (Some(group[0].rank) != culprit, group.len(), group[0].rank))
        .take(MOST_GROUPS)
        .collect_vec();
    let mut group_of = vec![None; records.ranks() as usize];
    for (number, group) in groups.iter().enumerate() {
        group
            .iter()
            .for_each(|record| group_of[record.rank as usize] = Some(number));
    }
    let describe = |group: &Vec<&RankRecord>| {
        let targets = group
            .iter()
            .flat_map(|record| &waits.blockers[record.rank as usize])
            .map(|blocker| blocker.target);
        let awaited = targets
            .unique()
            .filter_map(|target| ranks_of(records, target))
            .flatten();
        let first = group[0];
        let line = |site, operation: Option<&Operation>| {
            let site = records.site(first.rank, site);
            CallLine {
                call: site.call.clone(),
                place: place(site),
                detail: operation.map(detail).unwrap_or_default(),
                times: 1,
            }
        };
        let lines = |operations: &[Operation]| {
            let lines = operations
                .iter()
                .map(|operation| line(operation.site, Some(operation)))
                .dedup_with_count();
            lines
                .map(|(times, line)| CallLine {
                    times: times as u32,
                    ..line
                })
                .collect_vec()
        };
        CallGroup {
            ranks: shortened(&ranges(group.iter().map(|record| record.rank)), 80),
            count: group.len() as u32,
            current: first.waits.first().map(|wait| {
                line(
                    wait.site,
                    wait.operations
                        .first()
                        .and_then(|&at| first.pending.get(at)),
                )
            }),
            waits_for: awaited
                .filter_map(|rank| group_of[rank as usize])
                .sorted()
                .dedup()
                .collect(),
            pending: lines(&first.pending).into_iter().take(MOST_LINES).collect(),
            last_calls: lines(&first.recent).into_iter().tail(MOST_LINES).collect(),
        }
    };
    WaitGraph {
        groups: groups.iter().map(describe).collect(),
    }
}
