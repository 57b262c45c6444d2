//! Terminal tables, HTML, CSV and JUnit. Every report is a pure function of a run folder.
//!
//! A campaign ends with [`finish`], which writes the files. Text for the terminal carries colours:
//! print it through `anstream`, which drops them in a log and under `NO_COLOR`.

pub mod acceptance;
pub mod bundle;
mod columns;
mod compare;
mod csv;
pub mod finding;
mod folder;
mod html;
mod junit;
pub mod repro;
mod scaling;
pub mod shell;
pub mod solve;
mod summary;
pub mod sweep;
pub mod terminal;
pub mod traffic;
mod variants;

pub use folder::{Folder, SUMMARY, replace};

use std::path::Path;

use anyhow::Result;

/// The name of the page in a run folder.
pub const PAGE: &str = "report.html";

/// Writes `results.csv`, `junit.xml`, `report.html` and a sweep's `summary.json` into the run folder
/// at `path`, from its journal, its `isolation.json` and the `summary.json` of an acceptance run.
pub fn finish(path: &Path) -> Result<Folder> {
    let folder = Folder::read(path)?;
    if folder.acceptance.is_none() {
        folder::replace(&path.join(folder::SUMMARY), summary::render(&folder)?)?;
    }
    folder::replace(&path.join("results.csv"), csv::render(&folder)?)?;
    folder::replace(&path.join("junit.xml"), junit::render(&folder))?;
    let page = html::render(std::slice::from_ref(&folder), true);
    folder::replace(&path.join(PAGE), page)?;
    Ok(folder)
}

/// Writes one page with the folders laid over each other.
pub fn write_page(folders: &[Folder], file: &Path) -> Result<()> {
    folder::replace(file, html::render(folders, false))
}
