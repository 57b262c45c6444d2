//! One archive with all that a vendor needs to take up a failure, and nothing else from the run folder.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::{Itertools, chain};
use protocol::journal::{self, Entry, Header, Journal, Run};

use crate::files::{self, Access};
use crate::folder::{self, Folder};
use crate::status::Status;
use crate::{export, finding, terminal};

/// Failures beyond these add bulk and little else.
const MOST_RUNS: usize = 10;
/// Of a run's output only the end is packed.
const MOST_OUTPUT: u64 = 1 << 20;

/// Writes `archive`, a `.tar.gz`. Only the `included` files are copied: all others are made from the
/// public form of the folder.
pub fn write(folder: Folder, included: &[PathBuf], archive: &Path) -> Result<()> {
    let names = included.iter().map(|path| {
        path.file_name()
            .filter(|_| path.is_file())
            .with_context(|| format!("--include {} is no file", path.display()))
    });
    let names: Vec<_> = names.try_collect()?;
    ensure!(
        names.iter().all_unique(),
        "--include: two files have the same name"
    );
    let pack = |file: &mut dyn Write| {
        let staged = tempfile::tempdir_in(std::path::absolute(archive)?.with_file_name(""))?;
        files::replace(
            &staged.path().join("README.txt"),
            guide(&folder, !names.is_empty()),
        )?;
        stage(folder, staged.path())?;
        let mut tar = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
        tar.mode(tar::HeaderMode::Deterministic);
        tar.append_dir_all("shakedown-bundle", staged.path())?;
        for (path, name) in included.iter().zip(names) {
            tar.append_path_with_name(path, Path::new("shakedown-bundle/included").join(name))?;
        }
        tar.into_inner()?.finish()?;
        Ok(())
    };
    files::write(archive, Access::Public, pack).context("no bundle was made")
}

/// Where a stranger should start, and what a rerun still needs.
fn guide(folder: &Folder, has_included: bool) -> String {
    let latest = folder.isolations.last();
    let defects = folder.journal.audit.iter().flat_map(|audit| &audit.defects);
    let programs = chain!(
        latest.and_then(|found| found.program()),
        defects.filter_map(|defect| defect.reproducer.clone())
    );
    let programs = programs.map(|name| {
        format!("Start with {name}. It needs only mpicc, and its first lines say how to run it.")
    });
    let script = latest.and_then(|found| found.script()).map(|name| {
        format!("{name} reruns the case. It needs Shakedown, and the program, trace and input files that it names.")
    });
    let inputs = match has_included {
        true => "Of the sender's own files, only those in included/ are here.",
        false => "None of the sender's programs or input files are here.",
    };
    let rest = [
        "finding.txt and report.html say what was found; runs/ holds the output of the runs.",
        inputs,
    ];
    chain!(programs, script, rest.map(String::from))
        .map(|line| line + "\n")
        .collect()
}

fn stage(mut folder: Folder, to: &Path) -> Result<()> {
    for (name, text) in texts(&folder) {
        let path = to.join(&name);
        fs::create_dir_all(path.with_file_name(""))?;
        let access = if name.ends_with(".sh") {
            Access::OwnersScript
        } else {
            Access::Public
        };
        files::write(&path, access, |file| Ok(file.write_all(text.as_bytes())?))?;
    }
    // So that the page links only to the files that travel with it.
    let origin = std::mem::replace(&mut folder.path, to.into());
    export::findings(&folder, to)?;
    export::reports(&folder, to)?;
    drop(folder);
    // The journal holds facts, and the folder's copy of it has been judged.
    let mut journal = launch::folder::read(&origin)?;
    folder::redactor().journal(&mut journal);
    files::write(&to.join(journal::FILE_NAME), Access::Public, |file| {
        write_journal(journal, file)
    })
}

fn write_journal(journal: Journal, file: &mut dyn Write) -> Result<()> {
    let Journal {
        header,
        runs,
        interrupted,
        notes,
        isolations,
        acceptance,
        audit,
        ..
    } = journal;
    let launched = |run: &Run| Entry::Launched {
        run: run.id,
        experiment: Box::new(run.experiment.clone()),
    };
    let runs = runs.into_iter().map(|run| {
        (
            run.id,
            launched(&run),
            run.outcome.map(|outcome| Entry::Finished(outcome.into())),
        )
    });
    let interrupted = interrupted.into_iter().map(|run| {
        (
            run.id,
            launched(&run),
            Some(Entry::Interrupted {
                run: run.id,
                seen: run.outcome.map(Box::new),
            }),
        )
    });
    let runs = runs
        .merge_by(interrupted, |a, b| a.0 < b.0)
        .flat_map(|(_, start, end)| chain!([start], end));
    let isolations = isolations.into_iter().flat_map(|log| {
        chain!(
            [Entry::Isolating {
                of: log.of,
                after: log.after
            }],
            log.found.map(|found| Entry::Isolated(found.into()))
        )
    });
    let acceptance = acceptance.map(|found| Entry::Accepted(found.into()));
    writeln!(
        file,
        "{}",
        serde_json::to_string(&Header {
            format: journal::FORMAT,
            ..header
        })?
    )?;
    for entry in chain!(
        runs,
        notes.into_iter().map(Entry::Note),
        isolations,
        acceptance,
        audit.map(|found| Entry::Audited(found.into()))
    ) {
        writeln!(file, "{}", serde_json::to_string(&entry)?)?;
    }
    Ok(())
}

fn texts(folder: &Folder) -> Vec<(String, String)> {
    let isolations = || folder.isolations.iter().rev().map(|found| &found.isolation);
    let sweep = folder.sweep();
    let examined = isolations().filter_map(|isolation| folder.journal.run(isolation.run));
    let interrupted = folder.journal.interrupted.last();
    let failing = chain!(
        examined,
        sweep.failed().map(|count| count.worst()),
        interrupted
    );
    let failing = failing
        .unique_by(|run| run.id)
        .take(MOST_RUNS)
        .collect_vec();

    let verdict = terminal::verdict(folder, Path::new(""));
    let finding = chain!([verdict], isolations().map(finding::render)).join("\n");
    let nearest = isolations().find_map(|isolation| isolation.nearest_passing.as_ref());
    let build = folder
        .journal
        .isolations
        .iter()
        .rev()
        .find_map(|log| log.found.as_ref());
    let mut files = vec![
        (
            "finding.txt".to_owned(),
            anstream::adapter::strip_str(&finding).to_string(),
        ),
        (
            "nearest-passing.txt".into(),
            nearest
                .map(|command| format!("{command}\n"))
                .unwrap_or_default(),
        ),
        (
            "hosts.txt".into(),
            failing.iter().map(|run| host_map(run)).join("\n"),
        ),
        ("versions.txt".into(), versions(folder)),
        (
            "mpi-build.txt".into(),
            folder
                .redactor
                .output(build.map_or("", |found| &found.library_build)),
        ),
    ];
    let read = |name: &str| {
        folder
            .redactor
            .output(&end_of(&folder.path, name, MOST_OUTPUT).unwrap_or_default())
    };
    for found in &folder.isolations {
        files.extend(found.script().map(|name| {
            let script = found
                .scripts
                .as_ref()
                .map_or_else(|| read(&name), |scripts| scripts.public.clone());
            (name, script)
        }));
    }
    // For comparison.
    let passing = folder
        .journal
        .rows()
        .into_iter()
        .find(|run| run.outcome.as_ref().is_some_and(|outcome| outcome.passed()));
    let of_runs =
        chain!(passing, failing).filter_map(|run| run.outcome.as_ref()?.evidence.folder.as_ref());
    let of_hosts = folder.acceptance.iter().flat_map(|found| &found.failures);
    let of_hosts = of_hosts.filter_map(|failure| failure.evidence.as_ref());
    for run in chain!(of_runs, of_hosts).unique().take(MOST_RUNS) {
        for name in ["stacks.txt", "stderr.txt", "stdout.txt"].map(|file| format!("{run}/{file}")) {
            files.push((name.clone(), read(&name)));
        }
    }
    files.retain(|(_, text)| !text.is_empty());
    files
}

/// At most the last `most` bytes of a file, if it lies in `folder` even once links are followed.
fn end_of(folder: &Path, name: &str, most: u64) -> Option<String> {
    let is_plain = |part| matches!(part, Component::Normal(_));
    let path = folder.join(name).canonicalize().ok()?;
    let is_inside =
        Path::new(name).components().all(is_plain) && path.starts_with(folder.canonicalize().ok()?);
    let mut file = (is_inside && path.is_file())
        .then(|| File::open(path))?
        .ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(most);
    file.seek(SeekFrom::Start(start)).ok()?;
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes).ok()?;
    // Half a line could hold half a secret, which would not be recognised.
    let first_line = bytes
        .iter()
        .position(|&byte| byte == b'\n')
        .filter(|_| start > 0);
    Some(String::from_utf8_lossy(&bytes[first_line.map_or(0, |end| end + 1)..]).into())
}

fn host_map(run: &Run) -> String {
    let placement = &run.experiment.placement;
    let mut ranks = placement
        .host_of_each_rank()
        .into_iter()
        .zip(0u32..)
        .into_group_map();
    let mut line = |(host, _)| {
        format!(
            "{host}: ranks {}\n",
            ranks.remove(host).unwrap_or_default().iter().join(" ")
        )
    };
    let lines: String = placement.shares().into_iter().map(&mut line).collect();
    let lines = if lines.is_empty() {
        "all on the driver's host\n"
    } else {
        &lines
    };
    format!(
        "run {}, {} ranks, {}\n{lines}",
        run.id,
        placement.ranks,
        Status::of(run)
    )
}

fn versions(folder: &Folder) -> String {
    let journal::Header {
        version,
        started,
        site,
        processor,
        libraries,
        ..
    } = &folder.journal.header;
    let own = [
        format!(
            "Shakedown {version}, run on {} at {started}",
            site.driver_host
        ),
        format!("launcher: {} ({})", site.launcher, site.launcher_version),
    ];
    let stack = folder
        .isolations
        .iter()
        .flat_map(|found| found.isolation.versions.clone());
    chain!(own, processor.clone(), libraries.clone(), stack)
        .unique()
        .map(|line| line + "\n")
        .collect()
}

#[cfg(test)]
mod tests {
    use protocol::acceptance::{Acceptance, Failure};

    use super::*;

    #[test]
    fn an_acceptance_packs_the_end_of_its_evidence_and_nothing_from_outside() {
        let scratch = tempfile::tempdir().unwrap();
        let (path, outside) = (scratch.path().join("run"), scratch.path().join("private"));
        std::fs::create_dir_all(path.join("runs/1")).unwrap();
        std::fs::write(&outside, "private").unwrap();
        std::os::unix::fs::symlink(outside, path.join("runs/1/stderr.txt")).unwrap();
        std::fs::write(path.join("runs/1/stdout.txt"), "x".repeat(2 << 20) + "end").unwrap();
        let failure = Failure {
            hosts: vec!["n1".into()],
            stage: "nodes".into(),
            reason: "went down".into(),
            evidence: Some("runs/1".into()),
            ..Failure::default()
        };
        let files = texts(&Folder {
            path,
            acceptance: Some(Acceptance {
                failures: vec![failure],
                ..Acceptance::default()
            }),
            ..Folder::default()
        });
        let names = files.iter().map(|file| &file.0).collect_vec();
        assert_eq!(names, ["finding.txt", "versions.txt", "runs/1/stdout.txt"]);
        assert!(files[0].1.contains("n1: went down"));
        assert!(files[2].1.len() == 1 << 20 && files[2].1.ends_with("end"));
    }
}
