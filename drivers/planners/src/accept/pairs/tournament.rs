//! Tests every pair of hosts once, or as many as the budget allows.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use protocol::probe::Rounds;

use super::probes::{self, MOST_LISTED, SLOT};
use super::sample::Sample;
use crate::accept::findings::Findings;
use crate::accept::hosts::{HostId, Link};
use crate::accept::scheduler::Scheduler;

/// The share of the remaining budget for the tournament.
const BUDGET_SHARE: f64 = 0.4;

/// This bounds the journal and the driver's memory: every pair of 2,000 hosts.
const MOST_PAIRS: u32 = 2_000_000;

/// A launch holds a connection to each of its partners, and its output in memory.
const MOST_ROUNDS_A_LAUNCH: u32 = 128;
const MOST_PAIRS_A_LAUNCH: u32 = 100_000;

/// A small cluster plays again until each host has this many samples, to measure the noise.
const FEWEST_SAMPLES: u32 = 12;

/// A host with more conflicts than this hangs launches whoever is with it.
const MOST_CONFLICTS: usize = 3;

#[derive(Default)]
pub struct Tournament {
    pub samples: Vec<Sample>,
    tested: BTreeSet<Link>,
    /// Pairs that would only waste a slot, or end the job, if they were tested again.
    broken: BTreeSet<Link>,
}

impl Tournament {
    pub fn play_all(
        &mut self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
        mut hosts: Vec<HostId>,
    ) -> Result<()> {
        let end = scheduler.elapsed() + scheduler.time_left().mul_f64(BUDGET_SHARE);
        // The first launch plans for the worst, and later ones for what has been seen.
        let (mut next, mut round_time) = (0, SLOT);
        while hosts.len() >= 2 && self.samples.len() <= MOST_PAIRS as usize {
            let (all, pairs_a_round) = (
                Rounds::in_tournament(hosts.len() as u32),
                hosts.len() as u32 / 2,
            );
            let wanted = all.max(FEWEST_SAMPLES).min(MOST_PAIRS / pairs_a_round);
            let time = end.saturating_sub(scheduler.elapsed() + scheduler.launch_time);
            let fewest = if next == 0 { all.min(7) } else { 0 };
            let affordable = (time.div_duration_f64(round_time) as u32).max(fewest);
            let most = MOST_ROUNDS_A_LAUNCH.min(MOST_PAIRS_A_LAUNCH / pairs_a_round);
            let rounds = wanted.saturating_sub(next).min(affordable).min(most);
            if rounds == 0 {
                break;
            }
            let start = scheduler.elapsed();
            self.play(scheduler, findings, &hosts, next..next + rounds)?;
            round_time = ((scheduler.elapsed() - start).saturating_sub(scheduler.launch_time)
                / rounds)
                .max(SLOT / 50);
            next += rounds;
            if !findings.hosts.are_usable(&hosts) {
                // The rounds depend on who takes part, so they start over.
                (hosts, next) = (findings.hosts.usable(), 0);
            }
        }
        Ok(())
    }

    /// Plays these rounds. If the job ends early, as when a library aborts over a dead link, it
    /// goes on from there; if it gives nothing, the hosts play in smaller groups.
    fn play(
        &mut self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
        hosts: &[HostId],
        mut rounds: Range<u32>,
    ) -> Result<()> {
        if let Some(ends) = scheduler.conflicts.among(hosts) {
            return self.play_apart(scheduler, findings, hosts, ends, rounds);
        }
        let rank = |host: HostId| hosts.binary_search(&host).ok().map(|rank| rank as u32);
        loop {
            let skip = self
                .broken
                .iter()
                .filter_map(|&[a, b]| Some([rank(a)?, rank(b)?]));
            let asked = Rounds::Tournament {
                rounds: rounds.clone(),
                skip: skip.take(MOST_LISTED).collect(),
            };
            let mut launched = probes::launch(scheduler, findings, hosts, asked)?;
            let known = self.tested.len();
            self.add(std::mem::take(&mut launched.samples));
            let has_advanced = self.tested.len() > known;
            let unfinished = self.first_unfinished(hosts, rounds.clone());
            if !findings.hosts.are_usable(hosts) {
                return Ok(());
            }
            if unfinished.is_some()
                && !has_advanced
                && scheduler
                    .conflicts
                    .learn_from(&launched.outcome, &findings.hosts)
            {
                return self.play(scheduler, findings, hosts, rounds);
            }
            launched.record_if_failed(findings);
            match (unfinished, hosts) {
                (None, _) => return Ok(()),
                (Some(round), _) if has_advanced => rounds.start = round,
                (Some(_), &[a, b]) => {
                    self.add(vec![Sample::silent(
                        [a, b],
                        launched.outcome.evidence.folder,
                    )]);
                    return Ok(());
                }
                (Some(_), _) => return self.play_in_groups(scheduler, findings, hosts),
            }
        }
    }

    /// The first of `rounds` that has a pair with no sample yet.
    fn first_unfinished(&self, hosts: &[HostId], rounds: Range<u32>) -> Option<u32> {
        let (size, all) = (
            hosts.len() as u32,
            Rounds::Tournament {
                rounds: rounds.clone(),
                skip: Vec::new(),
            },
        );
        let lacks_sample = |position, rank| {
            let partner = all
                .partner(position, rank, size)
                .filter(|&partner| rank < partner);
            partner.is_some_and(|partner| {
                !self
                    .tested
                    .contains(&[rank, partner].map(|rank| hosts[rank as usize]))
            })
        };
        let position =
            (0..all.count()).find(|&position| (0..size).any(|rank| lacks_sample(position, rank)));
        position.map(|position| rounds.start + position as u32)
    }

    /// Plays without each end of a conflict in turn. The two are tested together only in a retest.
    fn play_apart(
        &mut self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
        hosts: &[HostId],
        ends: Link,
        rounds: Range<u32>,
    ) -> Result<()> {
        let untested = scheduler
            .conflicts
            .0
            .iter()
            .filter(|ends| !self.tested.contains(*ends));
        self.add(untested.map(|&ends| Sample::silent(ends, None)).collect());
        // Such a host would cost a hang for each partner, so it is left out altogether.
        let always_hangs = ends
            .into_iter()
            .find(|&host| scheduler.conflicts.count_of(host) > MOST_CONFLICTS);
        for absent in always_hangs.map_or(ends.to_vec(), |host| vec![host]) {
            let rest = hosts
                .iter()
                .copied()
                .filter(|&host| host != absent && findings.hosts.is_usable(host))
                .collect_vec();
            if !self.has_all_pairs_of(&rest) {
                self.play(scheduler, findings, &rest, rounds.clone())?;
            }
        }
        Ok(())
    }

    /// Any two hosts are together in some two of the four quarters.
    fn play_in_groups(
        &mut self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
        hosts: &[HostId],
    ) -> Result<()> {
        for (first, second) in hosts.chunks(hosts.len().div_ceil(4)).tuple_combinations() {
            let group = first
                .iter()
                .chain(second)
                .copied()
                .filter(|&host| findings.hosts.is_usable(host))
                .collect_vec();
            if !self.has_all_pairs_of(&group) && self.samples.len() < MOST_PAIRS as usize {
                let size = group.len() as u32;
                let rounds = Rounds::in_tournament(size).min(MOST_PAIRS_A_LAUNCH / (size / 2));
                self.play(scheduler, findings, &group, 0..rounds)?;
            }
        }
        Ok(())
    }

    fn has_all_pairs_of(&self, hosts: &[HostId]) -> bool {
        hosts
            .iter()
            .tuple_combinations()
            .all(|(&a, &b)| self.tested.contains(&[a, b]))
    }

    fn add(&mut self, samples: Vec<Sample>) {
        self.tested.extend(samples.iter().map(|sample| sample.ends));
        let unfinished = samples.iter().filter(|sample| sample.figures().is_none());
        self.broken.extend(unfinished.map(|sample| sample.ends));
        self.samples.extend(samples);
    }
}
