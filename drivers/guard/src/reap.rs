//! Ends what a launcher left on this host when it lost touch with it.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::vitals::{self, Status};

/// What `reap` prints, to show that the host runs programs.
pub const ANSWER: &str = "shakedown: this host answers";

/// Daemons that serve one job only, as `/proc` shortens their names.
const JOB_DAEMONS: [&str; 4] = ["orted", "prted", "hydra_pmi_proxy", "pmi_proxy"];

/// Kills the guards of the run that `token` names, whose ranks die with them, and their daemon.
pub fn reap(token: Option<&str>) {
    let wanted = token.map(|token| format!("\0--token={token}\0"));
    let guards = vitals::processes().filter(|&process| {
        wanted.as_ref().is_some_and(|wanted| {
            let line = vitals::read(process, "cmdline");
            line.split('\0').nth(1) == Some("guard") && line.contains(wanted)
        })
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
