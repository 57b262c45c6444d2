//! All ranks of a host send to those of another, while other hosts time small messages.
//!
//! Every round takes the same time on every rank, so the rounds stay in step with no barrier.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use protocol::probe::{FloodResult, FloodRound, Reading};
use telemetry::status;

use super::report::report;
use super::transfer::{Transfer, poll_until};
use crate::payload::Payload;

const ROUND: Duration = Duration::from_millis(300);
/// How much longer a partner may take, to arrive or to finish.
const GRACE: Duration = Duration::from_secs(4);

const BYTES: usize = 256 << 10;
/// The messages in flight each way.
const WINDOW: usize = 2;

const DATA: i32 = 0;
const END: i32 = 1;

pub fn flood(rounds: &[FloodRound], per_host: u32, rank: u32) {
    status::phase("flood");
    let (host, slot) = (rank / per_host, rank % per_host);
    let partner = |pairs: &[[u32; 2]]| {
        let [a, b] = pairs.iter().find(|pair| pair.contains(&host))?;
        Some((a + b - host) * per_host + slot)
    };
    // Their unfinished messages would be taken for those of a later round.
    let mut silent = BTreeSet::new();
    let play = |(number, round): (u64, &FloodRound)| {
        status::iteration(number);
        let timed = partner(&round.timing).filter(|_| slot == 0);
        let Some(peer) = partner(&round.flooding).or(timed) else {
            std::thread::sleep(ROUND);
            return FloodResult::Idle;
        };
        // A partner may have waited in vain in each earlier round.
        let arrival = Instant::now() + GRACE * (1 + number as u32);
        let met = (!silent.contains(&peer))
            .then(|| exchange(peer, arrival))
            .flatten();
        let result = met.and_then(|()| match timed {
            Some(_) => time_trips(rank, peer),
            None => stream(rank, peer, number),
        });
        silent.extend(result.is_none().then_some(peer));
        result.unwrap_or(FloodResult::Silent)
    };
    report(Reading::Flood((0..).zip(rounds).map(play).collect()));
}

fn exchange(peer: u32, deadline: Instant) -> Option<()> {
    let incoming = Transfer::receive(Vec::new(), peer);
    Transfer::send(Vec::new(), peer, DATA).finish(deadline)?;
    incoming.finish(deadline).map(drop)
}

/// Each of the sends in flight is renewed until the round is over, and then sends one END, which
/// closes one of the partner's receives.
fn stream(rank: u32, peer: u32, round: u64) -> Option<FloodResult> {
    let (mut message, expected) = (vec![0; BYTES], Payload::new(peer, rank, round));
    Payload::new(rank, peer, round).fill(&mut message);
    let receive = |mut buffer: Vec<u8>| {
        expected.poison(&mut buffer);
        Transfer::receive(buffer, peer)
    };
    let start = Instant::now();
    let deadline = start + ROUND + GRACE;
    let mut receives = Vec::from([(); WINDOW].map(|()| receive(vec![0; BYTES])));
    let mut sends = Vec::from([(); WINDOW].map(|()| Transfer::send(message.clone(), peer, DATA)));
    let (mut received, mut is_wrong, mut time) = (0, false, ROUND);
    while !(sends.is_empty() && receives.is_empty()) {
        let mut complete = None;
        poll_until(deadline, || {
            complete = sends
                .iter_mut()
                .chain(&mut receives)
                .position(Transfer::is_complete);
            complete.is_some()
        });
        match complete?.checked_sub(sends.len()) {
            None => match sends.remove(complete?).finish(deadline)? {
                (sent, _) if sent.is_empty() => {}
                (sent, _) if start.elapsed() < ROUND => {
                    sends.push(Transfer::send(sent, peer, DATA))
                }
                _ => sends.push(Transfer::send(Vec::new(), peer, END)),
            },
            Some(index) => {
                if let (buffer, DATA) = receives.remove(index).finish(deadline)? {
                    (received, time) = (received + BYTES, start.elapsed());
                    is_wrong |= expected.check(&buffer).is_err();
                    receives.push(receive(buffer));
                }
            }
        }
    }
    Some(match is_wrong {
        true => FloodResult::Wrong,
        false => FloodResult::Received(1e-9 * received as f32 / time.as_secs_f32()),
    })
}

/// The lower rank leads, and the other echoes.
fn time_trips(rank: u32, peer: u32) -> Option<FloodResult> {
    let start = Instant::now();
    let deadline = start + ROUND + GRACE;
    let send = |tag| Transfer::send(vec![0; 8], peer, tag).finish(deadline);
    let receive = || Transfer::receive(vec![0; 8], peer).finish(deadline);
    if rank > peer {
        while receive()?.1 == DATA {
            send(DATA)?;
        }
        return Some(FloodResult::Idle);
    }
    let mut trips = Vec::new();
    while start.elapsed() < ROUND || trips.is_empty() {
        let trip = Instant::now();
        send(DATA)?;
        receive()?;
        trips.push(trip.elapsed());
    }
    send(END)?;
    let percentile = trips.len() * 99 / 100;
    Some(FloodResult::Latency(
        0.5e6 * trips.select_nth_unstable(percentile).1.as_secs_f32(),
    ))
}
