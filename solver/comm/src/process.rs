//! What the kernel says of this process.

use procfs::process::{Process, Status};

fn status() -> Option<Status> {
    Process::myself().and_then(|process| process.status()).ok()
}

/// The most bytes that this process has held.
pub fn peak_memory() -> u64 {
    status().and_then(|status| status.vmhwm).unwrap_or(0) << 10
}

/// The logical processors that this process may run on, 32 to a word and the lowest first.
/// One kernel's masks are equally long.
pub fn cpu_mask() -> Vec<u64> {
    let words = status().and_then(|status| status.cpus_allowed);
    words.into_iter().flatten().rev().map(u64::from).collect()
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
