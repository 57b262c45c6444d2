//! Launchers: each turns a placement into a command line.

mod allocation;
mod hydra;
mod openmpi;
mod slurm;
mod template;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use itertools::Itertools;
use protocol::experiment::Placement;

use crate::programs;
pub use allocation::allocated_hosts;
use protocol::runner::CannotLaunch;
pub use slurm::is_allocation_spent;
pub use template::{fill, ignores_hosts};

/// What a launcher is asked for.
pub struct Request<'a> {
    pub placement: &'a Placement,
    pub threads: u32,
    /// The user's arguments, which follow ours and must not be contradicted by them.
    pub args: &'a [String],
    /// What the ranks will have set, beyond the driver's own environment.
    pub env: &'a BTreeMap<String, String>,
    /// Variables that must travel from the launcher's environment to the ranks.
    pub forward: Vec<&'a str>,
    /// The ranks run this project's own code.
    pub is_ours: bool,
    /// Where `Launch::host_file` will be written.
    pub host_file: &'a str,
}

impl Request<'_> {
    fn user_gave(&self, flags: &[&str]) -> bool {
        let mut names = self.args.iter().filter_map(|word| word.split('=').next());
        names.any(|name| flags.contains(&name))
    }

    /// `n1:2` for each host.
    fn slots(&self) -> impl Iterator<Item = String> {
        let shares = self.placement.shares().into_iter();
        shares.map(|(host, ranks)| format!("{host}:{ranks}"))
    }
}

/// A command line with its environment.
#[derive(Default)]
pub struct Launch {
    pub env: Vec<(String, String)>,
    /// Inherited variables that would contradict the words.
    pub unset: Vec<&'static str>,
    pub words: Vec<String>,
    /// A list of hosts, to be written at the path beside it.
    pub host_file: Option<String>,
    pub host_file_path: PathBuf,
}

impl Launch {
    /// As it would be typed, word by word.
    pub fn to_words(&self) -> Vec<String> {
        let settings = self
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let env = (!self.env.is_empty()).then(|| "env".into());
        env.into_iter()
            .chain(settings)
            .chain(self.words.clone())
            .collect()
    }

    fn add(&mut self, words: impl IntoIterator<Item = impl ToString>) {
        self.words
            .extend(words.into_iter().map(|word| word.to_string()));
    }

    fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }
}

/// Beyond this many, hosts go in a file: one argument can only be so long.
const MOST_HOSTS_IN_LINE: usize = 128;

#[derive(Clone, Debug)]
enum Kind {
    OpenMpi { major: u32 },
    Hydra { is_intel: bool },
    Slurm { plugin: Option<&'static str> },
    Template(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Launcher {
    /// What `--launcher` takes to find this one again.
    pub name: String,
    pub version: String,
    pub program: PathBuf,
    kind: Kind,
}

const MPI_LAUNCHERS: [&str; 5] = [
    "mpirun",
    "mpiexec",
    "mpirun.openmpi",
    "mpiexec.hydra",
    "mpiexec.mpich",
];

impl Launcher {
    /// Finds the launcher that `--launcher` names.
    pub fn named(name: &str) -> Result<Self> {
        let missing = |what: &str| {
            let advice = "load your MPI module, or give --launcher a path or a template";
            CannotLaunch::new(format!("{what} is not on the PATH"), advice).into()
        };
        let mut on_path = MPI_LAUNCHERS.into_iter().filter_map(Self::identify);
        let in_allocation = std::env::var_os("SLURM_JOB_ID").is_some();
        match name {
            "auto" => (in_allocation.then(|| Self::identify("srun")).flatten())
                .or_else(|| on_path.next())
                .ok_or_else(|| missing("a known mpirun or mpiexec")),
            "openmpi" | "hydra" => on_path
                .find(|launcher| launcher.name == name)
                .ok_or_else(|| missing(&format!("the {name} launcher"))),
            "slurm" | "srun" => Self::identify("srun").ok_or_else(|| missing("srun")),
            _ if name.contains('{') => {
                let words = template::parse(name)?;
                Ok(Self {
                    name: name.into(),
                    version: String::new(),
                    program: programs::find(&words[0]).ok_or_else(|| missing(&words[0]))?,
                    kind: Kind::Template(words),
                })
            }
            _ => match Self::identify(name) {
                Some(launcher) => Ok(Self {
                    name: launcher.program.display().to_string(),
                    ..launcher
                }),
                None => bail!(
                    "--launcher {name}: give auto, openmpi, hydra, slurm, the path of one of those, \
                     or a template such as \"aprun -n {{ranks}}\""
                ),
            },
        }
    }

    /// Asks a program what it is.
    fn identify(program: &str) -> Option<Self> {
        let program = programs::find(program)?;
        let text = output_of(&program, &["--version"]);
        let first_line = text.lines().next()?.trim().to_string();
        let last_word = |line: &str| line.split_whitespace().last().unwrap_or("").to_string();
        let (name, version, kind) = if text.contains("Open MPI") || text.contains("OpenRTE") {
            let major = last_word(&first_line)
                .split('.')
                .next()?
                .parse()
                .unwrap_or(5);
            ("openmpi", first_line, Kind::OpenMpi { major })
        } else if text.contains("Intel(R) MPI") {
            ("hydra", first_line, Kind::Hydra { is_intel: true })
        } else if text.contains("HYDRA") {
            let number = text.lines().find(|line| line.contains("Version:"));
            let version = format!("Hydra {}", last_word(number.unwrap_or("")));
            ("hydra", version, Kind::Hydra { is_intel: false })
        } else if first_line.starts_with("slurm") || program.ends_with("srun") {
            let plugin = slurm::plugin(&program);
            ("slurm", first_line, Kind::Slurm { plugin })
        } else {
            return None;
        };
        Some(Self {
            name: name.into(),
            version,
            program,
            kind,
        })
    }

    /// Whether its exit status can be trusted to mean that every rank ended well.
    pub fn is_known(&self) -> bool {
        !matches!(self.kind, Kind::Template(_))
    }

    /// The launch of `command` on every rank.
    pub fn launch(&self, request: &Request, command: Vec<String>) -> Launch {
        let mut launch = Launch {
            host_file_path: request.host_file.into(),
            ..Launch::default()
        };
        launch.add([self.program.display()]);
        match &self.kind {
            Kind::OpenMpi { major } => {
                openmpi::arguments(&mut launch, request, *major, &self.program)
            }
            Kind::Hydra { is_intel } => hydra::arguments(&mut launch, request, *is_intel),
            Kind::Slurm { plugin } => slurm::arguments(&mut launch, request, *plugin),
            Kind::Template(words) => {
                return template::launch(launch, request, &words[1..], command);
            }
        }
        launch.add(request.args);
        launch.add(command);
        launch
    }
}

fn output_of(program: &Path, args: &[&str]) -> String {
    let output = Command::new(program)
        .args(args)
        .stdin(Stdio::null())
        .output();
    let text = |output: std::process::Output| [output.stdout, output.stderr].concat();
    String::from_utf8_lossy(&output.map(text).unwrap_or_default()).into()
}

fn lines(items: impl IntoIterator<Item = impl std::fmt::Display>) -> Option<String> {
    Some(items.into_iter().join("\n") + "\n")
}
