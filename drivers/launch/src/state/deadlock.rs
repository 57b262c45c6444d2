//! Looks for a deadlock in the ranks' records as they arrive.

use std::time::Instant;

use calls::diagnosis::{Finding, Records, Standstill, deadlock, standstill};

use super::rank::Rank;

/// Seconds for which a proof must hold, so that the news of any rank that has moved is in.
const CONFIRMATION: f64 = 1.0;

/// The records that describe their ranks as they are now.
pub fn current_records(ranks: &[Rank]) -> Records<'_> {
    let current = ranks.iter().filter(|rank| !rank.is_record_outdated);
    Records::new(
        ranks.len() as u32,
        current.filter_map(|rank| rank.record.as_deref()),
    )
}

/// Whether all ranks stand still in legal calls, so that only the library holds them up.
pub fn is_in_library(records: &Records) -> bool {
    matches!(standstill(records), Some(Standstill::Library(_)))
}

#[derive(Default)]
pub struct DeadlockWatch {
    has_news: bool,
    next_look: f64,
    /// The latest proof, and the time since which the records have always held one.
    proof: Option<(f64, Finding)>,
    pub is_in_library: bool,
}

impl DeadlockWatch {
    pub fn note_news(&mut self) {
        self.has_news = true;
    }

    /// Spends at most a fifth of the time on looking.
    pub fn update(&mut self, now: f64, ranks: &[Rank]) {
        if now >= self.next_look && std::mem::take(&mut self.has_news) {
            let began = Instant::now();
            let since = self.proof.as_ref().map_or(now, |proof| proof.0);
            let records = current_records(ranks);
            self.proof = deadlock(&records).map(|finding| (since, finding));
            self.is_in_library = self.proof.is_none() && is_in_library(&records);
            self.next_look = now + 5.0 * began.elapsed().as_secs_f64();
        }
    }

    pub fn is_confirmed(&self, now: f64) -> bool {
        !self.has_news
            && self
                .proof
                .as_ref()
                .is_some_and(|proof| now - proof.0 >= CONFIRMATION)
    }

    pub fn finding(&self) -> Option<&Finding> {
        self.proof.as_ref().map(|proof| &proof.1)
    }
}
