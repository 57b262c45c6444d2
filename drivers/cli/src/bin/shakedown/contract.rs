//! Reads the file of `--contract`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use planners::accept::Contract;
use regex::Regex;
use xxhash_rust::xxh3::xxh3_64;

const LARGEST: u64 = 1 << 20;

/// Gives the hash of its text too.
pub fn read(path: &Path) -> Result<(Contract, String)> {
    let read = || {
        let text = std::io::read_to_string(File::open(path)?.take(LARGEST + 1))?;
        ensure!(text.len() as u64 <= LARGEST, "a contract is at most 1 MiB");
        let contract = Contract::parse(&text)?;
        for check in contract.all_checks() {
            let pattern = check.figure.as_deref().map(Regex::new).transpose();
            pattern.with_context(|| format!("the figure of check {}", check.name))?;
        }
        Ok((contract, format!("{:016x}", xxh3_64(text.as_bytes()))))
    };
    read().with_context(|| format!("--contract {}", path.display()))
}
