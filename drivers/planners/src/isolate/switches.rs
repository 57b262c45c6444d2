//! The table of library switches, and which of its rows apply to the library at hand.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use itertools::Itertools;
use protocol::isolation::Factor;
use serde::Deserialize;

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
    /// It bears only on some calls, so it is a likelier cure for their failure.
    pub is_for_certain_calls: bool,
}

impl Switch {
    /// Whether the library reported this setting in `output`; `None` if `env` did not ask it to.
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
    /// Parts of the names of the calls that it bears on; none for all.
    #[serde(default)]
    calls: Vec<String>,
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
                calls: Vec::new(),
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
pub struct SwitchTable(Vec<Library>);

impl SwitchTable {
    pub fn shipped() -> Self {
        Self(parse(include_str!("switches.toml")).expect("a test reads the shipped table"))
    }

    /// Adds a site's own file.
    pub fn add(&mut self, text: &str) -> Result<()> {
        self.0.extend(parse(text)?);
        Ok(())
    }

    /// The switches that a program's libraries recognise. `linked` is what `ldd` says of it, `list`
    /// runs a library's own listing tool, and `calls` are those that the failure needs.
    pub fn applicable(
        &self,
        linked: &str,
        calls: &[String],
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
            let ops = calls
                .iter()
                .map(|call| call.trim_start_matches("MPI_").to_lowercase());
            let algorithms = ops.flat_map(|op| library.collectives.entries(&op));
            let entries = library.switch.iter().cloned().chain(algorithms);
            let known = entries.filter(|entry| unknown || mentions(&inventory, &entry.when));
            let known = known.filter(|entry| mentions(&calls.join(" "), &entry.calls));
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
            is_for_certain_calls: !entry.calls.is_empty()
                || entry.factor == Factor::CollectiveAlgorithm,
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

#[cfg(test)]
mod tests {
    use super::*;

    fn names(linked: &str, op: Option<&str>, listing: Option<&str>) -> Vec<String> {
        let table = SwitchTable::shipped();
        let switches = table.applicable(linked, &Vec::from_iter(op.map(String::from)), |_| {
            listing.map(str::to_owned)
        });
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
        let table = SwitchTable::shipped();
        let sets = |linked, key: &str, value: &str| {
            let switches = table.applicable(linked, &["gather".into()], |_| None);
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
    fn a_site_file_adds_switches_and_a_bad_one_is_refused() {
        let text = "\u{feff}version = 1\r\n[[library]]\r\nname = 'Site'\r\n[[library.switch]]\r\n\
                    name = 'rail 2'\r\nfactor = 'transport'\r\nenv = { RAIL = '2' }\r\n";
        let mut table = SwitchTable::shipped();
        table.add(text).unwrap();
        let switches = table.applicable("", &[], |_| None);
        assert_eq!(
            switches.iter().map(|switch| &switch.name).collect_vec(),
            ["Site: rail 2"]
        );
        let error = table.add(&text.replace("transport", "rails")).unwrap_err();
        assert!(error.to_string().contains("rails"), "{error}");
    }
}
