//! The sweep: each variant at each count, then the comparisons that no single run can make.

mod fingerprints;
mod one_launch;
mod progress;
mod slow;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use itertools::{Itertools, iproduct};
use protocol::experiment::{Experiment, Placement, Purpose};
use protocol::journal::{Entry, Run, Site, SweepPlan};
use protocol::outcome::{Outcome, Verdict};

pub(crate) use fingerprints::without_layout;
use launch::cluster::{Cluster, Launchers};
use launch::console;
use launch::run::Job;
use progress::Progress;
pub(crate) use progress::title;
use protocol::lists::compress;
use protocol::runner::Runner;

/// One line of the sweep's table.
struct Row<'a> {
    variant: &'a Experiment,
    placement: &'a Placement,
    repeat: u32,
}

impl Row<'_> {
    fn all(plan: &SweepPlan) -> Vec<Row<'_>> {
        let rows = iproduct!(0..plan.repeat, &plan.variants, &plan.placements);
        rows.map(|(repeat, variant, placement)| Row {
            variant,
            placement,
            repeat,
        })
        .collect()
    }

    fn shares_a_launch_with(&self, other: &Self) -> bool {
        (self.repeat, &self.variant.variant) == (other.repeat, &other.variant.variant)
    }

    fn at(&self, placement: Placement) -> Experiment {
        Experiment {
            purpose: Purpose::Count {
                repeat: self.repeat,
            },
            placement,
            ..self.variant.clone()
        }
    }

    /// On the first of `hosts`, if there are enough. An empty list is this machine.
    fn on(&self, hosts: &[String]) -> Option<Experiment> {
        let wanted = match self.placement.per_host {
            Some(_) => self.placement.hosts_needed(),
            None => hosts.len().min(self.placement.ranks as usize),
        };
        let hosts = if hosts.is_empty() {
            hosts
        } else {
            hosts.get(..wanted)?
        };
        Some(self.at(Placement {
            hosts: hosts.into(),
            ..self.placement.clone()
        }))
    }
}

/// The launches that a sweep starts with, as shell commands.
pub fn commands(plan: &SweepPlan, site: &Site, out: &Path) -> Result<Vec<String>> {
    let rows = Row::all(plan);
    let experiments = match plan.one_launch {
        true => rows
            .chunk_by(Row::shares_a_launch_with)
            .filter_map(|rows| one_launch::carrier(rows, &site.hosts))
            .collect_vec(),
        false => rows.iter().filter_map(|row| row.on(&site.hosts)).collect(),
    };
    let mut launchers = Launchers::default();
    let command = |(run, experiment)| {
        let launcher = launchers.find(site, experiment)?;
        let words = Job::new(run, experiment, launcher, out)?
            .launch()?
            .to_words();
        Ok(shlex::try_join(words.iter().map(String::as_str))?)
    };
    (1..).zip(&experiments).map(command).collect()
}

/// Runs the rows of `plan` that the cluster's journal has no outcome for.
pub fn run(cluster: &mut Cluster, plan: &SweepPlan, hosts: Vec<String>) -> Result<()> {
    let mut sweep = Sweep {
        cluster,
        is_local: hosts.is_empty(),
        hosts,
        longest_pass: HashMap::new(),
        progress: Progress::new(0, 0),
    };
    let ran = sweep.run_rows(plan);
    // Also after an interruption, so that the report on the finished runs is true.
    let compared = sweep.compare_fingerprints();
    let ended = ran.and(compared).and_then(|()| {
        plan.variants
            .iter()
            .try_for_each(|variant| sweep.confirm_slow_counts(variant))
    });
    console::show("");
    ended
}

struct Sweep<'a> {
    cluster: &'a mut Cluster,
    is_local: bool,
    /// Those that are not known to be lost.
    hosts: Vec<String>,
    /// For each variant.
    longest_pass: HashMap<Option<String>, Duration>,
    progress: Progress,
}

impl Sweep<'_> {
    fn run_rows(&mut self, plan: &SweepPlan) -> Result<()> {
        let rows = Row::all(plan);
        let total = rows.len();
        let earlier: Vec<Run> = self
            .cluster
            .folder()
            .journal()
            .rows()
            .into_iter()
            .cloned()
            .collect();
        let earlier: HashMap<_, _> = earlier
            .iter()
            .map(|run| {
                let experiment = &run.experiment;
                (
                    (
                        &experiment.variant,
                        experiment.placement.ranks,
                        experiment.purpose.repeat(),
                    ),
                    run,
                )
            })
            .collect();
        let (mut fresh, mut unfinished) = (Vec::new(), Vec::new());
        for row in rows {
            let run = earlier.get(&(&row.variant.variant, row.placement.ranks, row.repeat));
            match run.map(|run| (&run.experiment, &run.outcome)) {
                Some((experiment, None)) => {
                    let title = progress::title(experiment);
                    self.note(format!(
                        "The run at {title} was launched and never finished; it was run again"
                    ))?;
                    unfinished.push(row);
                }
                // One with no command was never launched, for want of hosts.
                Some((experiment, Some(outcome))) if !outcome.evidence.command.is_empty() => {
                    self.learn(experiment, outcome)
                }
                _ => fresh.push(row),
            }
        }
        self.progress = Progress::new(total - fresh.len() - unfinished.len(), total);
        for rows in fresh.chunk_by(|a, b| plan.one_launch && a.shares_a_launch_with(b)) {
            match rows {
                [row] => drop(self.run_row(row)?),
                _ => self.run_in_one_launch(rows)?,
            }
            // So that the journal is true even if the driver is killed.
            self.compare_fingerprints()?;
        }
        // Last, in case they take the driver down again.
        unfinished
            .iter()
            .try_for_each(|row| self.run_row(row).map(drop))
    }

    fn compare_fingerprints(&mut self) -> Result<()> {
        let revisions = fingerprints::revisions(&self.cluster.folder().journal().rows());
        revisions
            .into_iter()
            .try_for_each(|outcome| self.revise(outcome))
    }

    fn run_row(&mut self, row: &Row) -> Result<Outcome> {
        let experiment = row
            .on(&self.hosts)
            .filter(|_| self.is_local || !self.hosts.is_empty());
        let Some(mut experiment) = experiment else {
            let (needed, left) = (row.placement.hosts_needed(), self.hosts.len());
            let text = format!(
                "Not launched: it needs {needed} hosts and {left} are left; --resume tries again"
            );
            return self.record_row(
                &row.at(row.placement.clone()),
                Outcome::new(Verdict::LaunchFailed, text),
            );
        };
        experiment.limits.longest_pass = self.longest_pass.get(&experiment.variant).copied();
        self.progress.start(&experiment);
        let outcome = self.launch(&experiment)?;
        self.progress.finish(&experiment, &outcome);
        Ok(outcome)
    }

    fn launch(&mut self, experiment: &Experiment) -> Result<Outcome> {
        let outcome = self.cluster.run(experiment)?;
        if let Some(reason) = &outcome.refused {
            bail!("{reason}");
        }
        self.learn(experiment, &outcome);
        if !outcome.lost_hosts.is_empty() {
            self.hosts.retain(|host| !outcome.lost_hosts.contains(host));
            let lost = compress(outcome.lost_hosts.iter().map(String::as_str));
            self.note(format!(
                "{lost} does not answer, and later runs went without it"
            ))?;
        }
        Ok(outcome)
    }

    fn learn(&mut self, experiment: &Experiment, outcome: &Outcome) {
        if outcome.passed() {
            let longest = self
                .longest_pass
                .entry(experiment.variant.clone())
                .or_default();
            *longest = Duration::from_secs_f64(outcome.seconds).max(*longest);
        }
    }

    /// Puts a row on record that had no launch of its own.
    fn record_row(&mut self, experiment: &Experiment, mut outcome: Outcome) -> Result<Outcome> {
        outcome.run = self.cluster.folder_mut().launch(experiment)?;
        self.revise(outcome.clone())?;
        self.progress.finish(experiment, &outcome);
        Ok(outcome)
    }

    fn revise(&mut self, outcome: Outcome) -> Result<()> {
        self.cluster.record(Entry::Finished(Box::new(outcome)))
    }

    fn note(&mut self, note: String) -> Result<()> {
        console::say(&note);
        self.cluster.record(Entry::Note(note))
    }
}
