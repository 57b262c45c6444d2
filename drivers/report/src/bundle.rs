//! One archive with all that a vendor needs to take up a failure, and nothing else from the run folder.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path};
use std::time::SystemTime;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::{Itertools, chain};
use protocol::isolation;
use protocol::journal::{self, Run};
use protocol::secret::{WITHHELD, looks_secret};

use crate::sweep::Status;
use crate::{Folder, acceptance, finding, terminal};

/// Failures beyond these add bulk and little else.
const MOST_RUNS: usize = 10;
/// Of a run's output only the end is packed.
const MOST_OUTPUT: u64 = 1 << 20;

/// Writes `archive`, a `.tar.gz`, and returns the names of the files in it.
pub fn write(folder: &Folder, archive: &Path) -> Result<Vec<String>> {
    let files = contents(folder);
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, text) in &files {
        let text = without_secrets(text);
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(if name.ends_with(".sh") { 0o755 } else { 0o644 });
        header.set_mtime(now);
        tar.append_data(
            &mut header,
            Path::new("shakedown-bundle").join(name),
            text.as_bytes(),
        )?;
    }
    crate::replace(archive, tar.into_inner()?.finish()?).context("no bundle was made")?;
    Ok(files.into_iter().map(|(name, _)| name).collect())
}

fn contents(folder: &Folder) -> Vec<(String, String)> {
    let isolation = folder.isolation.as_ref();
    let sweep = folder.sweep();
    let examined = isolation.and_then(|isolation| folder.journal.run(isolation.run));
    let failing = sweep
        .counts()
        .filter(|count| count.status() != Status::PASS)
        .map(|count| count.worst());
    let failing = chain!(examined, failing)
        .unique_by(|run| run.id)
        .take(MOST_RUNS)
        .collect_vec();

    let verdict = match &folder.acceptance {
        Some(found) => acceptance::verdict(found, Path::new("")),
        None => terminal::sweep(folder),
    };
    let finding = chain!([verdict], isolation.map(finding::render)).join("\n");
    let nearest = isolation.and_then(|isolation| isolation.nearest_passing.as_ref());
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
    ];
    let read = |name: &str, most| end_of(&folder.path, name, most).unwrap_or_default();
    for name in [
        isolation::SCRIPT,
        isolation::FILE,
        "summary.json",
        journal::FILE_NAME,
        "report.html",
    ] {
        files.push((name.into(), read(name, u64::MAX)));
    }
    let of_runs = failing
        .iter()
        .filter_map(|run| run.outcome.as_ref()?.evidence.folder.as_ref());
    let of_hosts = folder.acceptance.iter().flat_map(|found| &found.failures);
    let of_hosts = of_hosts.filter_map(|failure| failure.evidence.as_ref());
    for run in chain!(of_runs, of_hosts).unique().take(MOST_RUNS) {
        for file in ["stacks.txt", "stderr.txt", "stdout.txt"] {
            let name = format!("{run}/{file}");
            files.push((name.clone(), read(&name, MOST_OUTPUT)));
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
    Some(String::from_utf8_lossy(&bytes).into())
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
        .isolation
        .iter()
        .flat_map(|isolation| isolation.versions.clone());
    chain!(own, stack).map(|line| line + "\n").collect()
}

/// A program may print what the journal withheld. This takes out each `NAME=VALUE` that looks secret,
/// and the values of this shell's own secrets wherever they stand.
fn without_secrets(text: &str) -> String {
    let is_end = |c: char| c.is_whitespace() || "\"'<>\\".contains(c);
    let clean = |piece: &str| {
        let word = piece.trim_end_matches(is_end);
        let mut splits = word.match_indices('=').map(|(at, _)| word.split_at(at + 1));
        let secret = splits.find(|(start, value)| {
            let name = start[..start.len() - 1]
                .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
                .next();
            !value.is_empty()
                && !value.starts_with("${")
                && looks_secret(name.unwrap_or_default(), value)
        });
        match secret {
            Some((start, _)) => format!("{start}{WITHHELD}{}", &piece[word.len()..]),
            None => piece.into(),
        }
    };
    let text: String = text.split_inclusive(is_end).map(clean).collect();
    let own = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let own = own.filter(|(name, value)| {
        value.len() >= 8 && !value.starts_with('/') && looks_secret(name, value)
    });
    own.fold(text, |text, (_, value)| text.replace(&value, WITHHELD))
}

#[cfg(test)]
mod tests {
    use protocol::acceptance::{Acceptance, Failure};

    use super::*;

    #[test]
    fn printed_secrets_are_taken_out_and_settings_stay() {
        let printed =
            "UCX_TLS=tcp --env=MY_TOKEN=a=b \"DB=pg://me:word@db\" \"A_TOKEN=${A_TOKEN:?}\"\n";
        let clean = "UCX_TLS=tcp --env=<withheld> \"DB=<withheld>\" \"A_TOKEN=${A_TOKEN:?}\"\n";
        assert_eq!(without_secrets(printed), clean);
    }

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
        };
        let files = contents(&Folder {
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
