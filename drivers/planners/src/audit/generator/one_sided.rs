//! Puts, gets and atomics, under each kind of synchronisation.

use calls::call::{Call, Kind, Role::*};
use calls::stream::EXCLUSIVE;
use trace::{Event, operator_named};

use super::choices::{CALL, Choices};
use super::datatypes;
use super::draft::{Draft, Group, call, calls_where, count, positional, row};

pub fn write(choices: &mut Choices, draft: &mut Draft, group: &Group) {
    let is_access = |call: &Call| call.kind == Kind::OneSided && call.has(Aint);
    let access = row(choices.pick(CALL, &calls_where("MPI_Get", is_access)));
    let maker = choices.pick("window", &["MPI_Win_create", "MPI_Win_allocate"]);
    // Only a passive target's epoch may hold a call with a request.
    let epochs = [
        "lock all",
        "shared lock",
        "exclusive lock",
        "lock all and flush",
        "fence",
    ];
    let epoch = choices.pick(
        "epoch",
        &epochs[..epochs.len() - usize::from(access.has(NewRequest))],
    );
    let element = draft.element(choices, datatypes::INTEGERS);
    let count = if access.has(Handle) {
        count(choices, element.size)
    } else {
        1
    };
    let operators = ["SUM", "REPLACE", "MAX", "BXOR", "NO_OP"];
    let operators = &operators[..operators.len() - usize::from(!access.has(RecvBuffer))];
    let operator = if access.has(Op) {
        choices.pick("operator", operators)
    } else {
        "NO_OP"
    };
    let whom = choices.pick("target", &["the next rank", "itself", "rank 0"]);
    let target = |member| match whom {
        "the next rank" => (member + 1) % group.size(),
        "itself" => member,
        _ => 0,
    };

    let window = draft.group(group.members.clone());
    let bytes = group.size() * count * element.size;
    draft.all(
        group,
        call(
            maker,
            &[
                (Aint, bytes),
                (Int, element.size),
                (Comm, group.id),
                (NewWin, window.id),
            ],
        ),
    );
    let on = |name, member| call(name, &[(Win, window.id), (Target, target(member))]);
    let lock = |kind, member| {
        positional(
            "MPI_Win_lock",
            &[&[kind], &[target(member)], &[0], &[window.id]],
        )
    };
    // Each member has a part of every window to itself, so no accesses conflict.
    let data = |event: Event, member| {
        let counted = [SendCount, RecvCount, Int].map(|role| (role, count));
        let typed = [SendType, RecvType, Type, Handle].map(|role| (role, element.id));
        let rest = [(Aint, member * count), (Op, operator_named(operator))];
        let values = [&counted[..], &typed, &rest].concat();
        values
            .into_iter()
            .fold(event, |event, (role, value)| event.with(role, [value]))
    };
    // What has been written is fetched in an epoch of its own, and so checked.
    let check = (!access.has(RecvBuffer)).then_some("MPI_Get");
    for name in [access.name].into_iter().chain(check) {
        draft.each(group, |member| match epoch {
            "fence" => on("MPI_Win_fence", member),
            "shared lock" => lock(EXCLUSIVE + 1, member),
            "exclusive lock" => lock(EXCLUSIVE, member),
            _ => on("MPI_Win_lock_all", member),
        });
        draft.complete(group, |member| data(on(name, member), member));
        let ends = match epoch {
            "fence" => &["MPI_Win_fence"][..],
            "lock all" => &["MPI_Win_unlock_all"],
            "lock all and flush" => &["MPI_Win_flush", "MPI_Win_unlock_all"],
            _ => &["MPI_Win_unlock"],
        };
        for end in ends {
            draft.each(group, |member| on(end, member));
        }
    }
    draft.all(group, call("MPI_Win_free", &[(WinRef, window.id)]));
}
