//! The files that end every campaign.

use std::fs;
use std::path::Path;

use anyhow::Result;
use protocol::audit::Audit;
use protocol::isolation::{PROGRAM, SCRIPT};
use protocol::journal::FORMAT;
use serde::Serialize;

use crate::files::{Access, replace, write};
use crate::folder::Folder;
use crate::html::{self, Location};
use crate::{csv, junit, publish, summary};

pub const PAGE: &str = "report.html";
pub const SUMMARY: &str = "summary.json";

/// Writes every report into the run folder at `path`, from its journal.
pub fn finish(path: &Path) -> Result<Folder> {
    let folder = Folder::read(path)?;
    for found in &folder.isolations {
        let Some(script) = found.script().map(|name| path.join(name)) else {
            continue;
        };
        match &found.scripts {
            Some(scripts) => write(&script, Access::OwnersScript, |file| {
                Ok(file.write_all(scripts.owners.as_bytes())?)
            })?,
            // Version 0.1's script makes way for that of a later isolation.
            None if !script.exists() => drop(fs::rename(path.join(SCRIPT), script)),
            None => {}
        }
    }
    // In format 1 these files are the only record of a finding.
    if folder.journal.header.format == FORMAT {
        findings(&folder, path)?;
    }
    reports(&folder, path)?;
    Ok(folder)
}

/// Writes what `isolate`, `audit` or `accept` found into the folder `to`.
pub(crate) fn findings(folder: &Folder, to: &Path) -> Result<()> {
    fn json(path: &Path, record: &impl Serialize) -> Result<()> {
        replace(path, serde_json::to_string_pretty(record)? + "\n")
    }
    // An earlier isolation's must not pass for the latest one's.
    if folder.isolations.iter().any(|found| found.source.is_some()) {
        let _ = fs::remove_file(to.join(PROGRAM));
    }
    for found in &folder.isolations {
        json(&to.join(found.record()), &found.isolation)?;
        if let Some((name, source)) = found.program().zip(found.source.as_ref()) {
            replace(&to.join(name), source)?;
        }
    }
    if let Some(audit) = &folder.journal.audit {
        for (index, defect) in audit.defects.iter().enumerate() {
            if let Some(source) = &defect.source {
                let path = to.join(Audit::reproducer(index));
                fs::create_dir_all(path.with_file_name(""))?;
                replace(&path, source)?;
            }
        }
        let mut summary = serde_json::to_value(audit)?;
        summary["verdict"] = audit.verdict().into();
        json(&to.join(SUMMARY), &summary)?;
    }
    folder
        .acceptance
        .iter()
        .try_for_each(|found| json(&to.join(SUMMARY), found))
}

pub(crate) fn reports(folder: &Folder, to: &Path) -> Result<()> {
    if folder.acceptance.is_none() && folder.journal.audit.is_none() {
        let sweep = folder.sweep();
        write(&to.join(SUMMARY), Access::Public, |file| {
            summary::write(&sweep, file)
        })?;
        replace(&to.join("table.md"), publish::markdown(&sweep))?;
        replace(&to.join("table.tex"), publish::latex(&sweep))?;
    }
    write(&to.join("results.csv"), Access::Public, |file| {
        csv::write(folder, file)
    })?;
    replace(&to.join("junit.xml"), junit::render(folder))?;
    replace(
        &to.join(PAGE),
        html::render(std::slice::from_ref(folder), Location::InFolder),
    )
}

/// Writes one page with the folders laid over each other.
pub fn write_page(folders: &[Folder], file: &Path) -> Result<()> {
    replace(file, html::render(folders, Location::Elsewhere))
}
