//! A host as Linux shows it. Needs no running MPI, so it works where MPI cannot start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use protocol::probe::{Fact, Inventory, Reading};
use rustix::process::{Resource, getrlimit};

use super::report;

/// Counters of damage on the wire. Drops and discards are left out: congestion causes them too.
const ETHERNET_ERRORS: [&str; 4] = [
    "statistics/rx_crc_errors",
    "statistics/rx_frame_errors",
    "statistics/tx_carrier_errors",
    "carrier_down_count",
];
const INFINIBAND_ERRORS: [&str; 6] = [
    "counters/symbol_error",
    "counters/link_error_recovery",
    "counters/link_downed",
    "counters/port_rcv_errors",
    "counters/local_link_integrity_errors",
    "counters/excessive_buffer_overrun_errors",
];

pub fn describe_host() {
    let cpuinfo = read("/proc/cpuinfo").unwrap_or_default();
    let process = read("/proc/self/status").unwrap_or_default();
    let maps = read("/proc/self/maps").unwrap_or_default();
    let library = |prefix: &str| {
        let paths = maps
            .lines()
            .filter_map(|line| Some(&line[line.find('/')?..]));
        let named = paths.filter(|path| {
            path.rsplit('/')
                .next()
                .is_some_and(|name| name.starts_with(prefix))
        });
        named.map(String::from).unique().collect_vec()
    };
    let mpi = mpi::environment::library_version().unwrap_or_default();
    let mpi = mpi
        .split([',', '\n', '\0'])
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .join(" ");
    let cpu = ["model name", "CPU part", "cpu"]
        .iter()
        .find_map(|key| field(&cpuinfo, key));
    let locked = getrlimit(Resource::Memlock)
        .current
        .map_or("unlimited".into(), |bytes| format!("{} KiB", bytes >> 10));
    let cores = physical_cores();
    let mut inventory = Inventory {
        boot_id: read("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
        cores,
        usable_cores: variable("SLURM_JOB_CPUS_PER_NODE")
            .map_or(cores, |cpus| cores.min(cpus as u32)),
        allowed_cpus: field(&process, "Cpus_allowed_list")
            .unwrap_or_default()
            .into(),
        memory_bytes: comm::memory::total(),
        free_bytes: comm::memory::free(),
        open_files: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
        facts: BTreeMap::from([
            (Fact::Cpu, cpu.into_iter().map(String::from).collect()),
            (
                Fact::Kernel,
                read("/proc/sys/kernel/osrelease").into_iter().collect(),
            ),
            (
                Fact::Mpi,
                [vec![mpi], library("libmpi.so"), library("libmpich.so")].concat(),
            ),
            (Fact::Petsc, library("libpetsc")),
            (Fact::LockedMemory, vec![locked]),
        ]),
        errors: BTreeMap::new(),
    };
    add_ports(&mut inventory, Path::new("/sys/class"));
    report(Reading::Inventory(Box::new(inventory)));
}

/// Adds what the ports that are up show.
fn add_ports(inventory: &mut Inventory, classes: &Path) {
    let Inventory { facts, errors, .. } = inventory;
    let mut add = |fact, value: Option<String>| facts.entry(fact).or_default().extend(value);
    let mut count = |port: &Path, name: &str, counters: &[&str]| {
        let value = |counter: &&str| {
            Some((
                format!("{} of {name}", name_of(Path::new(counter))),
                read(port.join(counter))?.parse::<u64>().ok()?,
            ))
        };
        errors.extend(counters.iter().filter_map(value));
    };
    for port in folders(classes.join("net"))
        .filter(|port| read(port.join("operstate")).is_some_and(|state| state == "up"))
    {
        let speed = read(port.join("speed")).filter(|speed| !speed.starts_with('-'));
        add(Fact::Mtu, read(port.join("mtu")));
        add(Fact::LinkRate, speed.map(|speed| format!("{speed} Mb/s")));
        count(&port, &name_of(&port), &ETHERNET_ERRORS);
    }
    for adapter in folders(classes.join("infiniband")) {
        add(Fact::Firmware, read(adapter.join("fw_ver")));
        for port in folders(adapter.join("ports"))
            .filter(|port| read(port.join("state")).is_some_and(|state| state.contains("ACTIVE")))
        {
            add(Fact::LinkRate, read(port.join("rate")));
            count(
                &port,
                &format!("{}/{}", name_of(&adapter), name_of(&port)),
                &INFINIBAND_ERRORS,
            );
        }
    }
    for fact in [Fact::Mtu, Fact::LinkRate, Fact::Firmware] {
        facts.entry(fact).or_default().sort();
    }
}

fn physical_cores() -> u32 {
    let siblings = folders("/sys/devices/system/cpu")
        .filter_map(|cpu| read(cpu.join("topology/thread_siblings_list")));
    siblings.unique().count().max(1) as u32
}

/// The number that a variable starts with: Slurm writes "64(x500)".
fn variable(name: &str) -> Option<u64> {
    std::env::var(name)
        .ok()?
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().into())
}

/// The value on the first line that reads `key: value`.
fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields
        .find(|(name, _)| name.trim() == key)
        .map(|(_, value)| value.trim())
}

fn folders(parent: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(parent)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ports_that_are_up_count() {
        let classes = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("net/ib0/operstate", "up"),
            ("net/ib0/mtu", "4092"),
            ("net/ib0/speed", "-1"),
            ("net/eno2/operstate", "down"),
            ("net/eno2/mtu", "1500"),
            ("infiniband/mlx5_0/fw_ver", "20.39.1002"),
            ("infiniband/mlx5_0/ports/1/state", "4: ACTIVE"),
            ("infiniband/mlx5_0/ports/1/rate", "200 Gb/sec (4X HDR)"),
            ("infiniband/mlx5_0/ports/1/counters/symbol_error", "7"),
            ("infiniband/mlx5_0/ports/2/state", "1: DOWN"),
            ("infiniband/mlx5_0/ports/2/rate", "10 Gb/sec (4X SDR)"),
        ] {
            let file = classes.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, format!("{text}\n")).unwrap();
        }
        let mut inventory = Inventory::default();
        add_ports(&mut inventory, classes.path());
        assert_eq!(inventory.facts[&Fact::Mtu], ["4092"]);
        assert_eq!(inventory.facts[&Fact::LinkRate], ["200 Gb/sec (4X HDR)"]);
        assert_eq!(inventory.facts[&Fact::Firmware], ["20.39.1002"]);
        assert_eq!(
            inventory.errors,
            [("symbol_error of mlx5_0/1".into(), 7)].into()
        );
    }
}
