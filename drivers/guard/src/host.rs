//! What the system tells of this host.

use std::net::{IpAddr, Ipv4Addr};

use nix::unistd::{SysconfVar, gethostname, sysconf};
use procfs::net::ARPFlags;
use protocol::guard_event::HostInfo;

pub fn host_info() -> HostInfo {
    let cores = sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten();
    let boot = procfs::sys::kernel::random::boot_id().unwrap_or_default();
    HostInfo {
        name: gethostname().unwrap_or_default().to_string_lossy().into(),
        machine: boot
            .get(..8)
            .and_then(|hex| u32::from_str_radix(hex, 16).ok())
            .unwrap_or(0),
        cores: cores.unwrap_or(1) as u32,
    }
}

/// How often this host has killed for memory, within control groups too.
pub fn memory_kills() -> u64 {
    let counters = procfs::vmstat().unwrap_or_default();
    counters.get("oom_kill").map_or(0, |&count| count as u64)
}

pub fn addresses() -> Vec<IpAddr> {
    let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let addresses = interfaces.filter_map(|each| Some(each.address?.as_sockaddr_in()?.ip()));
    addresses
        .filter(|address| !address.is_loopback())
        .map(IpAddr::V4)
        .collect()
}

/// The IPv4 addresses to which this host sends in vain: TCP keeps retransmitting, or ARP fails.
pub fn unanswered() -> Vec<IpAddr> {
    // `procfs` leaves out the column of retransmissions.
    let tcp = std::fs::read_to_string("/proc/net/tcp").unwrap_or_default();
    let retransmitting = tcp.lines().filter_map(|line| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let hex = |text: &str| u32::from_str_radix(text, 16).ok();
        let remote = hex(columns.get(2)?.split(':').next()?)?;
        (hex(columns.get(6)?)? > 0).then(|| Ipv4Addr::from(remote.to_ne_bytes()))
    });
    let neighbours = procfs::net::arp().into_iter().flatten();
    let unresolved = neighbours.filter(|entry| !entry.flags.contains(ARPFlags::COM));
    let unresolved = unresolved.map(|entry| entry.ip_address);
    retransmitting.chain(unresolved).map(IpAddr::V4).collect()
}
