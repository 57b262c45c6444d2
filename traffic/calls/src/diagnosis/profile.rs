//! Where the time of a run went, and who talked to whom.

use std::collections::BTreeMap;

use itertools::Itertools;
use protocol::diagnosis::{Profile, SiteProfile, Times, TrafficMatrix};
use protocol::record::RankState;

use super::records::Records;
use crate::wording::place;

const TOP_SITES: usize = 10;
const MOST_ROWS: u32 = 32;

/// `None` unless every rank has finalized.
pub fn profile(records: &Records) -> Option<Profile> {
    let finalized = records
        .iter()
        .filter(|record| record.state == RankState::Finalized)
        .count();
    if finalized != records.ranks() as usize {
        return None;
    }
    let mean = |part: fn(&Times) -> f64| {
        records
            .iter()
            .map(|record| part(&record.times))
            .sum::<f64>()
            / finalized as f64
    };
    let times = Times {
        compute: mean(|times| times.compute),
        point_to_point: mean(|times| times.point_to_point),
        collectives: mean(|times| times.collectives),
        io: mean(|times| times.io),
    };
    let mut sites: BTreeMap<_, (u64, f64)> = BTreeMap::new();
    for site in records
        .iter()
        .flat_map(|record| &record.sites)
        .filter(|site| site.seconds > 0.0)
    {
        let sum = sites.entry((&site.call, place(site))).or_default();
        *sum = (
            sum.0.saturating_add(site.calls),
            sum.1 + site.seconds / finalized as f64,
        );
    }
    let sites = sites
        .into_iter()
        .map(|((call, place), (calls, seconds))| SiteProfile {
            call: call.clone(),
            place,
            calls,
            seconds,
        });
    Some(Profile {
        times,
        seconds: records
            .iter()
            .map(|record| record.times.total())
            .fold(0.0, f64::max),
        sites: sites
            .sorted_by(|a, b| b.seconds.total_cmp(&a.seconds))
            .take(TOP_SITES)
            .collect(),
        traffic: traffic(records),
    })
}

fn traffic(records: &Records) -> TrafficMatrix {
    let ranks_per_cell = records.ranks().div_ceil(MOST_ROWS).max(1);
    let mut cells: BTreeMap<_, (u64, u64)> = BTreeMap::new();
    for record in records.iter() {
        for (peer, sent) in record
            .buckets
            .iter()
            .filter_map(|bucket| Some((bucket.peer, bucket.sent.as_ref()?)))
        {
            let sum = cells
                .entry((record.rank / ranks_per_cell, peer / ranks_per_cell))
                .or_default();
            *sum = (
                sum.0.saturating_add(sent.messages),
                sum.1.saturating_add(sent.total.bytes),
            );
        }
    }
    let cells = cells
        .into_iter()
        .map(|((from, to), (messages, bytes))| (from, to, messages, bytes));
    TrafficMatrix {
        ranks_per_cell,
        cells: cells.collect(),
    }
}
