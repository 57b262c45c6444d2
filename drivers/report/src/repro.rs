//! Turns an experiment back into a command, and into a script that needs nothing from the shell.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use protocol::experiment::{Experiment, Mapping, Workload};
use protocol::journal::Site;
use protocol::secret::looks_secret;

use crate::shell::{join, quote};

/// The only variables of the user's shell that are ever stored: where programs and libraries are
/// found, and the settings of MPI and what lies under it. A name that ends in `_` is a prefix.
const ALLOWED: [&str; 23] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "LOADEDMODULES",
    "PETSC_OPTIONS",
    "SLURM_CONF",
    "SLURM_MPI_TYPE",
    "OPAL_PREFIX",
    "OMPI_ALLOW_",
    "OMPI_MCA_",
    "PMIX_MCA_",
    "PRTE_MCA_",
    "HYDRA_",
    "MPICH_",
    "MPIR_CVAR_",
    "I_MPI_",
    "MV2_",
    "MVP_",
    "UCX_",
    "FI_",
    "PSM2_",
    "PSM3_",
    "OMP_",
];

/// Those of `variables` that may be stored.
pub fn allowed(variables: impl IntoIterator<Item = (String, String)>) -> BTreeMap<String, String> {
    let listed = |name: &str| {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        is_plain
            && ALLOWED
                .iter()
                .any(|&entry| name == entry || (entry.ends_with('_') && name.starts_with(entry)))
    };
    let variables = variables.into_iter();
    variables
        .filter(|(name, value)| listed(name) && !looks_secret(name, value))
        .collect()
}

/// The quoted arguments of `shakedown sweep` that run `experiment`. A `reference` count goes first,
/// for a failure that shows only by comparison.
pub fn arguments(experiment: &Experiment, site: &Site, reference: Option<u32>) -> Vec<String> {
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
            experiment.launcher.as_ref().unwrap_or(&site.launcher)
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
        .map(|(name, value)| match looks_secret(name, value) {
            true => format!("--env \"{name}=${{{name}:?}}\""),
            false => quote(&format!("--env={name}={value}")),
        });
    let workload = match &experiment.workload {
        Workload::Solve(case) | Workload::Solves { case, .. } => case.to_args(),
        Workload::Comm(traffic) => vec![format!("--workload=comm:{}", join(&traffic.to_args()))],
        Workload::Probe(_) => unreachable!("no sweep runs a probe"),
        Workload::Program(program) => {
            let check = program.check.iter().map(|check| format!("--check={check}"));
            let workdir = program
                .workdir
                .iter()
                .map(|folder| format!("--workdir={folder}"));
            check
                .chain(workdir)
                .chain(["--".into()])
                .chain(program.command.clone())
                .collect()
        }
    };
    let launching = launching.iter().flatten().map(|word| quote(word));
    launching
        .chain(env)
        .chain(workload.iter().map(|word| quote(word)))
        .collect()
}

/// `repro.sh`, which runs the case `repeats` times.
pub fn script(
    arguments: &[String],
    repeats: u32,
    driver: &Path,
    site: &Site,
    shell: &BTreeMap<String, String>,
) -> String {
    let exports = shell
        .iter()
        .map(|(name, value)| format!("export {name}={}\n", quote(value)))
        .join("");
    let end_of_flags = arguments
        .iter()
        .position(|word| word == "--")
        .unwrap_or(arguments.len());
    let (flags, program) = arguments.split_at(end_of_flags);
    let lines = flags
        .iter()
        .cloned()
        .chain((!program.is_empty()).then(|| program.join(" ")))
        .join(" \\\n  ");
    let (driver, directory) = (quote(&driver.to_string_lossy()), quote(&site.directory));
    format!(
        r#"#!/bin/sh
# The smallest case that `shakedown isolate` saw fail. Exits 1 if it fails again.
# On another machine, set SHAKEDOWN to the program there, and edit the paths and hosts below.
set -eu
{exports}
shakedown={driver}
out=$(mktemp -d)/run
cd {directory} || echo "staying in $PWD" >&2
exec "${{SHAKEDOWN:-$shakedown}}" sweep --out="$out" --repeat={repeats} \
  {lines}
"#
    )
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use protocol::experiment::{Placement, Program};

    use super::*;

    #[test]
    fn only_listed_variables_that_hold_no_secret_are_kept() {
        let names = [
            "PATH",
            "PATHS",
            "HOME",
            "UCX_TLS",
            "UCX_AUTH_TOKEN",
            "FI_x;rm",
        ];
        let kept = allowed(names.map(|name| (name.into(), "x".into())));
        assert_eq!(kept.keys().collect_vec(), ["PATH", "UCX_TLS"]);
    }

    #[test]
    fn the_users_words_stay_words_and_secrets_stay_out() {
        let awkward = "it's $(echo run) `x` \"q\" \n *";
        let experiment = Experiment {
            placement: Placement::local(2),
            env: [
                ("NOTE".into(), awkward.into()),
                ("API_TOKEN".into(), "hush".into()),
            ]
            .into(),
            workload: Workload::Program(Program {
                command: vec!["./sim".into(), awkward.into()],
                ..Program::default()
            }),
            ..Experiment::default()
        };
        let site = Site {
            directory: "/".into(),
            ..Site::default()
        };
        let script = script(
            &arguments(&experiment, &site, None),
            22,
            Path::new("/bin/echo"),
            &site,
            &BTreeMap::new(),
        );
        assert!(!script.contains("hush"));

        let scratch = tempfile::tempdir().unwrap();
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &script])
            .env("TMPDIR", scratch.path())
            .env("API_TOKEN", "given");
        let printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
        let end = format!("--env API_TOKEN=given --env=NOTE={awkward} -- ./sim {awkward}\n");
        assert!(
            printed.ends_with(&end) && printed.contains("--repeat=22"),
            "{printed}"
        );
    }
}
