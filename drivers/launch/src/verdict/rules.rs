//! The rules that give a run its verdict.

use itertools::Itertools;
use protocol::event::Event;
use protocol::experiment::Workload;
use protocol::outcome::{Culprit, Verdict};
use protocol::probe::Probe;

use super::{Rank, Stop, Trial, crash, culprit, name_ranks, standstill, subject};
use protocol::lists::compress;

/// How the dynamic loader and shells exit when they cannot start a program.
const NOT_STARTED: [i32; 2] = [126, 127];

/// A verdict with its culprit and explanation.
pub struct Ruling(pub Verdict, pub Option<Culprit>, pub String);

impl Trial<'_> {
    /// The first rule that applies decides, so causes come before their effects.
    pub(super) fn rule(&self) -> Ruling {
        let rules = [
            Self::misfire,
            Self::lost_host,
            Self::wrong_data,
            Self::crash,
            Self::incomplete_launch,
            Self::hang,
            Self::unexplained_end,
            Self::stall,
            Self::failed_traffic,
        ];
        let ruling = rules.iter().find_map(|rule| rule(self));
        ruling.unwrap_or(Ruling(Verdict::Pass, None, String::new()))
    }

    /// The first words of the output, to end a sentence with where nothing better is known.
    fn first_words(&self) -> String {
        let lines = self.output_tail.lines().map(str::trim);
        let lines = lines.filter(|line| !line.contains("Warning"));
        let is_text = |line: &&str| line.contains(char::is_alphabetic);
        let paragraph = lines
            .skip_while(|line| !is_text(line))
            .take_while(is_text)
            .join(" ");
        match paragraph.char_indices().nth(240) {
            _ if paragraph.is_empty() => paragraph,
            Some((cut, _)) => format!(": {}...", &paragraph[..cut]),
            None => format!(": {paragraph}"),
        }
    }

    fn misfire(&self) -> Option<Ruling> {
        let seats = self
            .ranks()
            .iter()
            .map(|rank| rank.seat.as_ref().map(|seat| &seat.host));
        let used = seats
            .collect::<Option<Vec<_>>>()
            .map(|hosts| hosts.iter().unique().count());
        let asked = self.experiment.placement.nodes() as usize;
        let misplaced = used.filter(|&used| used < asked);
        let misplaced =
            misplaced.map(|used| format!("Asked for {asked} hosts, but the launcher used {used}"));
        let reason = self
            .testimony
            .misfire
            .clone()
            .or(self.refusal())
            .or(misplaced)?;
        Some(Ruling(Verdict::LaunchFailed, None, reason))
    }

    fn lost_host(&self) -> Option<Ruling> {
        let ranks = self.ranks();
        let is_lost = |rank: &Rank| {
            rank.is_launched
                && rank
                    .host
                    .as_ref()
                    .is_some_and(|host| self.lost.contains(host))
        };
        let first = ranks.iter().position(is_lost)?;
        let hosts = compress(self.lost.iter().map(String::as_str));
        let gone = (0..)
            .zip(ranks)
            .filter(|(_, rank)| is_lost(rank))
            .map(|(number, _)| number);
        let gone = name_ranks(&gone.collect_vec()).to_lowercase();
        let mut text =
            format!("Host {hosts} fell silent with {gone} and does not answer a launch of its own");
        if let Some(witness) = ranks.iter().find(|rank| rank.position.call.is_some()) {
            text += &format!("; the job stood{}", witness.position);
        }
        Some(Ruling(Verdict::NodeLost, Some(culprit(ranks, first)), text))
    }

    fn wrong_data(&self) -> Option<Ruling> {
        let failed_checks = self.events().filter_map(|event| match event {
            Event::Wrong(wrong) => Some(wrong),
            _ => None,
        });
        let Some(wrong) = failed_checks.min_by_key(|wrong| wrong.culprit.is_none()) else {
            let failure = self.solves().find_map(|solved| solved.failure.as_ref())?;
            return Some(Ruling(Verdict::Wrong, None, capitalised(failure)));
        };
        let is_earlier = |crash: crash::Crash| {
            crash.signal.is_some() && Some(crash.moment.order) < self.testimony.wrong_order
        };
        if crash::first(self.ranks()).is_some_and(is_earlier) {
            return None;
        }
        let host = |rank: Option<u32>| self.ranks().get(rank? as usize)?.host.clone();
        let culprit = Culprit {
            rank: wrong.culprit,
            host: host(wrong.culprit),
            signal: None,
            exit_status: None,
            call: wrong.call.clone(),
            peer: wrong.peer,
            peer_host: host(wrong.peer),
        };
        let place = |rank: Option<u32>| Some(format!("rank {} is on {}", rank?, host(rank)?));
        let places = [wrong.culprit, wrong.peer]
            .into_iter()
            .filter_map(place)
            .join(", ");
        let mut text = capitalised(&wrong.what);
        if !places.is_empty() && !self.experiment.placement.hosts.is_empty() {
            text += &format!(" ({places})");
        }
        Some(Ruling(Verdict::Wrong, Some(culprit), text))
    }

    fn crash(&self) -> Option<Ruling> {
        let crash = crash::first(self.ranks())?;
        let text = crash.explain(self.ranks());
        let is_ours = !matches!(self.experiment.workload, Workload::Program(_));
        let never_ran = crash
            .status
            .is_some_and(|status| NOT_STARTED.contains(&status))
            || (is_ours && crash.signal.is_none() && self.testimony.is_starting_mpi());
        if never_ran {
            let who = subject(self.ranks(), crash.rank);
            let text = format!("{who} ended before MPI had started{}", self.first_words());
            return Some(Ruling(
                Verdict::LaunchFailed,
                Some(crash.culprit(self.ranks())),
                text,
            ));
        }
        // A workload that has reported a failure says so again by its exit status.
        let has_reported = self.timed_stall().is_some() || self.failed_traffic().is_some();
        if has_reported && crash.status == Some(1) {
            return self.stall().or_else(|| self.failed_traffic());
        }
        Some(Ruling(
            Verdict::Crash,
            Some(crash.culprit(self.ranks())),
            text,
        ))
    }

    fn incomplete_launch(&self) -> Option<Ruling> {
        let (launched, asked) = (self.launched(), self.ranks().len());
        if launched == asked {
            return None;
        }
        let started = format!(
            "The launcher started {launched} of {}",
            protocol::text::plural(asked, "rank")
        );
        let mut text = match self.stop {
            Stop::Exited(status) => format!("{started} and exited with status {status}"),
            _ => format!(
                "{started} in {}",
                protocol::text::duration(self.testimony.seconds)
            ),
        };
        text += &match self.lost.is_empty() {
            true => self.first_words(),
            false => format!(
                "; {} does not answer",
                compress(self.lost.iter().map(String::as_str))
            ),
        };
        let culprit = self.lost.first().map(|host| Culprit {
            host: Some(host.clone()),
            ..Culprit::default()
        });
        Some(Ruling(Verdict::LaunchFailed, culprit, text))
    }

    fn hang(&self) -> Option<Ruling> {
        let lead = match self.stop {
            _ if self.testimony.all_ended_at().is_some() => return None,
            Stop::Standstill(seconds) => {
                format!("No progress for {}", protocol::text::duration(seconds))
            }
            Stop::Timeout(limit) => {
                format!(
                    "Still running at the --timeout of {}",
                    protocol::text::duration(limit)
                )
            }
            _ => return None,
        };
        if !self.ranks().iter().any(|rank| rank.snapshot.is_some()) {
            return Some(Ruling(Verdict::Hang, None, lead));
        }
        let (culprit, clause) = standstill::explain(self.ranks());
        Some(Ruling(Verdict::Hang, culprit, format!("{lead}: {clause}")))
    }

    /// Whatever else keeps a run from passing.
    fn unexplained_end(&self) -> Option<Ruling> {
        let ranks = self.ranks();
        let status = match self.stop {
            Stop::Exited(status) => Some(status),
            _ => None,
        };
        let is_vouched_for =
            |rank: &Rank| rank.ending.is_none() && self.trusts_launcher && status == Some(0);
        let ended_well = ranks
            .iter()
            .all(|rank| rank.ended_well() || is_vouched_for(rank));
        if !ended_well || status.is_some_and(|status| status != 0) {
            let status = status.unwrap_or(0);
            let (culprit, text) = match crash::deserter(ranks, status) {
                Some(crash) => (Some(crash.culprit(ranks)), crash.explain(ranks)),
                None => (
                    None,
                    format!(
                        "The job ended with status {status}, though no rank was seen to fail{}",
                        self.first_words()
                    ),
                ),
            };
            return Some(Ruling(Verdict::Crash, culprit, text));
        }
        let owed = match &self.experiment.workload {
            Workload::Program(_) => return None,
            // It never starts MPI.
            Workload::Probe(Probe::Inventory) => return None,
            Workload::Solve(_) => 1,
            Workload::Solves { counts, .. } => counts.len(),
            Workload::Comm(_) | Workload::Probe(_) => 0,
        };
        let text = "Every rank exited with status 0, but no result was reported";
        (self.solves().count() < owed || self.testimony.is_starting_mpi())
            .then(|| Ruling(Verdict::Crash, None, text.into()))
    }

    fn stall(&self) -> Option<Ruling> {
        if let Some((seconds, ranks)) = self.watched_stall() {
            let (culprit, clause) = standstill::explain(ranks);
            let text = format!(
                "Went on after {} without progress: {clause}",
                protocol::text::duration(*seconds)
            );
            return Some(Ruling(Verdict::Stall, culprit, text));
        }
        let stall = self.timed_stall()?;
        let culprit = Culprit {
            rank: stall.culprit,
            host: stall
                .culprit
                .and_then(|rank| self.ranks().get(rank as usize)?.host.clone()),
            call: stall.call.clone(),
            ..Culprit::default()
        };
        Some(Ruling(
            Verdict::Stall,
            Some(culprit),
            capitalised(&stall.what),
        ))
    }

    /// A cliff, or whatever else traffic found that no earlier rule has heard of.
    fn failed_traffic(&self) -> Option<Ruling> {
        let parts = self.events().filter_map(|event| match event {
            Event::Measured(part) => Some((part.verdict(), part.failure()?)),
            _ => None,
        });
        let (verdict, finding) = parts.min_by_key(|&(verdict, _)| std::cmp::Reverse(verdict))?;
        Some(Ruling(verdict, None, capitalised(&finding.to_string())))
    }
}

fn capitalised(clause: &str) -> String {
    let mut letters = clause.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}
