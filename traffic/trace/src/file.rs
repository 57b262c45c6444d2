//! The trace file: JSON in gzip. Each distinct call is stored once, and loops are folded.

use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::datatype::{Datatype, Origin};
use crate::event::Event;
use crate::model::{BadTrace, MOST_CALLS, Trace};

const FORMAT: u32 = 1;

/// Of the JSON text.
const MOST_BYTES: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Stored {
    shakedown_trace: u32,
    rounds: u32,
    replaced: BTreeMap<String, String>,
    omitted: BTreeMap<String, u64>,
    groups: Vec<Vec<usize>>,
    hints: Vec<BTreeMap<String, String>>,
    /// A predefined type's name with no arguments, or a constructor; then the size and the extent.
    types: Vec<(StoredCall, i64, i64)>,
    calls: Vec<StoredCall>,
    ranks: Vec<Vec<Step>>,
}

#[derive(Deserialize)]
struct Version {
    shakedown_trace: u32,
}

type StoredCall = (String, Vec<Vec<i64>>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Step {
    /// A place in `calls`.
    Call(usize),
    /// A loop's period, and for how many more calls it goes on.
    Repeat(usize, usize),
}

impl Trace {
    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut calls, mut places) = (Vec::new(), HashMap::new());
        let mut place = |event| {
            *places.entry(event).or_insert_with(|| {
                calls.push(store(event));
                calls.len() - 1
            })
        };
        let ranks = self
            .ranks
            .iter()
            .map(|events| fold(&events.iter().map(&mut place).collect::<Vec<_>>()));
        let types = self.types.iter().map(|datatype| {
            let call = match &datatype.origin {
                Origin::Predefined(name) => (name.clone(), Vec::new()),
                Origin::Derived(constructor) => store(constructor),
            };
            (call, datatype.size, datatype.extent)
        });
        let stored = Stored {
            shakedown_trace: FORMAT,
            rounds: self.rounds,
            replaced: self.replaced.clone(),
            omitted: self.omitted.clone(),
            groups: self.groups.clone(),
            hints: self.hints.clone(),
            types: types.collect(),
            ranks: ranks.collect(),
            calls,
        };
        compress(&serde_json::to_vec(&stored).expect("plain data"))
    }

    /// Whether the calls are legal is checked when they are matched.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, BadTrace> {
        let bad = |why: String| BadTrace::Unreadable(why);
        if !bytes.starts_with(&[0x1f, 0x8b]) {
            return Err(bad("this is no trace; `sweep --trace` makes one".into()));
        }
        let mut text = Vec::new();
        let read = GzDecoder::new(bytes)
            .take(MOST_BYTES)
            .read_to_end(&mut text);
        read.map_err(|error| bad(format!("the trace is cut off or damaged: {error}")))?;
        let version: Version = serde_json::from_slice(&text)
            .map_err(|error| bad(format!("this is no trace: {error}")))?;
        if version.shakedown_trace != FORMAT {
            return Err(bad(format!(
                "this version reads traces of format {FORMAT}, not {}",
                version.shakedown_trace
            )));
        }
        let stored = serde_json::from_slice(&text).map_err(|error| error.to_string());
        stored
            .and_then(load)
            .map_err(|why| bad(format!("the trace is damaged: {why}")))
    }
}

pub(crate) fn compress(text: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder
        .write_all(text)
        .and_then(|()| encoder.finish())
        .expect("memory takes any write")
}

fn store(event: &Event) -> StoredCall {
    (event.call.name.into(), event.arguments().into())
}

fn load_call((name, arguments): StoredCall) -> Result<Event, String> {
    let call = calls::table::named(&name).filter(|call| call.arguments.len() == arguments.len());
    Ok(Event::new(
        call.ok_or_else(|| format!("{name:?} is no call that this version knows"))?,
        arguments,
    ))
}

fn load(stored: Stored) -> Result<Trace, String> {
    let mut types = Vec::new();
    for (call, size, extent) in stored.types {
        let origin = match call {
            (name, arguments) if arguments.is_empty() => Origin::Predefined(name),
            constructor => Origin::Derived(load_call(constructor)?),
        };
        let datatype = Datatype::new(origin, size, extent, &types);
        types.push(datatype.ok_or_else(|| format!("datatype {} is not valid", types.len()))?);
    }
    let calls: Vec<_> = stored
        .calls
        .into_iter()
        .map(load_call)
        .collect::<Result<_, _>>()?;
    let mut room = MOST_CALLS;
    let ranks = stored
        .ranks
        .iter()
        .map(|steps| unfold(steps, &calls, &mut room));
    let ranks = ranks.collect::<Option<_>>();
    Ok(Trace {
        ranks: ranks.ok_or_else(|| {
            format!("a step is out of range, or there are more than {MOST_CALLS} calls")
        })?,
        types,
        groups: stored.groups,
        hints: stored.hints,
        rounds: stored.rounds,
        replaced: stored.replaced,
        omitted: stored.omitted,
    })
}

/// Takes the distance to the last place where the same few calls stood as the period of a loop.
fn fold(calls: &[usize]) -> Vec<Step> {
    const SHORTEST: usize = 4;
    let (mut steps, mut last_seen, mut at) = (Vec::new(), HashMap::new(), 0);
    while at < calls.len() {
        let earlier = calls
            .get(at..at + SHORTEST)
            .and_then(|start| last_seen.insert(start, at));
        let (step, length) = match earlier {
            None => (Step::Call(calls[at]), 1),
            Some(earlier) => {
                let pairs = calls[earlier..].iter().zip(&calls[at..]);
                let length = pairs.take_while(|(a, b)| a == b).count();
                (Step::Repeat(at - earlier, length), length)
            }
        };
        steps.push(step);
        at += length;
    }
    steps
}

fn unfold(steps: &[Step], calls: &[Event], room: &mut usize) -> Option<Vec<Event>> {
    let mut events: Vec<Event> = Vec::new();
    for step in steps {
        match *step {
            Step::Call(at) => {
                *room = room.checked_sub(1)?;
                events.push(calls.get(at)?.clone());
            }
            Step::Repeat(period, length) => {
                *room = room.checked_sub(length)?;
                let start = events.len().checked_sub(period)?;
                for at in start..start + length {
                    events.push(events.get(at)?.clone());
                }
            }
        }
    }
    Some(events)
}
