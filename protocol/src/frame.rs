//! One frame of a rank's stack.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// Demangled; the address, where the code has no name.
    pub function: String,
    pub source: Option<Source>,
    /// The file name of the executable or shared library.
    pub object: String,
    pub owner: Owner,
}

/// Whose code a frame runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Owner {
    /// The user's own.
    Program,
    /// The MPI library's own.
    Mpi,
    /// A language's runtime, an installed library, or whatever runs inside an MPI call.
    Library,
}

/// A line of source code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Source {
    pub path: String,
    pub line: u32,
}

/// "halo.f90:47", without the folder.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.path.rsplit('/').next().unwrap_or_default();
        write!(f, "{name}:{}", self.line)
    }
}

/// "exchange at /src/halo.f90:47 (simulator)".
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.function)?;
        if let Some(Source { path, line }) = &self.source {
            write!(f, " at {path}:{line}")?;
        }
        write!(f, " ({})", self.object)
    }
}

/// The innermost line of the user's own code in `stack`, which lists the innermost frame first.
pub fn own_source(stack: &[Frame]) -> Option<&Source> {
    let mut own = stack.iter().filter(|frame| frame.owner == Owner::Program);
    own.find_map(|frame| frame.source.as_ref())
}
