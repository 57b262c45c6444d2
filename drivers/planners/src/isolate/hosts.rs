//! Whether the failure follows a host or a link. A loop over counts also changes which hosts take
//! part, so this keeps the count and leaves hosts out: spares stand in, or the others take more ranks.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use protocol::experiment::Placement;
use protocol::isolation::{Factor, Reading};

use super::evidence::{Bar, bisect};
use super::finding::{Found, some_hosts};
use super::lab::{Lab, ORIGINAL, TrialId};

const TOPIC: &str = "hosts";

/// How often to follow the blame from host to host, and so the most bad hosts that it finds.
const MOST_BLAMED: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hosts {
    /// A host or a link explains the failure.
    Blamed,
    /// No host is needed for it, or there is only one.
    Cleared,
    /// It passes when the ranks share fewer hosts, whichever those are.
    Spread(TrialId),
    Unknown,
}

pub fn examine(lab: &mut Lab, found: &mut Found) -> Result<Hosts> {
    let used = lab
        .failure
        .experiment
        .placement
        .shares()
        .into_iter()
        .map(|(host, _)| host.to_owned())
        .collect_vec();
    let spares = lab
        .failure
        .pool
        .iter()
        .filter(|host| !used.contains(host))
        .cloned()
        .collect_vec();
    if used.len() + spares.len() < 2 {
        found.caveat("There was only one host, so a fault of that host cannot be ruled out.");
        return Ok(Hosts::Cleared);
    }
    let mut search = Search {
        lab,
        used,
        spares,
        bar: Bar::Steer(1),
    };
    // A lucky pass sends a search astray. The final test then fails, and it starts over with more care.
    for level in 1..=3 {
        search.bar = Bar::Steer(level);
        if let Some(conclusion) = search.conclude(found)? {
            return Ok(conclusion);
        }
        // The failure may be rarer than its first repeats made it seem.
        (0..5).try_for_each(|_| search.lab.launch(ORIGINAL))?;
    }
    found.caveat("The experiments on the hosts gave no clear answer.");
    Ok(Hosts::Unknown)
}

struct Search<'a, 'b> {
    lab: &'a mut Lab<'b>,
    used: Vec<String>,
    spares: Vec<String>,
    bar: Bar,
}

impl Search<'_, '_> {
    /// `None` when the evidence contradicts itself.
    fn conclude(&mut self, found: &mut Found) -> Result<Option<Hosts>> {
        let Some(needed) = self.cure(&self.used.clone())? else {
            let cleared = self.cleared().len() == self.used.len();
            if cleared {
                found.evidence(
                    "It is no single host or link: each host was left out of a run that failed.",
                );
            }
            return Ok(cleared.then_some(Hosts::Cleared));
        };

        // One end of a bad link is needed just as a bad host is, so look for another end.
        let mut small = self.with_an_innocent_host(&needed)?;
        if small.is_none() {
            let cleared = self.cleared();
            let rest = self
                .used
                .iter()
                .filter(|host| !needed.contains(host) && !cleared.contains(*host));
            if let Some(also) = self.cure(&rest.cloned().collect_vec())? {
                return self.link_or_spread(&needed, &also, found);
            }
            small = self.with_an_innocent_host(&needed)?;
        }
        let without = self.without(&needed);
        let controlled = self.keeps_shape(without) || !self.cleared().is_empty();
        if !controlled || !self.confirm(without)? {
            return Ok(None);
        }
        let (names, tally) = (some_hosts(&needed), self.lab.tally(without));
        found.follows(
            Factor::Host,
            format!("Without {names}, at the same count, it fails {tally}."),
        );
        found.blame(needed, without, small);
        Ok(Some(Hosts::Blamed))
    }

    fn link_or_spread(
        &mut self,
        one: &[String],
        other: &[String],
        found: &mut Found,
    ) -> Result<Option<Hosts>> {
        let without = [self.without(one), self.without(other)];
        let mut link = None;
        if let ([a], [b]) = (one, other) {
            // Leaving out a third host must not cure it too, unless the pair alone tells the story.
            let third = self
                .used
                .iter()
                .chain(&self.spares)
                .find(|host| *host != a && *host != b)
                .cloned();
            if let Some(third) = third {
                let pair = self.only(&[a, b]);
                let pair_fails = self.lab.fails(pair, self.bar)?;
                let mut is_link = without.iter().all(|&id| self.keeps_shape(id));
                if !is_link && pair_fails {
                    let others = [self.only(&[a, &third]), self.only(&[&third, b])];
                    is_link = self.confirm(others[0])? && self.confirm(others[1])?;
                } else if !is_link {
                    let control = self.without(&[third]);
                    is_link = self.lab.fails(control, self.bar)?;
                }
                link = is_link.then(|| (vec![a.clone(), b.clone()], pair_fails.then_some(pair)));
            }
        }
        for id in without {
            if !self.confirm(id)? {
                return Ok(None);
            }
        }
        let Some((mut ends, small)) = link else {
            return Ok(Some(Hosts::Spread(without[0])));
        };
        let [first, second] = without.map(|id| self.lab.tally(id));
        let (a, b) = (&ends[0], &ends[1]);
        found.follows(Factor::Link, format!("It needs both ends. At the same count it fails {first} without {a}, and {second} without {b}."));
        ends.sort_by_key(|end| self.used.iter().position(|host| host == end));
        found.blame(ends, without[0], small);
        Ok(Some(Hosts::Blamed))
    }

    /// A smallest set of hosts without which the failure goes, starting from some of `among`.
    fn cure(&mut self, among: &[String]) -> Result<Option<Vec<String>>> {
        let most = self
            .spares
            .len()
            .max((self.used.len() + self.spares.len()) / 2);
        let blamed = self.blamed().into_iter().find(|host| among.contains(host));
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
            let Some(next) = blamed_in(self.lab, id).find(|host| !group.contains(host)) else {
                break;
            };
            group.push(next);
            if self.passes_without(&group)? {
                return self.minimise(&group).map(Some);
            }
        }
        Ok(None)
    }

    /// Finds the shortest prefix that still cures. Its last host is needed; the search goes on before it.
    fn minimise(&mut self, mut group: &[String]) -> Result<Vec<String>> {
        let mut needed = Vec::new();
        loop {
            let cures =
                |length| self.passes_without(&[&needed, &group[..length as usize]].concat());
            let last = bisect(0, group.len() as u64, cures)? as usize - 1;
            needed.push(group[last].clone());
            group = &group[..last];
            if group.is_empty() || self.passes_without(&needed)? {
                return Ok(needed);
            }
        }
    }

    /// A failing run on just one suspect and a host that is known not to matter.
    fn with_an_innocent_host(&mut self, needed: &[String]) -> Result<Option<TrialId>> {
        let innocent = self
            .cleared()
            .into_iter()
            .find(|host| !needed.contains(host));
        let (Some(innocent), [suspect]) = (innocent, needed) else {
            return Ok(None);
        };
        let pair = self.only(&[suspect, &innocent]);
        Ok(self.lab.fails(pair, self.bar)?.then_some(pair))
    }

    /// When the failure comes and goes, each step of the search had its own chance to be lucky.
    fn confirm(&mut self, id: TrialId) -> Result<bool> {
        let is_steady = self.lab.tally(ORIGINAL).passed == 0;
        self.lab.passes(
            id,
            if is_steady {
                Bar::Single
            } else {
                Bar::AmongMany
            },
        )
    }

    fn passes_without(&mut self, hosts: &[String]) -> Result<bool> {
        let id = self.without(hosts);
        self.lab.passes(id, self.bar)
    }

    /// The same count, with spares in the places of `hosts` for as long as there are spares.
    fn without(&mut self, hosts: &[String]) -> TrialId {
        let out: BTreeSet<_> = hosts.iter().collect();
        if out.is_empty() {
            return ORIGINAL;
        }
        let mut spares = self.spares.iter().filter(|host| !out.contains(host));
        let stand_in = |host| {
            if out.contains(host) {
                spares.next()
            } else {
                Some(host)
            }
        };
        let kept = self.used.iter().filter_map(stand_in).cloned().collect_vec();
        let shape = match kept.len() {
            same if same == self.used.len() => String::new(),
            fewer => format!(", packed on {fewer}"),
        };
        let change = format!("without {}{shape}", some_hosts(hosts));
        self.lab.vary(ORIGINAL, TOPIC, change, |experiment| {
            let placement = &mut experiment.placement;
            placement.per_host = placement.per_host.filter(|_| shape.is_empty());
            placement.hosts = kept;
        })
    }

    /// Just two hosts, each with its usual share of ranks.
    fn only(&mut self, pair: &[&String; 2]) -> TrialId {
        let hosts = pair.map(String::clone).to_vec();
        self.lab.vary(
            ORIGINAL,
            TOPIC,
            format!("only {}", some_hosts(&hosts)),
            |experiment| {
                let old = &experiment.placement;
                experiment.placement = Placement {
                    mapping: old.mapping,
                    binding: old.binding,
                    ..Placement::on(hosts, old.most_per_host())
                };
            },
        )
    }

    fn keeps_shape(&self, id: TrialId) -> bool {
        self.lab[id].experiment.placement.nodes() as usize == self.used.len()
    }

    /// The hosts that were absent from a failing run at the original count.
    fn cleared(&self) -> BTreeSet<String> {
        let ranks = self.lab.failure.experiment.placement.ranks;
        let failing = self
            .lab
            .trials()
            .map(|(_, trial)| trial)
            .filter(|trial| trial.row.reading == Reading::Fails);
        let placements = failing
            .map(|trial| &trial.experiment.placement)
            .filter(|placement| placement.ranks == ranks);
        let absent = placements.flat_map(|placement| {
            let present: BTreeSet<_> = placement.hosts.iter().collect();
            self.used.iter().filter(move |host| !present.contains(host))
        });
        absent.cloned().collect()
    }

    /// The hosts that the original's failures point to, the most often named first.
    fn blamed(&self) -> Vec<String> {
        let named = blamed_in(self.lab, ORIGINAL).collect_vec();
        let counts = named.iter().counts();
        named
            .iter()
            .unique()
            .sorted_by_key(|host| std::cmp::Reverse(counts[host]))
            .cloned()
            .collect()
    }
}

fn blamed_in(lab: &Lab, id: TrialId) -> impl Iterator<Item = String> {
    let culprits = lab[id]
        .failures
        .iter()
        .filter_map(|outcome| outcome.culprit.clone());
    culprits
        .flat_map(|culprit| [culprit.host, culprit.peer_host])
        .flatten()
}
