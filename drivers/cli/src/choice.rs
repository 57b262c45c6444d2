//! Flags that take one of a list of names.

use std::ffi::OsStr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, Command, Error};
use protocol::choice::Choice;

pub fn choice<T: Choice>() -> impl TypedValueParser<Value = T> {
    listed(T::listing(), str::parse)
}

/// Takes whatever `parse` does, and shows `listing` in the help, the completions and an error.
pub fn listed<F>(listing: Vec<(String, &'static str)>, parse: F) -> Listed<F> {
    let value = |(name, help): (String, &'static str)| match help {
        "" => PossibleValue::new(name),
        _ => PossibleValue::new(name).help(help),
    };
    let names = PossibleValuesParser::new(listing.into_iter().map(value));
    Listed { names, parse }
}

#[derive(Clone)]
pub struct Listed<F> {
    names: PossibleValuesParser,
    parse: F,
}

impl<F, T> TypedValueParser for Listed<F>
where
    F: Fn(&str) -> Result<T, String> + Clone + Send + Sync + 'static,
    T: Clone + Send + Sync + 'static,
{
    type Value = T;

    fn parse_ref(&self, command: &Command, arg: Option<&Arg>, word: &OsStr) -> Result<T, Error> {
        // The list's own error suggests the nearest name.
        let parsed = self.parse.parse_ref(command, arg, word);
        parsed.map_err(|error| {
            self.names
                .parse_ref(command, arg, word)
                .err()
                .unwrap_or(error)
        })
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        self.names.possible_values()
    }
}
