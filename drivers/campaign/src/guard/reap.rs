//! Ends what a launcher left on this host when it lost touch with it.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::vitals::Status;

/// What `reap` prints, to show that the host runs programs.
pub const ANSWER: &str = "shakedown: this host answers";

/// Daemons that serve one job only, as `/proc` shortens their names.
const JOB_DAEMONS: [&str; 4] = ["orted", "prted", "hydra_pmi_proxy", "pmi_proxy"];

/// Kills the guards of the run that `token` names, whose ranks die with them, and their daemon.
pub fn reap(token: Option<&str>) {
    let wanted = token.map(|token| format!("\0--token={token}\0"));
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let guards = entries.filter_map(|entry| {
        let wanted = wanted.as_ref()?;
        let process = entry.file_name().to_str()?.parse().ok()?;
        let line = std::fs::read(entry.path().join("cmdline")).ok()?;
        let line = String::from_utf8_lossy(&line);
        (line.split('\0').nth(1) == Some("guard") && line.contains(wanted)).then_some(process)
    });
    for guard in guards {
        let parent = Status::of(guard).parent();
        let daemon = parent.filter(|&parent| JOB_DAEMONS.contains(&Status::of(parent).name()));
        for process in daemon.into_iter().chain([guard]) {
            let _ = kill(Pid::from_raw(process), Signal::SIGKILL);
        }
    }
    println!("{ANSWER}");
}
