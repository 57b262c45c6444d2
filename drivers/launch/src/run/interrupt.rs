//! Ctrl-C, and the signals by which a scheduler ends an allocation.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on these signals only ask the campaign to stop.
pub fn listen() -> std::io::Result<()> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    let under_nohup = ignored.is_some_and(|mask| mask >> (SIGHUP - 1) & 1 == 1);
    for signal in [SIGINT, SIGTERM]
        .into_iter()
        .chain((!under_nohup).then_some(SIGHUP))
    {
        signal_hook::flag::register(signal, REQUESTED.clone())?;
    }
    // Handled, a file size limit gives an error that can be explained.
    signal_hook::flag::register(SIGXFSZ, Arc::default()).map(drop)
}

pub fn is_requested() -> bool {
    REQUESTED.load(Relaxed)
}
