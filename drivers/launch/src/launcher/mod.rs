//! Launchers: each turns a placement into a command line.

mod allocation;
mod hydra;
mod openmpi;
mod slurm;
mod syntax;
mod template;
pub mod topology;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use protocol::runner::CannotLaunch;

use crate::programs;
pub use allocation::allocated_hosts;
pub use slurm::is_allocation_spent;
use syntax::{Identity, Syntax};
pub use syntax::{Launch, Payload, Request};
use template::Template;
pub use template::{fill, ignores_hosts};

/// Each knows its own program by what that prints for `--version`. A new launcher is one more.
const RECOGNISERS: [fn(&Path, &str) -> Option<Identity>; 3] =
    [openmpi::recognise, hydra::recognise, slurm::recognise];

#[derive(Clone)]
pub struct Launcher {
    /// What `--launcher` takes to find this one again.
    pub name: String,
    pub version: String,
    pub program: PathBuf,
    syntax: Arc<dyn Syntax>,
}

const PROGRAMS_TO_SEARCH: [&str; 5] = [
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
        let mut on_path = PROGRAMS_TO_SEARCH.into_iter().filter_map(Self::identify);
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
                let (program, template) = Template::parse(name)?;
                Ok(Self {
                    name: name.into(),
                    version: String::new(),
                    program: programs::find(&program).ok_or_else(|| missing(&program))?,
                    syntax: Arc::new(template),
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
        let text = programs::output_of(&program, &["--version"]);
        let identity = RECOGNISERS
            .iter()
            .find_map(|recognise| recognise(&program, &text))?;
        Some(Self {
            name: identity.name.into(),
            version: identity.version,
            program,
            syntax: identity.syntax,
        })
    }

    pub fn launch(&self, request: &Request) -> Launch {
        let mut launch = Launch::default();
        launch.add([self.program.display()]);
        self.syntax.arguments(&mut launch, request);
        launch.add(request.args);
        launch.add(&request.command);
        self.syntax.after_command(&mut launch, request);
        launch
    }
}
