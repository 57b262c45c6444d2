//! The kernel's counters of this process's own TCP connections. TCP hides loss from MPI, but counts it.
#![allow(unsafe_code)]

use std::collections::{BTreeSet, HashMap};
use std::os::fd::RawFd;

use procfs::process::{FDTarget, Process};

/// By the inode of each socket, since a descriptor can be used again.
pub struct Connections(HashMap<u64, libc::tcp_info>);

/// What some connections did in a span of time.
#[derive(Debug, Default)]
pub struct Activity {
    /// Segments.
    pub sent: u64,
    /// Segments sent again, less those that turned out to have arrived after all.
    pub lost: u64,
    pub mtus: BTreeSet<u32>,
}

impl Connections {
    pub fn now() -> Self {
        let files = Process::myself().and_then(|process| process.fd());
        let files = files.into_iter().flatten().flatten();
        let sockets = files.filter_map(|file| match file.target {
            FDTarget::Socket(inode) => Some((inode, tcp_info(file.fd)?)),
            _ => None,
        });
        Self(sockets.collect())
    }

    /// Only connections that received something count: one to a dead host retransmits for ever.
    pub fn since(&self, earlier: &Self) -> Activity {
        let mut activity = Activity::default();
        for (inode, now) in &self.0 {
            let growth = |counter: fn(&libc::tcp_info) -> u32| {
                u64::from(counter(now).wrapping_sub(earlier.0.get(inode).map_or(0, counter)))
            };
            if growth(|info| info.tcpi_segs_in) > 0 {
                let resent = growth(|info| info.tcpi_total_retrans);
                activity.sent += growth(|info| info.tcpi_segs_out);
                activity.lost += resent.saturating_sub(growth(|info| info.tcpi_dsack_dups));
                activity.mtus.insert(now.tcpi_pmtu);
            }
        }
        activity
    }
}

/// `None` for a socket of another kind.
fn tcp_info(socket: RawFd) -> Option<libc::tcp_info> {
    let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
    // SAFETY: the structure is plain integers, and the kernel writes at most `length` bytes of it.
    unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let out = (&raw mut info).cast();
        (libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, out, &mut length) == 0)
            .then_some(info)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn only_the_segments_since_then_are_counted() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut far, _) = listener.accept().unwrap();
        let mut send = |messages| {
            for _ in 0..messages {
                near.write_all(b"x").unwrap();
                far.read_exact(&mut [0]).unwrap();
                far.write_all(b"y").unwrap();
                near.read_exact(&mut [0]).unwrap();
            }
        };
        send(500);
        let before = Connections::now();
        send(50);
        let sent = Connections::now().since(&before).sent;
        assert!((100..500).contains(&sent), "{sent}");
    }
}
