//! Explains a rank that called `MPI_Abort`, or whose call the library refused.

use protocol::diagnosis::DefectKind;
use protocol::record::{Action, FailureCause, Operation, RankRecord};

use super::collectives;
use super::finding::Finding;
use super::records::Records;
use crate::wording::{amount, at, call_at};

/// `None` if the rank's record shows no failure.
pub fn failure(records: &Records, rank: u32) -> Option<Finding> {
    let record = records.get(rank)?;
    let failure = record.failure.as_ref()?;
    let site = records.site(rank, failure.site);
    let plain = |kind, text| Finding {
        kind,
        text,
        rank,
        peer: None,
        sites: vec![site.clone()],
    };
    let awaited = || {
        record
            .waits
            .iter()
            .flat_map(|wait| &wait.operations)
            .filter_map(|&at| record.pending.get(at))
    };
    let mismatch = || {
        let mut collectives =
            awaited().filter(|operation| matches!(operation.action, Action::Collective { .. }));
        collectives.find_map(|operation| collectives::mismatch(records, operation.comm))
    };
    let own_misuse = || {
        let defect = record.defects.iter().find(|defect| {
            defect.sites.first() == Some(&failure.site)
                && matches!(
                    defect.kind,
                    DefectKind::InvalidArgument | DefectKind::TypeMismatch
                )
        })?;
        Some(plain(
            Some(defect.kind),
            format!("On rank {rank}, {}", defect.text),
        ))
    };
    Some(match &failure.cause {
        FailureCause::Abort(code) => plain(
            None,
            format!("Rank {rank} called MPI_Abort{} with code {code}", at(site)),
        ),
        FailureCause::Truncation(_) => {
            let found = awaited()
                .find_map(|receive| truncated(records, record, receive))
                .or_else(own_misuse)
                .or_else(mismatch);
            let unknown = || {
                plain(
                    None,
                    format!(
                        "Rank {rank} got a longer message in {} than it had room for",
                        call_at(site)
                    ),
                )
            };
            let found = found.unwrap_or_else(unknown);
            Finding {
                kind: Some(DefectKind::Truncation),
                text: format!("A message was truncated. {}", found.text),
                ..found
            }
        }
        FailureCause::Error(_) => own_misuse().or_else(mismatch).unwrap_or_else(|| {
            plain(
                None,
                format!("Rank {rank} had a fatal error in {}", call_at(site)),
            )
        }),
    })
}

/// The message that was too long for `receive`.
fn truncated(records: &Records, record: &RankRecord, receive: &Operation) -> Option<Finding> {
    let Action::Receive { from, tag } = receive.action else {
        return None;
    };
    let rank = record.rank;
    let mut backlogs = records
        .backlogs(rank, from)
        .iter()
        .filter(|backlog| backlog.may_match(receive.comm, tag));
    let (sender, send) = backlogs.find_map(|backlog| {
        let sender = records.get(backlog.from)?;
        let is_too_long = |send: &&Operation| match send.action {
            Action::Send {
                to,
                tag: sent,
                number,
            } => {
                (to, send.comm) == (rank, receive.comm)
                    && tag.is_none_or(|tag| tag == sent)
                    && backlog.bucket == crate::layout::bucket_of(send.comm, sent)
                    && backlog.holds(number)
                    && send.data.bytes > receive.data.bytes
            }
            _ => false,
        };
        Some((
            backlog.from,
            sender
                .recent
                .iter()
                .chain(&sender.pending)
                .chain(&backlog.sent.last)
                .find(is_too_long)?,
        ))
    })?;
    let sites = [
        records.site(rank, receive.site),
        records.site(sender, send.site),
    ];
    let text = format!(
        "Rank {sender} sent {} in {}, and rank {rank} had room for {} in {}",
        amount(&send.data),
        call_at(sites[1]),
        amount(&receive.data),
        call_at(sites[0]),
    );
    Some(Finding::new(DefectKind::Truncation, rank, sites, text).with_peer(sender))
}
