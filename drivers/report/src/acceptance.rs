//! What `accept` prints: a line for each stage as it ends, then the verdict with its reasons.

use std::path::Path;

use itertools::{Itertools, chain};
use protocol::acceptance::{Acceptance, ClusterVerdict, Failure, Stage, Standing};

use crate::style::{BAD, DOUBTFUL, GOOD, STRONG, paint};
use protocol::text::{list, one_line, plural};

/// More lines of one kind than this are left to the page.
const MOST_LINES: usize = 20;

pub fn stage(stage: &Stage) -> String {
    let name = paint(STRONG, format!("{:9}", stage.name));
    format!(
        "{name} {:6.1} s  {}\n",
        stage.seconds,
        one_line(&stage.summary)
    )
}

/// `folder` is the run folder, where the evidence lies.
pub fn verdict(found: &Acceptance, folder: &Path) -> String {
    let failure = |failure: &Failure| {
        // A bundle has no folder on this disk.
        let has_text = |run: &&String| {
            let mut files = folder.join(run).read_dir().into_iter().flatten().flatten();
            folder.as_os_str().is_empty()
                || files.any(|file| file.metadata().is_ok_and(|file| file.len() > 0))
        };
        let evidence = failure.evidence.iter().filter(has_text).map(|run| {
            format!(
                "\n    evidence: {}",
                one_line(&folder.join(run).to_string_lossy())
            )
        });
        format!(
            "{}: {}{}",
            paint(BAD, one_line(&failure.subject())),
            one_line(&failure.reason),
            evidence.format("")
        )
    };
    let labelled = |label: &str, lines: &[String]| {
        abridged(
            lines
                .iter()
                .map(|line| format!("{label}: {}", one_line(line))),
        )
    };
    let advice = advice(found, folder)
        .into_iter()
        .flat_map(|(lead, commands)| {
            chain!(
                [one_line(&lead)],
                commands
                    .into_iter()
                    .map(|command| format!("    {}", one_line(&command)))
            )
        });
    let paragraphs = [
        abridged(found.failures.iter().map(failure)),
        labelled("Note", &found.notes) + &labelled("Not tested", &found.not_tested),
        chain!([headline(found)], advice)
            .map(|line| line + "\n")
            .collect(),
    ];
    paragraphs
        .iter()
        .filter(|paragraph| !paragraph.is_empty())
        .join("\n")
}

/// What to do next: sentences, each with its commands.
pub(crate) fn advice(found: &Acceptance, folder: &Path) -> Vec<(String, Vec<String>)> {
    let (exclude, with_links) = (&found.exclude, &found.exclude_with_links);
    let hosts = (!exclude.is_empty()).then(|| {
        (
            format!("Keep jobs off them with --exclude={exclude}, or drain them:"),
            found.drain.clone(),
        )
    });
    let links = (!found.bad_links.is_empty() && with_links != exclude && !with_links.is_empty()).then(|| {
        (format!("A job that has both ends of a bad link still uses it. Until it is repaired, --exclude={with_links} avoids that too."), Vec::new())
    });
    let resume = (!found.resume.is_empty()).then(|| {
        (
            "Put the healed hosts back to work:".into(),
            found.resume.clone(),
        )
    });
    let retest =
        (found.verdict == ClusterVerdict::Fail && !folder.as_os_str().is_empty()).then(|| {
            (
                "After the repair:".into(),
                vec![format!(
                    "shakedown accept --retest {}",
                    crate::shell::quote(&folder.to_string_lossy())
                )],
            )
        });
    chain!(hosts, links, resume, retest).collect()
}

/// "5 of 8 hosts passed, 3 failed, 1 bad link. Not tested: 32 GPUs."
pub(crate) fn tally(found: &Acceptance) -> String {
    let count = |standing| found.hosts.values().filter(|&&own| own == standing).count();
    let passed = format!(
        "{} of {} passed",
        count(Standing::Pass),
        plural(found.hosts.len(), "host")
    );
    let others =
        [(Standing::Fail, "failed"), (Standing::Untested, "untested")].map(|(standing, word)| {
            (count(standing) > 0).then(|| format!("{} {word}", count(standing)))
        });
    let links = (!found.bad_links.is_empty()).then(|| plural(found.bad_links.len(), "bad link"));
    let parts = found
        .failures
        .iter()
        .filter(|failure| failure.hosts.is_empty() && found.verdict == ClusterVerdict::Fail);
    let parts = parts.map(|failure| match &failure.part {
        Some(part) => format!("the {part} failed"),
        None => "the cluster failed as a whole".into(),
    });
    let result = chain!(
        [passed],
        others.into_iter().flatten(),
        links,
        parts.unique().take(3)
    )
    .join(", ");
    let gpus = (found.untested_gpus > 0).then(|| plural(found.untested_gpus, "GPU"));
    let stages = found.left_out.iter().map(ToString::to_string).collect_vec();
    let noun = if stages.len() == 1 { "stage" } else { "stages" };
    let stages = (!stages.is_empty()).then(|| format!("the {noun} {}", list(&stages, "and")));
    let gaps = chain!(gpus, stages).join("; ");
    match gaps.is_empty() {
        true => format!("{result}."),
        false => format!("{result}. Not tested: {gaps}."),
    }
}

fn headline(found: &Acceptance) -> String {
    let style = match found.verdict {
        ClusterVerdict::Pass => GOOD,
        ClusterVerdict::Incomplete => DOUBTFUL,
        ClusterVerdict::Fail | ClusterVerdict::LaunchFailed => BAD,
    };
    let parts = one_line(&tally(found));
    let advice = if found.verdict == ClusterVerdict::LaunchFailed {
        " Nothing started: try `shakedown doctor`."
    } else {
        ""
    };
    format!(
        "{}: {parts}{advice}",
        paint(style, found.verdict.to_string().to_uppercase())
    )
}

fn abridged(lines: impl ExactSizeIterator<Item = String>) -> String {
    let more = (lines.len() > MOST_LINES)
        .then(|| format!("The other {} are in report.html.", lines.len() - MOST_LINES));
    lines
        .take(MOST_LINES)
        .chain(more)
        .map(|line| line + "\n")
        .collect()
}
