//! Standard output.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};

/// A reader that has left, as `head` does, is no error. A full disk is.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    launch::console::show("");
    let mut stdout = anstream::stdout();
    match stdout
        .write_all(text.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
