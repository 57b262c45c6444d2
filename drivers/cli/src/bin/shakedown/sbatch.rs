//! A batch script that runs a sweep inside an allocation of its own.

use anyhow::Result;
use protocol::experiment::Placement;
use protocol::journal::SweepPlan;
use protocol::lists::compress;
use protocol::parse::setting;
use protocol::secret::looks_secret;
use report::shell::quote;

/// `args` are those of this very command, from which `--sbatch` is taken out.
pub fn script(plan: &SweepPlan, hosts: &[String], args: &[String]) -> Result<String> {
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
        Some("--no-kill".into()),
    ];
    let directives = directives
        .into_iter()
        .flatten()
        .map(|flag| format!("#SBATCH {flag}\n"));
    let mut command = vec![quote(&launch::programs::driver()?.to_string_lossy())];
    let (ours, program) = args.split_at(
        args.iter()
            .position(|word| word == "--")
            .unwrap_or(args.len()),
    );
    let mut words = ours.iter();
    while let Some(word) = words.next() {
        if word == "--sbatch" {
            words.next();
        } else if !word.starts_with("--sbatch=") {
            command.push(without_secret(word, plan)?);
        }
    }
    command.extend(program.iter().map(|word| quote(word)));
    Ok(format!(
        "#!/bin/bash\n{}\
         # --no-kill lets the sweep go on after a node is lost. Add your site's --time, --partition and --account.\n\
         cd {} || exit 2\nexec {}\n",
        directives.collect::<String>(),
        quote(&std::env::current_dir()?.to_string_lossy()),
        command.join(" ")
    ))
}

/// A secret is left for the script to take from the environment of `sbatch`.
fn without_secret(word: &str, plan: &SweepPlan) -> Result<String> {
    let text = word.strip_prefix("--env=").unwrap_or(word);
    if let Ok((name, value)) = setting(text)
        && looks_secret(&name, &value)
    {
        return Ok(format!(
            "{}\"{name}=${{{name}:?}}\"",
            &word[..word.len() - text.len()]
        ));
    }
    let mut settings = plan.variants.iter().flat_map(|variant| &variant.env);
    anyhow::ensure!(
        !settings
            .any(|(name, value)| looks_secret(name, value) && word.contains(&format!("{name}="))),
        "a variant sets what looks like a secret, which cannot go into a script"
    );
    Ok(quote(word))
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
            assert!(script(&plan, &[], &args).is_err(), "{changes}");
            let script = script(&plan, &[], &["--env=A_TOKEN=x".into()]).unwrap();
            assert!(script.ends_with("--env=\"A_TOKEN=${A_TOKEN:?}\"\n"));
        }
    }
}
