//! Writes events to standard error, which the launcher forwards to the driver.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use nix::sys::stat::{SFlag, fstat};
use protocol::event::Event;
use protocol::wire::lines;

/// Open MPI reads this much of a pipe at a time, and may put another rank's output between two reads.
const ONE_READ: usize = 4096;
/// For the launcher to read what the rank wrote before.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Sender {
    pub rank: u32,
    pub token: u64,
}

impl Sender {
    pub fn send(self, event: &Event) {
        let mut stderr = std::io::stderr().lock();
        let deadline = Instant::now() + LONGEST_WAIT;
        for line in lines(self.token, self.rank, std::process::id(), event) {
            let is_crowded = |unread| unread + line.len() > ONE_READ;
            while unread_bytes(&stderr).is_some_and(is_crowded) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
            // With the launcher gone there is nobody left to tell.
            let _ = stderr.write_all(line.as_bytes());
        }
    }
}

/// `None` unless `stream` is a pipe.
pub fn unread_bytes(stream: impl AsFd) -> Option<usize> {
    nix::ioctl_read_bad!(fionread, nix::libc::FIONREAD, c_int);
    let kind = fstat(&stream).ok()?.st_mode & SFlag::S_IFMT.bits();
    let mut count = 0;
    // SAFETY: the descriptor is open, and the request writes one integer to `count`.
    unsafe { fionread(stream.as_fd().as_raw_fd(), &mut count) }.ok()?;
    (kind == SFlag::S_IFIFO.bits()).then_some(count as usize)
}
