//! The network ports that lead to other hosts, and their error counters.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use protocol::probe::{Fact, Inventory, Rail};

use super::sysfs::{folders, name_of, number, read};

/// A counter's file, and the value at which it stops counting.
type Counter = (&'static str, u64);

/// Counters of damage on the wire. Drops and discards are left out: congestion causes them too.
const ETHERNET_ERRORS: [Counter; 4] = [
    ("statistics/rx_crc_errors", u64::MAX),
    ("statistics/rx_frame_errors", u64::MAX),
    ("statistics/tx_carrier_errors", u64::MAX),
    ("carrier_down_count", u64::MAX),
];
const INFINIBAND_ERRORS: [Counter; 6] = [
    ("counters/symbol_error", 65_535),
    ("counters/link_error_recovery", 255),
    ("counters/link_downed", 255),
    ("counters/port_rcv_errors", 65_535),
    ("counters/local_link_integrity_errors", 15),
    ("counters/excessive_buffer_overrun_errors", 15),
];

/// The interfaces that have an IP address other than a link-local one.
pub fn addressed_interfaces() -> BTreeSet<String> {
    let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let addressed = interfaces.filter(|interface| {
        interface.address.is_some_and(|address| {
            address
                .as_sockaddr_in()
                .is_some_and(|v4| !v4.ip().is_link_local())
                || address
                    .as_sockaddr_in6()
                    .is_some_and(|v6| !v6.ip().is_unicast_link_local())
        })
    });
    // An alias such as "eth0:1" is an address of eth0.
    let name = |label: &str| label.split(':').next().unwrap_or_default().to_owned();
    addressed
        .map(|interface| name(&interface.interface_name))
        .collect()
}

/// Adds what the ports in use show. `classes` is /sys/class.
pub fn add_ports(inventory: &mut Inventory, classes: &Path, addressed: &BTreeSet<String>) {
    let is_up = |port: &PathBuf| read(port.join("operstate")).is_some_and(|state| state == "up");
    let interfaces = addressed.iter().map(|name| classes.join("net").join(name));
    let mut ethernet = Vec::new();
    for interface in interfaces.filter(is_up).filter(|port| !is_internal(port)) {
        let speed = read(interface.join("speed")).filter(|speed| !speed.starts_with('-'));
        if let Some(speed) = number::<u64>(interface.join("speed")) {
            let rail = Rail {
                rate: format!("{speed} Mb/s"),
                sent_bytes: number(interface.join("statistics/tx_bytes")).unwrap_or(0),
            };
            ethernet.push((speed, (name_of(&interface), rail)));
        }
        add_fact(inventory, Fact::Mtu, read(interface.join("mtu")));
        add_fact(
            inventory,
            Fact::LinkRate,
            speed.map(|speed| format!("{speed} Mb/s")),
        );
        for port in with_members(interface).into_iter().filter(is_up) {
            add_counters(inventory, &port, name_of(&port), &ETHERNET_ERRORS);
        }
    }
    for adapter in folders(classes.join("infiniband")) {
        add_fact(inventory, Fact::Firmware, read(adapter.join("fw_ver")));
        let is_active =
            |port: &PathBuf| read(port.join("state")).is_some_and(|state| state.contains("ACTIVE"));
        for port in folders(adapter.join("ports")).filter(is_active) {
            add_fact(inventory, Fact::LinkRate, read(port.join("rate")));
            let name = format!("{}/{}", name_of(&adapter), name_of(&port));
            let rail = Rail {
                rate: read(port.join("rate")).unwrap_or_default(),
                // It counts words of four bytes.
                sent_bytes: number(port.join("counters/port_xmit_data"))
                    .unwrap_or(0u64)
                    .saturating_mul(4),
            };
            inventory.rails.insert(name.clone(), rail);
            add_counters(inventory, &port, name, &INFINIBAND_ERRORS);
        }
    }
    if inventory.rails.is_empty() {
        let fastest = ethernet.into_iter().max_set_by_key(|port| port.0);
        inventory.rails = fastest.into_iter().map(|port| port.1).collect();
    }
    for fact in [Fact::Mtu, Fact::LinkRate, Fact::Firmware] {
        inventory.facts.entry(fact).or_default().sort();
    }
}

/// A bridge with no hardware beneath it, such as docker0, leads to no other host.
fn is_internal(interface: &Path) -> bool {
    interface.join("bridge").exists() && with_members(interface.into()).len() == 1
}

/// The interface, and the hardware ports beneath it if it is a bond, a VLAN or a bridge.
fn with_members(interface: PathBuf) -> Vec<PathBuf> {
    let lower = folders(&interface)
        .filter_map(|link| Some(interface.with_file_name(name_of(&link).strip_prefix("lower_")?)));
    let hardware = lower
        .flat_map(with_members)
        .filter(|port| port.join("device").exists());
    let mut ports: Vec<_> = hardware.collect();
    ports.push(interface);
    ports
}

fn add_fact(inventory: &mut Inventory, fact: Fact, value: Option<String>) {
    inventory.facts.entry(fact).or_default().extend(value);
}

fn add_counters(inventory: &mut Inventory, port: &Path, name: String, counters: &[Counter]) {
    for &(file, most) in counters {
        let Some(value) = number(port.join(file)) else {
            continue;
        };
        let key = format!("{} of {name}", name_of(Path::new(file)));
        if value == most {
            inventory.saturated.insert(key.clone());
        }
        inventory.errors.insert(key, value);
    }
    inventory.ports.insert(name);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inventory(addressed: &[&str], files: &[(&str, &str)]) -> Inventory {
        let classes = tempfile::tempdir().unwrap();
        for (file, text) in files {
            let file = classes.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, format!("{text}\n")).unwrap();
        }
        let mut inventory = Inventory::default();
        let addressed = addressed.iter().map(|name| name.to_string()).collect();
        add_ports(&mut inventory, classes.path(), &addressed);
        inventory
    }

    #[test]
    fn only_interfaces_that_lead_to_other_hosts_count() {
        let found = inventory(
            &["bond0", "eno2", "docker0"],
            &[
                ("net/bond0/operstate", "up"),
                ("net/bond0/mtu", "9000"),
                ("net/bond0/speed", "-1"),
                ("net/bond0/lower_eno1", ""),
                ("net/eno1/operstate", "up"),
                ("net/eno1/mtu", "9000"),
                ("net/eno1/device", ""),
                ("net/eno1/statistics/rx_crc_errors", "255"),
                ("net/eno2/operstate", "down"),
                ("net/eno2/mtu", "1500"),
                ("net/docker0/operstate", "up"),
                ("net/docker0/mtu", "1500"),
                ("net/docker0/bridge", ""),
                ("net/docker0/lower_veth7", ""),
                ("net/veth7/operstate", "up"),
                ("net/veth7/mtu", "1500"),
            ],
        );
        assert_eq!(found.facts[&Fact::Mtu], ["9000"]);
        assert_eq!(Vec::from_iter(found.ports), ["bond0", "eno1"]);
        assert_eq!(found.errors, [("rx_crc_errors of eno1".into(), 255)].into());
        assert!(found.saturated.is_empty());
    }

    #[test]
    fn infiniband_shows_its_active_ports_and_saturated_counters() {
        let found = inventory(
            &[],
            &[
                ("infiniband/mlx5_0/fw_ver", "20.39.1002"),
                ("infiniband/mlx5_0/ports/1/state", "4: ACTIVE"),
                ("infiniband/mlx5_0/ports/1/rate", "200 Gb/sec (4X HDR)"),
                ("infiniband/mlx5_0/ports/1/counters/symbol_error", "255"),
                ("infiniband/mlx5_0/ports/1/counters/link_downed", "255"),
                ("infiniband/mlx5_0/ports/2/state", "1: DOWN"),
                ("infiniband/mlx5_0/ports/2/rate", "10 Gb/sec (4X SDR)"),
            ],
        );
        assert_eq!(found.facts[&Fact::LinkRate], ["200 Gb/sec (4X HDR)"]);
        assert_eq!(found.facts[&Fact::Firmware], ["20.39.1002"]);
        assert_eq!(Vec::from_iter(found.ports), ["mlx5_0/1"]);
        assert_eq!(found.errors["symbol_error of mlx5_0/1"], 255);
        assert_eq!(Vec::from_iter(found.saturated), ["link_downed of mlx5_0/1"]);
    }
}
