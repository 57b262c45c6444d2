//! Any other launcher, given as a command line with names in braces.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::syntax::{Launch, Request, Syntax};

const NAMES: [&str; 7] = [
    "ranks", "nodes", "ppn", "threads", "hosts", "slots", "hostfile",
];
/// A word that stands for the rank's command, which otherwise comes last.
const COMMAND: [&str; 3] = ["{command}", "{program}", "{cmd}"];

/// The words after the launcher's program, on either side of the rank's command.
pub struct Template {
    before: Vec<String>,
    after: Vec<String>,
}

impl Template {
    /// Gives the launcher's program too.
    pub fn parse(template: &str) -> Result<(String, Self)> {
        let words = shlex::split(template).filter(|words| !words.is_empty());
        let words = words.context("--launcher has an unclosed quote")?;
        for word in words
            .iter()
            .filter(|word| !COMMAND.contains(&word.as_str()))
        {
            let rest = fill(word, &NAMES.map(|name| (name, String::new())));
            ensure!(
                !rest.replace("${", "").contains('{'),
                "--launcher: in '{word}', only {{{}}} and a word {{command}} can be filled",
                NAMES.join("}, {")
            );
        }
        let mut parts = words[1..].splitn(2, |word| COMMAND.contains(&word.as_str()));
        let [before, after] = [(); 2].map(|()| parts.next().unwrap_or_default().into());
        Ok((words[0].clone(), Self { before, after }))
    }
}

impl Syntax for Template {
    fn arguments(&self, launch: &mut Launch, request: &Request) {
        add_filled(launch, request, &self.before);
    }

    fn after_command(&self, launch: &mut Launch, request: &Request) {
        add_filled(launch, request, &self.after);
    }
}

/// Whether `launcher` is a template that has no way to say which hosts are meant.
pub fn ignores_hosts(launcher: &str) -> bool {
    let names = ["{hosts}", "{slots}", "{hostfile}"];
    launcher.contains('{') && !names.iter().any(|name| launcher.contains(name))
}

fn add_filled(launch: &mut Launch, request: &Request, words: &[String]) {
    let placement = request.placement;
    let mut shares = placement.shares();
    if shares.is_empty() {
        shares.push(("localhost", placement.ranks));
    }
    let values = [
        placement.ranks.to_string(),
        placement.nodes().to_string(),
        placement.most_per_host().to_string(),
        request.threads.to_string(),
        shares.iter().map(|share| share.0).join(","),
        shares
            .iter()
            .map(|(host, ranks)| format!("{host}:{ranks}"))
            .join(","),
        request.host_file.into(),
    ];
    if words.iter().any(|word| word.contains("{hostfile}")) {
        let mut hosts = placement.host_of_each_rank();
        hosts.resize(placement.ranks as usize, "localhost");
        launch.write_hosts(request, hosts);
    }
    let values = NAMES.into_iter().zip(values).collect_vec();
    launch.add(words.iter().map(|word| fill(word, &values)));
}

/// Replaces each `{name}` by its value, once. Other braces stay, and so does a shell's `${name}`.
pub fn fill(text: &str, values: &[(&str, String)]) -> String {
    let mut pieces = text.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_string();
    for piece in pieces {
        let known = piece.split_once('}').and_then(|(name, rest)| {
            let (_, value) = values.iter().find(|(known, _)| *known == name)?;
            (!filled.ends_with('$')).then(|| format!("{value}{rest}"))
        });
        filled += &known.unwrap_or_else(|| format!("{{{piece}"));
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_filled() {
        let values = [("ranks", "{dir}".into()), ("dir", "d".into())];
        let filled = fill("{{ranks}} ${dir} {print $2} {dir}", &values);
        assert_eq!(filled, "{{dir}} ${dir} {print $2} d");
        assert!(Template::parse("aprun -n {rank}").is_err());
    }

    #[test]
    fn a_template_needs_a_name_for_the_hosts() {
        let launchers = ["aprun -n {ranks}", "aprun -L {hosts}", "slurm"];
        assert_eq!(launchers.map(ignores_hosts), [true, false, false]);
    }
}
