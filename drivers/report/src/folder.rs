//! A run folder, read into memory in the public form from which every report is made.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::chain;
use protocol::acceptance::{Acceptance, ClusterVerdict};
use protocol::isolation::{self, Isolated, Isolation};
use protocol::journal::{Campaign, Journal};
use protocol::secret::{Redactor, looks_secret};

use crate::repro;
use crate::sweep::Sweep;

#[derive(Clone, Debug, Default)]
pub struct Folder {
    pub path: PathBuf,
    /// The last part of the path.
    pub name: String,
    /// With only the values that are known to be safe.
    pub journal: Journal,
    /// Present exactly when `accept` made the folder.
    pub acceptance: Option<Acceptance>,
    /// Oldest first.
    pub isolations: Vec<IsolationReport>,
    /// For the files of the runs.
    pub(crate) redactor: Redactor,
}

/// What one isolation found.
#[derive(Clone, Debug)]
pub struct IsolationReport {
    pub isolation: Isolation,
    /// In the names of its files. The latest has none.
    number: Option<usize>,
    /// Version 0.1 kept its script in the file only.
    pub(crate) scripts: Option<Scripts>,
    /// The text of `repro.c`.
    pub(crate) source: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Scripts {
    pub owners: String,
    pub public: String,
}

impl IsolationReport {
    fn file(&self, name: &str) -> String {
        self.number.map_or(name.into(), |number| {
            name.replace('.', &format!("-{number}."))
        })
    }

    pub fn record(&self) -> String {
        self.file(isolation::FILE)
    }

    /// `None` if the failure was not seen again.
    pub fn script(&self) -> Option<String> {
        self.isolation
            .reproducer
            .as_ref()
            .map(|_| self.file(isolation::SCRIPT))
    }

    /// The reproducer in C, which only some isolations have.
    pub fn program(&self) -> Option<String> {
        self.source.as_ref().map(|_| self.file(isolation::PROGRAM))
    }

    pub fn files(&self) -> impl Iterator<Item = String> {
        chain!(self.program(), self.script(), [self.record()])
    }
}

/// A redactor that also knows the credentials of this shell, which a program inherits and may print.
pub(crate) fn redactor() -> Redactor {
    let mut redactor = Redactor::default();
    for (name, value) in repro::variables() {
        if value.len() >= 8 && !value.starts_with('/') && looks_secret(&name, &value) {
            redactor.watch_for(&value);
        }
    }
    redactor
}

fn found(journal: &Journal) -> impl Iterator<Item = (&Isolated, usize)> {
    let logs = journal.isolations.iter().zip(1..);
    logs.filter_map(|(log, number)| Some((log.found.as_ref()?, number)))
}

impl Folder {
    pub fn read(path: &Path) -> Result<Self> {
        let mut journal = launch::folder::read(path)?;
        let private: Vec<_> = found(&journal).map(|(found, _)| found.clone()).collect();
        let private_site = journal.header.site.clone();
        let mut redactor = redactor();
        redactor.journal(&mut journal);
        match journal.header.campaign {
            Campaign::Accept => journal.acceptance = Some(planners::accept::so_far(&journal)),
            Campaign::Audit => drop(journal.audit.get_or_insert_default()),
            Campaign::Sweep | Campaign::Doctor => planners::sweep::judge(&mut journal),
        }
        let latest = found(&journal).last().map(|(_, number)| number);
        let isolations = found(&journal)
            .zip(private)
            .map(|((found, number), private)| IsolationReport {
                isolation: repro::with_commands(found, &journal.header.site),
                source: found.program.clone(),
                number: Some(number).filter(|_| Some(number) != latest),
                scripts: repro::script(&private, &private_site, &journal)
                    .zip(repro::script(found, &journal.header.site, &journal))
                    .map(|(owners, public)| Scripts { owners, public }),
            });
        let name = path
            .canonicalize()?
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        Ok(Self {
            name,
            path: path.to_owned(),
            acceptance: journal.acceptance.clone(),
            isolations: isolations.collect(),
            journal,
            redactor,
        })
    }

    /// Whether this file of the folder is worth a link.
    pub fn has_text_in(&self, file: &str) -> bool {
        self.path
            .join(file)
            .metadata()
            .is_ok_and(|file| file.len() > 0)
    }

    pub fn sweep(&self) -> Sweep<'_> {
        Sweep::new(&self.journal)
    }

    /// The `verdict` of `summary.json`.
    pub fn verdict(&self) -> String {
        match (&self.acceptance, &self.journal.audit) {
            (Some(acceptance), _) => acceptance.verdict.to_string(),
            (_, Some(audit)) => audit.verdict().into(),
            _ => self.sweep().status().to_string(),
        }
    }

    /// Whether everything that was planned has run and passed.
    pub fn passed(&self) -> bool {
        match (&self.acceptance, &self.journal.audit) {
            (Some(acceptance), _) => acceptance.verdict == ClusterVerdict::Pass,
            (_, Some(audit)) => audit.passed(),
            _ => self.sweep().passed(),
        }
    }

    /// The whole result in a sentence or two.
    pub fn headline(&self) -> String {
        let Some(acceptance) = &self.acceptance else {
            let audit = self.journal.audit.as_ref();
            return audit.map_or_else(|| self.sweep().headline(), crate::audit::headline);
        };
        crate::acceptance::tally(acceptance)
    }
}
