//! What a Krylov method is set to do, and how it ended.

/// What PETSc will run, after all options.
pub struct Method {
    pub krylov: String,
    pub preconditioner: String,
    pub limits: Limits,
    pub norm: Norm,
}

/// What the method measures to tell that it has converged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Norm {
    /// The residual of the system itself.
    Unpreconditioned,
    Preconditioned,
    Natural,
    None,
}

/// When to stop: at a residual of `rtol` times the first or of `atol`, or after so many iterations.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub rtol: f64,
    pub atol: f64,
    pub iterations: u64,
}

pub struct Finish {
    pub iterations: u64,
    pub residual: f64,
    pub stop: Stop,
    /// PETSc's name for why it stopped.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Converged,
    OutOfIterations,
    Breakdown,
}

/// The Krylov method for a preconditioner. Conjugate gradients need one that is symmetric and positive
/// definite, which incomplete factorisations and restricted Schwarz methods need not be.
pub(crate) fn krylov_for(preconditioner: &str) -> &'static std::ffi::CStr {
    match preconditioner {
        "shell" | "none" | "jacobi" | "pbjacobi" | "sor" | "gamg" | "hypre" | "ml" | "icc"
        | "cholesky" | "lu" | "redundant" => c"cg",
        _ => c"gmres",
    }
}
