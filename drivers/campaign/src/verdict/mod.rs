//! From what was seen of a run to its verdict. A run passes only on evidence that it ended well.

mod crash;
mod hints;
mod standstill;
mod testimony;

use itertools::Itertools;
use records::event::Event;
use records::experiment::{Experiment, Workload};
use records::outcome::{Culprit, Group, Outcome, Verdict};
use records::probe::Probe;
use records::solved::Solved;

use crate::console;
use crate::lists::{compress, ranges};
use testimony::Rank;
pub use testimony::Testimony;

/// The most groups of ranks that are kept as evidence.
const MOST_GROUPS: usize = 32;
/// How the dynamic loader and shells exit when they cannot start a program.
const NOT_STARTED: [i32; 2] = [126, 127];

/// Why a job stopped. Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// The launcher ended by itself, with this status.
    Exited(i32),
    /// The launcher lingered when all was decided.
    Abandoned,
    NotLaunched(f64),
    Standstill(f64),
    Timeout(f64),
    HostLost,
    Interrupted,
}

pub struct Trial<'a> {
    pub experiment: &'a Experiment,
    pub testimony: Testimony,
    pub stop: Stop,
    /// Hosts that did not answer a probe.
    pub lost: Vec<String>,
    pub stall_after: Option<f64>,
    pub threads: u32,
    /// The launcher's status of 0 means that every rank ended well.
    pub trusts_launcher: bool,
    pub output_tail: String,
}

/// A verdict with its culprit and explanation.
struct Ruling(Verdict, Option<Culprit>, String);

pub fn judge(mut trial: Trial) -> Outcome {
    // With no host answering and no rank started, it is the launcher that does not work.
    if trial.launched() == 0 && trial.lost.len() == trial.experiment.placement.nodes() as usize {
        trial.lost.clear();
    }
    // The first rule that applies decides, so causes come before their effects.
    let rules = [
        Trial::misfire,
        Trial::lost_host,
        Trial::wrong_data,
        Trial::crash,
        Trial::incomplete_launch,
        Trial::hang,
        Trial::unexplained_end,
        Trial::stall,
        Trial::failed_traffic,
    ];
    let ruling = rules.iter().find_map(|rule| rule(&trial));
    let Ruling(verdict, culprit, explanation) =
        ruling.unwrap_or(Ruling(Verdict::Pass, None, String::new()));
    let mut outcome = Outcome {
        culprit,
        seconds: trial.testimony.seconds,
        oversubscribed: trial.is_oversubscribed(),
        refused: trial.refusal(),
        ..Outcome::new(verdict, explanation)
    };
    trial.add_evidence(&mut outcome);
    outcome.lost_hosts = trial.lost;
    outcome.events = trial.testimony.events;
    if !matches!(trial.experiment.workload, Workload::Solves { .. }) {
        outcome.events.retain(|(_, event)| match event {
            Event::Solved(solved) if outcome.solved.is_none() => {
                outcome.solved = Some((**solved).clone());
                false
            }
            _ => true,
        });
    }
    outcome
}

impl Trial<'_> {
    fn ranks(&self) -> &[Rank] {
        &self.testimony.ranks
    }

    fn launched(&self) -> usize {
        self.ranks().iter().filter(|rank| rank.is_launched).count()
    }

    fn events(&self) -> impl Iterator<Item = &Event> {
        self.testimony.events.iter().map(|(_, event)| event)
    }

    fn solves(&self) -> impl Iterator<Item = &Solved> {
        self.events().filter_map(|event| match event {
            Event::Solved(solved) => Some(&**solved),
            _ => None,
        })
    }

    fn refusal(&self) -> Option<String> {
        self.events().find_map(|event| match event {
            Event::Refused(reason) => Some(reason.clone()),
            _ => None,
        })
    }

    /// The first words of the output, to end a sentence with where nothing better is known.
    fn last_words(&self) -> String {
        let mut lines = self.output_tail.lines().map(str::trim);
        let line = lines.find(|line| line.contains(char::is_alphabetic));
        line.map(|line| format!(": {line}")).unwrap_or_default()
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
            let text = format!("{who} ended before MPI had started{}", self.last_words());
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
            console::ranks(asked)
        );
        let mut text = match self.stop {
            Stop::Exited(status) => format!("{started} and exited with status {status}"),
            _ => format!("{started} in {}", console::time(self.testimony.seconds)),
        };
        text += &match self.lost.is_empty() {
            true => self.last_words(),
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
            Stop::Standstill(seconds) => format!("No progress for {}", console::time(seconds)),
            Stop::Timeout(limit) => {
                format!("Still running at the --timeout of {}", console::time(limit))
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
                        self.last_words()
                    ),
                ),
            };
            return Some(Ruling(Verdict::Crash, culprit, text));
        }
        let owed = match &self.experiment.workload {
            Workload::Program(_) => return None,
            // It never starts MPI.
            Workload::Solver(args) if *args == Probe::Inventory.args() => return None,
            Workload::Solve(_) => 1,
            Workload::Solves { counts, .. } => counts.len(),
            Workload::Comm(_) | Workload::Solver(_) => 0,
        };
        let text = "Every rank exited with status 0, but no result was reported";
        (self.solves().count() < owed || self.testimony.is_starting_mpi())
            .then(|| Ruling(Verdict::Crash, None, text.into()))
    }

    /// The standstill that the guards saw, if it was long enough to count.
    fn watched_stall(&self) -> Option<&(f64, Vec<Rank>)> {
        let stall = self.testimony.longest_stall.as_ref();
        stall.filter(|stall| self.stall_after.is_some_and(|limit| stall.0 >= limit))
    }

    fn timed_stall(&self) -> Option<&records::event::Stalled> {
        let stalls = self.events().filter_map(|event| match event {
            Event::Stalled(stall) => Some(stall),
            _ => None,
        });
        stalls.max_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }

    fn stall(&self) -> Option<Ruling> {
        if let Some((seconds, ranks)) = self.watched_stall() {
            let (culprit, clause) = standstill::explain(ranks);
            let text = format!(
                "Went on after {} without progress: {clause}",
                console::time(*seconds)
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

    fn is_oversubscribed(&self) -> bool {
        let seats = self.ranks().iter().filter_map(|rank| rank.seat.as_ref());
        let machines = seats.counts_by(|seat| (&seat.machine, seat.cores));
        let is_local = self.experiment.placement.hosts.is_empty();
        let allowed = std::thread::available_parallelism()
            .ok()
            .filter(|_| is_local);
        let is_crowded = |((_, cores), ranks): ((_, u32), usize)| {
            ranks * self.threads as usize > allowed.map_or(cores as usize, usize::from)
        };
        machines.into_iter().any(is_crowded) || self.solves().any(|solved| solved.oversubscribed)
    }

    fn add_evidence(&self, outcome: &mut Outcome) {
        let evidence = &mut outcome.evidence;
        match self.stop {
            Stop::Exited(status) => evidence.exit_status = Some(status),
            Stop::Abandoned => evidence
                .notes
                .push("The launcher did not exit by itself".into()),
            _ => {}
        }
        evidence.notes.extend(self.testimony.untraced.iter().map(|cause| {
            format!("Ranks ran untraced ({cause}), so there are no stacks and handled signals went unseen")
        }));
        let watched = self.watched_stall();
        evidence.stall_seconds = watched
            .map(|stall| stall.0)
            .or(self.timed_stall().map(|stall| stall.seconds));
        if outcome.verdict != Verdict::Pass {
            let stalled = watched.filter(|_| outcome.verdict == Verdict::Stall);
            let blamed = outcome.culprit.as_ref().and_then(|culprit| culprit.rank);
            evidence.groups = groups(stalled.map_or(self.ranks(), |stall| &stall.1), blamed);
            evidence.output_tail = self.output_tail.clone();
        }
    }
}

/// Ranks by where they stood: the blamed one alone and first, then the smallest groups.
fn groups(ranks: &[Rank], blamed: Option<u32>) -> Vec<Group> {
    let stack = |rank: &Rank| {
        rank.snapshot
            .as_ref()
            .map(|seen| seen.stack.clone())
            .unwrap_or_default()
    };
    let known = (0..).zip(ranks).filter(|(_, rank)| {
        (rank.signal.is_some() || !rank.ended_well())
            && (rank.snapshot.is_some() || rank.position != Default::default())
    });
    let groups = known.into_group_map_by(|&(number, rank)| {
        let position = &rank.position;
        // The inner frames differ from moment to moment as a rank polls.
        let callers = stack(rank)
            .into_iter()
            .rev()
            .take_while(|frame| !frame.contains("MPI_"));
        let callers = callers.filter(|_| position.call.is_some()).collect_vec();
        (
            Some(number) == blamed,
            &position.call,
            &position.phase,
            position.iteration,
            callers,
        )
    });
    let groups = groups.into_values().map(|members| Group {
        ranks: members.iter().map(|member| member.0).collect(),
        position: members[0].1.position.clone(),
        stack: stack(members[0].1),
    });
    let order = |group: &Group| {
        (
            Some(group.ranks[0]) != blamed,
            group.ranks.len(),
            group.ranks[0],
        )
    };
    groups.sorted_by_key(order).take(MOST_GROUPS).collect()
}

fn culprit(ranks: &[Rank], number: usize) -> Culprit {
    let rank = &ranks[number];
    let peer = rank.position.peer;
    Culprit {
        rank: Some(number as u32),
        host: rank.host.clone(),
        signal: None,
        exit_status: None,
        call: rank.position.call.clone(),
        peer,
        peer_host: peer.and_then(|peer| ranks.get(peer as usize)?.host.clone()),
    }
}

/// "Rank 7 on n4".
fn subject(ranks: &[Rank], number: usize) -> String {
    let host = ranks[number]
        .host
        .as_ref()
        .map(|host| format!(" on {host}"));
    format!("Rank {number}{}", host.unwrap_or_default())
}

/// "Rank 7" or "Ranks 0-6,8".
pub fn name_ranks(ranks: &[u32]) -> String {
    let list = ranges(ranks.iter().copied());
    match ranks.len() {
        1 => format!("Rank {list}"),
        many if list.len() > 60 => console::ranks(many),
        _ => format!("Ranks {list}"),
    }
}

pub fn capitalised(clause: &str) -> String {
    let mut letters = clause.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}
