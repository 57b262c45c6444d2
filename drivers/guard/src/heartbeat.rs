//! One guard of each host sends the heartbeats, so that they grow with hosts and not with ranks.

use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, bind, socket};

pub struct Heartbeat {
    period: Duration,
    last: Instant,
    /// The sender holds this name in the host's abstract socket namespace, and never listens on
    /// it. The kernel frees the name when that guard ends, and another then takes over.
    lock_name: String,
    lock: Option<OwnedFd>,
}

impl Heartbeat {
    pub fn new(seconds: f64, token: u64, host: &str) -> Self {
        Self {
            period: Duration::from_secs_f64(seconds),
            last: Instant::now(),
            lock_name: format!("shakedown-{token}-{host}"),
            lock: None,
        }
    }

    /// Whether this guard should send one now.
    pub fn is_due(&mut self) -> bool {
        if self.last.elapsed() < self.period {
            return false;
        }
        self.last = Instant::now();
        self.lock.is_some() || self.take_lock() != Err(Errno::EADDRINUSE)
    }

    fn take_lock(&mut self) -> nix::Result<()> {
        let lock = socket(
            AddressFamily::Unix,
            SockType::Stream,
            SockFlag::SOCK_CLOEXEC,
            None,
        )?;
        bind(
            lock.as_raw_fd(),
            &UnixAddr::new_abstract(self.lock_name.as_bytes())?,
        )?;
        self.lock = Some(lock);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Heartbeat;

    #[test]
    fn each_host_has_one_sender_however_many_of_its_ranks_remain() {
        let guard = |host| Heartbeat::new(0.0, std::process::id().into(), host);
        let (mut full, mut alone): (Vec<_>, _) =
            ((0..128).map(|_| guard("n1")).collect(), guard("n2"));
        while !full.is_empty() {
            assert_eq!(
                full.iter_mut()
                    .filter_map(|guard| guard.is_due().then_some(()))
                    .count(),
                1
            );
            assert!(alone.is_due());
            full.remove(0);
        }
    }
}
