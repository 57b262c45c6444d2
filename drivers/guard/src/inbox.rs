//! The signals that the guard itself is sent.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use libc::c_int;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::host_check::SNAPSHOT_SIGNAL;

/// How launchers and schedulers end a job.
const TERMINATIONS: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];

pub struct Inbox {
    signals: SignalFd,
    pub is_terminated: bool,
    pub is_snapshot_due: bool,
}

impl Inbox {
    pub fn open() -> nix::Result<Self> {
        // Launchers send the user signals to the rank as well, so the guard only has to outlive them.
        let others = [
            Signal::SIGCHLD,
            Signal::SIGUSR1,
            Signal::SIGUSR2,
            SNAPSHOT_SIGNAL,
        ];
        let heard: SigSet = TERMINATIONS.into_iter().chain(others).collect();
        heard.thread_block()?;
        Ok(Self {
            signals: SignalFd::with_flags(&heard, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?,
            is_terminated: false,
            is_snapshot_due: false,
        })
    }

    /// Sleeps until a signal comes or `time` is up. A launcher that is gone ends the rank too.
    pub fn listen(&mut self, time: Duration) {
        let stderr = std::io::stderr();
        let mut watched = [
            PollFd::new(self.signals.as_fd(), PollFlags::POLLIN),
            PollFd::new(stderr.as_fd(), PollFlags::empty()),
        ];
        let time = PollTimeout::try_from(time + Duration::from_millis(1));
        let _ = poll(&mut watched, time.unwrap_or(PollTimeout::MAX));
        self.is_terminated |= watched[1].any() == Some(true);
        while let Ok(Some(signal)) = self.signals.read_signal() {
            let signal = signal.ssi_signo as c_int;
            self.is_terminated |= is_termination(signal);
            self.is_snapshot_due |= signal == SNAPSHOT_SIGNAL as c_int;
        }
    }

    /// A launcher may signal the rank a moment before its guard.
    pub fn is_terminated_shortly(&mut self) -> bool {
        let deadline = Instant::now() + Duration::from_millis(100);
        while !self.is_terminated && Instant::now() < deadline {
            self.listen(deadline.saturating_duration_since(Instant::now()));
        }
        self.is_terminated
    }
}

pub fn is_termination(signal: c_int) -> bool {
    Signal::try_from(signal).is_ok_and(|signal| TERMINATIONS.contains(&signal))
}
