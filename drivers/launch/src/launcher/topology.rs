//! What Slurm knows of the allocation's hosts: their switches and their features.

use std::collections::{BTreeMap, BTreeSet};

use protocol::lists::Hosts;

use crate::programs::{find, output_of};

/// Empty outside an allocation.
fn ask(program: &str, args: &[&str]) -> String {
    let program = std::env::var_os("SLURM_JOB_ID").and_then(|_| find(program));
    program
        .map(|program| output_of(&program, args))
        .unwrap_or_default()
}

/// The hosts of each leaf switch.
pub fn switches() -> BTreeMap<String, Vec<String>> {
    leaves(&ask("scontrol", &["show", "topology"]))
}

fn leaves(topology: &str) -> BTreeMap<String, Vec<String>> {
    let leaf = |line: &str| {
        let field = |key| {
            line.split_whitespace()
                .find_map(|word| word.strip_prefix(key))
        };
        let Hosts(hosts) = field("Nodes=")?.parse().ok()?;
        (field("Level=")? == "0").then_some((field("SwitchName=")?.into(), hosts))
    };
    topology.lines().filter_map(leaf).collect()
}

/// The features of each host that has any.
pub fn features() -> BTreeMap<String, BTreeSet<String>> {
    let of_host = |line: &str| {
        let (host, features) = line
            .split_once('|')
            .filter(|(_, features)| *features != "(null)")?;
        Some((host.into(), features.split(',').map(String::from).collect()))
    };
    let listing = ask("sinfo", &["--noheader", "--Node", "--format=%N|%f"]);
    listing.lines().filter_map(of_host).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_leaf_switches_are_read() {
        let leaves = super::leaves(
            "SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[1-2]\n\
             SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=s[1-2]\n",
        );
        assert_eq!(
            leaves,
            [("s1".into(), vec!["n1".into(), "n2".into()])].into()
        );
    }
}
