//! `shakedown report`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use report::{Folder, terminal};

use crate::output::print;

#[derive(Args)]
#[command(after_help = "Examples:
  shakedown report runs/big                       write its report.html and the other files again
  shakedown report before after --out both.html   lay two sweeps over each other
  shakedown report runs/big --bundle case.tar.gz  pack a failure for a vendor")]
pub struct ReportArgs {
    /// Run folders; several are compared
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// Write the page here, and leave the folders as they are [default for several: comparison.html]
    #[arg(long, value_name = "FILE.html")]
    out: Option<PathBuf>,
    /// Pack the finding, the reproducer and the evidence of one folder
    #[arg(long, value_name = "FILE.tar.gz", conflicts_with = "out")]
    bundle: Option<PathBuf>,
    /// A file to add to the bundle as it is, such as an input; repeatable
    #[arg(long, value_name = "FILE", requires = "bundle")]
    include: Vec<PathBuf>,
}

pub fn run(args: ReportArgs) -> Result<ExitCode> {
    ensure!(
        args.bundle.is_none() || args.folders.len() == 1,
        "--bundle packs one run folder"
    );
    let (mut folders, page) = match (args.folders.as_slice(), args.out) {
        ([path], None) => (vec![report::finish(path)?], path.join(report::PAGE)),
        (paths, out) => {
            let folders = paths
                .iter()
                .map(|path| Folder::read(path))
                .collect::<Result<Vec<_>>>()?;
            let page = out.unwrap_or("comparison.html".into());
            report::write_page(&folders, &page)?;
            (folders, page)
        }
    };
    let mut text = match folders.as_slice() {
        [folder] => terminal::verdict(folder, &folder.path),
        _ => terminal::comparison(&folders),
    };
    text += &format!("Report: {}\n", page.display());
    if let Some(archive) = args.bundle {
        report::bundle::write(folders.remove(0), &args.include, &archive)?;
        text += &format!("Bundle: {}\n", archive.display());
    }
    print(text)?;
    Ok(ExitCode::SUCCESS)
}
