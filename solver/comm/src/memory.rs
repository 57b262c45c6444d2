//! How much memory this host has, and how much of it this job may still take.

use std::path::Path;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use procfs::process::Process;
use procfs::{Current, Meminfo, ProcessCGroup};

use crate::error::Error;

pub fn total() -> u64 {
    Meminfo::current().map_or(0, |memory| memory.mem_total)
}

/// The error for an allocation that failed. Under a limit that the user set, the case is too large.
pub fn exhausted(cause: &str) -> Error {
    let limits = [(Resource::RLIMIT_AS, "-v"), (Resource::RLIMIT_DATA, "-d")];
    let limit = limits.into_iter().find_map(|(resource, flag)| {
        let (bytes, _) = getrlimit(resource).ok()?;
        (bytes != RLIM_INFINITY).then(|| format!("ulimit {flag} {}", bytes >> 10))
    });
    match limit {
        Some(limit) => Error::BadInput(format!(
            "{cause} under `{limit}`: raise that limit, or use more ranks or a smaller case"
        )),
        None => Error::Failed(cause.into()),
    }
}

/// What can be taken without swapping, within the limits of every control group above this
/// process and of its Slurm job, which may be enforced without one.
pub fn free() -> u64 {
    let groups = Process::myself().and_then(|process| process.cgroups());
    let groups = groups.map_or(Vec::new(), |groups| groups.0);
    let available = Meminfo::current()
        .ok()
        .and_then(|memory| memory.mem_available);
    let number = |name| {
        std::env::var(name)
            .ok()?
            .parse::<u64>()
            .ok()
            .filter(|&number| number > 0)
    };
    let per_cpu = || number("SLURM_MEM_PER_CPU")?.checked_mul(number("SLURM_CPUS_ON_NODE")?);
    let allocated = number("SLURM_MEM_PER_NODE")
        .or_else(per_cpu)
        .map(|mebibytes| mebibytes << 20);
    let limits = [
        room_in_groups(Path::new("/sys/fs/cgroup"), &groups),
        allocated,
    ];
    limits
        .into_iter()
        .flatten()
        .fold(available.unwrap_or(0), u64::min)
}

fn room_in_groups(root: &Path, groups: &[ProcessCGroup]) -> Option<u64> {
    let room = |group: &ProcessCGroup| {
        let (root, [limit, used, cache]) = match &group.controllers[..] {
            [] => (
                root.into(),
                ["memory.max", "memory.current", "inactive_file"],
            ),
            names if names.iter().any(|name| name == "memory") => (
                root.join("memory"),
                [
                    "memory.limit_in_bytes",
                    "memory.usage_in_bytes",
                    "total_inactive_file",
                ],
            ),
            _ => return None,
        };
        let rooms = Path::new(group.pathname.trim_start_matches('/'))
            .ancestors()
            .filter_map(|group| {
                let read = |file, key| number_after(&root.join(group).join(file), key);
                let held =
                    read(used, None)?.saturating_sub(read("memory.stat", Some(cache)).unwrap_or(0));
                Some(read(limit, None)?.saturating_sub(held))
            });
        rooms.min()
    };
    groups.iter().filter_map(room).min()
}

/// The number that follows `key` in a file of a control group, or with no key the first.
fn number_after(file: &Path, key: Option<&str>) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    let mut words = text.split_whitespace();
    if let Some(key) = key {
        words.find(|&word| word == key)?;
    }
    words.next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_above_counts_and_its_cache_is_free() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("job/step")).unwrap();
        for (file, text) in [
            ("job/memory.max", "1000"),
            ("job/memory.current", "400"),
            ("job/memory.stat", "anon 300\ninactive_file 100"),
            ("job/step/memory.max", "max"),
            ("job/step/memory.current", "10"),
        ] {
            std::fs::write(root.path().join(file), text).unwrap();
        }
        let room = |text: &str| {
            let groups: procfs::ProcessCGroups =
                procfs::FromBufRead::from_buf_read(text.as_bytes()).unwrap();
            room_in_groups(root.path(), &groups.0)
        };
        assert_eq!(room("0::/job/step\n"), Some(700));
        assert_eq!(room("0::/\n3:cpu:/job\n"), None);
        assert!((1..=total()).contains(&free()));
    }
}
