//! What `accept` prints: a line for each stage as it ends, then the verdict with its reasons.

use std::path::Path;

use itertools::{Itertools, chain};
use protocol::acceptance::{Acceptance, ClusterVerdict, Failure, Stage, Standing};

use crate::style::{BAD, DOUBTFUL, GOOD, STRONG, paint};
use protocol::text::{one_line, plural};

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
        let evidence = failure.evidence.iter().map(|run| {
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
    let exclude = (!found.exclude.is_empty()).then(|| {
        format!(
            "Keep jobs off them with --exclude={}, or drain them:",
            one_line(&found.exclude)
        )
    });
    let paragraphs = [
        abridged(found.failures.iter().map(failure)),
        labelled("Note", &found.notes) + &labelled("Not tested", &found.not_tested),
        chain!(
            [headline(found)],
            exclude,
            found
                .drain
                .iter()
                .map(|command| format!("    {}", one_line(command)))
        )
        .map(|line| line + "\n")
        .collect(),
    ];
    paragraphs
        .iter()
        .filter(|paragraph| !paragraph.is_empty())
        .join("\n")
}

/// "5 of 8 hosts passed, 3 failed, 1 bad link".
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
    chain!([passed], others.into_iter().flatten(), links).join(", ")
}

fn headline(found: &Acceptance) -> String {
    let style = match found.verdict {
        ClusterVerdict::Pass => GOOD,
        ClusterVerdict::Incomplete => DOUBTFUL,
        ClusterVerdict::Fail | ClusterVerdict::LaunchFailed => BAD,
    };
    let parts = tally(found);
    let advice = if found.verdict == ClusterVerdict::LaunchFailed {
        " Nothing started: try `shakedown doctor`."
    } else {
        ""
    };
    format!(
        "{}: {parts}.{advice}",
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
