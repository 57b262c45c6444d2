//! What can be wrong with a mesh file, and where.

use std::fmt;
use std::path::PathBuf;

/// Why a file is not a usable mesh.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), place.map(|place| format!(", {place}")).unwrap_or_default())]
pub struct Error {
    pub path: PathBuf,
    pub place: Option<Place>,
    pub cause: String,
}

/// Where in a file something is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Line(usize),
    Byte(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Byte(byte) => write!(f, "byte {byte}"),
        }
    }
}

/// A cause, and the offset in the file that it concerns.
pub(super) struct Fault {
    pub offset: Option<usize>,
    pub cause: String,
}

impl Fault {
    pub fn at(offset: usize, cause: impl Into<String>) -> Self {
        Self {
            offset: Some(offset),
            cause: cause.into(),
        }
    }

    pub fn in_file(cause: impl Into<String>) -> Self {
        Self {
            offset: None,
            cause: cause.into(),
        }
    }
}
