//! A case on the command line: a file, and a flag for each of its keys.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::{NonEmptyStringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, ValueHint};
use protocol::case::{Case, Key, Takes};

use crate::choice::listed;

pub const HEADING: &str = "The case (each flag is also a key of the case file)";

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct CaseArgs {
    /// A case file; flags win over its keys
    #[arg(index = 1, value_name = "CASE.toml", help_heading = "Arguments")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub flags: CaseFlags,
}

impl CaseArgs {
    /// The flags laid over the file.
    pub fn resolve(&self) -> Result<Case> {
        self.over_file(|text| {
            let case: Case = toml::from_str(text)?;
            ensure!(case != Case::default(), "the case file holds no settings");
            Ok(case)
        })
    }

    /// The same for a sweep's file, which has other keys too.
    pub fn resolve_in_sweep(&self) -> Result<Case> {
        self.over_file(|text| {
            let mut table: toml::Table = text.parse()?;
            table.retain(|name, _| Case::KEYS.iter().any(|key| key.name() == name));
            Ok(table.try_into()?)
        })
    }

    fn over_file(&self, parse: fn(&str) -> Result<Case>) -> Result<Case> {
        let read = |path: &Path| {
            let case = std::fs::read_to_string(path)
                .map_err(Into::into)
                .and_then(|text| parse(&text));
            let case = case.with_context(|| path.display().to_string())?;
            anyhow::Ok(anchored(case, path.parent().unwrap_or(Path::new("."))))
        };
        let base = self.file.as_deref().map(read).transpose()?;
        resolve(self.flags.0.clone().over(base.unwrap_or_default()))
    }
}

/// The checked case, with absolute paths so that it means the same in any folder.
pub fn resolve(case: Case) -> Result<Case> {
    let case = anchored(case, Path::new("."));
    case.check()?;
    Ok(case)
}

fn anchored(mut case: Case, folder: &Path) -> Case {
    for path in case.paths_mut() {
        let joined = folder.join(&path);
        *path = std::path::absolute(&joined).unwrap_or(joined);
    }
    case
}

/// The settings that were given as flags.
#[derive(Clone, Debug, Default)]
pub struct CaseFlags(pub Case);

fn flag(key: &'static Key<Case>) -> Arg {
    let checked = |text: &str| (key.set)(&mut Case::default(), text).map(|()| text.to_owned());
    let flag = Arg::new(key.field)
        .long(key.name())
        .help(key.help.trim())
        .help_heading(HEADING)
        .value_parser(checked);
    match key.takes {
        Takes::Word(name) => flag.value_name(name),
        Takes::Options(name) => flag.value_name(name).allow_hyphen_values(true),
        Takes::File(name) => flag
            .value_name(name)
            .value_hint(ValueHint::FilePath)
            .value_parser(NonEmptyStringValueParser::new().try_map(move |text| checked(&text))),
        Takes::Choice(listing) => flag
            .value_name(key.field.to_uppercase())
            .value_parser(listed(listing(), checked)),
    }
}

impl Args for CaseFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Case::KEYS.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for CaseFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for key in Case::KEYS {
            if let Some(text) = matches.get_one::<String>(key.field) {
                (key.set)(&mut self.0, text)
                    .map_err(|cause| clap::Error::raw(ErrorKind::ValueValidation, cause))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nested::parse;

    #[test]
    fn every_key_is_a_flag_that_reads_back() {
        for key in Case::KEYS {
            let value = match key.takes {
                Takes::Choice(listing) => listing().remove(0).0,
                Takes::Options(_) => "-a b".into(),
                Takes::Word(form) if form.starts_with("GROUP=") => "wall=2".into(),
                Takes::Word(_) | Takes::File(_) => "2".into(),
            };
            let flag = format!("--{}", key.name());
            let CaseFlags(mut case) = parse([flag, value]).unwrap();
            assert_eq!(case.to_args().len(), 1, "{}", key.field);
            assert_eq!(parse::<CaseFlags>(case.to_args()).unwrap().0, case);
            let is_file = matches!(key.takes, Takes::File(_));
            assert_eq!(
                case.paths_mut().count(),
                usize::from(is_file),
                "{}",
                key.field
            );
        }
    }

    #[test]
    fn a_wrong_choice_is_answered_with_the_list() {
        let error = parse::<CaseFlags>(["--halo", "rmb"]).unwrap_err();
        assert!(error.to_string().contains("nonblocking, persistent"));
    }
}
