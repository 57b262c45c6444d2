//! The real runner: launches experiments on the site's hosts and keeps them in a run folder.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use protocol::cause::Cause;
use protocol::experiment::Experiment;
use protocol::journal::{Entry, Journal, Site};
use protocol::lists::Hosts;
use protocol::outcome::Outcome;
use protocol::runner::{Interrupted, Runner};

use crate::console;
use crate::folder::RunFolder;
use crate::launcher::{Launcher, allocated_hosts};
use crate::run::{self, Job, interrupt};

/// Each job in flight takes a launcher, two threads and eight file descriptors on the driver's host.
const MOST_AT_ONCE: usize = 100;

/// Finds the launcher and the hosts that the flags and the scheduler's allocation give.
pub fn survey(launcher: Option<&str>, hosts: Option<Hosts>) -> Result<Site> {
    let launcher = Launcher::named(launcher.unwrap_or("auto"))?;
    Ok(Site {
        launcher: launcher.name,
        launcher_version: launcher.version,
        hosts: hosts.map_or_else(allocated_hosts, |hosts| Ok(hosts.0))?,
        driver_host: guard::host_info().name,
        directory: std::env::current_dir()?.display().to_string(),
    })
}

/// Identifies each launcher once.
#[derive(Default)]
struct Launchers(HashMap<String, Launcher>);

impl Launchers {
    pub fn find(&mut self, site: &Site, experiment: &Experiment) -> Result<Launcher> {
        let name = experiment.launcher.as_ref().unwrap_or(&site.launcher);
        if !self.0.contains_key(name) {
            self.0.insert(name.clone(), Launcher::named(name)?);
        }
        Ok(self.0[name].clone())
    }
}

/// The command line that each of `experiments` would be launched with, word by word.
pub fn commands(experiments: &[Experiment], site: &Site, out: &Path) -> Result<Vec<Vec<String>>> {
    let mut launchers = Launchers::default();
    let command = |(run, experiment)| {
        let launcher = launchers.find(site, experiment)?;
        Ok(Job::new(run, experiment, launcher, out)?
            .launch()?
            .to_words())
    };
    (1..).zip(experiments).map(command).collect()
}

pub struct Cluster {
    folder: RunFolder,
    launchers: Launchers,
    began: Instant,
}

impl Cluster {
    /// Launches as the folder's site does. From now on Ctrl-C makes runs return [`Interrupted`].
    pub fn new(folder: RunFolder) -> Result<Self> {
        interrupt::listen()?;
        crate::own_command_line::hide_settings();
        Ok(Self {
            folder,
            launchers: Launchers::default(),
            began: Instant::now(),
        })
    }

    /// Puts the experiment on record, unless it cannot even be turned into a job.
    fn enrol<'a>(&mut self, experiment: &'a Experiment) -> Result<Job<'a>> {
        let journal = self.folder.journal();
        let launcher = self.launchers.find(&journal.header.site, experiment)?;
        let mut job = Job::new(
            journal.last_run + 1,
            experiment,
            launcher,
            self.folder.path(),
        )?;
        let mut earlier = journal.runs.iter().filter_map(|run| run.outcome.as_ref());
        job.have_patterns_matched = job.program().is_some() && earlier.any(Outcome::passed);
        self.folder.launch(experiment)?;
        Ok(job)
    }

    fn run_at_once(&mut self, experiments: &[Experiment]) -> Result<Vec<Outcome>> {
        ensure!(!interrupt::is_requested(), Interrupted);
        let jobs = experiments.iter().map(|experiment| self.enrol(experiment));
        let mut jobs = jobs.collect::<Result<Vec<_>>>()?;
        let ranks_in_flight = jobs.iter().map(|job| job.ranks_in_flight).sum();
        jobs.iter_mut()
            .for_each(|job| job.ranks_in_flight = ranks_in_flight);
        self.folder.secure()?;
        let mut results = Vec::new();
        std::thread::scope(|scope| {
            let running: Vec<_> = jobs
                .iter()
                .map(|job| scope.spawn(|| run::execute(job)))
                .collect();
            for (job, thread) in jobs.iter().zip(running) {
                let result = thread.join().expect("a run does not panic");
                results.push(self.record_end(job, result));
            }
        });
        results.into_iter().collect()
    }

    /// A run that was cut short says nothing about the machine, but what it showed is kept.
    fn record_end(&mut self, job: &Job, result: Result<Outcome>) -> Result<Outcome> {
        let (seen, error) = match result {
            Ok(outcome) if outcome.cause == Some(Cause::Interrupted) => {
                console::say(&format!(
                    "{}. Evidence: {}",
                    outcome.explanation,
                    job.absolute_folder.display()
                ));
                (Some(Box::new(outcome)), Interrupted.into())
            }
            Ok(outcome) => {
                self.folder
                    .record(Entry::Finished(Box::new(outcome.clone())))?;
                return Ok(outcome);
            }
            Err(error) => (None, error),
        };
        // The first error is the one to report.
        let _ = self
            .folder
            .record(Entry::Interrupted { run: job.run, seen });
        Err(error)
    }
}

impl Runner for Cluster {
    fn run_together(&mut self, experiments: &[Experiment]) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        for batch in experiments.chunks(MOST_AT_ONCE) {
            outcomes.extend(self.run_at_once(batch)?);
        }
        Ok(outcomes)
    }

    fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    fn journal(&self) -> &Journal {
        self.folder.journal()
    }

    fn say(&self, line: &str) {
        crate::console::say(line);
    }

    fn show(&self, line: &str) {
        crate::console::show(line);
    }

    fn record(&mut self, entry: Entry) -> Result<()> {
        self.folder.record(entry)
    }
}
