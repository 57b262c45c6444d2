//! Compares the collectives that the members of a communicator have called.

use std::collections::BTreeMap;

use itertools::Itertools;
use protocol::diagnosis::DefectKind;
use protocol::record::{Action, Comm, Operation};
use protocol::text::plural;

use super::finding::Finding;
use super::records::Records;
use crate::call::Category;
use crate::layout::WORLD;
use crate::wording::{amount, at, call_at, capitalised, ranks, verb};

/// The members' parts in one collective.
type Parts<'a> = [(u32, &'a Operation)];

/// What the records hold of a communicator's collectives, by number.
fn known<'a>(
    records: &Records<'a>,
    members: &[(u32, &'a Comm)],
) -> BTreeMap<u32, Vec<(u32, &'a Operation)>> {
    let mut known: BTreeMap<u32, Vec<(u32, &Operation)>> = BTreeMap::new();
    for &(rank, comm) in members {
        let log = records.get(rank).into_iter().flat_map(|record| &record.log);
        for operation in log
            .filter(|operation| operation.comm == comm.id)
            .chain(&comm.recent)
        {
            if let Action::Collective { number, .. } = operation.action {
                let parts = known.entry(number).or_default();
                parts.extend(
                    parts
                        .last()
                        .is_none_or(|last| last.0 != rank)
                        .then_some((rank, operation)),
                );
            }
        }
    }
    known
}

pub fn communicator(comm: &Comm) -> String {
    match comm.id {
        WORLD => "MPI_COMM_WORLD".into(),
        _ => format!("a communicator of {}", plural(comm.members, "rank")),
    }
}

/// The earliest collective in which the members differ. It needs no record of every member.
pub fn mismatch(records: &Records, comm: u64) -> Option<Finding> {
    let members = records.comms.get(&comm)?.iter().copied();
    let members = members
        .filter(|&(rank, _)| records.complete(rank).is_some())
        .collect_vec();
    let mut known = known(records, &members).into_iter();
    known.find_map(|(number, parts)| difference(records, members[0].1, number, &parts))
}

fn difference(records: &Records, comm: &Comm, number: u32, parts: &Parts) -> Option<Finding> {
    let site = |&(rank, operation): &(u32, &Operation)| records.site(rank, operation.site);
    let call = records.call(parts[0].0, parts[0].1.site)?;
    let arguments = |operation: &Operation| match &operation.action {
        Action::Collective { root, operator, .. } => (*root, operator.clone().unwrap_or_default()),
        _ => Default::default(),
    };
    let which = format!("collective {number} on {}", communicator(comm));
    let report = |kind, [few, many]: [Vec<_>; 2], show: &dyn Fn(&Operation) -> String| {
        let clause = |group: &Parts| {
            let who = group.iter().map(|part| part.0).collect_vec();
            format!(
                "{} {} {}{}",
                ranks(&who),
                verb(&who, "calls", "call"),
                call_at(site(&group[0])),
                show(group[0].1)
            )
        };
        let text = format!(
            "{}, where {} ({which})",
            capitalised(&clause(&few)),
            clause(&many)
        );
        Finding::new(kind, few[0].0, [site(&few[0]), site(&many[0])], text).with_peer(many[0].0)
    };
    if let Some(groups) = split(parts, |part| &site(part).call) {
        // Libraries let ranks mix the forms of a collective write, to no harm.
        let kind = if call.category() == Category::Io {
            DefectKind::MissingCollective
        } else {
            DefectKind::CollectiveMismatch
        };
        return Some(report(kind, groups, &|_| String::new()));
    }
    if let Some(groups) = split(parts, |part| arguments(part.1).0) {
        let show = |operation: &Operation| {
            arguments(operation)
                .0
                .map_or(" with no valid root".into(), |root| {
                    format!(" with root {root}")
                })
        };
        return Some(report(DefectKind::CollectiveMismatch, groups, &show));
    }
    if let Some(groups) = split(parts, |part| arguments(part.1).1) {
        return Some(report(
            DefectKind::CollectiveMismatch,
            groups,
            &|operation| format!(" with {}", arguments(operation).1),
        ));
    }
    let is_whole = parts.len() == comm.members as usize;
    let sum = |field: fn(&Operation) -> Option<u64>| {
        parts
            .iter()
            .try_fold(0u64, |sum, part| Some(sum.wrapping_add(field(part.1)?)))
            .filter(|_| is_whole)
    };
    let (first, place) = (parts[0].0, site(&parts[0]));
    if call.is_uneven() && sum(|operation| operation.data.signature).is_some_and(|sum| sum != 0) {
        let text = format!(
            "In {}, the amounts that ranks send differ from those that their receivers expect ({which})",
            call_at(place)
        );
        return Some(Finding::new(DefectKind::TypeMismatch, first, [place], text));
    }
    let typed = parts
        .iter()
        .copied()
        .filter(|part| part.1.data.signature.is_some() && !call.is_uneven())
        .collect_vec();
    if let Some(groups) = split(parts, |part| part.1.data.bytes)
        .or_else(|| split(&typed, |part| part.1.data.signature))
    {
        return Some(report(DefectKind::TypeMismatch, groups, &|operation| {
            format!(" with {}", amount(&operation.data))
        }));
    }
    let is_hashed = records
        .members(comm.id)
        .is_some_and(|members| members.iter().all(|member| member.1.balance.is_some()));
    (is_hashed && sum(|operation| operation.data.payload)? != 0).then(|| {
        let text = format!("{} delivered other data than it was given ({which}). The library or the network has damaged it", call_at(place));
        Finding::new(DefectKind::Corruption, first, [place], text)
    })
}

/// The smallest and the largest group of parts with equal keys, if there are two.
fn split<'a, 'b, K: Ord>(
    parts: &'b Parts<'a>,
    key: impl Fn(&'b (u32, &'a Operation)) -> K,
) -> Option<[Vec<(u32, &'a Operation)>; 2]> {
    let mut groups: BTreeMap<K, Vec<_>> = BTreeMap::new();
    parts
        .iter()
        .for_each(|part| groups.entry(key(part)).or_default().push(*part));
    let mut groups = groups
        .into_values()
        .sorted_by_key(|group| (group.len(), std::cmp::Reverse(group[0].0)));
    Some([groups.next()?, groups.next_back()?])
}

/// What is wrong with a communicator's collectives.
pub fn defect(records: &Records, comm: u64) -> Option<Finding> {
    mismatch(records, comm).or_else(|| {
        let members = records
            .members(comm)
            .filter(|members| members.iter().all(|&(rank, _)| records.has_ended(rank)))?;
        missing(records, members).or_else(|| imbalance(members))
    })
}

fn missing(records: &Records, members: &[(u32, &Comm)]) -> Option<Finding> {
    let &(ahead, most) = members.iter().max_by_key(|member| member.1.collectives)?;
    let behind = members
        .iter()
        .filter(|member| member.1.collectives < most.collectives)
        .map(|member| member.0)
        .collect_vec();
    let site = records.site(ahead, most.recent.last()?.site);
    let text = format!(
        "{} never joined the {} that rank {ahead} called{}",
        capitalised(&ranks(&behind)),
        site.call,
        at(site)
    );
    Some(
        Finding::new(
            DefectKind::MissingCollective,
            *behind.first()?,
            [site],
            text,
        )
        .with_peer(ahead),
    )
}

/// Checks the collectives of which the records keep only sums.
fn imbalance(members: &[(u32, &Comm)]) -> Option<Finding> {
    let comms = || members.iter().map(|member| member.1);
    let (kind, what) = if !comms()
        .map(|comm| (comm.collectives, comm.agreement))
        .all_equal()
    {
        (
            DefectKind::CollectiveMismatch,
            "the ranks differ in call, root or operator",
        )
    } else if comms().map(|comm| comm.sizes).fold(0, u64::wrapping_add) != 0 {
        (
            DefectKind::TypeMismatch,
            "the ranks differ in the size of their data",
        )
    } else if comms().try_fold(0u64, |sum, comm| Some(sum.wrapping_add(comm.balance?)))? != 0 {
        (
            DefectKind::Corruption,
            "the library or the network has damaged the data",
        )
    } else {
        return None;
    };
    let (rank, comm) = members[0];
    let text = format!(
        "In one of the {} on {}, {what}. The record no longer shows which",
        plural(comm.collectives, "collective"),
        communicator(comm)
    );
    Some(Finding::new(kind, rank, [], text))
}
