//! `sweep --vary`: named variants of one experiment, to be swept side by side.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use flags::case::CaseFlags;
use itertools::Itertools;
use launch::programs;
use protocol::case::Case;
use protocol::experiment::{Experiment, Workload};
use protocol::isolation::Factor;
use protocol::parse::setting;

use crate::launch_args::{launcher, launcher_words};

/// The parts of the switch table that `--vary` takes by name.
const FAMILIES: [Factor; 3] = [
    Factor::Transport,
    Factor::RegistrationCache,
    Factor::CollectiveAlgorithm,
];

#[derive(Args, Clone, Debug, Default, PartialEq)]
#[command(about = None, long_about = None)]
pub struct VaryArgs {
    /// Sweep several variants and compare them; repeatable. CHANGES are KEY=VALUE settings, case flags,
    /// --launcher, --launcher-args, and --program or --solver for another build. The word transport,
    /// registration-cache or collective-algorithm stands for all such switches of your MPI library
    #[arg(long, value_name = "NAME: CHANGES")]
    pub vary: Vec<String>,
}

/// What may follow a variant's name.
#[derive(Args)]
struct Changes {
    #[arg(value_parser = setting)]
    settings: Vec<(String, String)>,
    #[arg(long, value_parser = setting)]
    env: Vec<(String, String)>,
    #[arg(long, value_parser = launcher)]
    launcher: Option<String>,
    #[arg(long, allow_hyphen_values = true)]
    launcher_args: Option<String>,
    #[arg(long)]
    program: Option<String>,
    #[arg(long)]
    solver: Option<String>,
    #[command(flatten)]
    case: CaseFlags,
}

impl VaryArgs {
    /// Each variant of `base`, or just `base` if none was asked for.
    pub fn variants(&self, base: &Experiment) -> Result<Vec<Experiment>> {
        if self.vary.is_empty() {
            return Ok(vec![base.clone()]);
        }
        let named = |name: &str| Experiment {
            variant: Some(name.into()),
            ..base.clone()
        };
        let mut variants = Vec::new();
        for text in &self.vary {
            if let Some(&family) = FAMILIES
                .iter()
                .find(|family| family.to_string() == text.trim())
            {
                let switches =
                    crate::libraries::switches(&crate::libraries::switch_table(&[])?, base, &[]);
                let switches = switches
                    .into_iter()
                    .filter(|switch| switch.factor == family)
                    .collect_vec();
                ensure!(
                    !switches.is_empty(),
                    "--vary {family}: no such switch is known for this MPI library"
                );
                if !variants.contains(&named("default")) {
                    variants.push(named("default"));
                }
                variants.extend(switches.into_iter().map(|switch| {
                    let mut variant = named(&switch.name);
                    variant.env.extend(switch.env);
                    variant
                }));
                continue;
            }
            let is_name = |name: &str| !name.trim().is_empty() && !name.contains('=');
            let Some((name, changes)) = text.split_once(':').filter(|(name, _)| is_name(name))
            else {
                let families = FAMILIES.iter().join(", ");
                bail!(
                    "--vary takes 'NAME: CHANGES', such as 'tcp: OMPI_MCA_btl=self,tcp', or one of {families}"
                );
            };
            let name = name.trim();
            variants.push(changed(named(name), changes).with_context(|| format!("--vary {name}"))?);
        }
        match variants
            .iter()
            .filter_map(|variant| variant.variant.as_ref())
            .duplicates()
            .next()
        {
            Some(name) => bail!("--vary: two variants are called {name}"),
            None => Ok(variants),
        }
    }
}

fn changed(mut variant: Experiment, text: &str) -> Result<Experiment> {
    let words = shlex::split(text).context("a quote is not closed")?;
    let changes: Changes = flags::nested::parse(words)?;
    let find = |name: &String| -> Result<PathBuf> {
        programs::find(name).with_context(|| format!("{name} is not a program"))
    };

    variant
        .env
        .extend(changes.settings.into_iter().chain(changes.env));
    variant.launcher = changes.launcher.or(variant.launcher);
    variant.launcher_args.extend(launcher_words(
        "--launcher-args",
        &changes.launcher_args.unwrap_or_default(),
    )?);
    variant.solver = changes
        .solver
        .as_ref()
        .map(find)
        .transpose()?
        .or(variant.solver);
    if let Some(build) = &changes.program {
        let Workload::Program(program) = &mut variant.workload else {
            bail!("--program replaces the program after --; for the built-in solve, give --solver");
        };
        program.command[0] = find(build)?.display().to_string();
    }
    if changes.case.0 != Case::default() {
        let Workload::Solve(case) = &mut variant.workload else {
            bail!("case flags go only with the built-in solve");
        };
        **case = flags::case::resolve(changes.case.0.over((**case).clone()))?;
    }
    Ok(variant)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variants(texts: &[&str]) -> Result<Vec<Experiment>> {
        let vary = texts.iter().map(|&text| text.into()).collect();
        VaryArgs { vary }.variants(&Experiment::default())
    }

    #[test]
    fn a_variant_changes_what_it_names() {
        let found = variants(&[
            "as is:",
            " tcp : A='x y' B=p:q --launcher-args '--mca a b' --threads 2",
        ])
        .unwrap();
        assert_eq!(
            Experiment {
                variant: None,
                ..found[0].clone()
            },
            Experiment::default()
        );
        let tcp = &found[1];
        assert_eq!(tcp.variant.as_deref(), Some("tcp"));
        assert_eq!([&tcp.env["A"], &tcp.env["B"]], ["x y", "p:q"]);
        assert_eq!(tcp.launcher_args, ["--mca", "a", "b"]);
        assert!(matches!(&tcp.workload, Workload::Solve(case) if case.threads() == 2));
    }

    #[test]
    fn mistakes_are_named() {
        for (texts, words) in [
            (&["transports"][..], "one of transport"),
            (&["PATH=/a:/b"], "NAME: CHANGES"),
            (&["a:", "a: X=1"], "two variants"),
            (&["a: tcp"], "KEY=VALUE"),
            (&["a: X='"], "quote"),
            (&["a: --launcher-args '-x A_TOKEN=x'"], "looks secret"),
            (&["a: --launcher 'run {ranks} A_TOKEN=x'"], "looks secret"),
            (&["a: --order 9"], "--order"),
            (&["a: --program sh"], "--solver"),
            (&["a: --solver /no/such/file"], "not a program"),
        ] {
            let error = format!("{:#}", variants(texts).unwrap_err());
            assert!(error.contains(words), "{error}");
        }
    }
}
