//! Reads Gmsh's MSH 2.2 and 4.1 files, ASCII or binary.

mod clean;
mod cursor;
mod element_type;
mod error;
mod groups;
mod orient;
mod sections;

use std::fs;
use std::path::Path;

use crate::coarse::CoarseMesh;
use cursor::Cursor;
pub use error::{Error, Place};
use groups::Groups;

/// Reads the cells of the highest dimension, each once and in file order, and the corners that they use,
/// in order of tag.
pub fn read(path: &Path) -> Result<CoarseMesh, Error> {
    read_into(path, None)
}

/// Also reads the physical groups.
pub fn read_with_groups(path: &Path) -> Result<CoarseMesh, Error> {
    read_into(path, Some(Groups::default()))
}

fn read_into(path: &Path, groups: Option<Groups>) -> Result<CoarseMesh, Error> {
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
    sections::read(&mut cursor, groups)
        .and_then(clean::clean)
        .map_err(|fault| error(fault.offset.map(|offset| cursor.place(offset)), fault.cause))
}
