//! An experiment as a command line: the launcher, then the guard, then the workload.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::chain;
use protocol::experiment::{Experiment, Placement, RunId, Workload};
use protocol::secret::{WITHHELD, looks_secret};

use super::patience::Patience;
use crate::launcher::{Launch, Launcher, Request, fill};
use crate::programs;
use guard::Orders;

/// Settings that launchers read too, and not only ranks.
const FOR_LAUNCHERS: [&str; 6] = ["OMPI_", "PRTE_", "PMIX_", "HYDRA_", "I_MPI_", "SLURM_"];

/// One run, ready to start.
pub struct Job<'a> {
    pub run: RunId,
    pub experiment: &'a Experiment,
    pub launcher: Launcher,
    pub patience: Patience,
    /// Where the run's evidence goes, within the run folder and in full.
    pub folder: String,
    pub path: PathBuf,
    /// Set for the launcher, and never written down.
    pub secrets: BTreeMap<String, String>,
    /// Unique to this run on every host.
    pub token: String,
    /// Of this job and those that run beside it.
    pub ranks_in_flight: u32,
}

impl<'a> Job<'a> {
    pub fn new(
        run: RunId,
        experiment: &'a Experiment,
        launcher: Launcher,
        run_folder: &Path,
    ) -> Result<Self> {
        let mut secrets = BTreeMap::new();
        for (name, value) in &experiment.env {
            if value == WITHHELD {
                let value = std::env::var(name).ok().with_context(|| {
                    format!("the value of {name} looked secret and was not stored; export it and try again")
                })?;
                secrets.insert(name.clone(), value);
            } else if looks_secret(name, value) {
                secrets.insert(name.clone(), value.clone());
            }
        }
        let folder = format!("runs/{run:04}-{}-ranks", experiment.placement.ranks);
        Ok(Self {
            run,
            experiment,
            launcher,
            patience: Patience::of(experiment),
            path: std::path::absolute(run_folder.join(&folder))?,
            folder,
            secrets,
            token: format!("{:016x}", fastrand::u64(..)),
            ranks_in_flight: experiment.placement.ranks,
        })
    }

    pub fn is_ours(&self) -> bool {
        !matches!(self.experiment.workload, Workload::Program(_))
    }

    pub fn threads(&self) -> u32 {
        match &self.experiment.workload {
            Workload::Solve(case) | Workload::Solves { case, .. } => case.threads() as u32,
            _ => {
                let threads = self.experiment.env.get("OMP_NUM_THREADS");
                threads
                    .and_then(|text| text.parse().ok())
                    .unwrap_or(1u32)
                    .clamp(1, 1024)
            }
        }
    }

    /// Fills `{ranks}` and the like into the user's text. `quote` guards the names of files.
    pub fn fill(&self, text: &str, quote: impl Fn(&str) -> String) -> String {
        let placement = &self.experiment.placement;
        let path = |name| quote(&self.path.join(name).to_string_lossy());
        let values = [
            ("ranks", placement.ranks.to_string()),
            ("nodes", placement.nodes().to_string()),
            ("ppn", placement.most_per_host().to_string()),
            ("repeat", self.experiment.purpose.repeat().to_string()),
            ("run", self.run.to_string()),
            ("dir", quote(&self.path.to_string_lossy())),
            ("stdout", path("stdout.txt")),
            ("stderr", path("stderr.txt")),
        ];
        fill(text, &values)
    }

    /// `output` as it may be kept.
    pub fn blanked<'t>(&self, output: &'t [u8]) -> Cow<'t, [u8]> {
        let secrets = self.secrets.values().flat_map(|secret| secret.lines());
        // Blanking out a shorter value would mangle ordinary output.
        let secrets = secrets.filter(|secret| secret.len() >= 6);
        secrets.fold(output.into(), |output, secret| {
            let text = String::from_utf8_lossy(&output);
            match text.contains(secret) {
                true => text.replace(secret, WITHHELD).into_bytes().into(),
                false => output,
            }
        })
    }

    /// Where the ranks start, if not in the driver's folder.
    pub fn workdir(&self) -> Option<PathBuf> {
        let Workload::Program(program) = &self.experiment.workload else {
            return None;
        };
        Some(self.fill(program.workdir.as_ref()?, str::to_string).into())
    }

    fn workload(&self) -> Result<Vec<String>> {
        let words = |words: &[&str]| {
            words
                .iter()
                .map(|word| word.to_string())
                .collect::<Vec<_>>()
        };
        let args = match &self.experiment.workload {
            Workload::Program(program) => {
                let command = program.command.iter();
                return Ok(command
                    .map(|word| self.fill(word, str::to_string))
                    .collect());
            }
            Workload::Solve(case) => [words(&["solve"]), case.to_args()].concat(),
            Workload::Solves { case, counts } => {
                let counts = itertools::join(counts, ",");
                [words(&["solve", "--counts", &counts]), case.to_args()].concat()
            }
            Workload::Comm(traffic) => [words(&["comm"]), traffic.to_args()].concat(),
            Workload::Probe(probe) => probe.args(),
        };
        let solver = self
            .experiment
            .solver
            .clone()
            .map_or_else(programs::solver, Ok)?;
        Ok(chain!([solver.display().to_string()], args).collect())
    }

    /// The launch of the workload, each rank under a guard.
    pub fn launch(&self) -> Result<Launch> {
        let placement = &self.experiment.placement;
        let is_remote = !placement.hosts.is_empty();
        let seconds = Duration::from_secs_f64;
        let orders = Orders {
            quiet: seconds(self.patience.quiet),
            beat: is_remote.then(|| seconds(self.patience.silence / 4.0)),
            per_host: placement.most_per_host(),
            look_after: self
                .patience
                .timeout
                .map(|limit| seconds((0.9 * limit).max(limit - 5.0))),
            token: is_remote.then(|| self.token.clone()),
            machine: is_remote.then(|| guard::seat().machine),
            ranks_in_flight: is_remote.then_some(self.ranks_in_flight),
            foreign: !self.is_ours(),
            env: self.open_settings().collect(),
            command: self.workload()?,
        };
        self.launch_on(placement, "hosts.txt", "guard", orders.to_args())
    }

    /// A launch that shows whether `hosts` live, and may end this run's guards there.
    pub fn probe(&self, hosts: &[String], reap: bool) -> Result<Launch> {
        let token = reap.then(|| self.token.clone());
        let placement = Placement::on(hosts.into(), 1);
        self.launch_on(
            &placement,
            &format!("probe-{}.txt", hosts[0]),
            "probe",
            Vec::from_iter(token),
        )
    }

    fn launch_on(
        &self,
        placement: &Placement,
        host_file: &str,
        role: &str,
        args: Vec<String>,
    ) -> Result<Launch> {
        let host_file = self.path.join(host_file);
        let request = Request {
            placement,
            threads: self.threads(),
            args: &self.experiment.launcher_args,
            env: &self.experiment.env,
            forward: self.secrets.keys().map(String::as_str).collect(),
            is_ours: self.is_ours(),
            host_file: &host_file.to_string_lossy(),
        };
        let command = chain!(
            [programs::driver()?.display().to_string(), role.into()],
            args
        );
        let mut launch = self.launcher.launch(&request, command.collect());
        let is_for_launcher =
            |name: &str| FOR_LAUNCHERS.iter().any(|start| name.starts_with(start));
        launch.env.extend(
            self.open_settings()
                .filter(|(name, _)| is_for_launcher(name)),
        );
        Ok(launch)
    }

    fn open_settings(&self) -> impl Iterator<Item = (String, String)> {
        let settings = self.experiment.env.clone().into_iter();
        settings.filter(|(name, _)| !self.secrets.contains_key(name))
    }
}
