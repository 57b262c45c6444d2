//! Launches floods between pairs of hosts.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::Result;
use itertools::{Itertools, chain};
use protocol::acceptance::Metric;
use protocol::event::Event;
use protocol::experiment::Workload;
use protocol::probe::{FloodResult, FloodRound, Probe, Reading};

use crate::accept::findings::{Findings, Subject};
use crate::accept::hosts::{HostId, Link};
use crate::accept::job::Job;
use crate::accept::outliers::{Measured, Measurements, best_of_partners};
use crate::accept::rounds::ring;
use crate::accept::scheduler::Scheduler;
use crate::accept::stats::RobustStats;

/// So many hosts' rounds fit in one command-line argument.
pub const MOST_HOSTS: usize = 4000;

#[derive(Default)]
pub struct Round {
    pub flooding: Vec<Link>,
    pub timing: Vec<Link>,
}

pub struct Flood {
    pub name: String,
    pub per_host: u32,
    pub env: BTreeMap<String, String>,
}

pub struct Flooded {
    /// What each host's ranks saw in each round.
    results: HashMap<(usize, HostId), Vec<FloodResult>>,
    per_host: usize,
    pub evidence: Option<String>,
}

impl Flooded {
    fn of(&self, round: usize, ends: Link) -> impl Iterator<Item = FloodResult> {
        ends.into_iter()
            .flat_map(move |host| self.results.get(&(round, host)))
            .flatten()
            .copied()
    }

    /// GB/s each way. `None` unless every rank of both hosts finished.
    pub fn bandwidth(&self, round: usize, ends: Link) -> Option<f64> {
        let rates = self.of(round, ends).filter_map(|result| match result {
            FloodResult::Received(rate) => Some(f64::from(rate)),
            _ => None,
        });
        let rates = rates.collect_vec();
        (rates.len() == 2 * self.per_host).then(|| rates.iter().sum::<f64>() / 2.0)
    }

    pub fn latency(&self, round: usize, ends: Link) -> Option<f64> {
        self.of(round, ends).find_map(|result| match result {
            FloodResult::Latency(time) => Some(time.into()),
            _ => None,
        })
    }
}

impl Flood {
    /// A link that delivers wrong data fails here and now.
    pub fn launch(
        &self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
        rounds: &[Round],
    ) -> Result<Flooded> {
        let pairs = rounds
            .iter()
            .flat_map(|round| chain!(&round.flooding, &round.timing));
        let hosts = pairs.flatten().copied().sorted().dedup().collect_vec();
        let positions = |pairs: &[Link]| {
            let position = |host| hosts.partition_point(|&other| other < host) as u32;
            pairs.iter().map(|ends| ends.map(position)).collect()
        };
        let listed = rounds.iter().map(|round| FloodRound {
            flooding: positions(&round.flooding),
            timing: positions(&round.timing),
        });
        let probe = Probe::Flood {
            rounds: listed.collect(),
            per_host: self.per_host,
        };
        let job = Job {
            env: self.env.clone(),
            quiet: Duration::from_secs(1),
            ..Job::new(&self.name, Workload::Probe(probe), self.per_host)
        };
        let outcome = scheduler.launch(findings, &job, &hosts)?;
        if !outcome.passed() {
            findings.record_unexplained(&job, &hosts, &outcome);
        }
        let mut flooded = Flooded {
            results: HashMap::new(),
            per_host: self.per_host as usize,
            evidence: outcome.evidence.folder,
        };
        for (rank, event) in outcome.events {
            if let (Event::Probed(Reading::Flood(results)), Some(&host)) =
                (event, hosts.get((rank / self.per_host) as usize))
            {
                for (round, result) in results.into_iter().enumerate() {
                    flooded
                        .results
                        .entry((round, host))
                        .or_default()
                        .push(result);
                }
            }
        }
        for (index, round) in rounds.iter().enumerate() {
            for &ends in &round.flooding {
                if flooded.of(index, ends).contains(&FloodResult::Wrong)
                    && !findings.bad_links.contains(&ends)
                {
                    let reason = format!("a message arrived with wrong data in the {}", self.name);
                    findings.fail_as_broken(Subject::Link(ends), reason, flooded.evidence.clone());
                }
            }
        }
        Ok(flooded)
    }

    /// Each host with its two neighbours in the list, in as few launches as the bad links allow.
    pub fn ring(
        &self,
        scheduler: &mut Scheduler,
        findings: &mut Findings,
        metric: Metric,
        hosts: &[HostId],
    ) -> Result<Measurements> {
        let (mut waiting, mut samples) = (hosts.to_vec(), Vec::new());
        while !waiting.is_empty() {
            let together = findings.connected(chain!(&waiting, hosts).copied().take(MOST_HOSTS));
            let is_in = |host: &HostId| together.binary_search(host).is_ok();
            let rounds = ring(&hosts.iter().copied().filter(is_in).collect_vec());
            let rounds = rounds
                .into_iter()
                .map(|flooding| Round {
                    flooding,
                    ..Round::default()
                })
                .collect_vec();
            if !rounds.is_empty() {
                let flooded = self.launch(scheduler, findings, &rounds)?;
                for (index, round) in rounds.iter().enumerate() {
                    samples.extend(round.flooding.iter().filter_map(|&ends| {
                        Some((ends, self.sample(&flooded, metric, index, ends)?))
                    }));
                }
            }
            waiting.retain(|host| !is_in(host) && !findings.hosts[*host].is_broken);
        }
        Ok(best_of_partners(samples))
    }

    /// `None` if the launch ended before these hosts could report.
    fn sample(
        &self,
        flooded: &Flooded,
        metric: Metric,
        round: usize,
        ends: Link,
    ) -> Option<Measured> {
        let figure = flooded
            .bandwidth(round, ends)
            .map(|rate| RobustStats::exact(metric, rate));
        let is_silent = flooded.of(round, ends).contains(&FloodResult::Silent);
        (figure.is_some() || is_silent).then(|| Measured {
            figures: figure.into_iter().collect(),
            error: is_silent.then(|| {
                format!(
                    "messages stop arriving in the {}, with every partner",
                    self.name
                )
            }),
            evidence: flooded.evidence.clone(),
            ..Measured::default()
        })
    }
}

/// What each of the hosts, which are of one group, takes in when all cores of a neighbour send.
pub fn all_cores(
    scheduler: &mut Scheduler,
    findings: &mut Findings,
    hosts: &[HostId],
) -> Result<Measurements> {
    let flood = Flood {
        name: "flood from all cores".into(),
        per_host: findings.group_of(hosts[0]).per_host,
        env: BTreeMap::new(),
    };
    let measured = flood.ring(scheduler, findings, Metric::Injection, hosts)?;
    let missing = hosts
        .iter()
        .filter(|&&host| !measured.contains_key(&host) && findings.hosts.is_usable(host));
    let missing = findings.hosts.list(&missing.copied().collect_vec());
    if hosts.len() > 1 && !missing.is_empty() {
        findings.skip(format!(
            "The {} on {missing}, in the {} stage: it gave no result",
            flood.name, findings.stage
        ));
    }
    Ok(measured)
}
