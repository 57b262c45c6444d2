//! The text that ends a sweep.

use std::collections::HashSet;
use std::path::Path;

use itertools::{Itertools, chain};
use protocol::cause::Cause;
use protocol::outcome::{Outcome, Verdict};
use protocol::text::{one_line, plural, ranges};

use crate::columns::{CountTable, MAIN};
use crate::folder::Folder;
use crate::scaling::{Kind, Scaling};
use crate::status::{Status, explanation};
use crate::style::{Alignment, BAD, DOUBTFUL, GOOD, STRONG, paint, table};
use crate::sweep::{Count, Series, Sweep};
use crate::{calls, checks, compare, variants};

/// What the folder's campaign came to. `shown` stands for the folder in paths.
pub fn verdict(folder: &Folder, shown: &std::path::Path) -> String {
    match (&folder.acceptance, &folder.journal.audit) {
        (Some(found), _) => crate::acceptance::verdict(found, shown),
        (_, Some(found)) => crate::audit::render(found, shown),
        _ => sweep(folder),
    }
}

/// More than these are left to the page and the CSV.
const MOST_COUNTS: usize = 300;
const MOST_FAILURES: usize = 20;
const MOST_DEFECTS: usize = 8;
const MOST_GROUPS: usize = 4;
const MOST_FRAMES: usize = 8;

/// Every count's verdict and figures, what was checked, each failure, and last the result of the whole.
pub fn sweep(folder: &Folder) -> String {
    let sweep = folder.sweep();
    let counts = match sweep.series.as_slice() {
        [] => String::new(),
        [only] => series(only),
        _ => variants::render(&sweep),
    };
    let notes = folder
        .journal
        .notes
        .iter()
        .map(|note| format!("Note: {note}"));
    let paragraphs = [
        counts,
        lines(chain!(checks::statements(&sweep), notes)),
        defects(&sweep),
        failures(&sweep, &folder.path),
        interruption(&sweep, &folder.path).unwrap_or_default(),
        paint(sweep.status().style(), one_line(&sweep.headline()))
            + "\n"
            + &lines(next_step(folder, &sweep)),
    ];
    paragraphs
        .iter()
        .filter(|paragraph| !paragraph.is_empty())
        .join("\n")
}

fn lines(lines: impl IntoIterator<Item: AsRef<str>>) -> String {
    lines
        .into_iter()
        .map(|line| one_line(line.as_ref()) + "\n")
        .collect()
}

/// Each folder's result, and their counts side by side.
pub fn comparison(folders: &[Folder]) -> String {
    let compared = compare::series(folders);
    let mut text = String::new();
    if !compared.is_empty() {
        let (headings, rows) = compare::table(&compared);
        text += &(headed_table(chain!([headings], rows)) + "\n");
    }
    for (title, rows) in crate::changes::since_first(folders) {
        let changes = rows
            .iter()
            .take(MOST_COUNTS)
            .map(|[hosts, what, before, after]| {
                format!("    {hosts}: {what} went from {before} to {after}")
            });
        let heading = format!("{title}: {}", plural(rows.len(), "change"));
        text += &lines(chain!([heading], changes, [String::new()]));
    }
    for folder in folders {
        let line = format!("{}: {}", folder.path.display(), folder.headline());
        text += &(paint(if folder.passed() { GOOD } else { BAD }, one_line(&line)) + "\n");
    }
    let warnings = compare::warnings(&compared).into_iter();
    text.extend(warnings.map(|line| paint(BAD, one_line(&line)) + "\n"));
    text
}

fn headed_table(mut lines: impl Iterator<Item = Vec<String>>) -> String {
    let headings = lines.next().into_iter().flatten();
    let headings = headings
        .map(|name| paint(STRONG, one_line(&name)))
        .collect();
    table(Alignment::Right, chain!([headings], lines))
}

fn series(series: &Series) -> String {
    let counts = CountTable::new(series, MAIN, MOST_COUNTS);
    // Whoever gave --repeat or --weak asked how it scales. Others hear of it only where it is known.
    let is_asked = |scaling: &Scaling| scaling.kind == Kind::Weak || scaling.points[0].repeats > 1;
    let scaling = Scaling::of(series).filter(|scaling| {
        scaling.is_conclusive() || (scaling.points.len() > 1 && is_asked(scaling))
    });
    let name = series
        .variant
        .map(|name| paint(STRONG, one_line(name)) + "\n");
    name.unwrap_or_default()
        + &headed_table(counts.lines(|count| count.status().painted()))
        + &lines(chain!(
            counts.footnotes.clone(),
            scaling.map(|scaling| scaling.finding),
            calls::time_in_mpi(series)
        ))
}

fn defects(sweep: &Sweep) -> String {
    let defects = calls::defects(sweep);
    let shown = defects.iter().take(MOST_DEFECTS).map(|(counts, defect)| {
        format!(
            "{} at {counts}: {}\n",
            paint(DOUBTFUL, "Defect"),
            one_line(&defect.text)
        )
    });
    shown.chain(others(defects.len(), MOST_DEFECTS)).collect()
}

fn others(all: usize, shown: usize) -> Option<String> {
    (all > shown).then(|| {
        format!(
            "The other {} are in report.html and summary.json.\n",
            all - shown
        )
    })
}

fn indented(lines: impl IntoIterator<Item = String>) -> String {
    self::lines(lines.into_iter().map(|line| format!("    {line}")))
}

fn evidence(outcome: &Outcome, folder: &Path) -> Option<String> {
    Some(format!(
        "evidence: {}",
        folder.join(outcome.evidence.folder.as_ref()?).display()
    ))
}

/// A failure's calls and advice are given once for each line of the program that is blamed.
fn failures(sweep: &Sweep, folder: &Path) -> String {
    let mut told = HashSet::new();
    let failure = |count: &Count| {
        let run = count.worst();
        let rate = sweep
            .failure_rate(count)
            .filter(|_| count.status().is_failure());
        let sentences =
            chain!([explanation(run).trim_end_matches('.')], rate.as_deref()).join(". ");
        let (title, verdict) = (one_line(&count.title()), count.status().painted());
        let details = run.outcome.iter().flat_map(|outcome| {
            let source = outcome
                .culprit
                .as_ref()
                .and_then(|culprit| culprit.source.clone());
            let first = Some(outcome)
                .filter(|_| told.insert((outcome.verdict, source, outcome.advice.clone())));
            let graph = first
                .iter()
                .flat_map(|outcome| &outcome.evidence.wait_graph)
                .flat_map(calls::wait_graph)
                .collect_vec();
            chain!(
                graph,
                first.and_then(|outcome| outcome.advice.clone()),
                evidence(outcome, folder)
            )
        });
        format!(
            "{title}: {verdict}. {}\n{}",
            one_line(&sentences),
            indented(details)
        )
    };
    let refused = sweep
        .counts()
        .filter(|count| count.status() == Status::REFUSED)
        .take(1);
    let shown = refused
        .chain(sweep.failed().take(MOST_FAILURES))
        .map(failure);
    shown
        .chain(others(sweep.failed().count(), MOST_FAILURES))
        .collect()
}

/// Where the ranks were when the sweep was stopped, unless it has gone on since.
fn interruption(sweep: &Sweep, folder: &Path) -> Option<String> {
    let (run, seen) = sweep
        .interrupted()
        .next()
        .filter(|(run, _)| run.id == sweep.journal.last_run)?;
    let groups = seen
        .evidence
        .groups
        .iter()
        .take(MOST_GROUPS)
        .flat_map(|group| {
            let ranks = if group.ranks.len() == 1 {
                "rank"
            } else {
                "ranks"
            };
            let heading = format!(
                "    {ranks} {}{}",
                ranges(group.ranks.iter().copied()),
                group.position
            );
            chain!(
                [heading],
                group
                    .stack
                    .iter()
                    .take(MOST_FRAMES)
                    .map(|frame| format!("        {frame}"))
            )
        });
    let more = seen
        .evidence
        .groups
        .len()
        .checked_sub(MOST_GROUPS)
        .filter(|&more| more > 0);
    let more = more.map(|more| format!("    and {}", plural(more, "other group")));
    Some(format!(
        "{}: {}. {}\n{}{}",
        one_line(&run.experiment.title()),
        paint(DOUBTFUL, "interrupted"),
        one_line(&seen.explanation),
        lines(groups.chain(more)),
        indented(chain!(
            seen.evidence.wait_graph.iter().flat_map(calls::wait_graph),
            evidence(seen, folder)
        ))
    ))
}

fn next_step(folder: &Folder, sweep: &Sweep) -> Option<String> {
    let path = crate::shell::quote(&folder.path.to_string_lossy());
    let Status::Judged(verdict) = sweep.status() else {
        return Some(format!("To go on: shakedown sweep --resume --out {path}"));
    };
    // Experiments would add nothing to what the record has proved.
    let faulty_line = |count: &Count| {
        let outcome = count.worst().outcome.as_ref()?;
        let source = outcome.culprit.as_ref()?.source.clone();
        source.filter(|_| matches!(outcome.cause, Some(Cause::Deadlock | Cause::Defect)))
    };
    let faulty_lines: Option<Vec<_>> = sweep.failed().map(faulty_line).collect();
    if let Some([line, ..]) = faulty_lines.as_deref() {
        return Some(format!("The fault is in the program: start at {line}"));
    }
    match verdict {
        _ if !folder.isolations.is_empty() => None,
        Verdict::Pass | Verdict::Refused => None,
        Verdict::LaunchFailed => Some("To check the set-up: shakedown doctor".into()),
        Verdict::Slow
        | Verdict::Stall
        | Verdict::Wrong
        | Verdict::Crash
        | Verdict::Hang
        | Verdict::NodeLost => Some(format!("To find what it follows: shakedown isolate {path}")),
    }
}
