//! Words for a shell, in commands and scripts that people will read.

use itertools::Itertools;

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
