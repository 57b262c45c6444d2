//! Words for the misuse that a rank has seen by itself.

use itertools::Itertools;
use protocol::diagnosis::DefectKind;
use protocol::record::Misuse;
use protocol::text::plural;

use super::sites::SiteNames;
use crate::element::{ELEMENTS, OPERATORS};
use crate::layout::{self, Access, MisuseKind, VariableUse};
use crate::wording::call_at;

pub fn all(names: &mut SiteNames) -> Vec<Misuse> {
    let record = names.record;
    let mut all = record
        .misuses
        .as_slice()
        .iter()
        .map(|misuse| describe(names, misuse, "a block from the heap"))
        .collect_vec();
    all.extend(
        record
            .variables
            .as_slice()
            .iter()
            .filter_map(|used| overrun_variable(names, used)),
    );
    // A call that did overrun need not be told that it could, nor what it then overlapped.
    let overruns = all
        .iter()
        .filter(|misuse| misuse.kind == DefectKind::Overrun);
    let overruns = overruns.map(|misuse| misuse.sites.clone()).collect_vec();
    all.retain(|misuse| {
        !matches!(
            misuse.kind,
            DefectKind::BufferTooSmall | DefectKind::BufferOverlap
        ) || !overruns.contains(&misuse.sites)
    });
    all
}

fn overrun_variable(names: &mut SiteNames, used: &VariableUse) -> Option<Misuse> {
    let path = names.path(used.module)?;
    let variable = match used.offset {
        0 => names.symbols.static_variable(&path, used.address)?,
        offset => names.symbols.stack_variable(&path, used.address, offset)?,
    };
    let accesses = [Access::Write, Access::Read, Access::MayWrite];
    let access = accesses
        .into_iter()
        .find(|&access| used.bytes[access as usize] > variable.room)?;
    let misuse = layout::Misuse {
        given: used.bytes[access as usize] as i64,
        allowed: variable.room as i64,
        site: used.site,
        other_site: used.site,
        kind: access.overrun() as u8,
        reserved: [0; 3],
    };
    Some(describe(
        names,
        &misuse,
        &format!("the variable `{}`", variable.name),
    ))
}

/// `memory` names what an overrun has run out of.
fn describe(names: &mut SiteNames, misuse: &layout::Misuse, memory: &str) -> Misuse {
    use DefectKind::*;
    let sites = [misuse.site, misuse.other_site].map(|site| names.number(site));
    let [call, other] = sites.map(|site| call_at(&names.named[site]));
    let (given, allowed) = (misuse.given, misuse.allowed);
    let element = |at: i64| match ELEMENTS.get(at as usize).filter(|_| at > 0) {
        Some(element) => element.name,
        None => "a mixed type",
    };
    let bytes = plural(given as u64, "byte");
    let (kind, text) = match MisuseKind::from(misuse.kind) {
        MisuseKind::BeforeInit => (Lifecycle, format!("{call} comes before MPI_Init")),
        MisuseKind::AfterFinalize => (Lifecycle, format!("{call} comes after MPI_Finalize")),
        MisuseKind::BadPeer => (
            InvalidArgument,
            format!("{call} names rank {given} in a communicator of {allowed}"),
        ),
        MisuseKind::BadTag => (
            InvalidArgument,
            format!("{call} has the negative tag {given}"),
        ),
        MisuseKind::BadCount => (
            InvalidArgument,
            format!("{call} has the negative count {given}"),
        ),
        MisuseKind::NullBuffer => (InvalidArgument, format!("{call} has a null buffer")),
        MisuseKind::BadOperator => {
            let operator = OPERATORS
                .get((given as usize).wrapping_sub(1))
                .unwrap_or(&"NO_OP");
            (
                InvalidArgument,
                format!("{call} reduces with MPI_{operator}, which is for one-sided calls only"),
            )
        }
        MisuseKind::BlockSizes => (
            TypeMismatch,
            format!("{call} sends blocks of {bytes} but receives blocks of {allowed}"),
        ),
        MisuseKind::BlockTypes => (
            TypeMismatch,
            format!(
                "{call} sends {} but receives {}",
                element(given),
                element(allowed)
            ),
        ),
        MisuseKind::ReadOverrun => (
            BufferTooSmall,
            format!("{call} reads {bytes} from {allowed}, past the end of {memory}"),
        ),
        MisuseKind::WriteOverrun => (
            Overrun,
            format!("{call} writes {bytes} into {allowed}, past the end of {memory}"),
        ),
        MisuseKind::RoomOverrun => (
            BufferTooSmall,
            format!("{call} accepts {bytes} into {allowed}, past the end of {memory}"),
        ),
        MisuseKind::Overlap if call == other => (
            BufferOverlap,
            format!("{call} writes a buffer that it also uses otherwise, or has under way"),
        ),
        MisuseKind::Overlap => (
            BufferOverlap,
            format!("{call} uses a buffer that {other} is still using, and one of them writes it"),
        ),
        MisuseKind::SelfOverlap => (
            BufferOverlap,
            format!("{call} receives into a datatype whose elements overlap"),
        ),
        MisuseKind::SendBufferChanged => (
            BufferChanged,
            format!("the buffer of {call} was changed before {other}"),
        ),
        MisuseKind::RequestNeverCompleted => (
            LostRequest,
            format!("the request of {call} was never completed"),
        ),
        MisuseKind::ReceiveFreed => (
            LostRequest,
            format!(
                "{other} frees the request of {call}, so nothing tells when its data has arrived"
            ),
        ),
    };
    Misuse {
        kind,
        text,
        sites: sites.into_iter().dedup().collect(),
    }
}
