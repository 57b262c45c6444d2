//! From what the stages found to the verdict, the exclude list and the picture of the pairs.

use itertools::Itertools;
use protocol::acceptance::{
    Acceptance, ClusterVerdict, Failure, PairCell, PairMap, Standing, VERSION,
};

use super::pair_table::PairTable;
use super::session::{Host, HostId, Session};
use protocol::lists::compress;

/// The most rows that the picture of the pairs has.
const MAP_ROWS: usize = 64;

/// No host passes unless the required stages are `complete`.
pub fn of(session: Session, complete: bool) -> Acceptance {
    let none_started = complete && session.hosts.iter().all(|host| host.sharers == 0);
    let standing = |host: &Host| match host {
        _ if none_started => Standing::Untested,
        Host { failed: true, .. } => Standing::Fail,
        Host {
            untested: false, ..
        } if complete => Standing::Pass,
        _ => Standing::Untested,
    };
    let verdict = match () {
        () if none_started => ClusterVerdict::LaunchFailed,
        () if !session.found.failures.is_empty() => ClusterVerdict::Fail,
        () if session
            .hosts
            .iter()
            .all(|host| standing(host) == Standing::Pass) =>
        {
            ClusterVerdict::Pass
        }
        () => ClusterVerdict::Incomplete,
    };
    let failed = (0..)
        .zip(&session.hosts)
        .filter(|(_, host)| standing(host) == Standing::Fail);
    let exclude = session.list(&failed.map(|(id, _)| id).collect_vec());
    let bad_links = session
        .links
        .iter()
        .map(|ends| ends.map(|host| session.host(host).name.clone()))
        .collect();
    let seconds = session.elapsed().as_secs_f64();
    let mut found = session.found;
    if none_started {
        // With no host to compare, the fault is more likely the launcher's than any host's.
        found.failures.truncate(1);
        found
            .failures
            .iter_mut()
            .for_each(|failure| failure.hosts.clear());
    }
    Acceptance {
        version: VERSION,
        verdict,
        hosts: session
            .hosts
            .iter()
            .map(|host| (host.name.clone(), standing(host)))
            .collect(),
        bad_links,
        exclude,
        drain: drain_commands(&found),
        figures: session
            .hosts
            .into_iter()
            .map(|host| (host.name, host.figures))
            .collect(),
        seconds,
        ..found
    }
}

/// One command for the hosts that first failed in each stage.
fn drain_commands(found: &Acceptance) -> Vec<String> {
    let of_hosts = found
        .failures
        .iter()
        .filter(|failure| failure.hosts.len() == 1);
    let firsts = of_hosts.unique_by(|failure| &failure.hosts).collect_vec();
    let command = |failures: &[&Failure]| {
        let hosts = compress(failures.iter().map(|failure| failure.hosts[0].as_str()))
            .replace('\'', r"'\''");
        format!(
            "scontrol update NodeName='{hosts}' State=DRAIN Reason='shakedown accept: {} stage'",
            failures[0].stage
        )
    };
    firsts
        .chunk_by(|a, b| a.stage == b.stage)
        .map(command)
        .collect()
}

pub fn pair_map(session: &Session, table: &PairTable) -> PairMap {
    let ids = (0..session.hosts.len() as HostId).collect_vec();
    let per_row = ids.len().div_ceil(MAP_ROWS);
    let label = |row: &[HostId]| {
        session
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
            bandwidth: pair.best.map(|[_, bandwidth, _]| bandwidth),
            latency: pair.best.map(|[.., latency]| latency),
            bad: pair.is_bad(),
        };
        let worst = cells[row][column].map_or(own, |other: PairCell| PairCell {
            bandwidth: own.bandwidth.zip(other.bandwidth).map(|(a, b)| a.min(b)),
            latency: own.latency.zip(other.latency).map(|(a, b)| a.max(b)),
            bad: own.bad || other.bad,
        });
        cells[row][column] = Some(worst);
        cells[column][row] = Some(worst);
    }
    PairMap { labels, cells }
}
