//! All that is known of a run that has ended.

use itertools::Itertools;
use protocol::event::{Event, Stalled};
use protocol::experiment::Experiment;
use protocol::solved::Solved;
use protocol::traffic::Measured;

use super::message::LastLines;
use crate::state::{Rank, RunState, Stop, Timeouts};

pub struct FinishedRun<'a> {
    pub experiment: &'a Experiment,
    pub timeouts: &'a Timeouts,
    pub state: RunState,
    pub stop: Stop,
    /// Hosts that did not answer a host check.
    pub lost: Vec<String>,
    pub threads: u32,
    pub wall_seconds: f64,
    pub suspended_seconds: f64,
    pub output_tail: String,
    pub last_lines: LastLines,
}

impl FinishedRun<'_> {
    pub fn ranks(&self) -> &[Rank] {
        &self.state.ranks
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.state.events.iter().map(|(_, event)| event)
    }

    pub fn solves(&self) -> impl Iterator<Item = &Solved> {
        self.events().filter_map(|event| match event {
            Event::Solved(solved) => Some(&**solved),
            _ => None,
        })
    }

    pub fn traffic(&self) -> impl Iterator<Item = &Measured> {
        self.events().filter_map(|event| match event {
            Event::Measured(part) => Some(&**part),
            _ => None,
        })
    }

    /// The longest stall that the workload timed by itself.
    pub fn timed_stall(&self) -> Option<&Stalled> {
        let stalls = self.events().filter_map(|event| match event {
            Event::Stalled(stall) => Some(stall),
            _ => None,
        });
        stalls.max_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }

    /// The launcher's, where it ended by itself.
    pub fn exit_status(&self) -> Option<i32> {
        match self.stop {
            Stop::Exited(status) => Some(status),
            _ => None,
        }
    }

    pub fn is_oversubscribed(&self) -> bool {
        let guards = self.ranks().iter().filter_map(|rank| rank.guard.as_ref());
        let machines = guards.counts_by(|(host, _)| (host.machine, host.cores));
        // Here a control group or an affinity mask may allow fewer cores than the machine has.
        let is_here = machines
            .keys()
            .all(|(machine, _)| *machine == guard::host_info().machine);
        let is_local = is_here && self.experiment.placement.hosts.is_empty();
        let allowed = std::thread::available_parallelism()
            .ok()
            .filter(|_| is_local);
        let is_crowded = |((_, cores), ranks): ((_, u32), usize)| {
            ranks * self.threads as usize > allowed.map_or(cores as usize, usize::from)
        };
        machines.into_iter().any(is_crowded) || self.solves().any(|solved| solved.oversubscribed)
    }

    /// The first words of the output, to end a sentence with where nothing better is known.
    pub fn first_words(&self) -> String {
        let lines = self.output_tail.lines().map(str::trim);
        let lines = lines.filter(|line| !line.contains("Warning"));
        let is_text = |line: &&str| line.contains(char::is_alphabetic);
        let paragraph = lines
            .skip_while(|line| !is_text(line))
            .take_while(is_text)
            .join(" ");
        match paragraph.char_indices().nth(240) {
            _ if paragraph.is_empty() => paragraph,
            Some((cut, _)) => format!(": {}...", &paragraph[..cut]),
            None => format!(": {paragraph}"),
        }
    }
}
