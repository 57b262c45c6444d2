//! An experiment as a command line: the launcher, then the guard, then the workload.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use calls::stream::FOLDER_VARIABLE;
use guard::host_check::Action;
use guard::{PRIVATE_PREFIX, RANK_VARIABLES};
use itertools::chain;
use protocol::experiment::{Experiment, Placement, Program, RunId, Workload};
use protocol::guard_args::GuardArgs;
use protocol::probe::Probe;
use protocol::secret::{SecretValues, WITHHELD, is_library_setting, looks_secret};

use crate::launcher::{Launch, Launcher, Payload, Request, fill};
use crate::programs;
use crate::state::Timeouts;

/// Settings that launchers read too, and not only ranks.
const FOR_LAUNCHERS: [&str; 6] = ["OMPI_", "PRTE_", "PMIX_", "HYDRA_", "I_MPI_", "SLURM_"];

/// One run, ready to start.
#[derive(Clone)]
pub struct Job<'a> {
    pub run: RunId,
    pub experiment: &'a Experiment,
    pub(super) launcher: Launcher,
    pub(crate) timeouts: Timeouts,
    /// Where the run's evidence goes, within the run folder and in full.
    pub relative_folder: String,
    pub absolute_folder: PathBuf,
    /// The settings that look like credentials, and are never written down.
    pub(super) secrets: BTreeMap<String, String>,
    pub(crate) secret_values: SecretValues,
    /// Unique to this run on every host.
    pub token: u64,
    /// Of this job and those that run beside it.
    pub ranks_in_flight: u32,
    /// An earlier run has shown that the patterns of `--value` and `--time` suit the program.
    pub have_patterns_matched: bool,
}

impl<'a> Job<'a> {
    pub fn new(
        run: RunId,
        experiment: &'a Experiment,
        launcher: Launcher,
        run_folder: &Path,
    ) -> Result<Self> {
        let (mut secrets, mut secret_values) = (BTreeMap::new(), SecretValues::default());
        for (name, value) in &experiment.env {
            let secret = match value == WITHHELD {
                true => std::env::var(name).ok().with_context(|| {
                    format!("the value of {name} looked secret and was not stored; export it and try again")
                })?,
                false if looks_secret(name, value) => value.clone(),
                false => continue,
            };
            secret_values.insert(&secret);
            secrets.insert(name.clone(), secret);
        }
        let folder = format!("runs/{run:04}-{}-ranks", experiment.placement.ranks);
        Ok(Self {
            run,
            experiment,
            launcher,
            timeouts: Timeouts::of(experiment),
            absolute_folder: std::path::absolute(run_folder.join(&folder))?,
            relative_folder: folder,
            secrets,
            secret_values,
            token: fastrand::u64(1..),
            ranks_in_flight: experiment.placement.ranks,
            have_patterns_matched: false,
        })
    }

    /// `None` for a built-in workload.
    pub fn program(&self) -> Option<&'a Program> {
        match &self.experiment.workload {
            Workload::Program(program) => Some(program),
            _ => None,
        }
    }

    /// Where the ranks write their calls, if a trace is asked for.
    pub(crate) fn streams(&self) -> Option<PathBuf> {
        self.program()?
            .trace
            .then(|| self.absolute_folder.join("calls"))
    }

    pub fn threads(&self) -> u32 {
        match &self.experiment.workload {
            Workload::Solve(case) | Workload::Solves { case, .. } => case.threads() as u32,
            Workload::Probe(Probe::Check(check)) => check.cores,
            Workload::Comm(_) | Workload::Probe(_) | Workload::Replay(_) | Workload::Program(_) => {
                let threads = self.experiment.env.get("OMP_NUM_THREADS");
                let threads = threads.and_then(|text| text.parse().ok());
                threads.unwrap_or(1u32).clamp(1, 1024)
            }
        }
    }

    /// Fills `{ranks}` and the like into the user's text. `quote` guards the names of files.
    pub fn fill(&self, text: &str, quote: impl Fn(&str) -> String) -> String {
        let placement = &self.experiment.placement;
        let path = |name| quote(&self.absolute_folder.join(name).to_string_lossy());
        let values = [
            ("ranks", placement.ranks.to_string()),
            ("nodes", placement.nodes().to_string()),
            ("ppn", placement.most_per_host().to_string()),
            ("repeat", self.experiment.purpose.repeat().to_string()),
            ("run", self.run.to_string()),
            ("dir", quote(&self.absolute_folder.to_string_lossy())),
            ("stdout", path("stdout.txt")),
            ("stderr", path("stderr.txt")),
        ];
        fill(text, &values)
    }

    /// Where the ranks start, if not in the driver's folder.
    pub fn workdir(&self) -> Option<PathBuf> {
        Some(
            self.fill(self.program()?.working_folder()?, str::to_string)
                .into(),
        )
    }

    /// Whether the driver was given input, as by `< file`, which no run will get.
    pub fn withholds_input(&self) -> bool {
        let stdin = std::io::stdin();
        let is_file = || {
            Path::new("/dev/stdin")
                .metadata()
                .is_ok_and(|file| file.is_file() && file.len() > 0)
        };
        self.program()
            .is_some_and(|program| program.stdin.is_none())
            && telemetry::unread_bytes(stdin).map_or_else(is_file, |bytes| bytes > 0)
    }

    fn workload(&self) -> Result<Vec<String>> {
        let args = match &self.experiment.workload {
            Workload::Program(program) => {
                let words = program.command.iter();
                return Ok(words.map(|word| self.fill(word, str::to_string)).collect());
            }
            Workload::Solve(case) => [vec!["solve".into()], case.to_args()].concat(),
            Workload::Solves { case, counts } => {
                let counts = itertools::join(counts, ",");
                [
                    vec!["solve".into(), "--counts".into(), counts],
                    case.to_args(),
                ]
                .concat()
            }
            Workload::Comm(traffic) => [vec!["comm".into()], traffic.to_args()].concat(),
            Workload::Probe(probe) => probe.args(),
            Workload::Replay(path) => vec!["replay".into(), path.display().to_string()],
        };
        let solver = self.experiment.solver.clone();
        let solver = solver.map_or_else(programs::solver, Ok)?;
        Ok(chain!([solver.display().to_string()], args).collect())
    }

    /// The launch of the workload, each rank under a guard.
    pub fn launch(&self) -> Result<Launch> {
        let placement = &self.experiment.placement;
        let setting = |(name, value): (&String, &String)| match self.is_public(name) {
            true => format!("{name}={value}"),
            false => name.clone(),
        };
        let streams = self
            .streams()
            .map(|path| format!("{FOLDER_VARIABLE}={}", path.display()));
        let args = GuardArgs {
            token: self.token,
            report_after: self.timeouts.report_after,
            heartbeat: self.timeouts.silence / 4.0,
            snapshot_after: self.timeouts.last_snapshot(),
            per_host: placement.most_per_host(),
            machine: (!placement.hosts.is_empty()).then(|| guard::host_info().machine),
            ranks_in_flight: self.ranks_in_flight,
            watch_input: self.withholds_input(),
            foreign: self.program().is_some(),
            env: chain!(self.experiment.env.iter().map(setting), streams).collect(),
            recording: self.program().map(|program| program.recording),
            command: self.workload()?,
        };
        let payload = self
            .program()
            .map_or(Payload::BuiltIn, |_| Payload::Program);
        self.launch_on(placement, "hosts.txt", payload, args.to_words())
    }

    /// A launch that shows whether `hosts` live, and acts on this run's guards there.
    pub fn host_check(&self, hosts: &[String], action: Action) -> Result<Launch> {
        let (placement, file) = (
            Placement::on(hosts.into(), 1),
            format!("host-check-{}.txt", hosts[0]),
        );
        self.launch_on(
            &placement,
            &file,
            Payload::HostCheck,
            action.to_words(self.token),
        )
    }

    /// Whether a setting's value may stand on a command line, which every user of a host can read.
    fn is_public(&self, name: &str) -> bool {
        is_library_setting(name) && !self.secrets.contains_key(name)
    }

    fn launch_on(
        &self,
        placement: &Placement,
        host_file: &str,
        payload: Payload,
        args: Vec<String>,
    ) -> Result<Launch> {
        let subcommand = if payload == Payload::HostCheck {
            "host-check"
        } else {
            "guard"
        };
        let driver = programs::driver()?.display().to_string();
        let mut launch = self.launcher.launch(&Request {
            placement,
            threads: self.threads(),
            args: &self.experiment.launcher_args,
            env: &self.experiment.env,
            payload,
            command: chain!([driver, subcommand.into()], args).collect(),
            host_file: &self.absolute_folder.join(host_file).to_string_lossy(),
        });
        for (name, value) in &self.experiment.env {
            let carrier = (!self.is_public(name)).then(|| format!("{PRIVATE_PREFIX}{name}"));
            let is_for_launcher = FOR_LAUNCHERS.iter().any(|start| name.starts_with(start));
            for key in chain!(carrier, is_for_launcher.then(|| name.clone())) {
                match self.secrets.get(name) {
                    Some(secret) => launch.secret_env.push((key, secret.clone())),
                    None => launch.env.push((key, value.clone())),
                }
            }
        }
        Ok(launch)
    }

    /// The process that carries out `launch`, once its list of hosts is written.
    pub fn command(&self, launch: &Launch) -> Result<Command> {
        if let Some((path, hosts)) = &launch.host_file {
            std::fs::write(path, hosts)?;
        }
        let mut command = self.in_workdir(&launch.words[0])?;
        command.args(&launch.words[1..]);
        // A driver that was itself started as a task must not hand its rank number on.
        for name in launch.unset.iter().chain(&RANK_VARIABLES) {
            command.env_remove(name);
        }
        command.envs(launch.env.iter().chain(&launch.secret_env).cloned());
        Ok(command)
    }

    /// `program`, to start in the run's working folder with no input.
    pub fn in_workdir(&self, program: &str) -> Result<Command> {
        let mut command = Command::new(program);
        command.stdin(std::process::Stdio::null());
        if let Some(workdir) = self.workdir() {
            command
                .env("PWD", std::path::absolute(&workdir)?)
                .current_dir(workdir);
        }
        Ok(command)
    }
}
