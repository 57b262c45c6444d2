//! What a rule finds, and the words that rules share.

use protocol::cause::Cause;
use protocol::lists::ranges;
use protocol::outcome::{Culprit, Outcome, Verdict};
use protocol::text::plural;

use crate::state::Rank;

pub struct Finding {
    pub verdict: Verdict,
    pub cause: Cause,
    pub explanation: String,
    pub culprit: Option<Culprit>,
}

impl Finding {
    pub fn new(verdict: Verdict, cause: Cause, explanation: impl Into<String>) -> Self {
        Self {
            verdict,
            cause,
            explanation: explanation.into(),
            culprit: None,
        }
    }

    pub fn blaming(self, culprit: impl Into<Option<Culprit>>) -> Self {
        Self {
            culprit: culprit.into(),
            ..self
        }
    }

    pub fn into_outcome(self) -> Outcome {
        Outcome {
            culprit: self.culprit,
            ..Outcome::failure(self.verdict, self.cause, self.explanation)
        }
    }
}

pub fn host_of(ranks: &[Rank], number: Option<u32>) -> Option<String> {
    ranks.get(number? as usize)?.host.clone()
}

/// Rank `number`, where it was last seen.
pub fn culprit(ranks: &[Rank], number: usize) -> Culprit {
    let rank = &ranks[number];
    Culprit {
        rank: Some(number as u32),
        host: rank.host.clone(),
        call: rank.position.call.clone(),
        peer: rank.position.peer,
        peer_host: host_of(ranks, rank.position.peer),
        source: rank.source().map(ToString::to_string),
        ..Culprit::default()
    }
}

/// "rank 7 on n4".
pub fn name_rank(ranks: &[Rank], number: usize) -> String {
    match &ranks[number].host {
        Some(host) => format!("rank {number} on {host}"),
        None => format!("rank {number}"),
    }
}

/// "rank 7" or "ranks 0-6,8".
pub fn name_ranks(numbers: &[u32]) -> String {
    let list = ranges(numbers.iter().copied());
    match numbers.len() {
        1 => format!("rank {list}"),
        many if list.len() > 60 => plural(many, "rank"),
        _ => format!("ranks {list}"),
    }
}

/// " at halo.f90:47", or nothing.
pub fn at_source(rank: &Rank) -> String {
    rank.source()
        .map(|source| format!(" at {source}"))
        .unwrap_or_default()
}

pub fn capitalised(clause: &str) -> String {
    let mut letters = clause.chars();
    let initial = letters.next().into_iter().flat_map(char::to_uppercase);
    initial.chain(letters).collect()
}
