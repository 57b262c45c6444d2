//! Point-to-point messages round a ring.

use calls::call::Role::*;

use super::choices::{CALL, Choices};
use super::datatypes;
use super::draft::{Draft, Group, call, count, row};

pub fn write(choices: &mut Choices, draft: &mut Draft, group: &Group) {
    let send = choices.pick(
        CALL,
        &[
            "MPI_Isend",
            "MPI_Issend",
            "MPI_Send",
            "MPI_Ssend",
            "MPI_Sendrecv",
        ],
    );
    let element = draft.element(choices, datatypes::ONE_OF_EACH_SIZE);
    let count = count(choices, element.size);
    let room = count + i64::from(choices.second("room", ["exact", "more than is sent"]));
    let sent = draft.layout(choices, "sent layout", element, count);
    let received = draft.layout(choices, "received layout", element, room);
    let step = i64::from(!choices.second("peer", ["the next rank", "itself"]));
    let alignment = choices.number("bytes past a cache line", &["0", "8", "56"]);
    let message = |name, member: i64, request| {
        let [to, from] = [step, -step].map(|step| (member + step).rem_euclid(group.size()));
        let sending = [
            (SendBuffer, alignment),
            (SendCount, sent.0),
            (SendType, sent.1),
            (Dest, to),
        ];
        let receiving = [
            (RecvBuffer, alignment),
            (RecvCount, received.0),
            (RecvType, received.1),
            (Source, from),
        ];
        call(
            name,
            &[
                &sending[..],
                &receiving,
                &[(Comm, group.id), (NewRequest, request)],
            ]
            .concat(),
        )
    };
    let mut all = |name, request| draft.each(group, |member| message(name, member, request));
    let is_immediate = row(send).has(NewRequest);
    let receives = ["MPI_Irecv", "MPI_Recv", "MPI_Probe"];
    // A blocking send needs its receive to be posted.
    let requests = match send {
        "MPI_Sendrecv" => return all(send, 0),
        _ if is_immediate && choices.pick("receive", &receives) != "MPI_Irecv" => {
            all(send, 0);
            if choices.pick("receive", &receives) == "MPI_Probe" {
                all("MPI_Probe", 0);
            }
            all("MPI_Recv", 0);
            vec![0]
        }
        _ => {
            all("MPI_Irecv", 0);
            all(send, 1);
            (0..=i64::from(is_immediate)).collect()
        }
    };
    let wait = if requests.len() == 1 {
        "MPI_Wait"
    } else {
        "MPI_Waitall"
    };
    draft.all(group, call(wait, &[]).with(Requests, requests));
}
