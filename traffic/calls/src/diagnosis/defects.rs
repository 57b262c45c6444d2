//! Gathers every misuse of MPI that the records show, each place once.

use itertools::Itertools;
use protocol::diagnosis::DefectKind;
use protocol::record::{RankState, Site};

use super::finding::Finding;
use super::messages::{self, Logs};
use super::records::Records;
use super::{buffering, collectives};
use crate::wording::{call_at, ranks};

const MOST_DEFECTS: usize = 32;

/// The gravest come first.
pub fn defects(records: &Records) -> Vec<Finding> {
    let logs = Logs::of(records);
    let all = (own_misuse(records).into_iter())
        .chain(early_exit(records))
        .chain(
            records
                .comms
                .keys()
                .filter_map(|&comm| collectives::defect(records, comm)),
        )
        .chain(messages::defects(records, &logs))
        .chain(buffering::cycle(records, &logs));
    let place = |finding: &Finding| {
        let sites = finding.calls().collect_vec();
        (
            finding.kind,
            sites.is_empty().then(|| finding.text.clone()),
            sites,
        )
    };
    all.unique_by(place)
        .sorted_by_key(|finding| finding.kind)
        .take(MOST_DEFECTS)
        .collect()
}

fn own_misuse(records: &Records) -> Vec<Finding> {
    let all = records.iter().flat_map(|record| {
        record
            .defects
            .iter()
            .map(move |defect| (record.rank, defect))
    });
    let groups = all.into_group_map_by(|(_, defect)| (defect.kind, &defect.text));
    let groups = groups
        .into_iter()
        .sorted_by_key(|(key, group)| (group[0].0, *key));
    let finding = |(_, group): (_, Vec<(u32, &protocol::record::Misuse)>)| {
        let (who, (rank, defect)) = (
            group.iter().map(|member| member.0).dedup().collect_vec(),
            group[0],
        );
        let sites = defect.sites.iter().map(|&site| records.site(rank, site));
        Finding::new(
            defect.kind,
            rank,
            sites,
            format!("On {}, {}", ranks(&who), defect.text),
        )
    };
    groups.map(finding).collect()
}

fn early_exit(records: &Records) -> Option<Finding> {
    let exited = records
        .iter()
        .filter(|record| record.state == RankState::Exited)
        .collect_vec();
    let (first, who) = (
        exited.first()?,
        exited.iter().map(|record| record.rank).collect_vec(),
    );
    let last: Option<&Site> = first
        .recent
        .last()
        .map(|last| records.site(first.rank, last.site));
    let after = last
        .map(|last| format!(", after {}", call_at(last)))
        .unwrap_or_default();
    let text = format!(
        "On {}, the program ends without MPI_Finalize{after}",
        ranks(&who)
    );
    Some(Finding::new(DefectKind::Lifecycle, first.rank, last, text))
}
