//! Reads a journal, however it was saved or cut off.

use std::io::BufRead;

use serde::de::DeserializeOwned;

use super::contents::Journal;
use super::entry::{Entry, FORMAT, Header, SweepPlan};
use super::format_1;

#[derive(Debug, thiserror::Error)]
pub enum BadJournal {
    #[error("line {line} is damaged: {cause}")]
    Damaged { line: usize, cause: String },
    #[error("it is empty, or its first line is cut off")]
    Empty,
    #[error("this version reads formats 1 to {FORMAT}, not {0}")]
    Format(u32),
    #[error(transparent)]
    Unreadable(#[from] std::io::Error),
}

/// The journal, and the bytes of `source` that it takes: all but a last line that was cut off.
pub fn read(mut source: impl BufRead) -> Result<(Journal, u64), BadJournal> {
    let (mut journal, mut length, mut text) = (None, 0, Vec::new());
    for line in 1.. {
        text.clear();
        if source.read_until(b'\n', &mut text)? == 0 {
            break;
        }
        match add(&mut journal, &text) {
            Ok(()) => length += text.len() as u64,
            Err(_) if !text.ends_with(b"\n") => break,
            Err(cause) => return Err(BadJournal::Damaged { line, cause }),
        }
        let format = journal.as_ref().map(|journal| journal.header.format);
        if let Some(format) = format.filter(|format| !(1..=FORMAT).contains(format)) {
            return Err(BadJournal::Format(format));
        }
    }
    Ok((journal.ok_or(BadJournal::Empty)?, length))
}

fn add(journal: &mut Option<Journal>, line: &[u8]) -> Result<(), String> {
    const OUT_OF_RANGE: &str = "a count or a time is out of range";
    // An editor may have added a byte order mark and empty lines.
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    match journal {
        _ if line.trim_ascii().is_empty() => {}
        None => {
            let header: Header = parse(line)?;
            if !header.sweep.as_ref().is_none_or(SweepPlan::is_possible) {
                return Err(OUT_OF_RANGE.into());
            }
            *journal = Some(Journal::new(header));
        }
        Some(journal) => {
            let mut entry: Entry = parse(line)?;
            if !entry.is_possible() {
                return Err(OUT_OF_RANGE.into());
            }
            if let (1, Entry::Finished(outcome)) = (journal.header.format, &mut entry)
                && let Some(run) = journal.run(outcome.run)
            {
                format_1::upgrade_outcome(outcome, &run.experiment);
            }
            journal.apply(entry);
        }
    }
    Ok(())
}

fn parse<T: DeserializeOwned>(line: &[u8]) -> Result<T, String> {
    serde_json::from_slice(line)
        .or_else(|error| format_1::parse(line).ok_or_else(|| error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::{Experiment, Placement};

    fn parsed(text: &str) -> Result<Journal, String> {
        let read = read(text.as_bytes());
        read.map(|read| read.0).map_err(|error| error.to_string())
    }

    fn text() -> String {
        let header = Header {
            format: FORMAT,
            sweep: Some(SweepPlan {
                variants: vec![Experiment::default()],
                placements: vec![Placement::local(2)],
                repeat: 1,
                one_launch: false,
            }),
            ..Header::default()
        };
        let launched = Entry::Launched {
            run: 0,
            experiment: Box::default(),
        };
        let lines = [
            serde_json::to_string(&header),
            serde_json::to_string(&launched),
            serde_json::to_string(&Entry::Finished(Box::default())),
        ];
        lines.map(|line| line.unwrap() + "\n").concat()
    }

    #[test]
    fn a_journal_reads_the_same_however_it_was_saved() {
        let saved = format!("\u{feff}{}", text().replace('\n', "\r\n\r\n"));
        let plain = parsed(&text()).unwrap();
        assert_eq!(parsed(&saved), Ok(plain));
    }

    #[test]
    fn a_whole_last_line_counts_without_its_newline() {
        let text = text();
        assert_eq!(parsed(text.trim_end()), parsed(&text));
        let (cut, length) = read(&text.as_bytes()[..text.len() - 2]).unwrap();
        assert_eq!(cut.runs[0].outcome, None);
        assert!(text[length as usize..].starts_with("{\"finished\""));
    }

    #[test]
    fn numbers_that_no_run_could_give_are_damage() {
        for (key, sound, damaged, line) in [
            ("repeat", "1", "4000000000", "line 1"),
            ("per_host", "null", "0", "line 1"),
            ("ranks", "0", "4000000000", "line 2"),
            ("seconds", "0.0", "-1", "line 3"),
        ] {
            let [sound, damaged] = [sound, damaged].map(|value| format!("\"{key}\":{value}"));
            let error = parsed(&text().replace(&sound, &damaged)).unwrap_err();
            assert!(error.starts_with(line), "{key}: {error}");
        }
    }
}
