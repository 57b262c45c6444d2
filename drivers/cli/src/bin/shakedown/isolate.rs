//! `shakedown isolate`.

use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::output::print;
use crate::sitting::{IsolateArgs, Sitting};

pub fn run(args: &IsolateArgs) -> Result<ExitCode> {
    let path = std::path::absolute(&args.folder)?;
    let Sitting { nothing_launched } = args.conduct()?;
    let found = report::finish(&path)?
        .isolations
        .pop()
        .context("the journal holds no finding")?;
    let isolation = &found.isolation;
    let mut text = format!("\n{}\n", report::finding::render(isolation));
    text.extend(
        found
            .script()
            .map(|script| format!("Reproducer: {}\n", args.folder.join(script).display())),
    );
    text += &format!("Report: {}\n", args.folder.join(report::PAGE).display());
    if isolation.unfinished.is_some() {
        text += &format!(
            "To go on: shakedown isolate {} --resume\n",
            args.folder.display()
        );
    }
    print(text)?;
    Ok(ExitCode::from(match () {
        () if isolation.has_finding() => 0,
        () if nothing_launched => 3,
        () => 1,
    }))
}
