//! How events travel inside a job's standard error, among whatever else is printed there.
//!
//! Launchers cut long lines and interleave the pieces from different ranks. So an event goes as
//! short lines, `MARK checksum rank process piece`, each written when it can pass in one read.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

use crate::event::Event;

const MARK: &str = "@shakedown/1 ";
/// `srun` cuts lines at 1024 bytes.
const PIECE: usize = 640;

/// The lines that carry `event` from one process of `rank`.
pub fn lines(rank: u32, process: u32, event: &Event) -> Vec<String> {
    let json = serde_json::to_string(event).expect("events have only string keys");
    let (mut rest, mut lines) = (json.as_str(), Vec::new());
    while !rest.is_empty() {
        let cut = (0..=PIECE).rev().find_map(|at| rest.split_at_checked(at));
        let (piece, after) = cut.unwrap_or((rest, ""));
        let more = if after.is_empty() { '.' } else { '+' };
        let body = format!("{rank} {process} {more}{piece}|");
        lines.push(format!("{MARK}{:08x} {body}\n", checksum(&body)));
        rest = after;
    }
    lines
}

fn checksum(body: &str) -> u32 {
    xxh3_64(body.as_bytes()) as u32
}

/// Takes events out of a job's output, line by line.
#[derive(Default)]
pub struct Receiver {
    unfinished: HashMap<(u32, u32), String>,
}

impl Receiver {
    /// Splits a line into the job's own output and the event, with its rank, that it completes.
    pub fn take<'a>(&mut self, line: &'a [u8]) -> (&'a [u8], Option<(u32, Event)>) {
        let start = memchr::memmem::rfind(line, MARK.as_bytes());
        let frame = start.and_then(|at| Some((at, parse(&line[at + MARK.len()..])?)));
        let Some((at, (sender, piece, is_last))) = frame else {
            return (line, None);
        };
        self.unfinished.entry(sender).or_default().push_str(piece);
        let json = is_last.then(|| self.unfinished.remove(&sender)).flatten();
        let event = json.and_then(|json| serde_json::from_str(&json).ok());
        (&line[..at], event.map(|event| (sender.0, event)))
    }
}

fn parse(frame: &[u8]) -> Option<((u32, u32), &str, bool)> {
    let (sum, body) = str::from_utf8(frame).ok()?.trim_end().split_once(' ')?;
    if u32::from_str_radix(sum, 16) != Ok(checksum(body)) {
        return None;
    }
    let mut fields = body.strip_suffix('|')?.splitn(3, ' ');
    let sender = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let (more, piece) = fields.next()?.split_at_checked(1)?;
    Some((sender, piece, more == "."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_events_survive_interleaving_and_unfinished_lines() {
        let events = ["é ", "x"].map(|text| Event::Refused(text.repeat(2000)));
        let mut pending = [0, 1].map(|rank| lines(rank, 7, &events[rank as usize]).into_iter());
        let (mut receiver, mut heard) = (Receiver::default(), Vec::new());
        for turn in 0..40 {
            let Some(line) = pending[turn % 2].next() else {
                continue;
            };
            assert!(line.len() < 1024);
            let line = format!("working...{line}");
            let (output, event) = receiver.take(line.as_bytes());
            assert_eq!(output, b"working...");
            heard.extend(event);
        }
        assert_eq!(heard, [(1, events[1].clone()), (0, events[0].clone())]);
    }

    #[test]
    fn a_damaged_line_is_only_output() {
        let line = lines(0, 7, &Event::Started { size: 4 })[0].replace(":4", ":5");
        let taken = Receiver::default().take(line.as_bytes());
        assert_eq!(taken, (line.as_bytes(), None));
    }
}
