//! One archive with all that a vendor needs to take up a failure, and nothing else from the run folder.

use std::fs;
use std::path::{Component, Path};
use std::time::SystemTime;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::{Itertools, chain};
use records::isolation;
use records::journal::{self, Run};
use records::secret::{WITHHELD, looks_secret};

use crate::sweep::Status;
use crate::{Folder, finding, terminal};

/// Failures beyond these add bulk and little else.
const MOST_RUNS: usize = 10;
/// Of a run's output only the end is packed.
const MOST_OUTPUT: usize = 1 << 20;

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

    let of_sweep = folder.acceptance.is_none().then(|| terminal::sweep(folder));
    let finding = chain!(of_sweep, isolation.map(finding::render)).join("\n");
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
    let read = |name: &str| fs::read(folder.path.join(name)).unwrap_or_default();
    for name in [
        isolation::SCRIPT,
        isolation::FILE,
        "summary.json",
        journal::FILE_NAME,
        "report.html",
    ] {
        files.push((name.into(), String::from_utf8_lossy(&read(name)).into()));
    }
    let evidence = failing
        .iter()
        .filter_map(|run| run.outcome.as_ref()?.evidence.folder.as_ref());
    let is_inside = |path: &&String| {
        Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
    };
    for (run, file) in
        evidence
            .filter(is_inside)
            .cartesian_product(["stacks.txt", "stderr.txt", "stdout.txt"])
    {
        let name = format!("{run}/{file}");
        let bytes = read(&name);
        files.push((
            name,
            String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MOST_OUTPUT)..]).into(),
        ));
    }
    files.retain(|(_, text)| !text.is_empty());
    files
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
    use super::without_secrets;

    #[test]
    fn printed_secrets_are_taken_out_and_settings_stay() {
        let printed =
            "UCX_TLS=tcp --env=MY_TOKEN=a=b \"DB=pg://me:word@db\" \"A_TOKEN=${A_TOKEN:?}\"\n";
        let clean = "UCX_TLS=tcp --env=<withheld> \"DB=<withheld>\" \"A_TOKEN=${A_TOKEN:?}\"\n";
        assert_eq!(without_secrets(printed), clean);
    }
}
