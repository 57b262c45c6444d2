//! A case: what to solve and how. One struct serves as flags, as a TOML file and in the journal.

mod sizes;

use std::fmt;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use sizes::{Cells, Count};

/// Every setting is optional, so that flags can be laid over a file. The methods give the defaults.
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[command(next_help_heading = "The case (each flag is also a key of the case file)", about = None, long_about = None)]
pub struct Case {
    /// Unit cube with this many cells a side [default: 32]
    #[arg(long, value_name = "N|NX,NY,NZ")]
    pub cells: Option<Cells>,
    /// Deform the cube with the Kershaw map; 1 is undeformed
    #[arg(long, value_name = "EPS")]
    pub kershaw: Option<f64>,
    /// A Gmsh mesh instead of the cube
    #[arg(long, value_name = "FILE.msh")]
    pub mesh: Option<PathBuf>,
    /// Refine the mesh uniformly K times
    #[arg(long, value_name = "K")]
    pub refine: Option<u32>,
    /// Choose the cells or refinement that come nearest to this many unknowns, such as 2M
    #[arg(long, value_name = "N")]
    pub unknowns: Option<Count>,
    /// Like --unknowns, but for each rank: weak scaling
    #[arg(long, value_name = "N")]
    pub unknowns_per_rank: Option<Count>,
    /// [default: poisson]
    #[arg(long)]
    pub problem: Option<Problem>,
    /// Polynomial order [default: 1]
    #[arg(long, value_name = "P")]
    pub order: Option<usize>,
    /// Gauss points a direction [default: P + 1]
    #[arg(long, value_name = "Q")]
    pub quadrature: Option<usize>,
    /// [default: matrix-free on hexahedra, else assembled]
    #[arg(long)]
    pub operator: Option<Operator>,
    /// multigrid, jacobi, none, gamg, hypre or any other PETSc type [default: multigrid where it applies]
    #[arg(long, value_name = "NAME")]
    pub pc: Option<String>,
    /// True residual to reach, relative to the right-hand side [default: 1e-8]
    #[arg(long, value_name = "X")]
    pub rtol: Option<f64>,
    /// Make exactly N iterations, starting over on convergence
    #[arg(long, value_name = "N")]
    pub iterations: Option<u64>,
    /// [default: geometric]
    #[arg(long)]
    pub partitioner: Option<Partitioner>,
    /// A rank for each cell, as METIS writes it; {ranks} in the name stands for the count
    #[arg(long, value_name = "FILE")]
    pub partition: Option<PathBuf>,
    /// Give rank 0 this many times the mean load
    #[arg(long, value_name = "FACTOR")]
    pub imbalance: Option<f64>,
    /// How halos travel [default: nonblocking]
    #[arg(long)]
    pub halo: Option<HaloMethod>,
    /// Threads a rank [default: 1]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Instruction set of the kernels [default: the widest that the processor has]
    #[arg(long)]
    pub simd: Option<Simd>,
    /// Options for PETSc, such as "-ksp_type gmres -ksp_monitor"
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    pub petsc: Option<String>,
    /// Write the solution, with an XDMF file beside it
    #[arg(long, value_name = "FILE.h5")]
    pub output: Option<PathBuf>,
    /// Take implicit time steps up to step N
    #[arg(long, value_name = "N")]
    pub steps: Option<u64>,
    /// Save the state after each step
    #[arg(long, value_name = "FILE.h5")]
    pub checkpoint: Option<PathBuf>,
    /// Continue from a checkpoint, on any rank count
    #[arg(long, value_name = "FILE.h5")]
    pub restart: Option<PathBuf>,
}

/// A case as the command line gives it: a file, with flags laid over it.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct CaseArgs {
    /// A case file; flags win over its keys
    #[arg(value_name = "CASE.toml", help_heading = "Arguments")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub flags: Case,
}

/// Bad input, in words for the user.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadCase(pub String);

impl CaseArgs {
    /// The checked case, with absolute paths so that it means the same in any folder.
    pub fn resolve(&self) -> Result<Case, BadCase> {
        let base = self.file.as_deref().map(Case::read).transpose()?;
        let flags = self.flags.clone().anchored(Path::new("."));
        let case = flags.over(base.unwrap_or_default());
        case.check()?;
        Ok(case)
    }
}

impl Case {
    fn read(path: &Path) -> Result<Self, BadCase> {
        let bad = |cause: &dyn fmt::Display| BadCase(format!("{}: {cause}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|error| bad(&error))?;
        let case: Self = toml::from_str(&text).map_err(|error| bad(&error))?;
        if case == Self::default() {
            return Err(bad(&"the case file holds no settings"));
        }
        Ok(case.anchored(path.parent().unwrap_or(Path::new("."))))
    }

    fn anchored(mut self, folder: &Path) -> Self {
        let paths = [
            &mut self.mesh,
            &mut self.partition,
            &mut self.output,
            &mut self.checkpoint,
            &mut self.restart,
        ];
        for path in paths.into_iter().flatten() {
            let joined = folder.join(&path);
            *path = std::path::absolute(&joined).unwrap_or(joined);
        }
        self
    }

    fn settings(&self) -> Map<String, Value> {
        let Ok(Value::Object(mut settings)) = serde_json::to_value(self) else {
            unreachable!("a checked case is a JSON object")
        };
        settings.retain(|_, value| !value.is_null());
        settings
    }

    /// These settings, and those of `base` where these are silent. A size or a partition given
    /// here replaces the one in `base`, in whichever way that was given.
    pub fn over(self, mut base: Self) -> Self {
        if self.cells.is_some()
            || self.refine.is_some()
            || self.unknowns.or(self.unknowns_per_rank).is_some()
        {
            (base.unknowns, base.unknowns_per_rank) = (None, None);
        }
        if self.unknowns.or(self.unknowns_per_rank).is_some() {
            (base.cells, base.refine) = (None, None);
        }
        if self.cells.is_some() {
            (base.mesh, base.refine) = (None, None);
        }
        if self.mesh.is_some() {
            (base.cells, base.kershaw) = (None, None);
        }
        if self.partitioner.is_some() || self.partition.is_some() {
            (base.partitioner, base.partition) = (None, None);
        }
        macro_rules! lay_over {
            ($($key:ident)*) => { Self { $($key: self.$key.or(base.$key)),* } };
        }
        lay_over!(cells kershaw mesh refine unknowns unknowns_per_rank problem order quadrature operator pc rtol iterations partitioner partition imbalance halo threads simd petsc output steps checkpoint restart)
    }

    /// The flags that give this case to `shakedown solve`.
    pub fn to_args(&self) -> Vec<String> {
        let flag = |(key, value)| match value {
            Value::String(text) => format!("--{key}={text}"),
            number => format!("--{key}={number}"),
        };
        self.settings().into_iter().map(flag).collect()
    }

    /// Whether every rank count solves the same problem, so that fingerprints compare.
    pub fn is_same_at_every_count(&self) -> bool {
        self.unknowns_per_rank.is_none()
    }

    pub fn problem(&self) -> Problem {
        self.problem.unwrap_or(Problem::Poisson)
    }

    pub fn order(&self) -> usize {
        self.order.unwrap_or(1)
    }

    pub fn quadrature(&self) -> usize {
        self.quadrature.unwrap_or(self.order() + 1)
    }

    pub fn rtol(&self) -> f64 {
        self.rtol.unwrap_or(1e-8)
    }

    pub fn threads(&self) -> usize {
        self.threads.unwrap_or(1)
    }

    /// Refuses what is wrong whatever the mesh holds.
    fn check(&self) -> Result<(), BadCase> {
        let within =
            |value: Option<f64>, low, high| value.is_none_or(|x| (low..=high).contains(&x));
        let sizes = [
            self.cells.is_some() || self.refine.is_some(),
            self.unknowns.is_some(),
            self.unknowns_per_rank.is_some(),
        ];
        let order = self.order();
        let paths = [
            &self.mesh,
            &self.partition,
            &self.output,
            &self.checkpoint,
            &self.restart,
        ];
        let rules = [
            ((1..=8).contains(&order), "--order must be 1 to 8"),
            (
                order > 8 || (order + 1..=order + 2).contains(&self.quadrature()),
                "--quadrature must be the order plus 1 or plus 2",
            ),
            (
                within(self.kershaw, 1e-3, 1.0),
                "--kershaw must be 0.001 to 1",
            ),
            (
                self.rtol() < 1.0 && self.rtol() > 0.0,
                "--rtol must lie between 0 and 1",
            ),
            (
                self.rtol() >= 1e-15,
                "--rtol is below 1e-15, which double precision cannot reach",
            ),
            (
                within(self.imbalance, 1.0, 1e6),
                "--imbalance must be 1 to 1000000",
            ),
            (
                (1..=1024).contains(&self.threads()),
                "--threads must be 1 to 1024",
            ),
            (
                self.refine.is_none_or(|times| times <= 16),
                "--refine must be 0 to 16",
            ),
            (self.iterations != Some(0), "--iterations must be 1 or more"),
            (self.steps != Some(0), "--steps must be 1 or more"),
            (
                self.mesh.is_none() || (self.cells.is_none() && self.kershaw.is_none()),
                "--cells and --kershaw describe the cube, so they do not go with --mesh",
            ),
            (
                sizes.iter().filter(|&&given| given).count() <= 1,
                "give the size once: --cells or --refine, --unknowns, or --unknowns-per-rank",
            ),
            (
                self.partition.is_none()
                    || (self.partitioner.is_none() && self.imbalance.is_none()),
                "--partition gives every cell its rank, so it does not go with --partitioner or --imbalance",
            ),
            (
                self.steps.is_some() || (self.checkpoint.is_none() && self.restart.is_none()),
                "--checkpoint and --restart need --steps",
            ),
            (
                self.output.is_none()
                    || (self.output != self.checkpoint && self.output != self.restart),
                "--output would overwrite the checkpoint: give it another name",
            ),
            (
                self.mesh.is_none() || self.problem() != Problem::Minife,
                "--problem minife is posed on the cube, so it does not go with --mesh",
            ),
            (
                paths
                    .into_iter()
                    .flatten()
                    .all(|path| path.to_str().is_some()),
                "file names must be UTF-8",
            ),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, message)) => Err(BadCase(message.into())),
            None => Ok(()),
        }
    }
}

macro_rules! choices {
    ($($name:ident { $($(#[$doc:meta])* $choice:ident),* $(,)? })*) => {$(
        #[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name { $($(#[$doc])* $choice),* }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

choices! {
    Problem { Poisson, Elasticity, UnitLoad, Minife, Patch }
    Operator { MatrixFree, Assembled, Petsc }
    Partitioner { Geometric, Graph, Random }
    HaloMethod { Nonblocking, Persistent, Sendrecv, Neighbor, Datatype, Rma }
    Simd { Avx512, Avx2, Neon, Portable }
}
