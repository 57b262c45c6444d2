//! The table that ends a sweep, and the colours and layout that all terminal output shares.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use anstyle::{AnsiColor, Style};
use itertools::{Itertools, chain};
use protocol::outcome::Verdict;
pub use tabwriter::Alignment;
use tabwriter::TabWriter;

use crate::scaling::Scaling;
use crate::sweep::{Count, Series, Status, Sweep, explanation};
use crate::{Folder, columns, compare};
use protocol::text::one_line;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const STRONG: Style = Style::new().bold();

/// More failures than this are left to the page.
const MOST_FAILURES: usize = 20;

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn style_of(status: Status) -> Style {
    match status {
        Status::PASS => GOOD,
        Status::Judged(Verdict::Slow | Verdict::Stall) | Status::Unfinished => DOUBTFUL,
        Status::Judged(_) => BAD,
    }
}

/// Lines up cells, which may be painted and must hold no tab or line break.
pub fn table(alignment: Alignment, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut writer = TabWriter::new(Vec::new())
        .ansi(true)
        .padding(2)
        .alignment(alignment);
    for row in rows {
        writeln!(writer, "{}\t", row.join("\t")).expect("writing to memory");
    }
    let bytes = writer.into_inner().expect("writing to memory");
    String::from_utf8_lossy(&bytes)
        .lines()
        .map(|line| format!("{}\n", line.trim_end()))
        .collect()
}

/// Every count's verdict and figures, then each failure, and last the result of the whole.
pub fn sweep(folder: &Folder) -> String {
    let sweep = folder.sweep();
    let mut paragraphs = match sweep.series.len() {
        0 | 1 => sweep.series.iter().map(series).collect_vec(),
        _ => vec![crate::variants::render(&sweep)],
    };
    paragraphs.push(failures(&sweep, &folder.path));
    paragraphs.push(
        folder
            .journal
            .notes
            .iter()
            .map(|note| format!("Note: {}\n", one_line(note)))
            .collect(),
    );
    paragraphs.push(paint(style_of(sweep.status()), one_line(&sweep.headline())) + "\n");
    paragraphs
        .iter()
        .filter(|paragraph| !paragraph.is_empty())
        .join("\n")
}

/// Each folder's result, and their counts side by side.
pub fn comparison(folders: &[Folder]) -> String {
    let compared = compare::series(folders);
    let mut text = String::new();
    if !compared.is_empty() {
        let (headings, rows) = compare::table(&compared);
        let headings = headings
            .iter()
            .map(|name| paint(STRONG, one_line(name)))
            .collect();
        text += &(table(Alignment::Right, chain!([headings], rows)) + "\n");
    }
    for folder in folders {
        let line = format!("{}: {}", folder.path.display(), folder.headline());
        text += &(paint(if folder.passed() { GOOD } else { BAD }, one_line(&line)) + "\n");
    }
    text.extend(
        compare::disagreements(&compared)
            .iter()
            .map(|line| paint(BAD, one_line(line)) + "\n"),
    );
    text
}

fn series(series: &Series) -> String {
    let scaling = Scaling::of(series);
    let (headings, rows) = columns::table(series, scaling.as_ref(), &columns::MAIN);
    let has_nodes = series.counts.iter().any(|count| count.nodes > 1);
    let headings = chain!(
        ["ranks"],
        has_nodes.then_some("nodes"),
        ["verdict"],
        headings
    );
    let rows = series.counts.iter().zip(rows).map(|(count, cells)| {
        let nodes = has_nodes.then(|| count.nodes.to_string());
        let verdict = paint(style_of(count.status()), count.status());
        chain!(
            [count.ranks.to_string()],
            nodes,
            [verdict],
            cells.iter().map(|cell| one_line(cell))
        )
        .collect()
    });
    let mut text = series
        .variant
        .map(|name| paint(STRONG, one_line(name)) + "\n")
        .unwrap_or_default();
    text += &table(
        Alignment::Right,
        chain!([headings.map(|name| paint(STRONG, name)).collect()], rows),
    );
    let mark = columns::has_marked_time(series).then_some(columns::OVERSUBSCRIBED);
    let finding = scaling
        .as_ref()
        .filter(|scaling| scaling.points.len() > 1)
        .map(|scaling| scaling.finding.as_str());
    text.extend(chain!(mark, finding).map(|line| format!("{line}\n")));
    text
}

fn failures(sweep: &Sweep, folder: &Path) -> String {
    let failed = sweep.failed().collect_vec();
    let failure = |count: &&Count| {
        let (run, status) = (count.worst(), count.status());
        let rate = count.failure_rate(sweep.journal);
        let sentences =
            chain!([explanation(run).trim_end_matches('.')], rate.as_deref()).join(". ");
        let verdict = paint(style_of(status), status);
        let mut text = format!(
            "{}: {verdict}. {}\n",
            one_line(&count.title()),
            one_line(&sentences)
        );
        if let Some(evidence) = run
            .outcome
            .as_ref()
            .and_then(|outcome| outcome.evidence.folder.as_ref())
        {
            text += &format!(
                "    evidence: {}\n",
                one_line(&folder.join(evidence).to_string_lossy())
            );
        }
        text
    };
    let mut text: String = failed.iter().take(MOST_FAILURES).map(failure).collect();
    if failed.len() > MOST_FAILURES {
        text += &format!(
            "The other {} are in report.html.\n",
            failed.len() - MOST_FAILURES
        );
    }
    text
}
