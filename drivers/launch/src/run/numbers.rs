//! Finds numbers and phrases in what a user's program printed or wrote.
#![allow(unsafe_code)]

use std::fs::File;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use memmap2::Mmap;
use regex::bytes::{Regex, RegexBuilder};

const LONGEST_QUOTE: usize = 200;
/// Bytes at the end of a text among which a line near to a pattern is sought.
const SEARCHED_FOR_NEAREST: usize = 1 << 20;

/// "inf" counts only where a number would stand, and not in "inf norm".
static NOT_FINITE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?im-u)(^|[\s=:,(\[])[-+]?(nan([\s,;.()\]]|$)|inf(inity)?[ \t]*([-+,;)\]\d]|\r?$))";
    Regex::new(pattern).expect("it is valid")
});

/// `^` and `$` match at each line.
pub fn compile(flag: &str, pattern: &str) -> Result<Regex> {
    let regex = RegexBuilder::new(pattern)
        .multi_line(true)
        .crlf(true)
        .build();
    regex.with_context(|| format!("--{flag}"))
}

/// Files of any size, searched in turn.
pub struct Texts(Vec<Mmap>);

impl Texts {
    /// A file that cannot be read counts as empty.
    pub fn open(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let files = paths.into_iter().flat_map(File::open);
        // SAFETY: the job that wrote the files has ended, so they no longer change.
        Self(files.flat_map(|file| unsafe { Mmap::map(&file) }).collect())
    }

    /// The line on which the first match starts.
    pub fn line_matching(&self, regex: &Regex) -> Option<String> {
        self.0.iter().find_map(|text| {
            let found = regex.find(text)?;
            let start = found.end() - found.as_bytes().trim_ascii_start().len();
            let is_break = |&byte: &u8| byte == b'\n';
            let line = text[..start]
                .iter()
                .rposition(is_break)
                .map_or(0, |at| at + 1);
            text[line..].split(is_break).next().map(quote)
        })
    }

    pub fn line_not_finite(&self) -> Option<String> {
        self.line_matching(&NOT_FINITE)
    }

    /// The first group of the last match, or else that match.
    pub fn last_match(&self, regex: &Regex) -> Option<String> {
        self.0.iter().find_map(|text| {
            let groups = regex.captures_at(text, regex.find_iter(text).last()?.start())?;
            let group = groups.iter().skip(1).flatten().next().or(groups.get(0))?;
            Some(quote(group.as_bytes()))
        })
    }

    /// The last line that has the most in common with the words of `pattern`.
    pub fn nearest_line(&self, pattern: &str) -> Option<String> {
        let pattern = pattern.to_lowercase();
        let triples = pattern.as_bytes().windows(3);
        let triples: Vec<_> = triples
            .filter(|triple| triple.iter().all(u8::is_ascii_alphabetic))
            .collect();
        let ends = self
            .0
            .iter()
            .rev()
            .map(|text| &text[text.len().saturating_sub(SEARCHED_FOR_NEAREST)..]);
        let lines = ends
            .flat_map(|text| text.split(|&byte| byte == b'\n'))
            .map(quote);
        lines.filter(|line| !line.is_empty()).max_by_key(|line| {
            let line = line.to_lowercase();
            triples
                .iter()
                .filter(|&&triple| line.as_bytes().windows(3).any(|each| each == triple))
                .count()
        })
    }
}

fn quote(bytes: &[u8]) -> String {
    let start = &bytes[..bytes.len().min(4 * LONGEST_QUOTE)];
    String::from_utf8_lossy(start)
        .trim()
        .chars()
        .take(LONGEST_QUOTE)
        .collect()
}

/// A number as C, Fortran or Python prints it. Fortran fills a field that is too narrow with
/// asterisks, which gives NaN.
pub fn parse(text: &str) -> Option<f64> {
    let text = text.trim_end_matches([',', ';', ')', ']']).to_lowercase();
    if text.contains("nan") || text.contains("**") {
        return Some(f64::NAN);
    }
    // With three digits in the exponent, Fortran leaves out its letter: 1.5-100.
    let without_letter = || {
        let (mantissa, exponent) = text.split_at(text.rfind(['-', '+'])?);
        (mantissa.contains('.') && exponent.len() == 4)
            .then(|| format!("{mantissa}e{exponent}"))?
            .parse()
            .ok()
    };
    text.replace(['d', 'q'], "e")
        .parse()
        .ok()
        .or_else(without_letter)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(text: &str) -> Texts {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Texts::open([&file])
    }

    #[test]
    fn numbers_are_read_as_each_language_prints_them() {
        for text in ["1.5e-100", "1.5D-100", "0.15-099", "+1.5E-100,"] {
            assert_eq!(parse(text), Some(1.5e-100), "{text}");
        }
        for text in ["-nan", "NaN", "nan(ind)", "*****", "-Infinity", "inf"] {
            assert!(!parse(text).unwrap().is_finite(), "{text}");
        }
        assert_eq!(["1,5", "3-100", "energy", ""].map(parse), [None; 4]);
    }

    #[test]
    fn the_last_match_counts_and_may_span_lines() {
        let printed = texts("E = 1\r\nE = 2\r\n  7 -3.5\nLoop time 9\n");
        let last = |pattern| printed.last_match(&compile("value", pattern).unwrap());
        assert_eq!(last("^E = (.*)$").unwrap(), "2");
        assert_eq!(last(r"(\S+)\nLoop").unwrap(), "-3.5");
        assert_eq!(
            printed.nearest_line(r"loop-time (\S+)").unwrap(),
            "Loop time 9"
        );
    }

    #[test]
    fn only_numbers_are_not_finite() {
        for line in [
            "norm -nan",
            "e=NaN, step 3",
            "1.0 inf 2.0",
            "NaN",
            "max: +Infinity",
        ] {
            assert_eq!(
                texts(&format!("a\n{line}\nb\n")).line_not_finite().unwrap(),
                line
            );
        }
        assert_eq!(
            texts("nanometres, inf norm 3, INFO, /home/nan/x\n").line_not_finite(),
            None
        );
    }
}
