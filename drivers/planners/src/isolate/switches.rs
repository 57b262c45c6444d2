//! The table of library switches, and which of its rows apply to the library at hand.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use protocol::experiment::{Experiment, Workload};
use protocol::isolation::Factor;
use serde::Deserialize;

use launch::programs;

type Env = BTreeMap<String, String>;

/// One setting to try.
#[derive(Clone, Debug, PartialEq)]
pub struct Switch {
    pub name: String,
    pub factor: Factor,
    pub env: Env,
    /// Variables that make the library print its settings.
    pub echo: Env,
    /// What it then prints if it took this one.
    pub shows: Vec<String>,
}

impl Switch {
    /// Whether the library owned up to this setting in `output`; `None` if `env` did not ask it to.
    pub fn took_effect(&self, env: &Env, output: &str) -> Option<bool> {
        let asked = !self.shows.is_empty() && self.echo.keys().all(|key| env.contains_key(key));
        asked.then(|| self.shows.iter().all(|text| output.contains(text)))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    library: Vec<Library>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Library {
    name: String,
    #[serde(default)]
    when: Vec<String>,
    #[serde(default)]
    lister: Vec<String>,
    #[serde(default)]
    echo: Echo,
    #[serde(default)]
    switch: Vec<Entry>,
    #[serde(default)]
    collectives: Collectives,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Echo {
    env: Env,
    /// The part of a variable's name that the library leaves out when it prints it.
    #[serde(default)]
    strip: String,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    factor: Factor,
    #[serde(default)]
    when: Vec<String>,
    env: Env,
    shows: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Collectives {
    env: Env,
    algorithms: BTreeMap<String, Vec<String>>,
}

impl Collectives {
    /// A switch for each algorithm of the operation `op`, such as "gather".
    fn entries(&self, op: &str) -> Vec<Entry> {
        let algorithms = self.algorithms.get(op).into_iter().flatten();
        let entry = |(name, number): (&String, u32)| {
            let fill = |text: &String| {
                text.replace("{op}", op)
                    .replace("{OP}", &op.to_uppercase())
                    .replace("{name}", name)
                    .replace("{number}", &number.to_string())
            };
            Entry {
                name: format!("{op} by {name}"),
                factor: Factor::CollectiveAlgorithm,
                when: Vec::new(),
                env: self
                    .env
                    .iter()
                    .map(|(key, value)| (fill(key), fill(value)))
                    .collect(),
                shows: None,
            }
        };
        algorithms.zip(1..).map(entry).collect()
    }
}

/// The shipped table, followed by a site's own.
pub struct Table(Vec<Library>);

impl Table {
    pub fn load(site_files: &[PathBuf]) -> Result<Self> {
        let mut libraries = parse(include_str!("switches.toml"))?;
        let from_module = std::env::var_os("SHAKEDOWN_SWITCHES").unwrap_or_default();
        let from_module = std::env::split_paths(&from_module).filter(|path| path != Path::new(""));
        for path in from_module.chain(site_files.iter().cloned()) {
            let read = || parse(&std::fs::read_to_string(&path)?);
            libraries.extend(read().with_context(|| path.display().to_string())?);
        }
        Ok(Self(libraries))
    }

    /// The switches that a program's libraries recognise. `linked` is what `ldd` says of it, `list`
    /// runs a library's own listing tool, and `op` is the collective in which it failed, if any.
    pub fn applicable(
        &self,
        linked: &str,
        op: Option<&str>,
        list: impl Fn(&[String]) -> Option<String>,
    ) -> Vec<Switch> {
        let mut inventory = linked.to_owned();
        let mut switches = Vec::new();
        for library in &self.0 {
            if !mentions(&inventory, &library.when) {
                continue;
            }
            // When the library cannot be asked, a launch is the only way to learn what it has.
            let listing = list(&library.lister);
            let unknown = listing.is_none() && !library.lister.is_empty();
            inventory += &listing.unwrap_or_default();
            let algorithms = library.collectives.entries(op.unwrap_or_default());
            let entries = library.switch.iter().cloned().chain(algorithms);
            let known = entries.filter(|entry| unknown || mentions(&inventory, &entry.when));
            switches.extend(known.map(|entry| library.switch(entry)));
        }
        switches.sort_by_key(|switch| switch.factor);
        switches
            .into_iter()
            .unique_by(|switch| switch.env.clone())
            .collect()
    }
}

impl Library {
    fn switch(&self, entry: Entry) -> Switch {
        let printed = |key: &String| format!("{}=", key.trim_start_matches(&self.echo.strip));
        let shows = entry
            .shows
            .unwrap_or_else(|| entry.env.keys().map(printed).collect());
        Switch {
            name: format!("{}: {}", self.name, entry.name),
            factor: entry.factor,
            env: entry.env,
            echo: self.echo.env.clone(),
            shows: if self.echo.env.is_empty() {
                Vec::new()
            } else {
                shows
            },
        }
    }
}

fn parse(text: &str) -> Result<Vec<Library>> {
    let file: File = toml::from_str(text)?;
    ensure!(
        file.version == 1,
        "this program reads version 1 of the switch table, not {}",
        file.version
    );
    for entry in file.library.iter().flat_map(|library| &library.switch) {
        ensure!(
            !entry.env.is_empty(),
            "the switch \"{}\" sets nothing",
            entry.name
        );
    }
    Ok(file.library)
}

fn mentions(inventory: &str, any_of: &[String]) -> bool {
    any_of.is_empty() || any_of.iter().any(|text| inventory.contains(text))
}

/// What `ldd` says of the program that `experiment` runs. A script links no MPI library, and is
/// taken to use the same one as the solver.
pub fn linked(experiment: &Experiment) -> String {
    let own = match &experiment.workload {
        Workload::Program(program) => program
            .command
            .first()
            .and_then(|name| programs::find(name)),
        _ => None,
    };
    let programs = [own, experiment.solver.clone(), programs::solver().ok()];
    let search_path = experiment.env.get_key_value("LD_LIBRARY_PATH");
    let mut links = programs
        .iter()
        .flatten()
        .filter_map(|path| printed(Command::new("ldd").arg(path).envs(search_path)));
    links
        .find(|text| text.contains("libmpi"))
        .unwrap_or_default()
}

/// The switches of the MPI library that `experiment` runs on.
pub fn discover(table: &Table, experiment: &Experiment, op: Option<&str>) -> Vec<Switch> {
    let linked = linked(experiment);
    // The tool beside the library describes it; the one on the PATH may be another installation's.
    let library = linked
        .split_whitespace()
        .find(|word| word.contains("/libmpi"));
    let prefix = library.and_then(|path| Path::new(path).ancestors().nth(2));
    table.applicable(&linked, op, |lister| {
        let (tool, args) = lister.split_first()?;
        let beside = prefix
            .map(|prefix| prefix.join("bin").join(tool))
            .filter(|path| path.exists());
        printed(Command::new(beside.unwrap_or_else(|| tool.into())).args(args))
    })
}

fn printed(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(linked: &str, op: Option<&str>, listing: Option<&str>) -> Vec<String> {
        let table = Table::load(&[]).unwrap();
        let switches = table.applicable(linked, op, |_| listing.map(str::to_owned));
        switches.into_iter().map(|switch| switch.name).collect()
    }

    #[test]
    fn only_what_the_library_lists_is_tried() {
        let names = names("libopen-pal.so.40", None, Some("mca:btl:tcp:version"));
        assert!(names.contains(&"Open MPI: TCP only".into()));
        assert!(
            !names
                .iter()
                .any(|name| name.contains("UCX") || name.contains("MPICH"))
        );
    }

    #[test]
    fn a_library_that_cannot_be_asked_gets_every_switch() {
        assert!(names("libopen-pal.so.40", None, None).contains(&"Open MPI: UCX".into()));
    }

    #[test]
    fn algorithms_are_numbered_and_named_as_each_library_wants() {
        let table = Table::load(&[]).unwrap();
        let sets = |linked, key: &str, value: &str| {
            let switches = table.applicable(linked, Some("gather"), |_| None);
            let binomial = switches
                .iter()
                .find(|switch| switch.name.ends_with("gather by binomial"));
            assert_eq!(binomial.unwrap().env[key], value);
        };
        sets("libopen-pal", "OMPI_MCA_coll_tuned_gather_algorithm", "2");
        sets(
            "libmpi.so.12",
            "MPIR_CVAR_GATHER_INTRA_ALGORITHM",
            "binomial",
        );
    }

    #[test]
    fn a_site_file_adds_switches_and_a_bad_one_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let site = [folder.path().join("site.toml")];
        let text = "\u{feff}version = 1\r\n[[library]]\r\nname = 'Site'\r\n[[library.switch]]\r\n\
                    name = 'rail 2'\r\nfactor = 'transport'\r\nenv = { RAIL = '2' }\r\n";
        std::fs::write(&site[0], text).unwrap();
        let switches = Table::load(&site).unwrap().applicable("", None, |_| None);
        assert_eq!(
            switches.iter().map(|switch| &switch.name).collect_vec(),
            ["Site: rail 2"]
        );

        std::fs::write(&site[0], text.replace("transport", "rails")).unwrap();
        let error = format!("{:#}", Table::load(&site).err().unwrap());
        assert!(
            error.contains("site.toml") && error.contains("rails"),
            "{error}"
        );
    }
}
