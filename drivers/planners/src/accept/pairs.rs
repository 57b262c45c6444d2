//! Every pair of hosts, in rounds of disjoint pairs, and then the suspects again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use protocol::acceptance::Coverage;
use protocol::event::Event;
use protocol::experiment::Workload;
use protocol::outcome::Outcome;
use protocol::probe::{Exchange, Probe, Reading, Rounds};

use super::job::{Job, evidence};
use super::pair_table::{Ends, PairTable, Try, ends, norms, weight};
use super::session::{HostId, Session};
use super::{ceilings, summary, suspects};

/// The time for one round. A healthy round takes a small part of it, and the next starts at once.
const SLOT: Duration = Duration::from_secs(1);

/// The share of the remaining budget for meeting everyone.
const SHARE: f64 = 0.4;

/// This bounds the journal and the driver's memory: every pair of 2,000 hosts.
const MOST_PAIRS: u32 = 2_000_000;

/// A launch holds a connection to each of its partners, and its output in memory.
const MOST_ROUNDS_A_LAUNCH: u32 = 128;
const MOST_PAIRS_A_LAUNCH: u32 = 100_000;

/// So that a probe fits in one command-line argument.
pub const MOST_LISTED: usize = 4000;

/// A small cluster plays again until each host has this many tries, to measure the noise.
const FEWEST_TRIES: u32 = 12;

/// The stage's launches, and what the first round of them showed.
#[derive(Default)]
pub struct Meetings {
    pub table: PairTable,
    /// The output folder of each launch.
    pub evidence: Vec<Option<String>>,
    tries: Vec<Try>,
    met: BTreeSet<Ends>,
    /// Pairs that would only waste a slot, or end the job, if they met again.
    broken: BTreeSet<Ends>,
}

pub fn test(session: &mut Session) -> Result<String> {
    let hosts = session.usable();
    let total = session.hosts.len() as u64 * (session.hosts.len() as u64 - 1) / 2;
    session.found.pairs = Coverage {
        tested: 0,
        total,
        share: if total == 0 { 1.0 } else { 0.0 },
    };
    if hosts.len() < 2 {
        session.skip("The network: it takes two hosts");
        session.host_mut(hosts[0]).untested = total > 0;
        return Ok("nothing to test on one host".into());
    }
    if hosts.len() == 2 {
        session.skip("Whether the one link is slow, or which end is at fault: that takes a third host or a contract");
    }
    let mut meetings = Meetings::default();
    let played = meetings.tournament(session, hosts);
    let norms = norms(&meetings.tries);
    let yardstick = suspects::yardstick(session, &norms, &[]);
    for each in std::mem::take(&mut meetings.tries) {
        meetings.table.add(&each, &yardstick);
    }
    let retested = played.and_then(|()| suspects::retest(session, &mut meetings, &norms));
    let links = suspects::blame_hosts(session, &meetings);
    let retested = retested.and_then(|()| ceilings::retest(session, &mut meetings, &links));
    suspects::blame_links(session, &meetings, links);
    suspects::judge_figures(session, &meetings.table, &norms);

    let tested = meetings.table.pairs.len() as u64;
    let share = tested as f64 / total as f64;
    session.found.pairs = Coverage {
        tested,
        total,
        share,
    };
    session.found.pair_map = summary::pair_map(session, &meetings.table);
    let percent = (share * 1000.0).floor() / 10.0;
    if tested < total {
        session.skip(format!(
            "{} of {total} pairs of hosts: {percent}% were covered",
            total - tested
        ));
    }
    retested?;
    let figures = norms
        .iter()
        .skip(1)
        .map(|norm| format!(", {} {}", norm.metric.name(), norm.metric.show(norm.median)));
    Ok(format!(
        "{tested} of {total} pairs ({percent}%){}",
        figures.format("")
    ))
}

impl Meetings {
    fn tournament(&mut self, session: &mut Session, mut hosts: Vec<HostId>) -> Result<()> {
        let end = session.elapsed() + session.time_left().mul_f64(SHARE);
        let (mut next, mut round_time) = (0, SLOT);
        loop {
            let size = hosts.len() as u32;
            let all = Rounds::in_tournament(size);
            let wanted = all.max(FEWEST_TRIES).min(MOST_PAIRS / (size / 2));
            // The first launch plans for the worst, and later ones for what has been seen.
            let time = end.saturating_sub(session.elapsed() + session.launch_time);
            let fewest = if next == 0 { all.min(7) } else { 0 };
            let affordable = (time.div_duration_f64(round_time) as u32).max(fewest);
            let rounds = (wanted.saturating_sub(next))
                .min(affordable)
                .min(MOST_ROUNDS_A_LAUNCH)
                .min(MOST_PAIRS_A_LAUNCH / (size / 2));
            if rounds == 0 {
                return Ok(());
            }
            let start = session.elapsed();
            self.play(session, &hosts, next..next + rounds)?;
            round_time = ((session.elapsed() - start).saturating_sub(session.launch_time) / rounds)
                .max(SLOT / 50);
            next += rounds;
            if !hosts.iter().all(|&host| session.is_usable(host)) {
                // The draw depends on who plays, so it starts over.
                (hosts, next) = (session.usable(), 0);
                if hosts.len() < 2 || self.tries.len() > MOST_PAIRS as usize {
                    return Ok(());
                }
            }
        }
    }

    /// Plays these rounds. If the job ends early, as when a library aborts over a dead link, it
    /// goes on from there; if it gives nothing, the hosts play in smaller groups.
    fn play(
        &mut self,
        session: &mut Session,
        hosts: &[HostId],
        mut rounds: Range<u32>,
    ) -> Result<()> {
        if let Some(ends) = session.clash(hosts) {
            return self.play_apart(session, hosts, ends, rounds);
        }
        let size = hosts.len() as u32;
        let rank = |host: HostId| hosts.binary_search(&host).ok().map(|rank| rank as u32);
        loop {
            let skip = self
                .broken
                .iter()
                .filter_map(|&[a, b]| Some([rank(a)?, rank(b)?]))
                .take(MOST_LISTED)
                .collect();
            let (job, outcome, tries) = self.launch(
                session,
                hosts,
                Rounds::Tournament {
                    rounds: rounds.clone(),
                    skip,
                },
                SLOT,
            )?;
            let known = self.met.len();
            self.remember(tries);
            let all = Rounds::Tournament {
                rounds: rounds.clone(),
                skip: Vec::new(),
            };
            let is_open = |position, rank| {
                let partner = all
                    .partner(position, rank, size)
                    .filter(|&partner| rank < partner);
                partner.is_some_and(|partner| {
                    !self
                        .met
                        .contains(&[hosts[rank as usize], hosts[partner as usize]])
                })
            };
            let open =
                (0..all.count()).find(|&position| (0..size).any(|rank| is_open(position, rank)));
            if !hosts.iter().all(|&host| session.is_usable(host)) {
                return Ok(());
            }
            if open.is_some() && self.met.len() == known && session.keep_apart(&outcome) {
                return self.play(session, hosts, rounds);
            }
            if !outcome.passed() {
                session.wonder_at(&job, hosts, &outcome);
            }
            match open {
                None => return Ok(()),
                Some(position) if self.met.len() > known => rounds.start += position as u32,
                Some(_) => return self.play_in_groups(session, hosts),
            }
        }
    }

    /// Plays without each end in turn. The two meet only in a retest of their own.
    fn play_apart(
        &mut self,
        session: &mut Session,
        hosts: &[HostId],
        ends: Ends,
        rounds: Range<u32>,
    ) -> Result<()> {
        for &apart in &session.apart {
            if !self.met.contains(&apart) {
                self.evidence.push(None);
                self.remember(vec![self.failed_launch(apart)]);
            }
        }
        // A host that launches hang on, whoever is with it, would cost a hang for each partner.
        let is_hopeless = |host: &HostId| session.clashes_of(*host) > 3;
        for absent in ends
            .into_iter()
            .find(is_hopeless)
            .map_or(ends.to_vec(), |host| vec![host])
        {
            let rest = hosts
                .iter()
                .copied()
                .filter(|&host| host != absent && session.is_usable(host))
                .collect_vec();
            if !self.have_all_met(&rest) {
                self.play(session, &rest, rounds.clone())?;
            }
        }
        Ok(())
    }

    fn have_all_met(&self, hosts: &[HostId]) -> bool {
        hosts
            .iter()
            .tuple_combinations()
            .all(|(&a, &b)| self.met.contains(&[a, b]))
    }

    /// Any two hosts are together in some two of the four quarters.
    fn play_in_groups(&mut self, session: &mut Session, hosts: &[HostId]) -> Result<()> {
        if let [a, b] = *hosts {
            self.remember(vec![self.failed_launch([a, b])]);
            return Ok(());
        }
        for (first, second) in hosts.chunks(hosts.len().div_ceil(4)).tuple_combinations() {
            let group = first
                .iter()
                .chain(second)
                .copied()
                .filter(|&host| session.is_usable(host))
                .collect_vec();
            if !self.have_all_met(&group) && self.tries.len() < MOST_PAIRS as usize {
                let size = group.len() as u32;
                self.play(
                    session,
                    &group,
                    0..Rounds::in_tournament(size).min(MOST_PAIRS_A_LAUNCH / (size / 2)),
                )?;
            }
        }
        Ok(())
    }

    fn remember(&mut self, tries: Vec<Try>) {
        self.met.extend(tries.iter().map(|each| each.ends));
        self.broken.extend(
            tries
                .iter()
                .filter(|each| each.figures().is_none())
                .map(|each| each.ends),
        );
        self.tries.extend(tries);
    }

    /// The try of two hosts whose launch, the latest, gave nothing.
    pub fn failed_launch(&self, ends: Ends) -> Try {
        Try {
            ends,
            result: Exchange::Silent,
            launch: self.evidence.len() as u32 - 1,
        }
    }

    pub fn launch(
        &mut self,
        session: &mut Session,
        hosts: &[HostId],
        rounds: Rounds,
        slot: Duration,
    ) -> Result<(Job, Outcome, Vec<Try>)> {
        let name = if matches!(rounds, Rounds::Listed(_)) {
            "suspect pairs"
        } else {
            "pairs"
        };
        let probe = Probe::Pairs {
            rounds,
            slot_seconds: slot.as_secs_f64(),
        };
        let job = Job::new(name, Workload::Probe(probe), 1);
        let mut outcome = session.launch(&job, hosts)?;
        let launch = self.evidence.len() as u32;
        self.evidence.push(evidence(&outcome));
        // Both ends may report one meeting.
        let mut results = BTreeMap::new();
        for (_, event) in std::mem::take(&mut outcome.events) {
            let Event::Probed(Reading::Pair(meeting)) = event else {
                continue;
            };
            let Some((&a, &b)) = hosts
                .get(meeting.rank as usize)
                .zip(hosts.get(meeting.peer as usize))
            else {
                continue;
            };
            let kept = results
                .entry((meeting.round, ends(a, b)))
                .or_insert(meeting.result);
            *kept = std::cmp::max_by_key(*kept, meeting.result, weight);
        }
        let tries = results.into_iter().map(|((_, ends), result)| Try {
            ends,
            result,
            launch,
        });
        Ok((job, outcome, tries.collect()))
    }
}
