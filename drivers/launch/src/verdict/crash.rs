//! Finds the rank that failed first, among those that failed because of it.

use protocol::outcome::Culprit;
use protocol::sighting::Ending;

use super::rank::{Moment, Rank};
use super::{culprit, subject};

pub struct Crash {
    pub rank: usize,
    pub moment: Moment,
    pub signal: Option<String>,
    pub status: Option<i32>,
    what: String,
}

fn crash_of(number: usize, rank: &Rank) -> Option<Crash> {
    let crash = |moment: Moment, signal: Option<&str>, what: String| Crash {
        rank: number,
        moment,
        signal: signal.map(String::from),
        status: None,
        what,
    };
    if let Some((moment, signal)) = &rank.signal {
        return Some(crash(*moment, Some(signal), signal.clone()));
    }
    if let Some((moment, how)) = rank.abort.filter(|_| !rank.ended_well()) {
        return Some(crash(moment, None, how.into()));
    }
    match *rank.ending.as_ref()? {
        (_, Ending::Exit(0) | Ending::Dismissed) => None,
        (moment, Ending::Signal(ref signal)) => Some(crash(moment, Some(signal), signal.clone())),
        (moment, Ending::OutOfMemory { resident_bytes }) => {
            let size = (resident_bytes > 0).then(|| format!(" at {} MiB", resident_bytes >> 20));
            let what = format!(
                "killed for running out of memory{}",
                size.unwrap_or_default()
            );
            Some(crash(moment, Some("SIGKILL"), what))
        }
        (moment, Ending::Exit(status)) => Some(Crash {
            status: Some(status),
            ..crash(moment, None, format!("exit status {status}"))
        }),
    }
}

/// The first to be heard of; but ranks of one host are ordered by its clock.
pub fn first(ranks: &[Rank]) -> Option<Crash> {
    let crashes = || {
        ranks
            .iter()
            .enumerate()
            .filter_map(|(number, rank)| crash_of(number, rank))
    };
    let heard = crashes().min_by_key(|crash| crash.moment.order)?;
    let (host, Some(clock)) = (&ranks[heard.rank].host, heard.moment.clock) else {
        return Some(heard);
    };
    let time = |crash: &Crash| crash.moment.clock.unwrap_or(f64::MAX);
    let earlier = crashes().filter(|crash| ranks[crash.rank].host == *host && time(crash) < clock);
    earlier
        .min_by(|a, b| time(a).total_cmp(&time(b)))
        .or(Some(heard))
}

/// For a job that failed with no rank seen to crash: one that left early, or the only one to vanish.
pub fn deserter(ranks: &[Rank], launcher_status: i32) -> Option<Crash> {
    const SLURM_OUT_OF_MEMORY: i32 = 253;
    let numbered = || ranks.iter().enumerate();
    let left = numbered().filter(|(_, rank)| rank.ended_well());
    let left = left.min_by_key(|(_, rank)| rank.ending.as_ref().map(|end| end.0.order));
    let mut vanished = numbered().filter(|(_, rank)| rank.is_running());
    let (rank, what) = match (left, vanished.next(), vanished.next()) {
        (_, Some((rank, _)), None) if launcher_status == SLURM_OUT_OF_MEMORY => {
            (rank, "killed for running out of memory")
        }
        (Some((rank, _)), ..) if !ranks.iter().all(Rank::ended_well) => {
            (rank, "left early with status 0")
        }
        (_, Some((rank, _)), None) => (rank, "killed together with its guard"),
        _ => return None,
    };
    Some(Crash {
        rank,
        moment: Moment::default(),
        signal: None,
        status: None,
        what: what.into(),
    })
}

impl Crash {
    pub fn culprit(&self, ranks: &[Rank]) -> Culprit {
        Culprit {
            signal: self.signal.clone(),
            exit_status: self.status,
            ..culprit(ranks, self.rank)
        }
    }

    /// "Rank 7 on n4, SIGSEGV in MPI_Waitall, solve, iteration 41; 9 ranks were waiting".
    pub fn explain(&self, ranks: &[Rank]) -> String {
        let mut position = ranks[self.rank].position.clone();
        position.call.take_if(|call| *call == self.what);
        let mut text = format!("{}, {}{position}", subject(ranks, self.rank), self.what);
        let others = || {
            ranks
                .iter()
                .enumerate()
                .filter(|(number, _)| *number != self.rank)
        };
        let alike = others().filter_map(|(number, rank)| crash_of(number, rank));
        let alike: Vec<_> = alike
            .filter(|other| other.what == self.what)
            .map(|other| other.rank as u32)
            .collect();
        if !alike.is_empty() {
            text += &format!(
                "; then the same for {}",
                super::name_ranks(&alike).to_lowercase()
            );
        }
        let waiting = others()
            .filter(|(_, rank)| rank.is_launched && !rank.ended_well())
            .count();
        match waiting.saturating_sub(alike.len()) {
            0 => text,
            1 => text + "; 1 rank was waiting",
            waiting => format!(
                "{text}; {} were waiting",
                protocol::text::plural(waiting, "rank")
            ),
        }
    }
}
