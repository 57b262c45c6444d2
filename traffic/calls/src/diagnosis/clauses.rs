//! Says what a rank waits for, and where it is.

use protocol::record::{Action, RankState, Site};

use super::records::Records;
use super::waits::Blocker;
use crate::wording::{amount, at, call_at, envelope};

/// The site of the blocked call, and that of its operation.
pub fn sites<'a>(records: &Records<'a>, blocker: &Blocker) -> [&'a Site; 2] {
    [blocker.wait.site, blocker.operation.site].map(|site| records.site(blocker.rank, site))
}

/// "waits in MPI_Wait at a.c:9 (for the MPI_Irecv at a.c:8)".
pub fn waits_in(records: &Records, blocker: &Blocker) -> String {
    let [call, operation] = sites(records, blocker);
    let is_poll = records
        .call(blocker.rank, blocker.wait.site)
        .is_some_and(|call| call.is_poll());
    let posted = (call != operation).then(|| format!(", on its {},", call_at(operation)));
    format!(
        "{} in {}{}",
        if is_poll { "polls" } else { "waits" },
        call_at(call),
        posted.unwrap_or_default()
    )
}

/// "rank 3 waits in MPI_Recv at a.c:9 for tag 9 from rank 4".
pub fn clause(records: &Records, blocker: &Blocker) -> String {
    let object = match blocker.operation.action {
        Action::Receive { from, tag } | Action::Probe { from, tag } => envelope(from, tag),
        Action::Send { to, tag, .. } => format!(
            "rank {to} to receive {} with tag {tag}",
            amount(&blocker.operation.data)
        ),
        _ => "other ranks".into(),
    };
    format!(
        "rank {} {} for {object}",
        blocker.rank,
        waits_in(records, blocker)
    )
}

/// "is in MPI_Finalize at a.c:9", and that site.
pub fn whereabouts<'a>(records: &Records<'a>, rank: u32) -> (String, Option<&'a Site>) {
    let record = records.get(rank);
    let current = record
        .and_then(|record| record.waits.first())
        .map(|wait| records.site(rank, wait.site));
    let last = record
        .and_then(|record| record.recent.last())
        .map(|last| records.site(rank, last.site));
    match (record.map(|record| record.state), current, last) {
        (Some(RankState::Exited), _, Some(last)) => (
            format!("has exited without MPI_Finalize, after {}", call_at(last)),
            Some(last),
        ),
        (Some(RankState::Exited), ..) => ("has exited without MPI_Finalize".into(), None),
        (_, Some(current), _) => (format!("is in {}", call_at(current)), Some(current)),
        (_, None, _) => (
            format!(
                "has already called MPI_Finalize{}",
                last.map(at).unwrap_or_default()
            ),
            last,
        ),
    }
}
