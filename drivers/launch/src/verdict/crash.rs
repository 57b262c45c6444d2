//! Finds the rank that failed first, among those that failed because of it.

use itertools::Itertools;
use protocol::cause::Cause;
use protocol::frame::Owner;
use protocol::guard_event::Ending;
use protocol::outcome::{Culprit, Verdict};
use protocol::position::Position;
use protocol::text::plural;

use super::failure::Failure;
use super::finding::{Finding, capitalised, culprit, name_rank, name_ranks};
use super::finished::FinishedRun;
use super::message::{LastLines, Message};
use crate::state::{Abort, Moment, Rank, Stop};

/// How the dynamic loader and shells exit when they cannot start a program.
const NOT_STARTED: [i32; 2] = [126, 127];

pub struct Crash {
    rank: usize,
    pub moment: Moment,
    failure: Failure,
}

fn crashes(ranks: &[Rank]) -> impl Iterator<Item = Crash> {
    ranks.iter().enumerate().filter_map(|(number, rank)| {
        let (moment, failure) = Failure::of(rank)?;
        Some(Crash {
            rank: number,
            moment,
            failure,
        })
    })
}

/// The first to be heard of; but ranks of one host are ordered by its clock.
pub fn first(ranks: &[Rank]) -> Option<Crash> {
    let heard = crashes(ranks).min_by_key(|crash| crash.moment.order)?;
    let (host, Some(clock)) = (&ranks[heard.rank].host, heard.moment.clock) else {
        return Some(heard);
    };
    let time = |crash: &Crash| crash.moment.clock.unwrap_or(f64::MAX);
    let earlier =
        crashes(ranks).filter(|crash| ranks[crash.rank].host == *host && time(crash) < clock);
    earlier
        .min_by(|a, b| time(a).total_cmp(&time(b)))
        .or(Some(heard))
}

/// Whether a job that ended badly may just have been signalled, as when an allocation ends.
pub fn may_be_terminated(run: &FinishedRun) -> bool {
    let ranks = run.ranks();
    if !matches!(run.stop, Stop::Exited(_) | Stop::Abandoned) || run.state.launch_error.is_some() {
        return false;
    }
    let Some(crash) = first(ranks) else {
        return unexplained_end(run).is_some() && !ranks.iter().any(|rank| rank.has_left_early);
    };
    let is_terminated_before = |rank: &Rank| matches!(rank.ending, Some((moment, Ending::Terminated)) if moment.order < crash.moment.order);
    let is_from_outside = match &crash.failure {
        Failure::Signal(_) => ranks[crash.rank].signal.is_none(),
        // A shell's way of saying that its child was signalled.
        Failure::Exit(status) => *status > 128,
        _ => false,
    };
    is_from_outside
        || ranks
            .iter()
            .any(|rank| !rank.is_launched || is_terminated_before(rank))
}

pub fn crash(run: &FinishedRun) -> Option<Finding> {
    let crash = first(run.ranks())?;
    let is_starting = match run.state.is_built_in {
        true => run.state.is_starting_mpi(),
        false => run.ranks()[crash.rank].position.is_in_mpi_init(),
    };
    let never_ran = matches!(crash.failure, Failure::Exit(status) if NOT_STARTED.contains(&status))
        || (is_starting && crash.signal().is_none());
    if !never_ran {
        return Some(crash.finding(run));
    }
    let who = capitalised(&name_rank(run.ranks(), crash.rank));
    let text = format!("{who} ended before MPI had started{}", run.first_words());
    let finding = Finding::new(Verdict::LaunchFailed, Cause::ProgramNotStarted, text);
    Some(finding.blaming(crash.culprit(run.ranks())))
}

/// A job that did not end well, though no rank was seen to crash.
pub fn unexplained_end(run: &FinishedRun) -> Option<Finding> {
    let (ranks, status) = (run.ranks(), run.exit_status().unwrap_or(0));
    let all_ended_well = ranks.iter().all(Rank::ended_well);
    if all_ended_well && status == 0 {
        return None;
    }
    let left = ranks
        .iter()
        .enumerate()
        .filter(|(_, rank)| rank.ended_well());
    let left = left.filter(|(_, rank)| rank.has_left_early || !all_ended_well);
    let left = left.min_by_key(|(_, rank)| {
        (
            !rank.has_left_early,
            rank.ending.as_ref().map(|end| end.0.order),
        )
    });
    let vanished = ranks.iter().positions(Rank::is_running).exactly_one().ok();
    let (rank, failure) = match (left, vanished) {
        (Some((rank, _)), _) => (rank, Failure::EarlyExit),
        (None, Some(rank)) => (rank, Failure::KilledWithGuard),
        (None, None) => {
            let words = run.first_words();
            let text = format!(
                "The job ended with status {status}, though no rank was seen to fail{words}"
            );
            return Some(Finding::new(Verdict::Crash, Cause::Killed, text));
        }
    };
    Some(
        Crash {
            rank,
            moment: Moment::default(),
            failure,
        }
        .finding(run),
    )
}

impl Crash {
    pub fn signal(&self) -> Option<&str> {
        match &self.failure {
            Failure::Signal(signal) => Some(&signal.name),
            Failure::OutOfMemory { .. } | Failure::Abort(Abort::OutOfMemory) => Some("SIGKILL"),
            _ => None,
        }
    }

    fn culprit(&self, ranks: &[Rank]) -> Culprit {
        Culprit {
            signal: self.signal().map(String::from),
            exit_status: match self.failure {
                Failure::Exit(status) => Some(status),
                _ => None,
            },
            ..culprit(ranks, self.rank)
        }
    }

    /// `Rank 7 on n4, SIGABRT in free at io.c:28: "double free"; 9 ranks were waiting`.
    fn finding(&self, run: &FinishedRun) -> Finding {
        let ranks = run.ranks();
        let mut culprit = self.culprit(ranks);
        if let Some(message) = self.message(&run.last_lines) {
            culprit.source = message.source.or(culprit.source);
            culprit.message = Some(message.text);
        }
        let parts = [
            Some(capitalised(&name_rank(ranks, self.rank))),
            Some(format!(
                ", {}{}",
                self.failure.words(),
                self.position(&ranks[self.rank])
            )),
            culprit
                .source
                .as_ref()
                .map(|source| format!(" at {source}")),
            self.failure.circumstances(),
            culprit.message.as_ref().map(|text| format!(": \"{text}\"")),
            Some(self.other_ranks(ranks)),
        ];
        let text: String = parts.into_iter().flatten().collect();
        Finding::new(Verdict::Crash, self.failure.cause(), text).blaming(culprit)
    }

    /// A rank that ends itself has often said why. One that is struck had no time to.
    fn message(&self, printed: &LastLines) -> Option<Message> {
        let is_deliberate = match &self.failure {
            Failure::Signal(signal) => signal.name == "SIGABRT",
            Failure::Abort(how) => *how != Abort::OutOfMemory,
            Failure::Exit(_) | Failure::EarlyExit => true,
            Failure::OutOfMemory { .. } | Failure::KilledWithGuard => false,
        };
        is_deliberate.then(|| printed.error().or_else(|| printed.last_words()))?
    }

    fn position(&self, rank: &Rank) -> Position {
        let mut position = rank.position.clone();
        match self.failure {
            Failure::Abort(_) => {
                position.call = position
                    .call
                    .filter(|call| call != "MPI_Abort" && call != "MPI")
            }
            Failure::Signal(_) if position.call.is_none() && rank.source().is_some() => {
                // The library function that the program had called, such as `free`.
                let inner = rank
                    .stack()
                    .iter()
                    .take_while(|frame| frame.owner != Owner::Program);
                let callee = inner.last().filter(|frame| frame.source.is_none());
                position.call = callee
                    .map(|frame| frame.function.clone())
                    .filter(|name| name.starts_with(char::is_alphabetic));
            }
            _ => {}
        }
        position
    }

    fn other_ranks(&self, ranks: &[Rank]) -> String {
        let words = self.failure.words();
        let alike = crashes(ranks)
            .filter(|other| other.rank != self.rank && other.failure.words() == words);
        let alike = alike.map(|other| other.rank as u32).collect_vec();
        let mut text = String::new();
        if !alike.is_empty() {
            text += &format!("; then the same for {}", name_ranks(&alike));
        }
        let unfinished = ranks
            .iter()
            .positions(|rank| rank.is_launched && !rank.ended_well());
        match unfinished
            .filter(|&rank| rank != self.rank)
            .count()
            .saturating_sub(alike.len())
        {
            0 => text,
            1 => text + "; 1 rank was waiting",
            waiting => format!("{text}; {} were waiting", plural(waiting, "rank")),
        }
    }
}
