//! Collectives, in their blocking and non-blocking forms.

use calls::call::{Call, Kind, Pattern, Role::*};
use calls::element::OPERATORS;
use trace::{Event, IN_PLACE, operator_named};

use super::choices::{CALL, Choices};
use super::datatypes;
use super::draft::{Draft, Group, call, calls_where, count, row};

/// Those that move data and combine none.
pub fn distribution(choices: &mut Choices, draft: &mut Draft, group: &Group) {
    let base = begin(choices, group, "MPI_Bcast");
    if base.call.kind == Kind::Collective(Pattern::Barrier) {
        return draft.complete(group, |_| base.clone());
    }
    let element = draft.element(choices, datatypes::ONE_OF_EACH_SIZE);
    let (count, in_place) = (count(choices, element.size), in_place(choices, base.call));
    if !base.call.is_uneven() {
        let [sent, received] = ["sent layout", "received layout"]
            .map(|name| draft.layout(choices, name, element, count));
        return draft.complete(group, |member| {
            let both = if base.get(Root) == Some(member) {
                sent
            } else {
                received
            };
            let sides = [
                (SendCount, SendType, sent),
                (RecvCount, RecvType, received),
                (Count, Type, both),
            ];
            sides.into_iter().fold(
                in_place(&base, member),
                |event, (counted, typed, (count, datatype))| {
                    event.with(counted, [count]).with(typed, [datatype])
                },
            )
        });
    }
    let length = lengths(choices, count);
    let is_reversed = choices.second("offsets", ["in order", "reversed, with gaps"]);
    draft.complete(group, |member| {
        // Both ends of a pair get the same length.
        let shift = if base.call.kind == Kind::Collective(Pattern::Alltoall) {
            member
        } else {
            0
        };
        let counts: Vec<_> = (0..group.size())
            .map(|other| length(shift + other))
            .collect();
        let offset = |at: usize| match is_reversed {
            true => counts[at + 1..].iter().map(|count| count + 1).sum(),
            false => counts[..at].iter().sum(),
        };
        let offsets: Vec<i64> = (0..counts.len()).map(offset).collect();
        let sides = [
            [SendCount, SendCounts, SendOffsets, SendType],
            [RecvCount, RecvCounts, RecvOffsets, RecvType],
        ];
        sides.into_iter().fold(
            in_place(&base, member),
            |event, [own, all, places, typed]| {
                let event = event.with(own, [length(member)]).with(typed, [element.id]);
                event
                    .with(all, counts.clone())
                    .with(places, offsets.clone())
            },
        )
    });
}

/// An operator that does not suit the type makes the case illegal, and so is never run.
pub fn reduction(choices: &mut Choices, draft: &mut Draft, group: &Group) {
    let base = begin(choices, group, "MPI_Allreduce");
    let element = draft.element(choices, datatypes::ALL);
    let arithmetic_or_logical = &OPERATORS[..operator_named("MINLOC") as usize];
    let operator = operator_named(choices.pick("operator", arithmetic_or_logical));
    let (count, in_place) = (count(choices, element.size), in_place(choices, base.call));
    let mut base = base
        .with(Count, [count])
        .with(Type, [element.id])
        .with(Op, [operator]);
    if base.call.has(RecvCounts) {
        base = base.with(
            RecvCounts,
            Vec::from_iter((0..group.size()).map(lengths(choices, count))),
        );
    }
    draft.complete(group, |member| in_place(&base, member));
}

/// The call, of those like `simplest`, with its communicator and root.
fn begin(choices: &mut Choices, group: &Group, simplest: &str) -> Event {
    let suits = |call: &Call| {
        matches!(call.kind, Kind::Collective(pattern) if pattern != Pattern::Neighbours)
            && call.has(Comm)
            && call.has(Op) == row(simplest).has(Op)
            && !(call.has(NewRequest) || call.has(SendTypes))
    };
    let mut name = choices.pick(CALL, &calls_where(simplest, suits)).to_owned();
    if choices.second("form", ["blocking", "non-blocking"]) {
        name = name.to_lowercase().replace("mpi_", "MPI_I");
    }
    let is_last = row(&name).has(Root) && choices.second("root", ["first", "last"]);
    call(
        &name,
        &[
            (Comm, group.id),
            (Root, if is_last { group.size() - 1 } else { 0 }),
        ],
    )
}

/// Gives a member's call `MPI_IN_PLACE`, if that is chosen and the member may.
fn in_place(choices: &mut Choices, call: &Call) -> impl Fn(&Event, i64) -> Event + use<> {
    let is_chosen = call.kind != Kind::Collective(Pattern::Broadcast)
        && choices.second("buffers", ["apart", "in place"]);
    let buffer = if call.kind == Kind::Collective(Pattern::Scatter) {
        RecvBuffer
    } else {
        SendBuffer
    };
    move |event, member| match is_chosen && event.get(Root).is_none_or(|root| root == member) {
        true => event.with(buffer, [IN_PLACE]),
        false => event.clone(),
    }
}

/// The length of each block, by its number.
fn lengths(choices: &mut Choices, count: i64) -> impl Fn(i64) -> i64 + use<> {
    let shape = choices.pick(
        "blocks",
        &["even", "uneven", "every other empty", "every third empty"],
    );
    move |block| match shape {
        "even" => count,
        "every other empty" if block % 2 == 1 => 0,
        "every third empty" if block % 3 == 0 => 0,
        _ => count + block % 4,
    }
}
