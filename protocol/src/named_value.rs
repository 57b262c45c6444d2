//! `--value`: a number that a user's program prints or writes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedValue {
    pub name: String,
    /// A regular expression. The first group of its last match is the number, or else that match.
    pub pattern: String,
    /// Where to look, from the working folder; `None` is the program's output.
    pub file: Option<String>,
}

/// `NAME=REGEX` or `NAME@FILE=REGEX`.
impl FromStr for NamedValue {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, pattern) = text.split_once('=').unwrap_or_default();
        let (name, file) = match name.split_once('@') {
            Some((name, file)) => (name.trim(), Some(file.trim())),
            None => (name.trim(), None),
        };
        let is_plain = |c: char| c.is_alphanumeric() || "_-. ".contains(c);
        if name.is_empty() || !name.chars().all(is_plain) || pattern.is_empty() || file == Some("")
        {
            return Err(
                r"give NAME=REGEX or NAME@FILE=REGEX, such as 'energy=Total energy: +(\S+)'".into(),
            );
        }
        Ok(Self {
            name: name.into(),
            pattern: pattern.into(),
            file: file.map(String::from),
        })
    }
}

impl fmt::Display for NamedValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.as_ref().map(|file| format!("@{file}"));
        write!(
            f,
            "{}{}={}",
            self.name,
            file.unwrap_or_default(),
            self.pattern
        )
    }
}
