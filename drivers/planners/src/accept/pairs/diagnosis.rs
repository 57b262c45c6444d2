//! Whether the bad pairs point to hosts or to links.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::table::{Pair, PairTable};
use crate::accept::hosts::{HostId, Hosts, Link};

pub struct Diagnosis {
    pub hosts: Vec<SuspectHost>,
    /// The bad pairs that no suspect host explains.
    pub links: Vec<Link>,
}

/// Only the partners that are not suspect themselves count.
pub struct SuspectHost {
    pub host: HostId,
    pub failing_partners: Vec<HostId>,
    pub partners: usize,
}

/// How many of a host's pairs were tested, are bad, and gave wrong data.
#[derive(Clone, Copy, Default)]
struct Score {
    tested: isize,
    bad: isize,
    wrong: isize,
}

impl Score {
    fn add(&mut self, pair: &Pair, sign: isize) {
        self.tested += sign;
        self.bad += sign * isize::from(pair.is_bad());
        self.wrong += sign * isize::from(pair.is_wrong);
    }

    /// `None` unless the host fails with most partners or corrupts data with two. The greater is the worse.
    fn severity(&self) -> Option<(isize, isize)> {
        let is_suspect = self.wrong >= 2 || (self.bad >= 2 && 2 * self.bad > self.tested);
        is_suspect.then(|| (1000 * self.bad / self.tested, self.wrong))
    }
}

/// Takes out the worst host, with its pairs, for as long as one is suspect. The bad pairs that are left are links.
pub fn diagnose(table: &PairTable, hosts: &Hosts) -> Diagnosis {
    let mut partners = vec![Vec::new(); hosts.ids().len()];
    let mut scores = vec![Score::default(); partners.len()];
    for (&[a, b], pair) in table
        .pairs
        .iter()
        .filter(|(ends, _)| hosts.are_usable(*ends))
    {
        for (host, partner) in [(a, b), (b, a)] {
            partners[host as usize].push((partner, pair));
            scores[host as usize].add(pair, 1);
        }
    }
    let candidates = hosts
        .ids()
        .filter(|&host| scores[host as usize].bad >= 2)
        .collect_vec();
    let mut suspects = BTreeSet::new();
    loop {
        let left = candidates.iter().filter(|host| !suspects.contains(*host));
        let Some((_, worst)) = left
            .filter_map(|&host| Some((scores[host as usize].severity()?, host)))
            .max()
        else {
            break;
        };
        suspects.insert(worst);
        for &(partner, pair) in &partners[worst as usize] {
            scores[partner as usize].add(pair, -1);
        }
    }
    let mut diagnosis = Diagnosis {
        hosts: Vec::new(),
        links: Vec::new(),
    };
    for (host, partners) in (0..).zip(&partners) {
        let good = partners
            .iter()
            .filter(|(partner, _)| !suspects.contains(partner));
        let failing = good
            .clone()
            .filter(|(_, pair)| pair.is_bad())
            .map(|(partner, _)| *partner);
        if suspects.contains(&host) {
            diagnosis.hosts.push(SuspectHost {
                host,
                failing_partners: failing.collect(),
                partners: good.count(),
            });
        } else {
            diagnosis.links.extend(
                failing
                    .filter(|&partner| host < partner)
                    .map(|partner| [host, partner]),
            );
        }
    }
    diagnosis
}
