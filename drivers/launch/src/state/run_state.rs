//! All that the guards, the ranks and the launcher have said about one run.

use std::collections::BTreeMap;

use itertools::Itertools;
use protocol::cause::Cause;
use protocol::event::Event;
use protocol::experiment::{Experiment, Workload};
use protocol::guard_event::{Ending, GuardEvent, HostInfo};
use protocol::record::RecordReport;

use super::abort_lines;
use super::deadlock::DeadlockWatch;
use super::heartbeats::{Heartbeats, THIS_HOST};
use super::rank::{Moment, Rank};

/// No running rank makes progress.
pub struct Standstill {
    pub since: f64,
    pub is_computing: bool,
    pub is_in_mpi: bool,
}

#[derive(Default)]
pub struct RunState {
    pub ranks: Vec<Rank>,
    /// The ranks' own events, in order of arrival.
    pub events: Vec<(u32, Event)>,
    /// Why this is not the job that was asked for.
    pub launch_error: Option<(Cause, String)>,
    pub untraced: Option<String>,
    /// The longest standstill that ended with no rank computing, and the ranks as they were in it.
    pub longest_standstill: Option<(f64, Vec<Rank>)>,
    pub heartbeats: Heartbeats,
    pub deadlock: DeadlockWatch,
    pub failed_at: Option<f64>,
    /// Counted as `Moment::order` is.
    pub first_failed_check_line: Option<u64>,
    pub last_launch: f64,
    pub starved_seconds: f64,
    /// The workload is built in.
    pub is_built_in: bool,
    /// The named hosts, each under its name without the domain.
    hosts: BTreeMap<String, String>,
    order: u64,
    last_ending: f64,
    last_output: f64,
}

impl RunState {
    pub fn new(experiment: &Experiment) -> Self {
        let placement = &experiment.placement;
        let mut ranks = vec![Rank::default(); placement.ranks as usize];
        for (rank, host) in ranks.iter_mut().zip(placement.host_of_each_rank()) {
            rank.host = Some(host.into());
        }
        let hosts = placement.shares().into_iter();
        Self {
            ranks,
            is_built_in: !matches!(experiment.workload, Workload::Program(_)),
            hosts: hosts
                .map(|(host, _)| (without_domain(host).into(), host.into()))
                .collect(),
            ..Self::default()
        }
    }

    /// Takes a line of ordinary output, which for a user's program is a sign of progress.
    pub fn read(&mut self, now: f64, line: &str) {
        self.order += 1;
        if !self.is_built_in {
            self.end_standstill(now);
            self.last_output = now;
        }
        if let Some((rank, how)) = abort_lines::abort(line)
            && let Some(rank) = self.ranks.get_mut(rank as usize)
        {
            let moment = Moment {
                order: self.order,
                clock: None,
            };
            rank.abort_line.get_or_insert((moment, how));
            rank.note_progress();
        }
    }

    pub fn hear(&mut self, now: f64, number: u32, event: Event) {
        self.order += 1;
        let count = self.ranks.len();
        let Some(rank) = self.ranks.get_mut(number as usize) else {
            let text = format!("The launcher started a rank {number} in a job of {count}");
            return self.fail_launch(Cause::WrongRanks, text);
        };
        rank.is_launched = true;
        let was_running = rank.guard.is_some() && rank.is_running();
        match event {
            Event::Guard(event) => self.hear_guard(now, number as usize, *event),
            Event::Started { size } if size as usize == count => rank.has_started_mpi = true,
            Event::Started { size } => self.fail_launch(
                Cause::WrongWorldSize,
                format!(
                    "Asked for {count} ranks, but MPI started with a world of {size}: the launcher \
                     does not belong to the MPI library that the program uses"
                ),
            ),
            other => {
                if matches!(other, Event::Wrong(_)) {
                    self.first_failed_check_line.get_or_insert(self.order);
                }
                self.events.push((number, other));
            }
        }
        let rank = &self.ranks[number as usize];
        let is_running = rank.guard.is_some() && rank.is_running();
        let host = rank.host.as_deref().filter(|_| !self.hosts.is_empty());
        let launched = i32::from(is_running) - i32::from(was_running);
        self.heartbeats
            .hear(now, host.unwrap_or(THIS_HOST), launched);
    }

    /// Notes what the event says of the whole run, and hands it on to its rank.
    fn hear_guard(&mut self, now: f64, number: usize, event: GuardEvent) {
        match &event {
            GuardEvent::Launched { host, .. } => self.place(now, number, host),
            GuardEvent::NotStarted(reason) => {
                let text = format!("Rank {number} could not start {reason}");
                self.fail_launch(Cause::ProgramNotStarted, text);
            }
            GuardEvent::NeedsPrivilege => {
                let text =
                    format!("Rank {number} starts a setuid program, which cannot run traced");
                self.fail_launch(Cause::NeedsPrivilege, text);
            }
            GuardEvent::ReadInput => {
                let text = "the program reads its standard input, and input was waiting that was not \
                            passed on; give it to every run with --stdin FILE";
                self.events.push((0, Event::Refused(text.into())));
            }
            GuardEvent::Untraced(reason) => self.untraced = Some(reason.clone()),
            GuardEvent::Starved(seconds) => {
                self.starved_seconds = self.starved_seconds.max(*seconds)
            }
            GuardEvent::Progress { after } => {
                // The guard's clock leaves out suspensions that the driver did not notice.
                let since = &mut self.ranks[number].still_since;
                *since = since.map(|since| since.max(now - after));
                self.end_standstill(now);
            }
            GuardEvent::Continued => self.end_standstill(now),
            GuardEvent::Record(news) => {
                self.deadlock.note_news();
                if *news == RecordReport::Outdated {
                    self.end_standstill(now);
                }
            }
            GuardEvent::Ended { ending, .. } => {
                match *ending == Ending::Exit(0) && self.ranks[number].abort.is_none() {
                    true => self.end_standstill(now),
                    false => self.failed_at = self.failed_at.or(Some(now)),
                }
                self.last_ending = now;
            }
            _ => {}
        }
        self.ranks[number].update(now, self.order, event);
    }

    fn place(&mut self, now: f64, number: usize, host: &HostInfo) {
        if self.ranks[number].guard.is_some() {
            let text = format!(
                "The launcher started rank {number} twice, or does not tell processes their rank"
            );
            return self.fail_launch(Cause::WrongRanks, text);
        }
        self.last_launch = now;
        // Launchers may order hosts their own way, and hosts may know themselves by another name.
        let name = without_domain(&host.name);
        let planned = self.ranks[number].host.as_ref();
        let named = planned.filter(|planned| without_domain(planned) == name);
        let named = named.or_else(|| self.hosts.get(name)).or(planned);
        self.ranks[number].host = Some(named.unwrap_or(&host.name).clone());
    }

    fn fail_launch(&mut self, cause: Cause, text: String) {
        self.launch_error.get_or_insert((cause, text));
    }

    /// Called when something makes progress.
    fn end_standstill(&mut self, now: f64) {
        let still = self.standstill().filter(|still| !still.is_computing);
        let longest = self
            .longest_standstill
            .as_ref()
            .map_or(0.1, |longest| longest.0);
        if let Some(seconds) = still.map(|still| now - still.since)
            && seconds > longest
            && !self.is_starting_mpi()
        {
            self.longest_standstill = Some((seconds, self.ranks.clone()));
        }
    }

    /// What is said while the job is being killed is no evidence, except that a rank is gone.
    pub fn hear_afterwards(&mut self, rank: u32, event: &Event) {
        if let (Some(rank), Event::Guard(event)) = (self.ranks.get_mut(rank as usize), event) {
            rank.was_killed_by_driver |= matches!(**event, GuardEvent::Ended { .. });
        }
    }

    pub fn standstill(&self) -> Option<Standstill> {
        let mut unended = self
            .ranks
            .iter()
            .filter(|rank| rank.ending.is_none())
            .peekable();
        unended.peek()?;
        let start = Standstill {
            since: self.last_output.max(self.last_ending),
            is_computing: false,
            is_in_mpi: false,
        };
        unended.try_fold(start, |still, rank| {
            Some(Standstill {
                since: still.since.max(rank.still_since.or(rank.stopped_since)?),
                is_computing: still.is_computing || rank.is_computing(),
                is_in_mpi: still.is_in_mpi || rank.call().is_some(),
            })
        })
    }

    pub fn is_starting_mpi(&self) -> bool {
        match self.is_built_in {
            true => !self.ranks.iter().any(|rank| rank.has_started_mpi),
            false => self.ranks.iter().all(|rank| rank.position.is_in_mpi_init()),
        }
    }

    pub fn running(&self) -> impl Iterator<Item = &Rank> {
        self.ranks.iter().filter(|rank| rank.is_running())
    }

    pub fn launched(&self) -> usize {
        self.ranks.iter().filter(|rank| rank.is_launched).count()
    }

    pub fn has_launched_all(&self) -> bool {
        self.launched() == self.ranks.len()
    }

    /// Whether every running rank has sent a snapshot since `time`.
    pub fn has_snapshots_since(&self, time: f64) -> bool {
        self.running()
            .all(|rank| rank.snapshot.is_some() && rank.snapshot_time >= time)
    }

    pub fn all_ended_at(&self) -> Option<f64> {
        let have_ended = self.ranks.iter().all(|rank| rank.ending.is_some());
        have_ended.then_some(self.last_ending)
    }

    /// The named hosts with a rank whose end was not reported.
    pub fn hosts_unaccounted_for(&self) -> Vec<String> {
        let unended = self.ranks.iter().filter(|rank| {
            rank.ending.is_none() && !rank.was_killed_by_driver && !self.hosts.is_empty()
        });
        unended
            .filter_map(|rank| rank.host.as_ref())
            .unique()
            .cloned()
            .collect()
    }
}

fn without_domain(host: &str) -> &str {
    host.split('.').next().unwrap_or(host)
}
