//! A seeded cluster with planted faults and a clock, for testing the planners without MPI.
//!
//! Times are those of a 100 Gb/s fabric under Slurm: a launch costs 2 s and 4 ms more for each
//! host, a small message 1.5 us, and a core solves 2 million unknowns a second.

use std::time::Duration;

use anyhow::Result;
use protocol::event::Event;
use protocol::experiment::{Experiment, Workload};
use protocol::journal::{Entry, Header, Journal};
use protocol::outcome::{Culprit, Outcome, Verdict};
use protocol::probe::{
    CONTACT_SLOTS, CheckEnd, CheckResult, Core, Exchange, Fact, FloodResult, FloodRound, Inventory,
    PairTest, Probe, Reading, Rounds, ScratchResult,
};
use protocol::solved::{Seconds, Solved};

use protocol::runner::Runner;

const SOLVE_RATE: f64 = 2e6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    NeverStarts(u32),
    /// Hangs any launch that it is in, without a word.
    HangsLaunches(u32),
    MissingMemory(u32),
    SlowMemory(u32),
    BadCore(u32),
    /// Wrong only in memory that a large case reaches.
    BadMemory(u32),
    RateLimited(u32),
    HalfSpeed(u32),
    Lossy(u32),
    SmallMtu(u32),
    Corrupts(u32),
    /// Only in collectives, where another rank is the one to notice.
    CorruptsCollectives(u32),
    PanicsInTranspose(u32),
    PortErrors(u32),
    Cut(u32, u32),
    /// A cut over which the library ends the job before any rank can report.
    FatalCut(u32, u32),
    /// A cut that MPI's own start crosses, as under Slurm.
    CutInStart(u32, u32),
    SlowLink(u32, u32),
    /// A link that fails only under the load of a whole solve.
    FailsUnderLoad(u32, u32),
    CrashesAtCount(usize),
    /// Changes the last bits of a solve across hosts, which no check within the solve sees.
    SkewsSolves(u32),
    /// Its cores, or its port, become 25 times slower after so many seconds.
    SlowsAfter(u32, u32),
    PortSlowsAfter(u32, u32),
    /// The uplink of this switch carries one host's traffic.
    NarrowUplink(u32),
    DeadUplink(u32),
}

/// A fault of any other kind: changes an outcome after the model has made it.
pub type Rule = Box<dyn FnMut(&Experiment, &mut Outcome)>;

pub struct Cluster {
    pub rule: Rule,
    pub faults: Vec<Fault>,
    /// The standard deviation of the logarithm of every measurement.
    pub noise: f64,
    /// Multiplies every speed.
    pub speed: f64,
    pub shared_kernel: bool,
    pub is_tcp: bool,
    /// The most memory that one launch asked of any kernel.
    pub most_filled: u64,
    /// Every line of the journal after its header.
    pub entries: Vec<Entry>,
    pub journal: Journal,
    random: fastrand::Rng,
    clock: f64,
    /// What else the machine is doing, which slows a whole launch.
    load: f64,
    down: Vec<u32>,
}

/// Consecutive hosts share a leaf switch.
pub const ON_A_SWITCH: u32 = 4;

pub const MEMORY: u64 = 256 << 30;

impl Cluster {
    pub fn new(seed: u64, faults: &[Fault]) -> Self {
        Self {
            faults: faults.into(),
            noise: 0.02,
            speed: 1.0,
            shared_kernel: false,
            is_tcp: true,
            most_filled: 0,
            rule: Box::new(|_, _| {}),
            entries: Vec::new(),
            journal: Journal::default(),
            random: fastrand::Rng::with_seed(seed),
            clock: 0.0,
            load: 1.0,
            down: Vec::new(),
        }
    }

    pub fn with_rule(self, rule: impl FnMut(&Experiment, &mut Outcome) + 'static) -> Self {
        Self {
            rule: Box::new(rule),
            ..self
        }
    }

    /// As if a driver had written this much of a journal and died.
    pub fn with_journal(mut self, header: &Header, entries: &[Entry]) -> Self {
        self.journal = Journal::new(header.clone());
        entries
            .iter()
            .for_each(|entry| self.record(entry.clone()).unwrap());
        self
    }

    fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    fn factor(&self, fault: Fault, factor: f64) -> f64 {
        if self.has(fault) { factor } else { 1.0 }
    }

    fn decay(&self, fault: fn(u32, u32) -> Fault, host: u32) -> f64 {
        let has_struck = |planted: &Fault| match *planted {
            Fault::SlowsAfter(_, time) | Fault::PortSlowsAfter(_, time) => {
                *planted == fault(host, time) && self.clock > time.into()
            }
            _ => false,
        };
        if self.faults.iter().any(has_struck) {
            0.04
        } else {
            1.0
        }
    }

    /// Whether the way between two hosts crosses an uplink with this fault.
    fn crosses(&self, fault: fn(u32) -> Fault, a: u32, b: u32) -> bool {
        let [a, b] = [a, b].map(|host| host / ON_A_SWITCH);
        a != b && (self.has(fault(a)) || self.has(fault(b)))
    }

    /// What each host's ranks see in each round.
    fn flood(
        &mut self,
        hosts: &[u32],
        rounds: &[FloodRound],
        per_host: u32,
    ) -> Vec<Vec<FloodResult>> {
        let mut results = vec![vec![FloodResult::Idle; rounds.len()]; hosts.len()];
        for (index, round) in rounds.iter().enumerate() {
            let ends = |pair: &[u32; 2]| pair.map(|position| hosts[position as usize]);
            let narrow = round
                .flooding
                .iter()
                .map(ends)
                .filter(|&[a, b]| self.crosses(Fault::NarrowUplink, a, b))
                .count();
            for pair in &round.flooding {
                let [a, b] = ends(pair);
                let sharers = if self.crosses(Fault::NarrowUplink, a, b) {
                    narrow
                } else {
                    1
                };
                let port = self
                    .decay(Fault::PortSlowsAfter, a)
                    .min(self.decay(Fault::PortSlowsAfter, b));
                let result = match self.exchange(a, b) {
                    Exchange::Done { bandwidth, .. } => FloodResult::Received(
                        port as f32 * bandwidth / (sharers as u32 * per_host) as f32,
                    ),
                    Exchange::Silent | Exchange::Stuck { .. } => FloodResult::Silent,
                    Exchange::Wrong { .. } => FloodResult::Wrong,
                };
                pair.iter()
                    .for_each(|&position| results[position as usize][index] = result);
            }
            round
                .timing
                .iter()
                .for_each(|pair| results[pair[0] as usize][index] = FloodResult::Latency(5.0));
        }
        results
    }

    /// A slowdown with a long tail.
    fn jitter(&mut self) -> f64 {
        (-self.noise * self.random.f64().max(1e-9).ln()).exp()
    }

    fn measured(&mut self, speed: f64) -> f64 {
        speed * self.speed / self.load / self.jitter()
    }

    fn inventory(&self, host: u32) -> Inventory {
        let memory_bytes = (MEMORY as f64 * self.factor(Fault::MissingMemory(host), 0.875)) as u64;
        let errors = if self.has(Fault::PortErrors(host)) {
            self.clock as u64
        } else {
            3
        };
        Inventory {
            boot_id: if self.shared_kernel {
                String::new()
            } else {
                host.to_string()
            },
            cores: 64,
            usable_cores: 64,
            memory_bytes,
            free_bytes: memory_bytes,
            facts: [(Fact::Kernel, vec!["6.1".into()])].into(),
            errors: [("symbol_error of mlx5_0/1".into(), errors)].into(),
            ..Inventory::default()
        }
    }

    fn core(&mut self, host: u32, is_wrong: bool) -> Reading {
        let stream = 5e9 * self.factor(Fault::SlowMemory(host), 0.5);
        Reading::Core(Box::new(Core {
            stream: (0..3).map(|_| self.measured(stream)).collect(),
            solves: (0..3)
                .map(|_| self.measured(SOLVE_RATE * self.decay(Fault::SlowsAfter, host)))
                .collect(),
            flops: (0..16).map(|_| self.measured(4e10)).collect(),
            fingerprint: Some(if is_wrong { "bad" } else { "good" }.into()),
            ..Core::default()
        }))
    }

    fn exchange(&mut self, a: u32, b: u32) -> Exchange {
        let either = |fault: fn(u32) -> Fault| self.has(fault(a)) || self.has(fault(b));
        match () {
            () if self.has(Fault::Cut(a, b)) || self.crosses(Fault::DeadUplink, a, b) => {
                Exchange::Silent
            }
            () if either(Fault::SmallMtu) => Exchange::Stuck {
                bytes: 4096,
                passed: 2048,
            },
            () if either(Fault::Corrupts) => Exchange::Wrong {
                bytes: 8,
                offset: 0,
            },
            () => {
                let is_slow = either(Fault::RateLimited) || self.has(Fault::SlowLink(a, b));
                let loss = self
                    .is_tcp
                    .then_some(if either(Fault::Lossy) { 2.0 } else { 0.0 });
                let most = if either(Fault::HalfSpeed) { 6.0 } else { 12.0 };
                let bandwidth = self.measured(if is_slow { 0.12 } else { 12.0 }).min(most) as f32;
                Exchange::Done {
                    latency: (1.0 / self.measured(1.0 / 1.5)) as f32,
                    bandwidth,
                    loss,
                }
            }
        }
    }

    fn pairs(&mut self, outcome: &mut Outcome, hosts: &[u32], rounds: &Rounds, slot: f64) {
        let ranks = hosts.len() as u32;
        let mut events = Vec::new();
        for round in 0..rounds.count() {
            let mut longest: f64 = 0.0;
            for rank in 0..ranks {
                let Some(peer) = rounds
                    .partner(round, rank, ranks)
                    .filter(|&peer| rank < peer)
                else {
                    continue;
                };
                let (a, b) = (hosts[rank as usize], hosts[peer as usize]);
                if self.has(Fault::FatalCut(a, b)) {
                    outcome.verdict = Verdict::Crash;
                    return;
                }
                let result = self.exchange(a, b);
                longest = longest.max(match result {
                    // Some 20 MB move, and are filled and checked; the rest is the system's noise.
                    Exchange::Done { bandwidth, .. } => {
                        slot.min(0.02 + 0.02 / f64::from(bandwidth))
                    }
                    Exchange::Silent => slot * f64::from(CONTACT_SLOTS),
                    _ => slot,
                });
                events.push((
                    rank,
                    Event::Probed(Reading::Pair(PairTest {
                        rank,
                        peer,
                        round: round as u32,
                        result,
                    })),
                ));
            }
            // The launcher forwards 20,000 lines a second.
            outcome.seconds += longest.max(f64::from(ranks / 2) / 20e3);
        }
        outcome.events = events;
    }

    fn probe(&mut self, outcome: &mut Outcome, hosts: &[u32], per_host: u32, probe: &Probe) {
        let ranks = (0..).zip(
            hosts
                .iter()
                .flat_map(|&host| (0..per_host).map(move |slot| (host, slot))),
        );
        let readings: Vec<_> = match *probe {
            Probe::Pairs {
                ref rounds,
                slot_seconds,
            } => return self.pairs(outcome, hosts, rounds, slot_seconds),
            Probe::Inventory => ranks
                .map(|(rank, (host, _))| (rank, Reading::Inventory(Box::new(self.inventory(host)))))
                .collect(),
            Probe::Flood { ref rounds, .. } => {
                outcome.seconds += 0.3 * rounds.len() as f64;
                let results = self.flood(hosts, rounds, per_host);
                ranks
                    .map(|(rank, _)| {
                        (
                            rank,
                            Reading::Flood(results[(rank / per_host) as usize].clone()),
                        )
                    })
                    .collect()
            }
            Probe::Scratch { .. } => {
                let result = ScratchResult {
                    mount: Some("lustre at /scratch".into()),
                    speeds: Ok([self.measured(2.0); 2]),
                };
                ranks
                    .map(|(rank, _)| (rank, Reading::Scratch(Box::new(result.clone()))))
                    .collect()
            }
            Probe::Check(_) => {
                let mut result = || CheckResult {
                    end: CheckEnd::Status(0),
                    figure: Some(self.measured(100.0)),
                    output: String::new(),
                };
                ranks
                    .map(|(rank, _)| (rank, Reading::Check(Box::new(result()))))
                    .collect()
            }
            Probe::Cores { .. } => {
                outcome.seconds += 2.0;
                ranks
                    .map(|(rank, (host, slot))| {
                        (
                            rank,
                            self.core(host, slot == 0 && self.has(Fault::BadCore(host))),
                        )
                    })
                    .collect()
            }
            Probe::Fill { unknowns } => {
                let sharers = if self.shared_kernel {
                    hosts.len() as u64
                } else {
                    1
                };
                self.most_filled = self
                    .most_filled
                    .max(120 * unknowns * u64::from(per_host) * sharers);
                outcome.seconds += 2.0 * unknowns as f64 / SOLVE_RATE;
                ranks
                    .map(|(rank, (host, slot))| {
                        (
                            rank,
                            self.core(host, slot == 0 && self.has(Fault::BadMemory(host))),
                        )
                    })
                    .collect()
            }
        };
        outcome.events = readings
            .into_iter()
            .map(|(rank, reading)| (rank, Event::Probed(reading)))
            .collect();
    }

    /// A solve or a traffic pattern, which any fault among its hosts spoils.
    fn parallel(&mut self, outcome: &mut Outcome, hosts: &[u32], experiment: &Experiment) {
        let (patterns, soak) = match &experiment.workload {
            Workload::Comm(traffic) => (traffic.patterns(), traffic.duration),
            _ => (Vec::new(), None),
        };
        outcome.seconds += soak.map_or(
            2.0 + patterns.len() as f64 * (0.1 + 0.002 * hosts.len() as f64).min(2.0),
            |time| time.as_secs_f64(),
        );
        let here = |host| hosts.contains(&host);
        if let Workload::Solve(case) = &experiment.workload {
            let is_skewed = hosts.iter().any(|&host| self.has(Fault::SkewsSolves(host)));
            outcome.solved = Some(Solved {
                ranks: experiment.placement.ranks,
                unknowns: 1,
                case_id: format!("{:?}", case.unknowns),
                fingerprint: case
                    .operator
                    .is_none()
                    .then(|| if is_skewed { "bad" } else { "good" }.into()),
                seconds: Seconds {
                    solve: 1.0,
                    ..Seconds::default()
                },
                ..Solved::default()
            });
        }
        for fault in self.faults.clone() {
            let (verdict, culprit) = match fault {
                Fault::PanicsInTranspose(host)
                    if here(host) && patterns.contains(&protocol::traffic::Pattern::Transpose) =>
                {
                    self.down.push(host);
                    outcome.lost_hosts.push(format!("n{host}"));
                    (Verdict::NodeLost, host)
                }
                Fault::Cut(a, b) | Fault::FatalCut(a, b) | Fault::FailsUnderLoad(a, b)
                    if here(a) && here(b) =>
                {
                    (Verdict::Hang, a)
                }
                Fault::SmallMtu(host) | Fault::Corrupts(host) if here(host) => {
                    (Verdict::Hang, host)
                }
                Fault::CorruptsCollectives(host) if here(host) && hosts.len() > 1 => {
                    (Verdict::Wrong, hosts[0])
                }
                Fault::CrashesAtCount(count) if count == hosts.len() => {
                    (Verdict::Crash, hosts[count - 1])
                }
                _ => continue,
            };
            if outcome.verdict < verdict {
                outcome.verdict = verdict;
                outcome.culprit = Some(Culprit {
                    host: Some(format!("n{culprit}")),
                    ..Culprit::default()
                });
            }
        }
    }

    fn simulate(&mut self, experiment: &Experiment) -> Outcome {
        let hosts: Vec<u32> = experiment
            .placement
            .hosts
            .iter()
            .map(|name| name[1..].parse().unwrap())
            .collect();
        let mut outcome = Outcome {
            seconds: 2.0 + 0.004 * hosts.len() as f64,
            ..Outcome::new(Verdict::Pass, "")
        };
        self.load = self.jitter();
        assert!(
            !hosts.iter().any(|host| self.down.contains(host)),
            "launched on a host that is known to be down"
        );
        let cannot_start = |&host: &u32| {
            self.has(Fault::NeverStarts(host)) || self.has(Fault::HangsLaunches(host))
        };
        let starts_mpi =
            !matches!(&experiment.workload, Workload::Probe(probe) if !probe.needs_mpi());
        let cut = self.faults.iter().find_map(|fault| match *fault {
            Fault::CutInStart(a, b) if starts_mpi && hosts.contains(&a) && hosts.contains(&b) => {
                Some([a, b])
            }
            _ => None,
        });
        match &experiment.workload {
            _ if hosts.iter().any(cannot_start) => outcome.verdict = Verdict::LaunchFailed,
            _ if cut.is_some() => {
                let [host, peer_host] = [0, 1].map(|end| cut.map(|ends| format!("n{}", ends[end])));
                outcome.verdict = Verdict::Hang;
                outcome.culprit = Some(Culprit {
                    host,
                    peer_host,
                    ..Culprit::default()
                });
            }
            Workload::Probe(probe) => self.probe(
                &mut outcome,
                &hosts,
                experiment.placement.most_per_host(),
                probe,
            ),
            _ => self.parallel(&mut outcome, &hosts, experiment),
        }
        if matches!(outcome.verdict, Verdict::Hang | Verdict::NodeLost)
            || hosts
                .iter()
                .any(|&host| self.has(Fault::HangsLaunches(host)))
        {
            outcome.seconds += experiment
                .limits
                .hang_after
                .map_or(600.0, |time| time.as_secs_f64());
        }
        (self.rule)(experiment, &mut outcome);
        match experiment.limits.timeout.map(|time| time.as_secs_f64()) {
            Some(seconds) if outcome.seconds > seconds => Outcome {
                seconds,
                ..Outcome::new(Verdict::Hang, "out of time")
            },
            _ => outcome,
        }
    }
}

impl Runner for Cluster {
    fn run_together(&mut self, experiments: &[Experiment]) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for experiment in experiments {
            let run = self.journal.last_run + 1;
            self.record(Entry::Launched {
                run,
                experiment: Box::new(experiment.clone()),
            })?;
            let outcome = Outcome {
                run,
                ..self.simulate(experiment)
            };
            self.record(Entry::Finished(Box::new(outcome.clone())))?;
            outcomes.push(outcome);
        }
        self.clock += outcomes
            .iter()
            .map(|outcome| outcome.seconds)
            .fold(0.0, f64::max);
        Ok(outcomes)
    }

    fn elapsed(&self) -> Duration {
        Duration::from_secs_f64(self.clock)
    }

    fn journal(&self) -> &Journal {
        &self.journal
    }

    fn record(&mut self, entry: Entry) -> Result<()> {
        // A second copy of a large cluster's runs would double the memory that a test measures.
        if !matches!(&entry, Entry::Finished(outcome) if outcome.events.len() > 1000) {
            self.entries.push(entry.clone());
        }
        self.journal.apply(entry);
        Ok(())
    }
}
