//! An audit in words.

use std::path::Path;

use itertools::{Itertools, chain};
use protocol::audit::{Audit, LibraryDefect};
use protocol::lists::ranges;
use protocol::text::{one_line, plural};

use crate::style::{BAD, DOUBTFUL, GOOD, paint};

pub fn headline(audit: &Audit) -> String {
    let found = match audit.defects.len() {
        0 => "No defect of the MPI library was found".into(),
        count => format!("The MPI library has {}", plural(count, "defect")),
    };
    let calls = plural(audit.calls, "call");
    format!("{found}; {calls} of {} kinds passed.", audit.covered.len())
}

/// Each a label and its text, after the explanation.
pub(crate) fn facts(defect: &LibraryDefect) -> Vec<(&'static str, String)> {
    let settings = |env: &std::collections::BTreeMap<String, String>| {
        env.iter()
            .map(|(name, value)| format!("{name}={value}"))
            .join(" ")
    };
    let needs = defect
        .needs
        .iter()
        .map(|(name, options)| format!("{name}: {options}"));
    let mut facts = vec![
        ("Calls", defect.calls.join(", ")),
        ("Ranks", ranges(defect.ranks.iter().copied())),
        ("Needs", needs.format("; ").to_string()),
        ("Only with", settings(&defect.env)),
        (
            "Passes with",
            defect
                .passes_with
                .iter()
                .map(|found| settings(&found.env))
                .join(" or "),
        ),
        (
            "No reproducer",
            defect.unconfirmed.clone().unwrap_or_default(),
        ),
    ];
    facts.retain(|(_, text)| !text.is_empty());
    facts
}

/// What keeps an audit from a pass, other than defects.
pub(crate) fn gaps(audit: &Audit) -> Vec<String> {
    let counts = ranges(audit.untested_ranks.iter().copied());
    chain!(
        audit
            .unexplained
            .iter()
            .map(|failure| format!("Not explained: {failure}")),
        (!counts.is_empty()).then(|| format!("No launch passed at these rank counts: {counts}.")),
        (!audit.finished).then(|| "The audit has not finished.".into())
    )
    .collect()
}

pub fn render(audit: &Audit, folder: &Path) -> String {
    let mut text = String::new();
    for (number, defect) in (1..).zip(&audit.defects) {
        text += &format!(
            "{number}. {} {}\n",
            paint(BAD, defect.kind),
            one_line(&defect.explanation)
        );
        let reproducer = defect
            .reproducer
            .iter()
            .map(|file| ("Reproducer", folder.join(file).display().to_string()));
        for (label, fact) in chain!(facts(defect), reproducer) {
            text += &format!("   {label:<14}{}\n", one_line(&fact));
        }
        text += "\n";
    }
    text.extend(
        gaps(audit)
            .iter()
            .map(|gap| paint(DOUBTFUL, one_line(gap)) + "\n"),
    );
    let style = if audit.passed() { GOOD } else { BAD };
    let not_made = audit.not_covered.len();
    text + &format!(
        "{}: {}\n{not_made} other kinds of call were not made; the report names them.\n",
        paint(style, audit.verdict()),
        headline(audit)
    )
}
