//! The description of one setting, from which the command line makes a flag.

use std::fmt::Display;
use std::str::FromStr;

pub struct Key<Settings> {
    pub field: &'static str,
    pub help: &'static str,
    pub takes: Takes,
    pub set: fn(&mut Settings, &str) -> Result<(), String>,
}

impl<Settings> Key<Settings> {
    /// In a file, and after the hyphens of its flag.
    pub fn name(&self) -> String {
        self.field.replace('_', "-")
    }
}

/// What follows the flag. The texts name it in the help.
pub enum Takes {
    Word(&'static str),
    File(&'static str),
    /// Another program's options, which start with a hyphen.
    Options(&'static str),
    /// One of these names, each with its help.
    Choice(fn() -> Vec<(String, &'static str)>),
}

pub fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}
