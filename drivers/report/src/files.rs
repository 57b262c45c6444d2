//! Writes files so that a reader never sees half of one.

use std::fs::Permissions;
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

/// A file's mode, before the umask.
#[derive(Clone, Copy)]
pub enum Access {
    Public = 0o666,
    OwnersScript = 0o700,
}

/// Replaces the file at `path` only once the new one is whole.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    write(path, Access::Public, |file| {
        Ok(file.write_all(contents.as_ref())?)
    })
}

/// [`replace`], with what `fill` writes.
pub fn write(
    path: &Path,
    access: Access,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let write = || {
        let path = std::path::absolute(path)?;
        let draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(access as u32))
            .tempfile_in(path.parent().unwrap_or(&path))?;
        let mut writer = BufWriter::new(draft.as_file());
        fill(&mut writer)?;
        writer.flush()?;
        drop(writer);
        draft.persist(path).map_err(|failed| failed.error)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
