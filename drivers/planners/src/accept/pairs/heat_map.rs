//! The pairs as a square picture.

use itertools::Itertools;
use protocol::acceptance::{PairCell, PairMap};

use super::table::PairTable;
use crate::accept::hosts::{HostId, Hosts};

const MOST_ROWS: usize = 64;

pub fn of(hosts: &Hosts, table: &PairTable) -> PairMap {
    let ids = hosts.ids().collect_vec();
    let per_row = ids.len().div_ceil(MOST_ROWS);
    let label = |row: &[HostId]| {
        hosts
            .names(&[row[0], row[row.len() - 1]])
            .iter()
            .dedup()
            .join(" to ")
    };
    let labels = ids.chunks(per_row).map(label).collect_vec();
    let mut cells = vec![vec![None; labels.len()]; labels.len()];
    for (ends, pair) in &table.pairs {
        let [row, column] = ends.map(|host| host as usize / per_row);
        let own = PairCell {
            bandwidth: pair.best.map(|best| best.bandwidth),
            latency: pair.best.map(|best| best.latency),
            bad: pair.is_bad(),
        };
        let worst = cells[row][column].map_or(own, |other: PairCell| PairCell {
            bandwidth: own.bandwidth.zip(other.bandwidth).map(|(a, b)| a.min(b)),
            latency: own.latency.zip(other.latency).map(|(a, b)| a.max(b)),
            bad: own.bad || other.bad,
        });
        (cells[row][column], cells[column][row]) = (Some(worst), Some(worst));
    }
    PairMap { labels, cells }
}
