//! `shakedown isolate`.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use anyhow::{Context, Result};
use protocol::isolation;

use crate::sitting::{IsolateArgs, Sitting};

pub fn run(args: &IsolateArgs) -> Result<ExitCode> {
    let folder = std::path::absolute(&args.folder)?;
    let Sitting {
        isolation,
        script,
        nothing_launched,
    } = args.conduct()?;
    report::replace(
        &folder.join(isolation::FILE),
        serde_json::to_string_pretty(&isolation)? + "\n",
    )?;

    let mut text = format!("\n{}\n", report::finding::render(&isolation));
    let path = folder.join(isolation::SCRIPT);
    if let Some(script) = script {
        report::replace(&path, script)?;
        fs::set_permissions(&path, Permissions::from_mode(0o755))?;
        text += &format!(
            "Reproducer: {}\n",
            args.folder.join(isolation::SCRIPT).display()
        );
    } else if path.exists() {
        fs::remove_file(&path).context("cannot remove the reproducer of an earlier isolation")?;
    }
    report::finish(&folder)?;
    text += &format!("Report: {}\n", args.folder.join(report::PAGE).display());
    if isolation.unfinished.is_some() {
        text += &format!(
            "To go on: shakedown isolate {} --resume\n",
            args.folder.display()
        );
    }
    let _ = anstream::stdout().write_all(text.as_bytes());
    Ok(ExitCode::from(match () {
        () if isolation.has_finding() => 0,
        () if nothing_launched => 3,
        () => 1,
    }))
}
