//! A run folder, read into memory.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use protocol::acceptance::{self, Acceptance, ClusterVerdict};
use protocol::isolation::{self, Isolation};
use protocol::journal::Journal;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::sweep::Sweep;

pub const SUMMARY: &str = "summary.json";

#[derive(Clone, Debug, Default)]
pub struct Folder {
    pub path: PathBuf,
    pub journal: Journal,
    /// Present exactly when `accept` made the folder.
    pub acceptance: Option<Acceptance>,
    pub isolation: Option<Isolation>,
}

impl Folder {
    pub fn read(path: &Path) -> Result<Self> {
        let journal = launch::folder::read(path)?;
        let acceptance = match journal.header.campaign {
            protocol::journal::Campaign::Accept => Some(
                record(&path.join(SUMMARY), acceptance::VERSION)?.with_context(|| {
                    format!(
                        "{}: the acceptance run has not finished, so there is nothing to report",
                        path.display()
                    )
                })?,
            ),
            _ => None,
        };
        let isolation = record(&path.join(isolation::FILE), isolation::VERSION)?;
        Ok(Self {
            path: path.to_owned(),
            journal,
            acceptance,
            isolation,
        })
    }

    pub fn sweep(&self) -> Sweep<'_> {
        Sweep::new(&self.journal)
    }

    /// The last part of the path.
    pub fn name(&self) -> String {
        let path = self
            .path
            .canonicalize()
            .unwrap_or_else(|_| self.path.clone());
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }

    /// The `verdict` of `summary.json`.
    pub fn verdict(&self) -> String {
        match &self.acceptance {
            Some(acceptance) => acceptance.verdict.to_string(),
            None => self.sweep().status().to_string(),
        }
    }

    /// Whether everything that was planned has run and passed.
    pub fn passed(&self) -> bool {
        match &self.acceptance {
            Some(acceptance) => acceptance.verdict == ClusterVerdict::Pass,
            None => self.sweep().passed(),
        }
    }

    /// The whole result in a sentence or two.
    pub fn headline(&self) -> String {
        let Some(acceptance) = &self.acceptance else {
            return self.sweep().headline();
        };
        let mut headline = crate::acceptance::tally(acceptance);
        if acceptance
            .failures
            .iter()
            .any(|failure| failure.hosts.is_empty())
        {
            headline += ", and the cluster failed as a whole";
        }
        headline + "."
    }
}

fn record<T: DeserializeOwned>(path: &Path, version: u32) -> Result<Option<T>> {
    let read = || {
        let json: Value = serde_json::from_slice(&fs::read(path)?)?;
        ensure!(
            json["version"] == version,
            "this version reads format {version}, not {}",
            json["version"]
        );
        Ok(serde_json::from_value(json)?)
    };
    path.exists()
        .then(read)
        .transpose()
        .with_context(|| path.display().to_string())
}

/// Replaces the file at `path` only once the new one is whole.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let write = || {
        let path = std::path::absolute(path)?;
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(&path))?;
        file.write_all(contents.as_ref())?;
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
