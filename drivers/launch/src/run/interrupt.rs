//! Ctrl-C, and the signals by which a scheduler ends an allocation.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

/// A scheduler signals the hosts of an allocation one after another, and the driver's need not be first.
const SCHEDULER_DELAY: Duration = Duration::from_millis(1500);

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on these signals only ask the campaign to stop.
pub fn listen() -> anyhow::Result<()> {
    let ignored = procfs::process::Process::myself()?.status()?.sigign;
    let under_nohup = guard::has_signal(ignored, SIGHUP);
    for signal in [SIGINT, SIGTERM]
        .into_iter()
        .chain((!under_nohup).then_some(SIGHUP))
    {
        signal_hook::flag::register(signal, REQUESTED.clone())?;
    }
    // Handled, a file size limit gives an error that can be explained.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(())
}

pub fn is_requested() -> bool {
    REQUESTED.load(Relaxed)
}

/// After a job was signalled from outside, gives the driver's own signal time to arrive.
pub fn wait_for_scheduler() {
    let began = Instant::now();
    while !is_requested() && began.elapsed() < SCHEDULER_DELAY {
        std::thread::sleep(Duration::from_millis(20));
    }
}
