//! The colours and layout that all terminal output shares.

use std::fmt::Display;
use std::io::Write;

use anstyle::{AnsiColor, Style};
pub use tabwriter::Alignment;
use tabwriter::TabWriter;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const STRONG: Style = Style::new().bold();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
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
