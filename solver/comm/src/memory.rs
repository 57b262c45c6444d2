//! How much memory this host has, and how much of it this job may still take.

use std::path::Path;
use std::str::FromStr;

const MEMINFO: &str = "/proc/meminfo";

pub fn total() -> u64 {
    kibibytes(MEMINFO, "MemTotal:")
}

/// What can be taken without swapping, within the limits of every control group above this
/// process and of its Slurm job, which may be enforced without one.
pub fn free() -> u64 {
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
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
        .fold(kibibytes(MEMINFO, "MemAvailable:"), u64::min)
}

fn room_in_groups(root: &Path, groups: &str) -> Option<u64> {
    let room = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, [limit, used, cache]) = match controllers {
            "" => (
                root.into(),
                ["memory.max", "memory.current", "inactive_file"],
            ),
            "memory" => (
                root.join("memory"),
                [
                    "memory.limit_in_bytes",
                    "memory.usage_in_bytes",
                    "total_inactive_file",
                ],
            ),
            _ => return None,
        };
        let rooms = Path::new(group.trim_start_matches('/'))
            .ancestors()
            .filter_map(|group| {
                let read = |file, key| word_after::<u64>(&root.join(group).join(file), key);
                let held =
                    read(used, None)?.saturating_sub(read("memory.stat", Some(cache)).unwrap_or(0));
                Some(read(limit, None)?.saturating_sub(held))
            });
        rooms.min()
    };
    groups.lines().filter_map(room).min()
}

/// In bytes, a line such as `MemTotal: 4096 kB`.
pub(crate) fn kibibytes(file: &str, key: &str) -> u64 {
    word_after::<u64>(Path::new(file), Some(key)).unwrap_or(0) << 10
}

/// The word that follows `key` in a file, or with no key the first.
pub(crate) fn word_after<T: FromStr>(file: &Path, key: Option<&str>) -> Option<T> {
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
        assert_eq!(room_in_groups(root.path(), "0::/job/step\n"), Some(700));
        assert_eq!(room_in_groups(root.path(), "0::/\n3:cpu:/job\n"), None);
        assert!((1..=total()).contains(&free()));
    }
}
