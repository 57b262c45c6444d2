//! A sweep's settings in a file: each key is a flag, and `program` is what follows `--`.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use itertools::{Itertools, chain};
use toml::{Table, Value};

/// The command line of `sweep`, with the flags that its settings file stands for.
/// The keys of the case are left for [`flags::case::CaseArgs`].
pub fn expand(mut sweep: Command, words: Vec<OsString>) -> Result<Vec<OsString>> {
    sweep.build();
    // What a flag requires may well be in the file.
    let Ok(given) = sweep
        .clone()
        .ignore_errors(true)
        .try_get_matches_from(&words)
    else {
        return Ok(words);
    };
    let Some(file) = given.get_one::<std::path::PathBuf>("file") else {
        return Ok(words);
    };
    let (flags, program) =
        read(file, &sweep, &given).with_context(|| file.display().to_string())?;
    let (name, rest) = words.split_at(1);
    let rest = match program.is_empty() {
        true => rest,
        false => rest.strip_suffix(&["--".into()]).unwrap_or(rest),
    };
    Ok(chain!(
        name.iter().cloned(),
        flags.into_iter().map_into(),
        rest.iter().cloned(),
        program.into_iter().map_into()
    )
    .collect())
}

/// The flags, and the program with its `--`.
fn read(file: &Path, sweep: &Command, given: &ArgMatches) -> Result<(Vec<String>, Vec<String>)> {
    let mut table: Table = std::fs::read_to_string(file)?.parse()?;
    ensure!(!table.is_empty(), "the case file holds no settings");
    let folder = std::path::absolute(file)?.with_file_name("");
    let is_given =
        |flag: &Arg| given.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let conflict = |a: &Arg, b: &Arg| sweep.get_arg_conflicts_with(a).contains(&b);

    let program = table
        .remove("program")
        .filter(|_| !given.contains_id("program"));
    let program = program
        .map(|program| command(&program, &folder))
        .transpose()?;
    // The program's arguments name files by where the settings are, as the other keys do.
    let has_folder = ["workdir", "copy"]
        .iter()
        .any(|key| table.contains_key(*key) || given.contains_id(key));
    if program.is_some() && !has_folder {
        table.insert("workdir".into(), ".".into());
    }
    let mut flags = Vec::new();
    for (key, value) in &table {
        let mut known = sweep
            .get_arguments()
            .filter(|flag| !flag.is_hide_set() && flag.get_id() != "sbatch");
        let Some(flag) = known.find(|flag| flag.get_long() == Some(key)) else {
            bail!(
                "unknown key `{key}`; the keys are `program` and the flags of `shakedown sweep --help`"
            );
        };
        let is_overruled = (is_given(flag) && !is_repeatable(flag))
            || sweep
                .get_arguments()
                .any(|other| is_given(other) && (conflict(flag, other) || conflict(other, flag)));
        if !is_overruled && flag.get_help_heading() != Some(flags::case::HEADING) {
            flags.extend(
                as_flags(flag, key, value, &folder).with_context(|| format!("key `{key}`"))?,
            );
        }
    }
    Ok((flags, program.unwrap_or_default()))
}

fn is_repeatable(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Append)
}

fn text(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Array(_) | Value::Table(_) => bail!("a list or table cannot stand here"),
        other => Ok(other.to_string()),
    }
}

fn command(program: &Value, folder: &Path) -> Result<Vec<String>> {
    let mut words = match program {
        Value::Array(words) => words.iter().map(text).try_collect()?,
        line => shlex::split(&text(line)?).context("key `program` has an unclosed quote")?,
    };
    let name: &mut String = words.first_mut().context("key `program` is empty")?;
    if name.contains('/') {
        *name = anchored(name, folder);
    }
    Ok(chain!(["--".into()], words).collect())
}

fn anchored(path: &str, folder: &Path) -> String {
    match path.starts_with("{dir}") {
        true => path.into(),
        false => folder
            .join(path)
            .components()
            .as_path()
            .display()
            .to_string(),
    }
}

fn as_flags(flag: &Arg, key: &str, value: &Value, folder: &Path) -> Result<Vec<String>> {
    if !flag.get_action().takes_values() {
        let is_set = value.as_bool().context("it is true or false")?;
        return Ok(Vec::from_iter(is_set.then(|| format!("--{key}"))));
    }
    let values: Vec<String> = match value {
        Value::Table(entries) if is_repeatable(flag) => {
            let between = if key == "vary" { ": " } else { "=" };
            entries
                .iter()
                .map(|(name, value)| anyhow::Ok(format!("{name}{between}{}", text(value)?)))
                .try_collect()?
        }
        Value::Array(items) if is_repeatable(flag) => items.iter().map(text).try_collect()?,
        Value::Array(items) => vec![
            items
                .iter()
                .map(text)
                .process_results(|mut items| items.join(","))?,
        ],
        single => vec![text(single)?],
    };
    let names = flag.get_value_names().unwrap_or_default();
    let is_path = |value: &str| {
        // These two name a file beside the settings only if there is one.
        match ["hosts", "stdin"].contains(&key) {
            true => folder.join(value).is_file(),
            false => names
                .iter()
                .any(|name| ["FILE", "PATH", "DIR"].contains(&name.as_str())),
        }
    };
    let flags = values.into_iter().map(|value| match is_path(&value) {
        true => format!("--{key}={}", anchored(&value, folder)),
        false => format!("--{key}={value}"),
    });
    Ok(flags.collect())
}
