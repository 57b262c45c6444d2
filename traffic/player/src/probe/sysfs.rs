//! Reads the files under /sys, any of which may be missing.

use std::path::{Path, PathBuf};
use std::str::FromStr;

pub fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().into())
}

/// The number that a file starts with, as in "16.0 GT/s PCIe".
pub fn number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    read(path)?.split(' ').next()?.parse().ok()
}

pub fn folders(parent: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}
