//! Whether a failure follows a host or a link.
//!
//! The search finds the fewest hosts without which the failure goes away, and then asks of each
//! whether it needs a partner. Leaving hosts out can also change the count, so nothing is blamed
//! unless a run at the same count, but with the suspect, still fails.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use protocol::experiment::Placement;
use protocol::isolation::Reading;

use super::trials::{ORIGINAL, TrialId, TrialRunner, Trials, bisect};

const TOPIC: &str = "hosts";

/// How often to follow the blame from host to host, and so the most bad hosts that it finds.
const MOST_BLAMED: usize = 4;

/// What becomes of a host's ranks when it is left out and no spare can take its place.
#[derive(Clone, Copy, PartialEq)]
pub enum Displaced {
    /// The other hosts take them, which keeps the rank count.
    Packed,
    /// They are left out too, which keeps each host's load.
    Dropped,
}

pub enum Location {
    /// There is no second host to compare with.
    OnlyHost,
    Found(Vec<Fault>),
    /// Each host was left out of a run that failed.
    NoHost,
    /// This trial passes on fewer hosts, and so do others, whichever hosts are left out.
    AnyFewer(TrialId),
    Unclear,
}

pub struct Fault {
    pub part: Part,
    /// A sentence that gives the tallies.
    pub evidence: String,
    /// The trial that passes without it.
    pub without: TrialId,
    /// A trial that fails on just two hosts.
    pub on_two_hosts: Option<TrialId>,
}

pub enum Part {
    Host(String),
    Link([String; 2]),
}

impl Part {
    pub fn hosts(&self) -> &[String] {
        match self {
            Self::Host(host) => std::slice::from_ref(host),
            Self::Link(ends) => ends,
        }
    }
}

/// Searches among the hosts of the original trial. The rest of `pool` are spares.
pub fn locate<R: TrialRunner>(
    trials: &mut Trials<R>,
    pool: &[String],
    displaced: Displaced,
) -> Result<Location> {
    // A lucky pass sends a search astray. The final test then fails, and it starts over with more care.
    for care in 1..=3 {
        match Search::new(trials, ORIGINAL, pool, displaced, care).locate()? {
            Location::Unclear => {}
            location => return Ok(location),
        }
        // The failure may be rarer than its first repeats made it seem.
        (0..5).try_for_each(|_| trials.launch(ORIGINAL).map(drop))?;
    }
    Ok(Location::Unclear)
}

/// "n1", "n1 and n2", or "500 hosts (n1 ... n500)".
pub fn some_hosts(hosts: &[String]) -> String {
    match hosts {
        [first, _, _, _, .., last] => format!("{} hosts ({first} ... {last})", hosts.len()),
        few => protocol::text::list(few, "and"),
    }
}

struct Search<'a, R> {
    trials: &'a mut Trials<R>,
    /// The failing trial from which hosts are left out.
    base: TrialId,
    used: Vec<String>,
    spares: Vec<String>,
    displaced: Displaced,
    care: u32,
}

impl<'a, R: TrialRunner> Search<'a, R> {
    fn new(
        trials: &'a mut Trials<R>,
        base: TrialId,
        pool: &[String],
        displaced: Displaced,
        care: u32,
    ) -> Self {
        let shares = trials[base].experiment.placement.shares();
        let used = shares.iter().map(|share| share.0.to_owned()).collect_vec();
        let is_used: BTreeSet<_> = used.iter().collect();
        let spares = pool
            .iter()
            .filter(|host| !is_used.contains(host))
            .cloned()
            .collect();
        Self {
            trials,
            base,
            used,
            spares,
            displaced,
            care,
        }
    }

    fn pool(&self) -> impl Iterator<Item = &String> {
        self.used.iter().chain(&self.spares)
    }

    fn locate(&mut self) -> Result<Location> {
        if self.pool().count() < 2 {
            return Ok(Location::OnlyHost);
        }
        let Some(needed) = self.needed_among(&self.used.clone())? else {
            return Ok(match self.cleared().len() == self.used.len() {
                true => Location::NoHost,
                false => Location::Unclear,
            });
        };
        let mut faults = Vec::new();
        for suspect in &needed {
            // With the other suspects out of the way, this one is all that the failure needs.
            let others = needed
                .iter()
                .filter(|&other| other != suspect)
                .cloned()
                .collect_vec();
            let base = self.without(&others);
            if !self.fails(base)? {
                return Ok(Location::Unclear);
            }
            let pool = self
                .pool()
                .filter(|host| !others.contains(host))
                .cloned()
                .collect_vec();
            match Search::new(self.trials, base, &pool, self.displaced, self.care)
                .host_or_link(suspect)?
            {
                Location::Found(found) => faults.extend(found),
                other => return Ok(other),
            }
        }
        Ok(Location::Found(faults))
    }

    /// One end of a bad link is needed just as a bad host is, so this looks for another end.
    fn host_or_link(&mut self, suspect: &String) -> Result<Location> {
        let mut on_two_hosts = self.fails_beside_a_cleared_host(suspect)?;
        if on_two_hosts.is_none() {
            let cleared = self.cleared();
            let rest = self
                .used
                .iter()
                .filter(|&host| host != suspect && !cleared.contains(host));
            if let Some(partners) = self.needed_among(&rest.cloned().collect_vec())? {
                return self.link(suspect, &partners);
            }
            on_two_hosts = self.fails_beside_a_cleared_host(suspect)?;
        }
        let without = self.without(std::slice::from_ref(suspect));
        if !self.has_control(without, suspect)? || !self.trials.confirm(without)? {
            return Ok(Location::Unclear);
        }
        let tally = self.trials.tally(without);
        Ok(Location::Found(vec![Fault {
            part: Part::Host(suspect.clone()),
            evidence: format!("Without {suspect} it fails {tally}, at a count that fails with it."),
            without,
            on_two_hosts,
        }]))
    }

    /// Whether `passing` passes for lack of `suspect`, and not for having fewer hosts or ranks.
    fn has_control(&mut self, passing: TrialId, suspect: &String) -> Result<bool> {
        let ranks = self.trials[passing].experiment.placement.ranks;
        let is_control = |placement: &Placement| {
            placement.ranks == ranks && placement.hosts.len() < self.used.len()
        };
        if self.keeps_shape(passing) || self.failing_placements().any(is_control) {
            return Ok(true);
        }
        let Some(other) = self.used.iter().find(|&host| host != suspect).cloned() else {
            return Ok(false);
        };
        let control = self.without(&[other]);
        self.fails(control)
    }

    /// The failure goes away without `suspect`, and also without `partners`.
    fn link(&mut self, suspect: &String, partners: &[String]) -> Result<Location> {
        let without = [
            self.without(std::slice::from_ref(suspect)),
            self.without(partners),
        ];
        let third = self
            .pool()
            .find(|&host| host != suspect && !partners.contains(host))
            .cloned();
        let mut found = None;
        if let ([partner], Some(third)) = (partners, third) {
            let pair = self.only([suspect, partner]);
            let on_two_hosts = self.fails(pair)?.then_some(pair);
            let is_link = if without.iter().all(|&id| self.keeps_shape(id)) {
                true
            } else if on_two_hosts.is_some() {
                let other_pairs = [self.only([suspect, &third]), self.only([&third, partner])];
                self.trials.confirm(other_pairs[0])? && self.trials.confirm(other_pairs[1])?
            } else {
                let control = self.without(&[third]);
                self.fails(control)?
            };
            found = is_link.then_some((partner, on_two_hosts));
        }
        if !(self.trials.confirm(without[0])? && self.trials.confirm(without[1])?) {
            return Ok(Location::Unclear);
        }
        let Some((partner, on_two_hosts)) = found else {
            return Ok(Location::AnyFewer(without[0]));
        };
        let [first, second] = without.map(|id| self.trials.tally(id));
        let mut ends = [suspect.clone(), partner.clone()];
        ends.sort_by_key(|end| self.used.iter().position(|host| host == end));
        Ok(Location::Found(vec![Fault {
            part: Part::Link(ends),
            evidence: format!(
                "It needs both ends: it fails {first} without {suspect}, and {second} without {partner}."
            ),
            without: without[0],
            on_two_hosts,
        }]))
    }

    /// A smallest set of hosts without which the failure goes away, starting from some of `among`.
    fn needed_among(&mut self, among: &[String]) -> Result<Option<Vec<String>>> {
        let most = self.spares.len().max(self.pool().count() / 2);
        let blamed = self
            .blamed(self.base)
            .into_iter()
            .find(|host| among.contains(host));
        let halves = among
            .chunks(most.min(among.len()).max(1))
            .map(<[_]>::to_vec);
        for group in blamed.map(|host| vec![host]).into_iter().chain(halves) {
            if self.passes_without(&group)? {
                return self.minimise(&group).map(Some);
            }
        }
        // With bad hosts in both halves, or among the spares, the blame moves to the next one.
        let mut group = Vec::new();
        while among == self.used && group.len() < MOST_BLAMED.min(most) {
            let id = self.without(&group);
            let Some(next) = self
                .blamed(id)
                .into_iter()
                .find(|host| !group.contains(host))
            else {
                break;
            };
            group.push(next);
            if self.passes_without(&group)? {
                return self.minimise(&group).map(Some);
            }
        }
        Ok(None)
    }

    /// Finds the shortest prefix without which it passes. Its last host is needed; the search goes on before it.
    fn minimise(&mut self, mut group: &[String]) -> Result<Vec<String>> {
        let mut needed = Vec::new();
        loop {
            let passes =
                |length| self.passes_without(&[&needed, &group[..length as usize]].concat());
            let last = bisect(0, group.len() as u64, passes)? as usize - 1;
            needed.push(group[last].clone());
            group = &group[..last];
            if group.is_empty() || self.passes_without(&needed)? {
                return Ok(needed);
            }
        }
    }

    fn fails_beside_a_cleared_host(&mut self, suspect: &String) -> Result<Option<TrialId>> {
        let Some(cleared) = self.cleared().into_iter().find(|host| host != suspect) else {
            return Ok(None);
        };
        let pair = self.only([suspect, &cleared]);
        Ok(self.fails(pair)?.then_some(pair))
    }

    fn fails(&mut self, id: TrialId) -> Result<bool> {
        Ok(self.trials.screen(id, self.care)? == Reading::Fails)
    }

    fn passes_without(&mut self, hosts: &[String]) -> Result<bool> {
        let id = self.without(hosts);
        let reading = self.trials.screen(id, self.care)?;
        Ok(matches!(reading, Reading::Passes | Reading::NotSeen))
    }

    /// The base trial, with spares in the places of `hosts` for as long as there are spares.
    fn without(&mut self, hosts: &[String]) -> TrialId {
        let out: BTreeSet<_> = hosts.iter().collect();
        let mut spares = self.spares.iter().filter(|host| !out.contains(host));
        let stand_in = |host| {
            if out.contains(host) {
                spares.next()
            } else {
                Some(host)
            }
        };
        let kept = self.used.iter().filter_map(stand_in).cloned().collect_vec();
        if kept == self.used {
            return self.base;
        }
        let displaced = (kept.len() < self.used.len()).then_some(self.displaced);
        let mut change = format!("without {}", some_hosts(hosts));
        if displaced == Some(Displaced::Packed) {
            change += &format!(", packed on {}", kept.len());
        }
        self.trials.vary(self.base, TOPIC, change, |experiment| {
            let placement = &mut experiment.placement;
            match displaced {
                None => {}
                Some(Displaced::Packed) => placement.per_host = None,
                Some(Displaced::Dropped) => {
                    placement.ranks = placement.most_per_host() * kept.len() as u32
                }
            }
            placement.hosts = kept;
        })
    }

    /// Just two hosts, each with its usual share of ranks.
    fn only(&mut self, pair: [&String; 2]) -> TrialId {
        let hosts = pair.map(String::clone).to_vec();
        let change = format!("only {}", some_hosts(&hosts));
        self.trials.vary(ORIGINAL, TOPIC, change, |experiment| {
            let old = &experiment.placement;
            experiment.placement = Placement {
                mapping: old.mapping,
                binding: old.binding,
                ..Placement::on(hosts, old.most_per_host())
            };
        })
    }

    fn keeps_shape(&self, id: TrialId) -> bool {
        self.trials[id].experiment.placement.nodes() as usize == self.used.len()
    }

    /// Of the trials that failed on this search's hosts.
    fn failing_placements(&self) -> impl Iterator<Item = &Placement> {
        let pool: BTreeSet<_> = self.pool().collect();
        let failing = self
            .trials
            .iter()
            .filter(|(_, trial)| trial.row.reading == Reading::Fails);
        let placements = failing.map(|(_, trial)| &trial.experiment.placement);
        placements.filter(move |placement| placement.hosts.iter().all(|host| pool.contains(host)))
    }

    /// The hosts that were absent from a run that failed.
    fn cleared(&self) -> BTreeSet<String> {
        let absent = self.failing_placements().flat_map(|placement| {
            let present: BTreeSet<_> = placement.hosts.iter().collect();
            self.used.iter().filter(move |host| !present.contains(host))
        });
        absent.cloned().collect()
    }

    /// The hosts that a trial's failures point to, the most often named first.
    fn blamed(&self, id: TrialId) -> Vec<String> {
        let culprits = self.trials[id].culprits.iter();
        let named = culprits
            .flat_map(|culprit| [&culprit.host, &culprit.peer_host])
            .flatten()
            .collect_vec();
        let counts = named.iter().copied().counts();
        let hosts = named.into_iter().unique();
        hosts
            .sorted_by_key(|host| std::cmp::Reverse(counts[host]))
            .cloned()
            .collect()
    }
}
