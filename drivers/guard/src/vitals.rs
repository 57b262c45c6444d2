//! What `/proc` tells of a process and its host.

use std::net::{IpAddr, Ipv4Addr};

use libc::{c_int, pid_t};
use nix::unistd::{SysconfVar, sysconf};
use protocol::sighting::Seat;

/// Empty once the process is gone.
pub fn read(process: impl std::fmt::Display, file: &str) -> String {
    let bytes = std::fs::read(format!("/proc/{process}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into()
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
    rest.split_whitespace().next()
}

pub fn processes() -> impl Iterator<Item = pid_t> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn seat() -> Seat {
    let host = nix::unistd::gethostname().unwrap_or_default();
    let cores = sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten();
    Seat {
        host: host.to_string_lossy().into(),
        machine: read("sys/kernel/random", "boot_id")
            .chars()
            .take(8)
            .collect(),
        cores: cores.unwrap_or(1) as u32,
    }
}

/// A thread's `status` file.
pub struct Status(String);

impl Status {
    pub fn of(thread: pid_t) -> Self {
        Self(read(thread, "status"))
    }

    fn has(&self, set: &str, signal: c_int) -> bool {
        let mask = field(&self.0, set).and_then(|hex| u64::from_str_radix(hex, 16).ok());
        mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    }

    /// A signal is blocked while its handler runs.
    pub fn blocks(&self, signal: c_int) -> bool {
        self.has("SigBlk:", signal)
    }

    pub fn catches(&self, signal: c_int) -> bool {
        self.has("SigCgt:", signal)
    }

    pub fn is_alive(&self) -> bool {
        !matches!(field(&self.0, "State:"), None | Some("Z" | "X"))
    }

    pub fn is_runnable(&self) -> bool {
        field(&self.0, "State:") == Some("R")
    }

    pub fn name(&self) -> &str {
        field(&self.0, "Name:").unwrap_or_default()
    }

    pub fn process(&self) -> Option<pid_t> {
        field(&self.0, "Tgid:")?.parse().ok()
    }

    pub fn parent(&self) -> Option<pid_t> {
        field(&self.0, "PPid:")?.parse().ok()
    }

    pub fn peak_bytes(&self) -> u64 {
        let kibibytes = field(&self.0, "VmHWM:").and_then(|text| text.parse().ok());
        kibibytes.unwrap_or(0u64) * 1024
    }
}

/// Processor time of all threads, in hundredths of a second.
pub fn processor_ticks(process: pid_t) -> u64 {
    let stat = read(process, "stat");
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let times = after_name.split_whitespace().skip(11).take(2);
    times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum()
}

/// How long a thread has been ready to run without a core to run on.
pub fn starved_seconds(thread: pid_t) -> f64 {
    let times = read(thread, "schedstat");
    let nanoseconds = times.split(' ').nth(1).and_then(|time| time.parse().ok());
    nanoseconds.unwrap_or(0.0) / 1e9
}

/// How often this host has killed for memory, within control groups too.
pub fn memory_kills() -> u64 {
    let counters = read(".", "vmstat");
    field(&counters, "oom_kill ").map_or(0, |count| count.parse().unwrap_or(0))
}

pub fn maps(process: pid_t) -> String {
    read(process, "maps")
}

pub fn uses_mpi(process: pid_t) -> bool {
    maps(process).contains("/libmpi")
}

/// Whether the process's MPI library cannot talk to the launcher, and so runs as a job of one rank.
pub fn is_cut_off_from_launcher(process: pid_t) -> bool {
    let (maps, is_set) = (maps(process), |name| std::env::var_os(name).is_some());
    let has_slurm_pmi = maps.contains("/libpmi.") || maps.contains("/libpmi2.");
    let open_mpi_alone = maps.contains("/libopen-pal")
        && !is_set("PMIX_RANK")
        && (is_set("MPI_LOCALNRANKS") || (is_set("SLURM_STEP_ID") && !has_slurm_pmi));
    let mpich_alone = (maps.contains("/libmpi.so.12") || maps.contains("/libmpich"))
        && is_set("OMPI_COMM_WORLD_RANK")
        && !maps.contains("/libpmix");
    open_mpi_alone || mpich_alone
}

pub fn addresses() -> Vec<IpAddr> {
    let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let addresses =
        interfaces.filter_map(|interface| Some(interface.address?.as_sockaddr_in()?.ip()));
    addresses
        .filter(|address| !address.is_loopback())
        .map(IpAddr::V4)
        .collect()
}

/// The IPv4 addresses to which this host sends in vain: TCP keeps retransmitting, or ARP fails.
pub fn unanswered() -> Vec<IpAddr> {
    let (tcp, arp) = (read("net", "tcp"), read("net", "arp"));
    let retransmitting = tcp.lines().filter_map(|line| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let hex = |text: &str| u32::from_str_radix(text, 16).ok();
        let remote = hex(columns.get(2)?.split(':').next()?)?;
        (hex(columns.get(6)?)? > 0).then(|| Ipv4Addr::from(remote.to_ne_bytes()))
    });
    let unresolved = arp.lines().filter_map(|line| {
        let mut columns = line.split_whitespace();
        let address = columns.next()?.parse().ok()?;
        (columns.nth(1)? == "0x0").then_some(address)
    });
    let mut addresses: Vec<_> = retransmitting.chain(unresolved).map(IpAddr::V4).collect();
    addresses.sort();
    addresses.dedup();
    addresses
}
