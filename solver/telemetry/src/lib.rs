//! How a rank tells its guard and the driver what it is doing.

pub mod clock;
pub mod status;

use std::io::Write;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use protocol::event::{Event, RANK_VARIABLE};
use protocol::wire::lines;

static RANK: LazyLock<Option<u32>> =
    LazyLock::new(|| std::env::var(RANK_VARIABLE).ok()?.parse().ok());

/// Whether this process runs under a guard, so that a driver hears its events.
pub fn is_guarded() -> bool {
    RANK.is_some()
}

/// Tells the driver, if there is one.
pub fn emit(event: &Event) {
    if let Some(rank) = *RANK {
        send(rank, event);
    }
}

/// Open MPI reads this much of a pipe at a time.
const ONE_READ: u64 = 4096;

/// Writes `event` to standard error on behalf of `rank`.
pub fn send(rank: u32, event: &Event) {
    let mut stderr = std::io::stderr().lock();
    let deadline = Instant::now() + Duration::from_secs(2);
    for line in lines(rank, std::process::id(), event) {
        let crowded = |unread| unread + line.len() as u64 > ONE_READ;
        while is_pipe(&stderr)
            && rustix::io::ioctl_fionread(&stderr).is_ok_and(crowded)
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        // With the launcher gone there is nobody left to tell.
        let _ = stderr.write_all(line.as_bytes());
    }
}

fn is_pipe(stream: impl std::os::fd::AsFd) -> bool {
    use rustix::fs::{FileType, fstat};
    fstat(stream).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo)
}
