//! Tests bad and doubtful pairs again, beside good ones.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;

use super::diagnosis::{Diagnosis, diagnose};
use super::probes::{self, MOST_LISTED};
use super::sample::Sample;
use super::table::PairTable;
use super::thresholds::{Usual, class};
use crate::accept::findings::Findings;
use crate::accept::hosts::{HostId, Link, link};
use crate::accept::rounds::disjoint_rounds;
use crate::accept::scheduler::Scheduler;

/// The samples that a pair gets in each retest.
const SAMPLES: usize = 3;

/// The partners that a suspect host is retested with, and the good pairs that run beside them.
const PARTNERS: usize = 3;
const CONTROLS: usize = 3;

pub fn run(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    table: &mut PairTable,
    usual: &Usual,
) -> Result<()> {
    loop {
        let diagnosis = diagnose(table, &findings.hosts);
        let suspects: BTreeSet<_> = diagnosis.hosts.iter().map(|suspect| suspect.host).collect();
        let is_good = |host: &HostId| findings.hosts.is_usable(*host) && !suspects.contains(host);
        let not_bad = table
            .pairs
            .iter()
            .filter(|(ends, pair)| ends.iter().all(is_good) && !pair.is_bad());
        let (unproven, good): (Vec<Link>, Vec<Link>) = not_bad
            .map(|(ends, _)| *ends)
            .partition(|ends| table.pairs[ends].doubt().is_some());
        let wanted = bad_pairs(table, &diagnosis).into_iter().chain(unproven);
        let wanted = wanted.filter(|ends| !table.pairs[ends].has_enough_retests());
        let mut wanted = wanted.peekable();
        let Some(first) = wanted.peek().map(|&ends| class(&findings.hosts, ends)) else {
            return Ok(());
        };
        let is_alike = |ends: &Link| class(&findings.hosts, *ends) == first;
        let wanted = wanted
            .filter(is_alike)
            .take(MOST_LISTED / SAMPLES - CONTROLS)
            .collect_vec();
        let good = &good
            .into_iter()
            .filter(is_alike)
            .take(MOST_LISTED)
            .collect_vec();
        Retest {
            scheduler,
            findings,
            table,
            usual,
        }
        .run(&wanted, good)?;
    }
}

/// The bad pairs to retest. For a suspect host a few partners will do, as long as none of its retests has passed.
fn bad_pairs(table: &PairTable, diagnosis: &Diagnosis) -> Vec<Link> {
    let retested_well = table
        .pairs
        .iter()
        .filter(|(_, pair)| pair.retests > 0 && !pair.is_bad());
    let in_doubt: BTreeSet<_> = retested_well.flat_map(|(ends, _)| *ends).collect();
    let mut pairs = diagnosis.links.clone();
    for (index, suspect) in diagnosis.hosts.iter().enumerate() {
        // Suspects take different partners, so that they can be retested in the same rounds.
        let partners = &suspect.failing_partners;
        let in_turn = partners
            .iter()
            .cycle()
            .skip(index * PARTNERS)
            .take(partners.len());
        let links = in_turn.map(|&partner| link(suspect.host, partner));
        let begun_first = links.sorted_by_key(|ends| Reverse(table.pairs[ends].retests));
        pairs.extend(begun_first.take(if in_doubt.contains(&suspect.host) {
            usize::MAX
        } else {
            PARTNERS
        }));
    }
    pairs
}

struct Retest<'a, 'b> {
    scheduler: &'a mut Scheduler<'b>,
    findings: &'a mut Findings,
    table: &'a mut PairTable,
    usual: &'a Usual,
}

impl Retest<'_, '_> {
    /// Retests as many of `pairs` as can share a launch, beside some of the `good` ones.
    fn run(&mut self, pairs: &[Link], good: &[Link]) -> Result<()> {
        let mut hosts = Vec::new();
        let mut admit = |ends: &Link| {
            let joined = hosts
                .iter()
                .chain(ends)
                .copied()
                .sorted()
                .dedup()
                .collect_vec();
            let fits = self.findings.hosts.are_usable(ends)
                && (hosts.is_empty() || self.scheduler.conflicts.among(&joined).is_none());
            if fits {
                hosts = joined;
            }
            fits
        };
        let pairs = pairs.iter().copied().filter(&mut admit).collect_vec();
        if pairs.is_empty() {
            return Ok(());
        }
        let controls = good
            .iter()
            .copied()
            .filter(admit)
            .take(CONTROLS)
            .collect_vec();
        let rounds =
            vec![disjoint_rounds(pairs.iter().chain(&controls).copied()); SAMPLES].concat();
        let mut launched = probes::retest(self.scheduler, self.findings, &rounds)?;
        let is_control = |sample: &Sample| controls.contains(&sample.ends) && !sample.is_wrong();
        let (beside, mut samples): (Vec<_>, Vec<_>) =
            launched.samples.drain(..).partition(is_control);
        // A lost host spoils its partners' later rounds, and a new conflict needs another launch.
        if !self.findings.hosts.are_usable(&hosts)
            || (samples.is_empty()
                && self
                    .scheduler
                    .conflicts
                    .learn_from(&launched.outcome, &self.findings.hosts))
        {
            return Ok(());
        }
        launched.record_if_failed(self.findings);
        match *pairs {
            _ if !samples.is_empty() => {}
            [only] if controls.is_empty() => {
                samples.push(Sample::silent(only, launched.outcome.evidence.folder))
            }
            [_] => return self.run(&pairs, &[]),
            _ => {
                return pairs
                    .chunks(pairs.len().div_ceil(2))
                    .try_for_each(|half| self.run(half, good));
            }
        }
        let mut thresholds = self.usual.thresholds(
            self.findings,
            class(&self.findings.hosts, pairs[0]),
            &beside,
        );
        if beside.is_empty() {
            thresholds.ignore_speed();
        }
        for samples in samples
            .into_iter()
            .into_group_map_by(|sample| sample.ends)
            .values()
        {
            self.table.add_retest(samples, &thresholds);
        }
        Ok(())
    }
}
