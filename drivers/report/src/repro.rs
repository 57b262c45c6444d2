//! Turns an experiment back into a command, and into a script that needs nothing from the shell.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use protocol::experiment::{Experiment, Mapping, Program, Workload};
use protocol::isolation::{Isolated, Isolation};
use protocol::journal::{Journal, Site};
use protocol::outcome::{Outcome, Signature};
use protocol::record::Recording;
use protocol::secret::{WITHHELD, is_library_setting, is_safe_for_library};
use serde::{Deserialize, Serialize};

use crate::shell::{join, quote, quote_with_variables};

pub(crate) fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

/// The only variables of the user's shell that are ever stored.
pub fn library_settings() -> BTreeMap<String, String> {
    variables()
        .filter(|(name, value)| is_library_setting(name) && is_safe_for_library(name, value))
        .collect()
}

/// The failure that a reproducer is to show again: the value of `sweep --expect`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expected {
    #[serde(flatten)]
    signature: Signature,
    /// What a program said before it gave up, since most errors share one exit status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

impl Expected {
    pub fn is_met_by(&self, outcome: &Outcome) -> bool {
        // Numbers and folders change from run to run.
        let words = |text: &str| {
            let words = text
                .split_whitespace()
                .filter(|word| !word.contains('/') && !word.contains(WITHHELD));
            words
                .flat_map(str::chars)
                .filter(|c| c.is_alphabetic())
                .collect::<String>()
        };
        outcome.signature() == self.signature
            && self
                .message
                .as_deref()
                .is_none_or(|expected| message(outcome).map(words) == Some(words(expected)))
    }
}

fn message(outcome: &Outcome) -> Option<&str> {
    outcome.culprit.as_ref()?.message.as_deref()
}

/// The finding, with its failing and its passing case as commands.
pub(crate) fn with_commands(found: &Isolated, site: &Site) -> Isolation {
    let command = |experiment, reference| {
        format!(
            "shakedown sweep {}",
            arguments(experiment, site, reference).join(" ")
        )
    };
    let failing = found
        .smallest
        .as_ref()
        .map(|smallest| command(&smallest.experiment, smallest.reference_ranks));
    let passing = found
        .nearest_passing
        .as_ref()
        .map(|passing| command(passing, None));
    let stored = found.isolation.clone();
    Isolation {
        reproducer: failing.or(stored.reproducer),
        nearest_passing: passing.or(stored.nearest_passing),
        ..stored
    }
}

/// The quoted arguments of `shakedown sweep` that run `experiment`. A `reference` count goes first,
/// for a failure that shows only by comparison.
fn arguments(experiment: &Experiment, site: &Site, reference: Option<u32>) -> Vec<String> {
    let Experiment {
        placement, limits, ..
    } = experiment;
    let time = |flag: &str, time: Option<_>| {
        time.map(|time| format!("--{flag}={}", humantime::format_duration(time)))
    };
    let hosts = match reference {
        Some(count) if count > placement.ranks => {
            site.hosts.iter().map(String::as_str).collect_vec()
        }
        _ => placement.shares().iter().map(|share| share.0).collect(),
    };
    let hosts = protocol::lists::in_order(&hosts);
    let launching = [
        Some(format!(
            "--ranks={}",
            reference.iter().chain([&placement.ranks]).join(",")
        )),
        (!hosts.is_empty()).then(|| format!("--hosts={hosts}")),
        placement.per_host.map(|each| format!("--ppn={each}")),
        (placement.mapping != Mapping::Block).then(|| format!("--placement={}", placement.mapping)),
        placement.binding.map(|binding| format!("--bind={binding}")),
        Some(format!(
            "--launcher={}",
            all_or_nothing(experiment.launcher.as_ref().unwrap_or(&site.launcher))
        )),
        (!experiment.launcher_args.is_empty())
            .then(|| format!("--launcher-args={}", join(&experiment.launcher_args))),
        (experiment.solver.as_ref()).map(|solver| {
            format!(
                "--vary=build: --solver {}",
                quote(&solver.to_string_lossy())
            )
        }),
        time("stall-after", limits.stall_after),
        time("hang-after", limits.hang_after),
        time("timeout", limits.timeout),
    ];
    let env = experiment
        .env
        .iter()
        .map(|(name, value)| match value.as_str() {
            WITHHELD => format!("--env \"{name}=${{{name}:?}}\""),
            _ => quote(&format!("--env={name}={value}")),
        });
    let workload = match &experiment.workload {
        Workload::Solve(case) | Workload::Solves { case, .. } => case.to_args(),
        Workload::Comm(traffic) => vec![format!("--workload=comm:{}", join(traffic.to_args()))],
        Workload::Replay(path) => vec![format!("--workload=replay:{}", path.display())],
        Workload::Probe(_) => Vec::new(),
        Workload::Program(program) => program_flags(program),
    };
    let command = match &experiment.workload {
        Workload::Program(program) => program.command.as_slice(),
        _ => &[],
    };
    let mut numbers = 1..;
    let mut quote = |word: &String| quote_with_variables(word, &mut numbers);
    let launching = launching.iter().flatten().map(&mut quote).collect_vec();
    let workload = workload.iter().map(&mut quote).collect_vec();
    let command =
        (!command.is_empty()).then(|| format!("-- {}", command.iter().map(quote).join(" ")));
    chain!(launching, env, workload, command).collect()
}

/// A shell command loses its quoting with a withheld word, so the user gives it again as a whole.
fn all_or_nothing(command: &str) -> &str {
    if command.contains(WITHHELD) {
        WITHHELD
    } else {
        command
    }
}

fn program_flags(program: &Program) -> Vec<String> {
    // No `..`, so that a new field cannot be left out of the reproducer.
    let Program {
        command: _,
        check,
        workdir,
        stdin,
        copy,
        before,
        refused,
        values,
        value_rtol,
        value_reference,
        time,
        weak,
        recording,
        trace,
    } = program;
    let command =
        |text: &Option<String>| text.as_deref().map(|text| all_or_nothing(text).to_owned());
    let single = [
        ("check", command(check)),
        ("before", command(before)),
        ("workdir", workdir.clone()),
        ("stdin", stdin.clone()),
        ("refused", refused.clone()),
        ("time", time.clone()),
        (
            "value-rtol",
            value_rtol.map(|tolerance| format!("{tolerance:e}")),
        ),
    ];
    let single = single
        .into_iter()
        .filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
    let reference = value_reference.map(|ranks| format!("--value-reference={ranks}"));
    let recording = match recording {
        Recording::Off => Some("--no-record"),
        Recording::Calls => None,
        Recording::Verify => Some("--verify"),
    };
    chain!(
        single,
        reference,
        copy.iter().map(|path| format!("--copy={path}")),
        values.iter().map(|value| format!("--value={value}")),
        chain!(
            weak.then_some("--weak"),
            recording,
            trace.then_some("--trace")
        )
        .map(String::from)
    )
    .collect()
}

/// `repro.sh`, if the failure was seen again. `site` is as private as `found`; `journal` is public.
pub(crate) fn script(found: &Isolated, site: &Site, journal: &Journal) -> Option<String> {
    let smallest = found.smallest.as_ref()?;
    let exports = found
        .shell
        .iter()
        .map(|(name, value)| format!("export {name}={}\n", quote(value)))
        .join("");
    let examined = journal.run(found.isolation.run).filter(|run| {
        matches!(run.experiment.workload, Workload::Program(_))
            && matches!(smallest.experiment.workload, Workload::Program(_))
            && smallest.signature.exit_status.is_some()
    });
    let expected = Expected {
        signature: smallest.signature.clone(),
        message: examined
            .and_then(|run| message(run.outcome.as_ref()?))
            .map(String::from),
    };
    let expected = quote(&format!(
        "--expect={}",
        serde_json::to_string(&expected).ok()?
    ));
    let arguments = arguments(&smallest.experiment, site, smallest.reference_ranks);
    let lines = chain!([expected], arguments).join(" \\\n  ");
    let (driver, directory, repeats) = (
        quote(&found.driver),
        quote(&site.directory),
        smallest.repeats,
    );
    Some(format!(
        r#"#!/bin/sh
# The smallest case that `shakedown isolate` saw fail.
# Exits 1 if it fails in the same way, 0 if it passes, 4 if it fails in another way, and 2 or 3 if it cannot run.
# On another machine, set SHAKEDOWN to the program there, and edit the paths and hosts below.
set -eu
{exports}
shakedown={driver}
out=$(mktemp -d)/run
cd {directory} || echo "staying in $PWD" >&2
trap 'exit 2' EXIT
exec "${{SHAKEDOWN:-$shakedown}}" sweep --out="$out" --repeat={repeats} \
  {lines}
"#
    ))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use protocol::experiment::Placement;
    use protocol::isolation::Reproducer;
    use protocol::secret::Redactor;

    use super::*;

    #[test]
    fn the_users_words_stay_words_and_withheld_ones_come_from_the_environment() {
        let awkward = "it's $(echo run) `x` \"q\" \n *";
        let mut experiment = Experiment {
            placement: Placement::local(2),
            env: [("NOTE".into(), awkward.into())].into(),
            workload: Workload::Program(Box::new(Program {
                command: vec!["./sim".into(), format!("--title={awkward}")],
                ..Program::default()
            })),
            ..Experiment::default()
        };
        let scratch = tempfile::tempdir().unwrap();
        let run = |experiment: &Experiment, variables: &[(&str, &str)]| {
            let smallest = Reproducer {
                experiment: experiment.clone(),
                repeats: 22,
                reference_ranks: None,
                signature: Outcome::default().signature(),
            };
            let found = Isolated {
                smallest: Some(smallest),
                driver: "/bin/echo".into(),
                ..Isolated::default()
            };
            let mut shell = Command::new("sh");
            shell.args([
                "-c",
                &script(&found, &Site::default(), &Journal::default()).unwrap(),
            ]);
            let output = shell
                .env("TMPDIR", scratch.path())
                .envs(variables.iter().copied())
                .output()
                .unwrap();
            (
                output.status.code(),
                String::from_utf8(output.stdout).unwrap(),
            )
        };
        let end = format!("NOTE={awkward} -- ./sim --title={awkward}\n");
        assert!(run(&experiment, &[]).1.ends_with(&end));
        Redactor::default().experiment(&mut experiment);
        assert_eq!(run(&experiment, &[]), (Some(2), String::new()));
        let (_, printed) = run(&experiment, &[("NOTE", awkward), ("WITHHELD_1", awkward)]);
        assert!(
            printed.ends_with(&end) && printed.contains("--repeat=22"),
            "{printed}"
        );
    }
}
