//! What the kernel says of this process.

use std::path::Path;

use crate::memory::word_after;

const STATUS: &str = "/proc/self/status";

/// The most bytes that this process has held.
pub fn peak_memory() -> u64 {
    crate::memory::kibibytes(STATUS, "VmHWM:")
}

/// The logical processors that this process may run on, 32 to a word and the lowest first.
/// One kernel's masks are equally long.
pub fn cpu_mask() -> Vec<u64> {
    let mask: String = word_after(Path::new(STATUS), Some("Cpus_allowed:")).unwrap_or_default();
    let word = |word| u64::from_str_radix(word, 16).unwrap_or(0);
    mask.rsplit(',').map(word).collect()
}

pub fn cpus_in(mask: &[u64]) -> u32 {
    mask.iter().map(|word| word.count_ones()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_process_has_memory_and_its_processors() {
        let usable = std::thread::available_parallelism().unwrap().get();
        assert!(cpus_in(&cpu_mask()) as usize >= usable);
        assert!((1 << 16..crate::memory::total()).contains(&peak_memory()));
    }
}
