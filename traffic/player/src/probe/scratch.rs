//! Writes a file into a folder, and reads it back from the file system.

use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use procfs::process::Process;
use protocol::probe::{Reading, ScratchResult};
use telemetry::status;

use super::report::report;
use crate::payload::Payload;

const BLOCK: usize = 4 << 20;

pub fn test_scratch(folder: &Path, bytes: u64) {
    status::phase("scratch");
    report(Reading::Scratch(Box::new(ScratchResult {
        speeds: speeds(folder, bytes.div_ceil(BLOCK as u64)).map_err(|error| error.to_string()),
        mount: mount_of(folder),
    })));
}

fn mount_of(folder: &Path) -> Option<String> {
    let (folder, mounts) = (
        folder.canonicalize().ok()?,
        Process::myself().ok()?.mountinfo().ok()?,
    );
    // Of several on one point, the last covers the others.
    let above = mounts
        .into_iter()
        .filter(|mount| folder.starts_with(&mount.mount_point));
    let mount = above.max_by_key(|mount| mount.mount_point.as_os_str().len())?;
    Some(format!(
        "{} at {}",
        mount.fs_type,
        mount.mount_point.display()
    ))
}

fn speeds(folder: &Path, blocks: u64) -> io::Result<[f64; 2]> {
    // It has no name, so nothing is left behind however the rank ends.
    let mut file = tempfile::tempfile_in(folder)?;
    let payload = |index| Payload::new(std::process::id(), 0, index);
    let (mut block, mut times) = (vec![0; BLOCK], [Duration::ZERO; 2]);
    for index in 0..blocks {
        payload(index).fill(&mut block);
        timed(&mut times[0], || file.write_all(&block))?;
    }
    timed(&mut times[0], || file.sync_all())?;
    posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
    file.rewind()?;
    for index in 0..blocks {
        timed(&mut times[1], || file.read_exact(&mut block))?;
        if let Err(mismatch) = payload(index).check(&block) {
            let offset = index * BLOCK as u64 + mismatch.offset as u64;
            return Err(io::Error::other(format!(
                "a file read back wrong from byte {offset}"
            )));
        }
    }
    Ok(times.map(|time| 1e-9 * (blocks * BLOCK as u64) as f64 / time.as_secs_f64()))
}

fn timed(total: &mut Duration, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let start = Instant::now();
    work()?;
    *total += start.elapsed();
    status::progress();
    Ok(())
}
