//! All that the guards, the ranks and the launcher have said about one run. Times are seconds
//! since its launch, by the driver's clock.

use std::collections::BTreeMap;

use itertools::Itertools;
use protocol::event::Event;
use protocol::experiment::Placement;
use protocol::position::Position;
use protocol::sighting::{Ending, Seat, Sighting, Snapshot};

use super::hints;
use super::rank::{Moment, Rank};

/// No running rank moves.
pub struct Standstill {
    pub since: f64,
    pub is_computing: bool,
    pub is_in_mpi: bool,
}

struct Voice {
    heard: f64,
    running: u32,
    is_being_probed: bool,
}

#[derive(Default)]
pub struct Testimony {
    pub ranks: Vec<Rank>,
    /// The ranks' own events, in order of arrival.
    pub events: Vec<(u32, Event)>,
    /// Why this is not the job that was asked for.
    pub misfire: Option<String>,
    pub untraced: Option<String>,
    /// The longest standstill that ended, with the ranks as they stood in it.
    pub longest_stall: Option<(f64, Vec<Rank>)>,
    pub failed_at: Option<f64>,
    /// The place in the order of arrival of the first failed check.
    pub wrong_order: Option<u64>,
    pub last_launch: f64,
    pub starved_seconds: f64,
    pub seconds: f64,
    is_ours: bool,
    /// The named hosts, each under its name without the domain.
    hosts: BTreeMap<String, String>,
    voices: BTreeMap<String, Voice>,
    order: u64,
    last_ending: f64,
    last_output: f64,
}

impl Testimony {
    pub fn new(placement: &Placement, is_ours: bool) -> Self {
        let mut ranks = vec![Rank::default(); placement.ranks as usize];
        for (rank, host) in ranks.iter_mut().zip(placement.host_of_each_rank()) {
            rank.host = Some(host.into());
        }
        Self {
            ranks,
            is_ours,
            hosts: placement
                .shares()
                .iter()
                .map(|share| (without_domain(share.0).into(), share.0.into()))
                .collect(),
            ..Self::default()
        }
    }

    /// Takes a line of ordinary output, which for a user's program is a sign of progress.
    pub fn read(&mut self, now: f64, line: &str) {
        self.order += 1;
        if !self.is_ours {
            self.note_stall(now);
            self.last_output = now;
        }
        let moment = self.moment(None);
        if let Some((rank, how)) = hints::abort(line)
            && let Some(rank) = self.ranks.get_mut(rank as usize)
        {
            rank.abort.get_or_insert((moment, how));
            rank.forget_stuck_place();
        }
    }

    pub fn hear(&mut self, now: f64, number: u32, event: Event) {
        self.order += 1;
        let count = self.ranks.len();
        let Some(rank) = self.ranks.get_mut(number as usize) else {
            return self.misfired(format!(
                "The launcher started a rank {number} in a job of {count}"
            ));
        };
        rank.is_launched = true;
        if let Some(voice) = rank
            .host
            .as_ref()
            .and_then(|host| self.voices.get_mut(host))
        {
            (voice.heard, voice.is_being_probed) = (now, false);
        }
        match event {
            Event::Guard(sighting) => self.sight(now, number as usize, *sighting),
            Event::Started { size } if size as usize == count => rank.has_started_mpi = true,
            Event::Started { size } => self.misfired(format!(
                "Asked for {count} ranks, but MPI started with a world of {size}: the launcher \
                 does not belong to the MPI library that the program uses"
            )),
            other => {
                if matches!(other, Event::Wrong(_)) {
                    self.wrong_order.get_or_insert(self.order);
                }
                self.events.push((number, other));
            }
        }
    }

    fn sight(&mut self, now: f64, number: usize, sighting: Sighting) {
        if matches!(
            sighting,
            Sighting::Resumed
                | Sighting::Ended {
                    ending: Ending::Exit(0),
                    ..
                }
        ) {
            self.note_stall(now);
        }
        let order = self.order;
        let moment = |at| Moment {
            order,
            clock: Some(at),
        };
        let rank = &mut self.ranks[number];
        match sighting {
            Sighting::Launched(seat) => self.seat(now, number, seat),
            Sighting::Unstartable(cause) => {
                self.misfired(format!("Rank {number} could not start {cause}"))
            }
            Sighting::Untraced(cause) => self.untraced = Some(cause),
            Sighting::Heartbeat => {}
            Sighting::Starved(seconds) => self.starved_seconds = self.starved_seconds.max(seconds),
            Sighting::Signalled {
                signal,
                at,
                position,
            } => {
                // A handler that passes its signal on has not survived it.
                let first = rank.signal.take().map_or(moment(at), |first| first.0);
                (rank.signal, rank.position, rank.snapshot) =
                    (Some((first, signal)), position, None);
            }
            Sighting::Survived => (rank.signal, rank.snapshot) = (None, None),
            Sighting::Seen(snapshot) => rank.see(snapshot),
            Sighting::Stuck { seconds, snapshot } => {
                rank.stuck_since = Some(now - seconds);
                rank.see(snapshot);
            }
            Sighting::Resumed => rank.forget_stuck_place(),
            Sighting::Ended {
                ending,
                at,
                position,
            } => {
                if ending != Ending::Exit(0) {
                    self.failed_at.get_or_insert(now);
                }
                if ending != Ending::Dismissed {
                    rank.forget_stuck_place();
                }
                if rank.signal.is_none() && position != Position::default() {
                    rank.position = position;
                }
                rank.ending = Some((moment(at), ending));
                self.last_ending = now;
                if let Some(voice) = rank
                    .host
                    .as_ref()
                    .and_then(|host| self.voices.get_mut(host))
                {
                    voice.running = voice.running.saturating_sub(1);
                }
            }
        }
    }

    fn seat(&mut self, now: f64, number: usize, seat: Seat) {
        if self.ranks[number].seat.is_some() {
            return self.misfired(format!(
                "The launcher started rank {number} twice, or does not tell processes their rank"
            ));
        }
        self.last_launch = now;
        // Launchers may order hosts their own way, and hosts may know themselves by another name.
        let name = without_domain(&seat.host);
        let rank = &mut self.ranks[number];
        let planned = rank.host.as_ref();
        let named = planned
            .filter(|planned| without_domain(planned) == name)
            .or_else(|| self.hosts.get(name));
        let host = named.or(planned).unwrap_or(&seat.host).clone();
        if planned.is_some() {
            let voice = self.voices.entry(host.clone()).or_insert(Voice {
                heard: now,
                running: 0,
                is_being_probed: false,
            });
            (voice.heard, voice.running) = (now, voice.running + 1);
        }
        (rank.host, rank.seat) = (Some(host), Some(seat));
    }

    fn misfired(&mut self, how: String) {
        self.misfire.get_or_insert(how);
    }

    fn moment(&self, clock: Option<f64>) -> Moment {
        Moment {
            order: self.order,
            clock,
        }
    }

    /// Called when something moves, which ends any standstill.
    fn note_stall(&mut self, now: f64) {
        let still = self.standstill().filter(|still| !still.is_computing);
        let longest = self.longest_stall.as_ref().map_or(0.1, |stall| stall.0);
        if let Some(seconds) = still.map(|still| now - still.since)
            && seconds > longest
            && !self.is_starting_mpi()
        {
            self.longest_stall = Some((seconds, self.ranks.clone()));
        }
    }

    pub fn close(&mut self, now: f64) {
        self.seconds = now;
    }

    /// What is said while the job is being killed is no evidence, except that a rank is gone.
    pub fn hear_afterwards(&mut self, rank: u32, event: &Event) {
        if let (Some(rank), Event::Guard(sighting)) = (self.ranks.get_mut(rank as usize), event) {
            rank.was_cleared_away |= matches!(**sighting, Sighting::Ended { .. });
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
                since: still.since.max(rank.stuck_since?),
                is_computing: still.is_computing
                    || rank.snapshot.as_ref().is_some_and(Snapshot::is_computing),
                is_in_mpi: still.is_in_mpi || rank.position.call.is_some(),
            })
        })
    }

    pub fn is_starting_mpi(&self) -> bool {
        let is_in_init = |rank: &Rank| {
            rank.position
                .call
                .as_ref()
                .is_some_and(|call| call.starts_with("MPI_Init"))
        };
        match self.is_ours {
            true => !self.ranks.iter().any(|rank| rank.has_started_mpi),
            false => self.ranks.iter().all(is_in_init),
        }
    }

    pub fn has_unanswered_packets(&self) -> bool {
        let mut snapshots = self.ranks.iter().filter_map(|rank| rank.snapshot.as_ref());
        snapshots.any(|seen| !seen.unanswered.is_empty())
    }

    pub fn is_handling_signal(&self) -> bool {
        self.ranks.iter().any(|rank| rank.signal.is_some())
    }

    pub fn has_launched_all(&self) -> bool {
        self.ranks.iter().all(|rank| rank.is_launched)
    }

    pub fn has_seen_all(&self) -> bool {
        self.ranks
            .iter()
            .all(|rank| !rank.is_running() || rank.snapshot.is_some())
    }

    pub fn all_ended_at(&self) -> Option<f64> {
        self.ranks
            .iter()
            .all(|rank| rank.ending.is_some())
            .then_some(self.last_ending)
    }

    /// The hosts with running ranks that have said nothing after `time`, which are now to be probed.
    pub fn take_silent_hosts(&mut self, time: f64) -> Vec<String> {
        let silent = self
            .voices
            .iter_mut()
            .filter(|(_, voice)| voice.running > 0 && voice.heard < time);
        let mark = |(host, voice): (&String, &mut Voice)| {
            voice.is_being_probed = true;
            host.clone()
        };
        silent.map(mark).collect()
    }

    pub fn is_still_silent(&self, host: &str) -> bool {
        self.voices
            .get(host)
            .is_some_and(|voice| voice.is_being_probed)
    }

    /// Gives the probed hosts a fresh term of silence.
    pub fn reset_silence(&mut self, now: f64) {
        for voice in self
            .voices
            .values_mut()
            .filter(|voice| voice.is_being_probed)
        {
            (voice.heard, voice.is_being_probed) = (now, false);
        }
    }

    /// The named hosts with a rank whose end was not reported.
    pub fn hosts_unaccounted_for(&self) -> Vec<String> {
        let unended = self.ranks.iter().filter(|rank| {
            rank.ending.is_none() && !rank.was_cleared_away && !self.hosts.is_empty()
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
