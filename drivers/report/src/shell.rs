//! Words for a shell, in commands and scripts that people will read.

use std::ops::RangeFrom;

use itertools::Itertools;
use protocol::secret::WITHHELD;

/// One word that a shell takes as it is. Of `--flag=value` only the value is quoted.
pub fn quote(word: &str) -> String {
    let quote = |text| {
        shlex::Quoter::new()
            .allow_nul(true)
            .quote(text)
            .unwrap_or_default()
    };
    match word.split_once('=') {
        Some((flag, value)) if flag.starts_with("--") => {
            format!("{}={}", quote(flag), quote(value))
        }
        _ => quote(word).into(),
    }
}

pub fn join(words: impl IntoIterator<Item: AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).join(" ")
}

/// [`quote`], with the next variable of `WITHHELD_1`, `WITHHELD_2` and so on for each withheld value.
pub fn quote_with_variables(word: &str, numbers: &mut RangeFrom<u32>) -> String {
    if !word.contains(WITHHELD) {
        return quote(word);
    }
    let parts = word.split(WITHHELD).map(|part| match part {
        "" => String::new(),
        _ => quote(part),
    });
    Itertools::intersperse_with(parts, || {
        format!("\"${{WITHHELD_{}:?}}\"", numbers.next().unwrap_or_default())
    })
    .collect()
}
