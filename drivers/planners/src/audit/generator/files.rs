//! Reads and writes of a shared file, with views and hints.

use calls::call::{Call, Role::*};
use trace::{BYTE, Origin};

use super::choices::{CALL, Choices};
use super::draft::{Draft, Group, call, calls_where, count, positional};

pub fn write(choices: &mut Choices, draft: &mut Draft, group: &Group) {
    let is_access = |call: &Call| {
        let completes = call.has(Statuses) || call.has(NewRequest);
        call.has(File) && call.has(Offset) && completes
    };
    let access = choices.pick(CALL, &calls_where("MPI_File_write_at", is_access));
    let (bytes, start) = (
        count(choices, 1),
        choices.number("first byte", &["0", "3", "1001", "65535"]),
    );
    let hints = [
        "none",
        "cb_nodes=2",
        "cb_nodes=4",
        "cb_buffer_size=4096",
        "romio_cb_write=enable",
    ];
    let hints = choices
        .pick("hint", &hints)
        .split_once('=')
        .map(|(key, value)| {
            draft.trace.hints.push([(key.into(), value.into())].into());
            draft.trace.hints.len() as i64 - 1
        });
    // Each member then sees two pieces, with the others' pieces between them.
    let piece = bytes / 2 + 1;
    let view = choices.second("view", ["none", "interleaved"]).then(|| {
        let own = positional("MPI_Type_contiguous", &[&[piece], &[BYTE]]);
        let (own, extent) = (
            draft.datatype(Origin::Derived(own), piece, piece),
            piece * group.size(),
        );
        let spaced = positional("MPI_Type_create_resized", &[&[own], &[0], &[extent]]);
        draft.datatype(Origin::Derived(spaced), piece, extent)
    });

    // Ranks race for a file, so a fault may show only now and then.
    for _ in 0..choices.number("files", &["1", "8"]) {
        let file = draft.group(group.members.clone()).id;
        let open = call("MPI_File_open", &[(Comm, group.id), (NewFile, file)]);
        draft.all(group, open.with(Info, Vec::from_iter(hints)));
        if let Some(view) = view {
            draft.each(group, |member| {
                positional(
                    "MPI_File_set_view",
                    &[&[file], &[start + member * piece], &[BYTE], &[view]],
                )
            });
        }
        draft.complete(group, |member| {
            let offset = if view.is_some() {
                0
            } else {
                start + member * bytes
            };
            let sizes = [
                (SendCount, bytes),
                (SendType, BYTE),
                (RecvCount, bytes),
                (RecvType, BYTE),
            ];
            call(access, &sizes)
                .with(File, [file])
                .with(Offset, [offset])
        });
        draft.all(group, call("MPI_File_close", &[(FileRef, file)]));
    }
}
