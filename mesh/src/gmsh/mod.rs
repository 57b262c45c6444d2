//! Reads Gmsh's MSH 2.2 and 4.1 files, ASCII or binary.

mod clean;
mod cursor;
mod element_type;
mod orient;
mod sections;

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::coarse::CoarseMesh;
use cursor::Cursor;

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
struct Fault {
    offset: Option<usize>,
    cause: String,
}

impl Fault {
    fn at(offset: usize, cause: impl Into<String>) -> Self {
        Self {
            offset: Some(offset),
            cause: cause.into(),
        }
    }

    fn in_file(cause: impl Into<String>) -> Self {
        Self {
            offset: None,
            cause: cause.into(),
        }
    }
}

/// Reads the cells of the highest dimension, each once and in file order, and the corners that they use,
/// in order of tag.
pub fn read(path: &Path) -> Result<CoarseMesh, Error> {
    let error = |place, cause| Error {
        path: path.to_owned(),
        place,
        cause,
    };
    let unreadable = |cause| error(None, format!("cannot read the mesh: {cause}"));
    // A pipe or a device could be read for ever, and only by one rank.
    if !fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err(error(None, "a mesh must be a regular file".into()));
    }
    let bytes = fs::read(path).map_err(unreadable)?;
    let mut cursor = Cursor::new(&bytes);
    sections::read(&mut cursor)
        .and_then(clean::clean)
        .map_err(|fault| error(fault.offset.map(|offset| cursor.place(offset)), fault.cause))
}
