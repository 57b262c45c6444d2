//! Flags that are given inside the value of another flag, as with `--vary` and `--workload`.

use clap::{Args, Command};

pub fn parse<T: Args>(words: impl IntoIterator<Item: AsRef<str>>) -> anyhow::Result<T> {
    let command = Command::new("shakedown")
        .no_binary_name(true)
        .disable_help_flag(true);
    let words = words.into_iter().map(|word| word.as_ref().to_owned());
    T::augment_args(command)
        .try_get_matches_from(words)
        .and_then(|matches| T::from_arg_matches(&matches))
        .map_err(|error| anyhow::Error::msg(message(&error)))
}

/// The first paragraph of clap's text. The rest is about the usage of a whole command.
fn message(error: &clap::Error) -> String {
    let text = error.to_string();
    let first = text.split("\n\n").next().unwrap_or_default();
    first.trim_start_matches("error: ").trim_end().into()
}
