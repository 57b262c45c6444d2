//! A batch script that runs a sweep or an acceptance inside an allocation of its own.
//!
//! The scheduler keeps a copy of the script, so it holds only values known to be safe. The others
//! go into a file beside it that only its owner can read, and credentials go nowhere.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use protocol::experiment::{Experiment, Placement};
use protocol::journal::SweepPlan;
use protocol::lists::compress;
use protocol::parse::setting;
use protocol::secret::{Redactor, SecretValues, looks_secret};
use report::shell::quote;

use crate::launch_args::LaunchArgs;

/// Writes a script that runs this very command.
pub fn write(file: &Path, plan: &SweepPlan, launch: &LaunchArgs) -> Result<()> {
    let hosts = launch.hosts.as_ref().map_or(&[][..], |hosts| &hosts.0);
    let args: Vec<_> = std::env::args().skip(1).collect();
    let (command, private) = command(plan, launch.launcher.clone(), &args)?;
    let beside = std::path::absolute(file)?.display().to_string() + ".private";
    let source = (!private.is_empty()).then(|| format!(". {} || exit 2\n", quote(&beside)));
    let script = format!(
        "#!/bin/bash\n{}\
         # --no-kill lets the run go on after a node is lost. Add your site's --time, --partition and --account.\n\
         cd {} || exit 2\n{}exec {command}\n",
        directives(plan, hosts),
        quote(&std::env::current_dir()?.to_string_lossy()),
        source.unwrap_or_default(),
    );
    let create = |path: &Path, mode, text: &str| {
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)?;
        file.write_all(text.as_bytes())
    };
    ensure!(!file.exists(), "it exists already");
    if !private.is_empty() {
        create(beside.as_ref(), 0o600, &private).context(beside)?;
    }
    Ok(create(file, 0o666, &script)?)
}

fn directives(plan: &SweepPlan, hosts: &[String]) -> String {
    let needed = plan
        .placements
        .iter()
        .map(Placement::hosts_needed)
        .max()
        .unwrap_or(1);
    let named = (!hosts.is_empty()).then(|| compress(hosts.iter().map(String::as_str)));
    let directives = [
        Some("--job-name=shakedown".into()),
        Some(format!("--nodes={}", needed.max(hosts.len()))),
        named.map(|list| format!("--nodelist={list}")),
        Some("--exclusive".into()),
        Some("--mem=0".into()),
        Some("--no-kill".into()),
    ];
    directives
        .into_iter()
        .flatten()
        .map(|flag| format!("#SBATCH {flag}\n"))
        .collect()
}

/// The command without `--sbatch`, and the assignments of the variables that stand in it.
fn command(
    plan: &SweepPlan,
    launcher: Option<String>,
    args: &[String],
) -> Result<(String, String)> {
    let mut redactor = Redactor::new(crate::header::public_words(&plan.variants));
    plan.variants
        .iter()
        .for_each(|variant| redactor.experiment(&mut variant.clone()));
    redactor.experiment(&mut Experiment {
        launcher,
        ..Experiment::default()
    });
    let mut withheld = SecretValues::default();
    redactor
        .withheld()
        .iter()
        .for_each(|value| withheld.insert(value));
    // Inside another flag's value, quoting may have changed how a value is spelt.
    let is_private = |word: &str| {
        withheld.blank(word) != word
            || (!withheld.is_empty() && word.contains(['\'', '"', '\\', '#']))
    };

    let mut command = vec![quote(&launch::programs::driver()?.to_string_lossy())];
    let mut private = Vec::new();
    let ours = args.iter().take_while(|&word| word != "--").count();
    for (index, word) in args.iter().enumerate() {
        let is_ours = index < ours;
        if is_ours
            && (word == "--sbatch"
                || word.starts_with("--sbatch=")
                || (index > 0 && args[index - 1] == "--sbatch"))
        {
            continue;
        }
        command.push(
            match is_ours
                .then(|| credential(word, plan))
                .transpose()?
                .flatten()
            {
                Some(from_environment) => from_environment,
                None if is_private(word) => {
                    let name = format!("WITHHELD_{}", private.len() + 1);
                    private.push(format!("{name}={}\n", quote(word)));
                    format!("\"${name}\"")
                }
                None => quote(word),
            },
        );
    }
    Ok((command.join(" "), private.concat()))
}

/// A credential is left for the script to take from the environment of `sbatch`.
fn credential(word: &str, plan: &SweepPlan) -> Result<Option<String>> {
    let text = word.strip_prefix("--env=").unwrap_or(word);
    if let Ok((name, value)) = setting(text)
        && looks_secret(&name, &value)
    {
        let flag = &word[..word.len() - text.len()];
        return Ok(Some(format!("{flag}\"{name}=${{{name}:?}}\"")));
    }
    let mut settings = plan.variants.iter().flat_map(|variant| &variant.env);
    ensure!(
        !settings
            .any(|(name, value)| looks_secret(name, value) && word.contains(&format!("{name}="))),
        "a variant sets what looks like a secret, which cannot go into a script"
    );
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vary::VaryArgs;

    #[test]
    fn a_variants_secret_never_reaches_the_script() {
        for changes in [
            "A_TOKEN=x",
            "--env=A_TOKEN=x",
            "'A_TOKEN=x'",
            "DB=pg://me:x@db",
        ] {
            let vary = vec![format!("a: {changes}")];
            let args = ["--vary".into(), vary[0].clone()];
            let plan = SweepPlan {
                variants: VaryArgs { vary }.variants(&Default::default()).unwrap(),
                ..SweepPlan::default()
            };
            assert!(command(&plan, None, &args).is_err(), "{changes}");
            let (script, _) = command(&plan, None, &["--env=A_TOKEN=x".into()]).unwrap();
            assert!(script.ends_with("--env=\"A_TOKEN=${A_TOKEN:?}\""));
        }
    }
}
