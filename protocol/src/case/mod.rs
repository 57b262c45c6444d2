//! A case: what to solve and how. One list of keys gives its flags, its TOML file and its journal entry.

mod groups;
mod key;
mod sizes;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::choice::Choice as _;
use crate::choices;
pub use groups::{ByGroup, Numbers};
pub use key::{Key, Takes};
pub use sizes::{Cells, Count};

/// Declares [`Case`] and [`Case::KEYS`]. A key's doc comment is the help of its flag.
macro_rules! keys {
    ($($(#[doc = $help:literal])+ $key:ident: $value:ty = $takes:expr,)*) => {
        /// Every setting is optional, so that flags can be laid over a file. The methods give the defaults.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        pub struct Case { $($(#[doc = $help])+ pub $key: Option<$value>),* }

        impl Case {
            pub const KEYS: &[Key<Self>] = &[$(Key {
                field: stringify!($key),
                help: concat!($($help),+),
                takes: { use Takes::*; $takes },
                set: |case, text| key::parse(text).map(|value| case.$key = Some(value)),
            }),*];

            fn or(self, base: Self) -> Self {
                Self { $($key: self.$key.or(base.$key)),* }
            }
        }
    };
}

keys! {
    /// Unit cube with this many cells a side [default: 32]
    cells: Cells = Word("N|NX,NY,NZ"),
    /// Deform the cube with the Kershaw map; 1 is undeformed
    kershaw: f64 = Word("EPS"),
    /// A Gmsh mesh instead of the cube; {ranks} in the name stands for the count
    mesh: PathBuf = File("FILE.msh"),
    /// Refine the mesh uniformly K times
    refine: u32 = Word("K"),
    /// Choose the cells or refinement that come nearest to this many unknowns, such as 2M
    unknowns: Count = Word("N"),
    /// Like --unknowns, but for each rank: weak scaling
    unknowns_per_rank: Count = Word("N"),
    /// [default: poisson]
    problem: Problem = Choice(Problem::listing),
    /// Your own problem: values or displacements on physical groups, such as "inlet=1; wall=0"
    fixed: ByGroup = Word("GROUP=U;..."),
    /// What flows in through physical groups, for each unit of area
    flux: ByGroup = Word("GROUP=Q;..."),
    /// The force on physical groups, for each unit of area
    traction: ByGroup = Word("GROUP=X,Y,Z;..."),
    /// The source, or the force for each unit of volume [default: 0]
    body_force: Numbers = Word("F|X,Y,Z"),
    /// The conductivity of each material [default: 1]
    conductivity: ByGroup = Word("GROUP=K;..."),
    /// Young's modulus and Poisson's ratio of each material [default: 2.6,0.3]
    elastic: ByGroup = Word("GROUP=E,NU;..."),
    /// Polynomial order [default: 1]
    order: usize = Word("P"),
    /// Gauss points a direction [default: P + 1]
    quadrature: usize = Word("Q"),
    /// [default: matrix-free where it pays, else assembled]
    operator: Operator = Choice(Operator::listing),
    /// multigrid, jacobi, none, gamg, hypre or any other PETSc type [default: multigrid]
    pc: String = Word("NAME"),
    /// True residual to reach, relative to the right-hand side [default: 1e-8]
    rtol: f64 = Word("X"),
    /// Make exactly N iterations, starting over on convergence
    iterations: u64 = Word("N"),
    /// [default: geometric]
    partitioner: Partitioner = Choice(Partitioner::listing),
    /// A rank for each cell, as METIS writes it; {ranks} in the name stands for the count
    partition: PathBuf = File("FILE"),
    /// Give rank 0 this many times the mean load
    imbalance: f64 = Word("FACTOR"),
    /// How halos travel [default: nonblocking]
    halo: HaloMethod = Choice(HaloMethod::listing),
    /// Threads a rank [default: 1]
    threads: usize = Word("N"),
    /// Instruction set of the kernels [default: the widest that the processor has]
    simd: Simd = Choice(Simd::listing),
    /// Options for PETSc, such as "-ksp_type gmres -ksp_monitor"
    petsc: String = Options("OPTIONS"),
    /// Write the solution, with an XDMF file beside it
    output: PathBuf = File("FILE.h5"),
    /// Take implicit time steps up to step N
    steps: u64 = Word("N"),
    /// Save the state after each step
    checkpoint: PathBuf = File("FILE.h5"),
    /// Continue from a checkpoint, on any rank count
    restart: PathBuf = File("FILE.h5"),
}

const RANKS: &str = "{ranks}";

/// Bad input, in words for the user.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadCase(pub String);

impl Case {
    /// The files that the case names.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let paths = [
            &mut self.mesh,
            &mut self.partition,
            &mut self.output,
            &mut self.checkpoint,
            &mut self.restart,
        ];
        paths.into_iter().flatten()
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
        self.or(base)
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
        self.unknowns_per_rank.is_none() && !self.has_a_mesh_for_each_count()
    }

    pub fn has_a_mesh_for_each_count(&self) -> bool {
        self.mesh
            .as_ref()
            .is_some_and(|path| path.to_string_lossy().contains(RANKS))
    }

    /// With the count in place of `{ranks}` in the names of files.
    pub fn for_ranks(&self, ranks: u32) -> Self {
        let mut case = self.clone();
        for path in case.paths_mut() {
            *path = path
                .to_string_lossy()
                .replace(RANKS, &ranks.to_string())
                .into();
        }
        case
    }

    pub fn problem(&self) -> Problem {
        self.problem.unwrap_or(Problem::Poisson)
    }

    /// Whether the loads and boundary values are the user's, and not those of a built-in problem.
    pub fn is_users_problem(&self) -> bool {
        let by_group = [
            &self.fixed,
            &self.flux,
            &self.traction,
            &self.conductivity,
            &self.elastic,
        ];
        by_group.iter().any(|values| values.is_some()) || self.body_force.is_some()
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
    pub fn check(&self) -> Result<(), BadCase> {
        let within =
            |value: Option<f64>, low, high| value.is_none_or(|x| (low..=high).contains(&x));
        let sizes = [
            self.cells.is_some() || self.refine.is_some(),
            self.unknowns.is_some(),
            self.unknowns_per_rank.is_some(),
        ];
        let order = self.order();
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
                !self.is_users_problem() || self.mesh.is_some(),
                "your own loads, fixed values and materials need a --mesh with physical groups",
            ),
            (
                !self.is_users_problem()
                    || matches!(self.problem(), Problem::Poisson | Problem::Elasticity),
                "your own loads, fixed values and materials go with --problem poisson or elasticity",
            ),
            (
                self.problem() == Problem::Elasticity
                    || (self.traction.is_none() && self.elastic.is_none()),
                "--traction and --elastic need --problem elasticity",
            ),
            (
                self.problem() != Problem::Elasticity
                    || (self.flux.is_none() && self.conductivity.is_none()),
                "--flux and --conductivity need --problem poisson",
            ),
            (
                self.clone().paths_mut().all(|path| path.to_str().is_some()),
                "file names must be UTF-8",
            ),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, message)) => Err(BadCase(message.into())),
            None => Ok(()),
        }
    }
}

choices! {
    pub enum Problem { Poisson, Elasticity, UnitLoad, Minife, Patch }
    pub enum Operator { MatrixFree, Assembled, Petsc }
    pub enum Partitioner { Geometric, Graph, Random }
    pub enum HaloMethod { Nonblocking, Persistent, Sendrecv, Neighbor, Datatype, Rma }
    pub enum Simd { Avx512, Avx2, Neon, Portable }
}
