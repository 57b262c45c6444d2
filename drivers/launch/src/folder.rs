//! A run folder, open for appending to its journal.

use std::fs::{File, TryLockError};
use std::io::{BufReader, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use protocol::experiment::{Experiment, RunId};
use protocol::isolation::{self, Isolated};
use protocol::journal::{self, Campaign, Entry, FILE_NAME, FORMAT, Header, Journal, SweepPlan};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct RunFolder {
    path: PathBuf,
    file: File,
    journal: Journal,
}

impl RunFolder {
    /// Makes the folder `out`, or one named by the campaign and the time. Nothing is overwritten.
    pub fn create(out: Option<&Path>, header: Header) -> Result<Self> {
        let started = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let path = match out {
            Some(path) => claim(path)?,
            None => claim_by_time(header.campaign, &started)?,
        };
        let file = File::options()
            .append(true)
            .create_new(true)
            .mode(0o600)
            .open(path.join(FILE_NAME));
        let file = file.with_context(|| format!("cannot start a journal in {}", path.display()))?;
        let header = Header {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            started,
            sweep: header.sweep.map(|plan| SweepPlan {
                variants: plan
                    .variants
                    .iter()
                    .map(Experiment::without_secrets)
                    .collect(),
                ..plan
            }),
            ..header
        };
        lock(&file, &path)?;
        let mut folder = Self {
            path,
            file,
            journal: Journal::default(),
        };
        if let Err(error) = folder.append(&header) {
            // Half a header could neither be resumed nor started over.
            let _ = std::fs::remove_file(folder.path.join(FILE_NAME));
            return Err(error);
        }
        folder.journal.header = header;
        Ok(folder)
    }

    /// Opens a folder to continue it.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.join(FILE_NAME);
        let file = File::options().read(true).append(true).open(&name);
        let file = file
            .with_context(|| format!("{} is no run folder: {}", path.display(), name.display()))?;
        lock(&file, path)?;
        let (journal, length) = read_lines(path)?;
        let mut folder = Self {
            path: path.into(),
            file,
            journal,
        };
        folder.end_with_whole_line(length)?;
        if folder.journal.header.format < FORMAT {
            // Format 1 was readable by all. Only its owner may change that.
            let _ = folder
                .file
                .set_permissions(std::fs::Permissions::from_mode(0o600));
            for entry in findings_of_format_1(path, &folder.journal)? {
                folder.record(entry)?;
            }
            folder.record(Entry::Format(FORMAT))?;
        }
        Ok(folder)
    }

    fn end_with_whole_line(&mut self, length: u64) -> std::io::Result<()> {
        let mut last = [0];
        self.file.set_len(length)?;
        self.file.read_exact_at(&mut last, length - 1)?;
        if last != *b"\n" {
            self.file.write_all(b"\n")?;
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Puts `experiment` on record as the next run.
    pub fn launch(&mut self, experiment: &Experiment) -> Result<RunId> {
        let run = self.journal.last_run + 1;
        let experiment = Box::new(experiment.without_secrets());
        self.record(Entry::Launched { run, experiment })?;
        Ok(run)
    }

    pub fn record(&mut self, entry: Entry) -> Result<()> {
        self.append(&entry)?;
        self.journal.apply(entry);
        Ok(())
    }

    /// Waits until the journal would outlive this host.
    pub fn secure(&self) -> Result<()> {
        self.file.sync_data().with_context(|| self.cannot_write())
    }

    fn append(&mut self, line: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(line)? + "\n";
        let whole = self.file.metadata()?.len();
        let written = self.file.write_all(line.as_bytes());
        if written.is_err() {
            // Half a line would spoil the next, should there be room again.
            let _ = self.file.set_len(whole);
        }
        written.with_context(|| self.cannot_write())
    }

    fn cannot_write(&self) -> String {
        let path = self.path.display();
        format!(
            "cannot write the journal in {path}; finished runs are kept, and --resume does the rest"
        )
    }
}

/// The journal of the run folder at `path`, which is left as it is.
pub fn read(path: &Path) -> Result<Journal> {
    let (mut journal, _) = read_lines(path)?;
    if journal.header.format < FORMAT {
        for entry in findings_of_format_1(path, &journal)? {
            journal.apply(entry);
        }
    }
    Ok(journal)
}

fn read_lines(folder: &Path) -> Result<(Journal, u64)> {
    let path = folder.join(FILE_NAME);
    let file = File::open(&path)
        .with_context(|| format!("{} is no run folder: {}", folder.display(), path.display()))?;
    journal::read(BufReader::new(file)).with_context(|| path.display().to_string())
}

/// Format 1 kept what `accept` and `isolate` found in their own files only.
fn findings_of_format_1(folder: &Path, journal: &Journal) -> Result<Vec<Entry>> {
    fn stored<T: DeserializeOwned>(path: PathBuf) -> Result<Option<T>> {
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(&path)?)?);
        let stored = path.exists().then(read).transpose();
        stored.with_context(|| path.display().to_string())
    }
    let entry = match journal.header.campaign {
        Campaign::Accept => stored(folder.join("summary.json"))?.map(Entry::Accepted),
        Campaign::Sweep | Campaign::Audit | Campaign::Doctor => {
            stored(folder.join(isolation::FILE))?.map(|isolation| {
                Entry::Isolated(Box::new(Isolated {
                    isolation,
                    ..Isolated::default()
                }))
            })
        }
    };
    Ok(Vec::from_iter(entry))
}

/// Some parallel file systems have no locks, and go without.
fn lock(journal: &File, folder: &Path) -> Result<()> {
    if let Err(TryLockError::WouldBlock) = journal.try_lock() {
        bail!("another shakedown is using {}", folder.display());
    }
    Ok(())
}

fn claim(path: &Path) -> Result<PathBuf> {
    let shown = path.display();
    std::fs::create_dir_all(path).with_context(|| format!("cannot make the run folder {shown}"))?;
    ensure!(
        path.read_dir()?.next().is_none(),
        "{shown} already exists and is not empty; add --resume to continue it, or give another --out"
    );
    Ok(path.into())
}

fn claim_by_time(campaign: Campaign, time: &str) -> Result<PathBuf> {
    let stem = format!(
        "{campaign}-{}",
        time.replace(['-', ':', 'Z'], "").replace('T', "-")
    );
    let mut path = PathBuf::from(&stem);
    for number in 2.. {
        match std::fs::create_dir(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
                path = format!("{stem}-{number}").into();
            }
            made => {
                made.context("cannot make a run folder here; give --out")?;
                break;
            }
        }
    }
    Ok(path)
}
