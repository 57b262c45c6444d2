//! Properties of random traces, with no MPI.

use std::io::Read;

use calls::call::Role::{self, *};
use calls::table::CallId;

use crate::script::Script;
use crate::*;

fn send(id: CallId, to: usize, bytes: i64) -> Event {
    Event::of(
        id,
        &[
            (Comm, 0),
            (Dest, to as i64),
            (SendCount, bytes),
            (SendType, BYTE),
        ],
    )
}

fn receive(id: CallId, from: usize, bytes: i64) -> Event {
    Event::of(
        id,
        &[
            (Comm, 0),
            (Source, from as i64),
            (RecvCount, bytes),
            (RecvType, BYTE),
        ],
    )
}

fn derived(id: CallId, arguments: &[&[i64]], size: i64, extent: i64) -> Option<Datatype> {
    let constructor = Event::new(
        id.call(),
        arguments.iter().map(|list| list.to_vec()).collect(),
    );
    Datatype::new(
        Origin::Derived(constructor),
        size,
        extent,
        &[Datatype::byte()],
    )
}

/// Shifts round a ring and collectives, some of them on a copy of the world.
fn random_trace(seed: u64, ranks: usize, steps: usize) -> Trace {
    let (mut random, mut trace) = (fastrand::Rng::with_seed(seed), Trace::empty(ranks));
    trace.groups.push((0..ranks).collect());
    trace.types.extend(derived(
        CallId::Type_vector,
        &[&[2], &[1], &[3], &[BYTE], &[]],
        2,
        4,
    ));
    let mut add = |events: &dyn Fn(usize) -> Vec<Event>| {
        trace
            .ranks
            .iter_mut()
            .enumerate()
            .for_each(|(rank, known)| known.extend(events(rank)));
    };
    add(&|_| vec![Event::of(CallId::Comm_dup, &[(Comm, 0), (NewComm, 2)])]);
    for _ in 0..steps {
        let (count, comm, root) = (
            random.i64(1..50),
            2 * random.i64(0..2),
            random.usize(..ranks) as i64,
        );
        let (kind, datatype) = (random.u8(..4), random.i64(0..2));
        add(&|rank| {
            let (next, before) = ((rank + 1) % ranks, (rank + ranks - 1) % ranks);
            let events = match kind {
                0 => vec![
                    receive(CallId::Irecv, before, 50).with(NewRequest, [0]),
                    send(CallId::Send, next, count),
                    Event::of(CallId::Wait, &[(Requests, 0)]),
                ],
                1 => vec![
                    send(CallId::Sendrecv, next, count)
                        .with(Source, [before as i64])
                        .with(RecvCount, [count]),
                ],
                2 => vec![Event::of(
                    CallId::Bcast,
                    &[(Count, count), (Type, datatype), (Root, root)],
                )],
                _ => vec![Event::of(
                    CallId::Allreduce,
                    &[(Count, count), (Type, BYTE), (Op, operator_named("BOR"))],
                )],
            };
            events
                .iter()
                .map(|event| event.with(Comm, [comm]))
                .collect()
        });
    }
    add(&|_| vec![Event::of(CallId::Comm_free, &[(CommRef, 2)])]);
    trace
}

#[test]
fn a_trace_is_stored_whole_and_a_loop_takes_no_room() {
    for seed in 0..20 {
        let trace = random_trace(seed, 3, 100);
        assert_eq!(Trace::from_bytes(&trace.to_bytes()), Ok(trace));
    }
    let mut looped = Trace::empty(1);
    let body = (1..=10).map(|count| Event::of(CallId::Bcast, &[(Comm, 0), (Count, count)]));
    looped.ranks[0] = body.cycle().take(100_000).collect();
    assert!(looped.to_bytes().len() < 400);
    assert_eq!(Trace::from_bytes(&looped.to_bytes()), Ok(looped));
}

#[test]
fn a_file_that_is_cut_off_foreign_or_newer_is_refused() {
    let bytes = random_trace(1, 2, 10).to_bytes();
    let error = |bytes: &[u8]| Trace::from_bytes(bytes).unwrap_err().to_string();
    assert!((2..bytes.len()).all(|length| error(&bytes[..length]).contains("cut off")));
    assert!(error(b"").contains("no trace"));
    assert!(error(&file::compress(b"{}")).contains("no trace"));
    assert!(error(&file::compress(br#"{"shakedown_trace":2}"#)).contains("format 1, not 2"));
}

#[test]
fn no_changed_number_in_a_file_causes_a_panic() {
    let mut text = String::new();
    flate2::read::GzDecoder::new(&random_trace(2, 3, 8).to_bytes()[..])
        .read_to_string(&mut text)
        .unwrap();
    let digits: Vec<_> = text
        .match_indices(|letter: char| letter.is_ascii_digit())
        .map(|found| found.0)
        .collect();
    let values = [
        "",
        "-1",
        "0",
        "1",
        "2",
        "3",
        "0,0",
        "2147483648",
        "9223372036854775807",
        "-9223372036854775808",
    ];
    let mut played = 0;
    for (at, value) in itertools::iproduct!(digits, values) {
        let changed =
            file::compress(format!("{}{value}{}", &text[..at], &text[at + 1..]).as_bytes());
        if let Ok(trace) = Trace::from_bytes(&changed)
            && let Ok(script) = Script::new(&trace)
        {
            (0..trace.ranks()).for_each(|rank| script.play(rank, &mut |_| played += 1));
            may_deadlock(&trace).unwrap();
        }
    }
    assert!(played > 1000);
}

#[test]
fn calls_that_break_the_rules_are_named() {
    let bcast = |root| Event::of(CallId::Bcast, &[(Comm, 0), (Count, 1), (Root, root)]);
    for (first, second, words) in [
        (
            send(CallId::Send, 1, 8),
            receive(CallId::Recv, 0, 4),
            "8 bytes are sent into room for 4",
        ),
        (
            send(CallId::Send, 2, 8),
            receive(CallId::Recv, 0, 8),
            "2 as its Dest",
        ),
        (
            send(CallId::Send, 1, 8),
            receive(CallId::Recv, 0, 8).with(RecvTag, [9]),
            "no call matches",
        ),
        (bcast(0), bcast(1), "roots"),
        (bcast(0).with(Buffer, [IN_PLACE]), bcast(0), "as its Buffer"),
        (
            Event::of(CallId::Allgatherv, &[(Comm, 0)]),
            bcast(0),
            "0 values in its RecvCounts",
        ),
        (bcast(0), bcast(0).with(Count, [2]), "sizes differ"),
        (
            bcast(0),
            Event::of(CallId::Barrier, &[(Comm, 0)]),
            "MPI_Bcast on rank 0 and MPI_Barrier on rank 1",
        ),
    ] {
        let trace = Trace {
            ranks: vec![vec![first], vec![second]],
            ..Trace::empty(2)
        };
        let error = check(&trace).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_one_sided_access_needs_an_epoch() {
    let on_window = |id| Event::of(id, &[(Win, 2), (WinRef, 2)]);
    let is_legal = |before: &[CallId], after: &[CallId]| {
        let calls = [before, &[CallId::Put], after, &[CallId::Win_free]].concat();
        let mut trace = Trace::empty(1);
        trace.groups.push(vec![0]);
        trace.ranks[0].push(Event::of(CallId::Win_allocate, &[(Comm, 0), (NewWin, 2)]));
        trace.ranks[0].extend(calls.into_iter().map(on_window));
        check(&trace).is_ok()
    };
    let fence = &[CallId::Win_fence];
    assert!(is_legal(fence, fence) && is_legal(&[CallId::Win_lock_all], &[CallId::Win_unlock_all]));
    assert!(!is_legal(&[], &[]) && !is_legal(fence, &[]) && !is_legal(&[], fence));
}

#[test]
fn sends_that_rely_on_buffering_may_deadlock() {
    let exchange = |peer| vec![send(CallId::Send, peer, 1), receive(CallId::Recv, peer, 1)];
    let mut trace = Trace {
        ranks: vec![exchange(1), exchange(0)],
        ..Trace::empty(2)
    };
    assert!(may_deadlock(&trace).unwrap().unwrap().contains("MPI_Send"));
    trace.ranks[1].reverse();
    assert_eq!(may_deadlock(&trace), Ok(None));
}

#[test]
fn datatypes_cover_the_bytes_that_the_standard_says() {
    let ranges =
        |datatype: Option<Datatype>, skipped, bytes| datatype.unwrap().ranges(skipped, bytes);
    let vector = derived(CallId::Type_vector, &[&[2], &[2], &[5], &[BYTE], &[]], 4, 7);
    assert_eq!(ranges(vector, 1, 6), [1..2, 5..9, 12..13]);
    let indexed = |offsets| {
        derived(
            CallId::Type_indexed,
            &[&[2], &[1, 3], offsets, &[BYTE], &[]],
            4,
            10,
        )
    };
    assert_eq!(ranges(indexed(&[9, 0]), 0, 4), [9..10, 0..3]);
    assert_eq!(indexed(&[2, 0]), None, "it covers a byte twice");
    let block = |order| {
        derived(
            CallId::Type_create_subarray,
            &[&[2], &[4, 6], &[2, 3], &[1, 2], order, &[BYTE], &[]],
            6,
            24,
        )
    };
    assert_eq!(ranges(block(&[0]), 0, 6), [8..11, 14..17]);
    assert_eq!(ranges(block(&[1]), 0, 6), [9..11, 13..15, 17..19]);
}

fn answer(fails: bool) -> Answer {
    if fails {
        Answer::Fails
    } else {
        Answer::DoesNotFail
    }
}

fn has(event: &Event, id: CallId, role: Role, value: i64) -> bool {
    event.is(id) && event.int(role) == value
}

#[test]
fn a_failure_that_needs_two_calls_in_a_row_shrinks_to_them() {
    for seed in 0..6 {
        let mut trace = random_trace(seed, 5, 600);
        let pair =
            [77, 99].map(|count| Event::of(CallId::Bcast, &[(Comm, 2), (Count, count), (Root, 0)]));
        for events in &mut trace.ranks {
            let collectives = (1..events.len()).filter(|&at| events[at].is_collective());
            let at = collectives.clone().nth(20 * seed as usize).unwrap();
            events.splice(at..at, pair.clone());
        }
        let mut replays = 0;
        let small = shrink(&trace, |candidate| {
            replays += 1;
            assert_eq!(may_deadlock(candidate), Ok(None));
            let strikes = |two: &[Event]| {
                has(&two[0], CallId::Bcast, Count, 77) && has(&two[1], CallId::Bcast, Count, 99)
            };
            answer(candidate.ranks() >= 2 && candidate.ranks[1].windows(2).any(strikes))
        });
        let small = small.unwrap().unwrap();
        assert_eq!(
            (small.ranks(), small.calls(), small.rounds),
            (2, 4, 1),
            "seed {seed}"
        );
        assert!(replays < 80, "{replays}");
    }
}

#[test]
fn a_failure_that_strikes_one_call_in_twenty_keeps_its_rounds() {
    let (trace, mut random) = (random_trace(3, 3, 200), fastrand::Rng::with_seed(3));
    let small = shrink(&trace, |candidate| {
        let sends = candidate.ranks[0]
            .iter()
            .filter(|event| event.is(CallId::Send))
            .count();
        answer((0..sends * candidate.rounds as usize).any(|_| random.u8(..20) == 0))
    });
    let small = small.unwrap().unwrap();
    assert!(small.calls() <= 3 && small.rounds > 100, "{small:?}");
}

#[test]
fn only_a_trace_that_was_seen_to_fail_is_given_back() {
    let trace = random_trace(4, 2, 50);
    assert_eq!(shrink(&trace, |_| Answer::DoesNotFail), Ok(None));
    let mut answers = [Answer::Fails, Answer::OutOfTime].into_iter();
    let kept = shrink(&trace, |_| answers.next().unwrap())
        .unwrap()
        .unwrap();
    assert_eq!(kept.ranks, trace.ranks);
}
