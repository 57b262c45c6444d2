//! What one finished solve measured.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The result of a solve, the same on every rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Solved {
    /// Why the answer is wrong; `None` when every check held.
    pub failure: Option<String>,
    /// The checks that were made and held. Empty in version 1 of the journal, which did not list them.
    #[serde(default)]
    pub checks: Vec<Check>,
    /// What the user should know of a solve that passed, such as that there was nothing to solve.
    #[serde(default)]
    pub notes: Vec<String>,
    pub ranks: u32,
    pub nodes: u32,
    pub threads: u32,
    pub cells: u64,
    /// Boundary nodes included.
    pub unknowns: u64,
    /// The largest rank's cells over the mean.
    pub balance: f64,
    pub empty_ranks: u32,
    /// The most neighbours that any rank has.
    pub neighbours: u32,
    /// The most bytes that any rank sends in one halo exchange.
    pub halo_bytes: u64,
    /// Operator, Krylov method, preconditioner and instruction set, after all options applied.
    pub method: String,
    pub iterations: u64,
    pub operator_applications: u64,
    /// The true residual over the right-hand side.
    pub residual: f64,
    pub l2_error: Option<f64>,
    pub solution_integral: f64,
    /// A hash of the solution; `None` when the options are not exact.
    pub fingerprint: Option<String>,
    /// A hash of all that the fingerprint depends on, under which known fingerprints are listed.
    #[serde(default)]
    pub case_id: String,
    /// Hashes of the residual norms so far, to find where two exact runs part. Entry `i` covers
    /// iterations up to `i * history_stride`; the stride is 1 unless the run is very long.
    #[serde(rename = "trail")]
    pub residual_history: Vec<u32>,
    #[serde(rename = "trail_stride")]
    pub history_stride: u64,
    pub seconds: Seconds,
    /// Some host ran more threads than it has cores, so `seconds` says nothing about scaling.
    pub oversubscribed: bool,
    /// Peak resident memory, summed over the ranks.
    pub peak_bytes: u64,
}

/// Something that a solve compared, and that would have made it `wrong` had it differed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    Arithmetic,
    Checksums,
    Reductions,
    Product,
    Tolerance,
    Recurrence,
    Descent,
    ExactSolution,
    Repeat,
    /// The fingerprint is the one that `inputs/fingerprints.tsv` lists for this `case_id`.
    KnownFingerprint,
    ReadBack,
}

/// What was compared with what.
impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Arithmetic => "each rank's arithmetic against a known answer",
            Self::Checksums => "Shakedown's halos and sums against their checksums",
            Self::Reductions => "PETSc's dot products against exact sums",
            Self::Product => "PETSc's matrix product against Shakedown's",
            Self::Tolerance => "the true residual against the tolerance",
            Self::Recurrence => "the true residual against the Krylov method's own",
            Self::Descent => "the unconverged solution against the initial guess",
            Self::ExactSolution => "the discretisation against the exact solution",
            Self::Repeat => "the solution against a repeat of the solve",
            Self::KnownFingerprint => "the fingerprint against the known one",
            Self::ReadBack => "each file, read back, against what was written",
        })
    }
}

/// Wall time. The first three are the slowest rank's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seconds {
    /// From MPI start-up to the Krylov solve, the mesh and preconditioner included.
    pub setup: f64,
    pub solve: f64,
    /// The Krylov method's own operator applications, halo included.
    pub operator: f64,
    /// `solve` less `halo_wait` and `reductions`.
    pub compute: Spread,
    pub halo_wait: Spread,
    pub reductions: Spread,
    pub io: Spread,
}

/// One quantity over the ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub mean: f64,
    pub max: f64,
}
