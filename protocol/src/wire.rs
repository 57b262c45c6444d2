//! How events travel inside a job's standard error, among whatever else is printed there.
//!
//! Launchers cut long lines and interleave the pieces from different ranks. So an event goes as
//! short lines, `MARK checksum rank process piece`, each written when it can pass in one read.
//! The run's token seeds the checksum, so a line of another run, printed from an old log, is only output.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::event::Event;

const MARK: &str = "@shakedown/1 ";
/// `srun` cuts lines at 1024 bytes.
const PIECE: usize = 640;
/// The token of a sender that was given none, as `shakedown-solver` 0.1 never is.
pub const NO_TOKEN: u64 = 0;

/// The lines that carry `event` from one process of `rank`.
pub fn lines(token: u64, rank: u32, process: u32, event: &Event) -> Vec<String> {
    let json = serde_json::to_string(event).expect("events have only string keys");
    let (mut rest, mut lines) = (json.as_str(), Vec::new());
    while !rest.is_empty() {
        let cut = (0..=PIECE).rev().find_map(|at| rest.split_at_checked(at));
        let (piece, after) = cut.unwrap_or((rest, ""));
        let more = if after.is_empty() { '.' } else { '+' };
        let body = format!("{rank} {process} {more}{piece}|");
        lines.push(format!("{MARK}{:08x} {body}\n", checksum(token, &body)));
        rest = after;
    }
    lines
}

fn checksum(token: u64, body: &str) -> u32 {
    xxh3_64_with_seed(body.as_bytes(), token) as u32
}

/// Takes events out of a job's output, line by line.
pub struct Receiver {
    tokens: Vec<u64>,
    unfinished: HashMap<(u32, u32), String>,
}

impl Receiver {
    /// Hears the senders that use one of `tokens`.
    pub fn new(tokens: impl IntoIterator<Item = u64>) -> Self {
        Self {
            tokens: tokens.into_iter().collect(),
            unfinished: HashMap::new(),
        }
    }

    /// Splits a line into the job's own output and the event, with its rank, that it completes.
    pub fn take<'a>(&mut self, line: &'a [u8]) -> (&'a [u8], Option<(u32, Event)>) {
        let start = memchr::memmem::rfind(line, MARK.as_bytes());
        let frame = start.and_then(|at| Some((at, parse(&line[at + MARK.len()..], &self.tokens)?)));
        let Some((at, (sender, piece, is_last))) = frame else {
            return (line, None);
        };
        self.unfinished.entry(sender).or_default().push_str(piece);
        let json = is_last.then(|| self.unfinished.remove(&sender)).flatten();
        let event = json.and_then(|json| serde_json::from_str(&json).ok());
        (&line[..at], event.map(|event| (sender.0, event)))
    }
}

fn parse<'a>(frame: &'a [u8], tokens: &[u64]) -> Option<((u32, u32), &'a str, bool)> {
    let (sum, body) = str::from_utf8(frame).ok()?.trim_end().split_once(' ')?;
    let sum = u32::from_str_radix(sum, 16).ok()?;
    tokens.iter().find(|&&token| checksum(token, body) == sum)?;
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
        let mut pending = [0, 1].map(|rank| lines(9, rank, 7, &events[rank as usize]).into_iter());
        let (mut receiver, mut heard) = (Receiver::new([9]), Vec::new());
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
    fn a_damaged_line_and_one_of_another_run_are_only_output() {
        let line = |token| lines(token, 0, 7, &Event::Started { size: 4 }).remove(0);
        for line in [line(9).replace(":4", ":5"), line(8), line(NO_TOKEN)] {
            let taken = Receiver::new([9]).take(line.as_bytes());
            assert_eq!(taken, (line.as_bytes(), None));
        }
    }

    #[test]
    fn a_line_of_version_0_1_is_heard() {
        let line = br#"@shakedown/1 c5f28b4c 0 28498 .{"started":{"size":1}}|"#;
        let (_, event) = Receiver::new([9, NO_TOKEN]).take(line);
        assert_eq!(event, Some((0, Event::Started { size: 1 })));
    }
}
